"""Whether this machine can run trials, and which providers it is set up for. No provider is called."""

import os
import re
import shutil
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import BenchError, Refusal, explain
from benchreview.gateway import route
from benchreview.gateway.models import ADDRESSES, variable
from benchreview.grade.trial import Trial
from benchreview.sandbox.environment import Runtime, start_runtime
from benchreview.store import TrialDir
from benchreview.store.usage import Usage
from benchreview.task import load_task
from benchreview.task.options import Options
from benchreview.work.sources import ORACLE, ByAgent

LOW_DISK_BYTES = 2 * 2**30

CheckState = Literal["ok", "warning", "failed", "not set"]


class DoctorCheck(BaseModel):
    name: str
    state: CheckState
    detail: str


class ModelCheck(BaseModel):
    model: str
    checks: list[DoctorCheck]
    usage: Usage

    @property
    def outcome(self) -> str:
        if not self.works:
            return "does not work"
        warned = ", ".join(item.name for item in self.checks if item.state == "warning")
        return f"works, with a warning for: {warned}" if warned else "works"

    @property
    def works(self) -> bool:
        return not any(item.state == "failed" for item in self.checks)


class Diagnosis(BaseModel):
    ready: bool
    """Trials can run. They need no provider unless a model works or reviews."""
    machine: list[DoctorCheck]
    providers: list[DoctorCheck]
    models: list[ModelCheck] = []


async def diagnose(options: Options) -> Diagnosis:
    machine = [*await _sandboxes(options), _cache()]
    ready = not any(item.state == "failed" for item in machine)
    return Diagnosis(ready=ready, machine=machine, providers=list(_providers()))


async def _sandboxes(options: Options) -> list[DoctorCheck]:
    try:
        async with start_runtime(options) as runtime:
            found = [await _engine(options), await _guarded_test(runtime)]
    except Exception as error:
        found = [DoctorCheck(name="engine", state="failed", detail=explain(error).message)]
    if options.sandbox == "docker":
        program = shutil.which("docker")
        detail = program or "not on the PATH. It builds and pulls images."
        found.append(DoctorCheck(name="docker command", state="ok" if program else "failed", detail=detail))
    return found


async def _engine(options: Options) -> DoctorCheck:
    if options.sandbox != "docker":
        return DoctorCheck(name="engine", state="ok", detail=f"{options.sandbox} answers")
    from benchreview.sandbox.docker.engine import Engine

    with (await blocking(Engine)).api as api:
        info = await blocking(api.info)
    detail = (
        f"Docker {info['ServerVersion']} on {info['Architecture']}, "
        f"with {info['NCPU']} CPU(s) and {info['MemTotal'] / 2**30:.0f} GiB"
    )
    if unenforced := [limit for limit in ("CpuCfsQuota", "MemoryLimit", "PidsLimit") if not info.get(limit)]:
        detail += f". It cannot enforce: {', '.join(unenforced)}"
    return DoctorCheck(name="engine", state="warning" if unenforced else "ok", detail=detail)


async def _guarded_test(runtime: Runtime) -> DoctorCheck:
    """One whole trial, which also compiles the helper."""
    task = load_task(files.DATA / "sandboxes/doctor")
    try:
        await runtime.backend.pull(str(task.stage.settings.docker_image), 120)
    except BenchError as error:
        return DoctorCheck(name="sandbox", state="warning", detail=f"not tried: {error.message}")
    with files.scratch_folder() as scratch:
        result = await Trial.by_test_alone(runtime, task, TrialDir(scratch / "trial"), ByAgent(ORACLE)).grade()
    if result.status != "passed":
        cause = result.unscored or result.failure
        return DoctorCheck(name="sandbox", state="failed", detail=cause.message if cause else "right work failed")
    if result.isolation.test != "strict":
        return DoctorCheck(name="sandbox", state="warning", detail="a test ran, but it could not be watched")
    return DoctorCheck(name="sandbox", state="ok", detail="a sealed trial passed, and its test was watched")


def _cache() -> DoctorCheck:
    try:
        (folder := files.cache_home()).mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        detail = f"{explain(error).message}. Set BENCHREVIEW_CACHE to a folder that you can write."
        return DoctorCheck(name="cache", state="failed", detail=detail)
    free = shutil.disk_usage(folder).free
    detail = f"{folder}, with {free / 2**30:.1f} GiB free"
    return DoctorCheck(name="cache", state="warning" if free < LOW_DISK_BYTES else "ok", detail=detail)


def _providers() -> Iterator[DoctorCheck]:
    """Keys are never shown. Nor is the path of an address, since it can hold a key."""
    named = [re.fullmatch(r"([A-Z]\w*?)(_RESPONSES|_ANTHROPIC)?_BASE_URL", name) for name in sorted(os.environ)]
    for provider in dict.fromkeys([*ADDRESSES, *(found[1].lower() for found in named if found)]):
        key, address = variable(provider, "API_KEY"), variable(provider, "BASE_URL")
        touched = any(os.environ.get(name, "").strip() for name in (key, address))
        try:
            found = route(f"{provider}/MODEL", sealed=False)
        except Refusal as refusal:
            detail = refusal.message.removeprefix(f"{provider}/MODEL: ")
            yield DoctorCheck(name=provider, state="warning" if touched else "not set", detail=detail)
            continue
        host = urlsplit(found.addresses[found.api]).netloc
        detail = f"{key} is set, for {host}" if found.key else f"needs no key, at {host}"
        if host != urlsplit(ADDRESSES.get(provider, "")).netloc:
            detail += ". A sealed role needs --allow-model for its models"
        yield DoctorCheck(name=provider, state="ok" if touched else "not set", detail=detail)
