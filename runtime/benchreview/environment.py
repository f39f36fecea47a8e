"""A task made ready to run: its image, what that image holds, and sandboxes opened from it."""

import os
import posixpath
import re
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

import anyio
from filelock import AsyncFileLock
from pydantic import BaseModel

from benchreview import files
from benchreview.concurrency import Once, blocking
from benchreview.errors import Fault, Refusal
from benchreview.gateway import Gateway
from benchreview.options import Options
from benchreview.sandbox import ROOT, Backend, Image, Mount, Sandbox, Spec, connect
from benchreview.sandbox.base import shell_source
from benchreview.snapshot import Snapshot, Writer, capture, within
from benchreview.task import Level, Task

RESERVED = ("/tests", "/verifier", "/logs/verifier", "/oracle", "/solution", "/.bench", "/evidence")
"""Ours or the author's. Whatever an agent leaves there is not kept."""


class ImageFacts(BaseModel):
    path: list[str] = []
    site_dirs: list[str] = []
    """Where the image's Pythons keep their libraries."""
    commands: set[str] = set()
    platform: str = ""
    """The processor and the C library: `x86_64 glibc`, `aarch64 musl`."""


@dataclass(frozen=True)
class Runtime:
    """What all trials and reviews of one command share."""

    options: Options
    backend: Backend
    gateway: Gateway
    work_slots: anyio.Semaphore
    """Held by a trial from its image to its test."""
    review_slots: anyio.Semaphore
    levels: Once[Level] = field(default_factory=Once)
    _environments: Once["Environment"] = field(default_factory=Once)

    async def environment(self, task: Task) -> "Environment":
        return await self._environments.get((task.name, task.digest), lambda: _prepare(self, task))


@asynccontextmanager
async def start_runtime(options: Options) -> AsyncIterator[Runtime]:
    async with connect(options) as backend, aclosing(Gateway(options)) as gateway:
        reviews = options.reviewer_concurrency or options.concurrency
        yield Runtime(options, backend, gateway, anyio.Semaphore(options.concurrency), anyio.Semaphore(reviews))


@dataclass
class Environment:
    runtime: Runtime
    task: Task
    image: Image
    workspace: str
    roots: list[str] = field(default_factory=list)
    """The paths that a snapshot keeps."""
    facts: ImageFacts = field(default_factory=ImageFacts)
    baseline: Snapshot | None = None
    """The roots as the image has them."""

    @property
    def agent_user(self) -> str:
        return self.task.settings.agent.user or self.image.user or ROOT

    def variables(self, declared: Mapping[str, str]) -> dict[str, str]:
        return expand(declared, self.runtime.options.pass_env, self.task)

    @asynccontextmanager
    async def open(
        self, role: str, *, open_network: bool = False, setup: str = "", mounts: Sequence[Mount] = ()
    ) -> AsyncIterator[Sandbox]:
        """A new sandbox from the untouched image, with the task's limits, its workspace and /logs."""
        settings, workspace = self.task.settings.sandbox, shlex.quote(self.workspace)
        common = (
            f"mkdir -p {workspace} /logs/agent /logs/artifacts /logs/verifier\n"
            "chmod 777 /logs/agent /logs/artifacts /logs/verifier\n"
        )
        if self.agent_user != ROOT:
            common += f'[ -n "$(ls -A {workspace})" ] || chown {shlex.quote(self.agent_user)} {workspace}\n'
        spec = Spec(
            image=self.image,
            role=role,
            cpus=settings.cpus,
            memory_mb=settings.memory_mb,
            open_network=open_network,
            env=self.variables(settings.env),
            mounts=tuple(mounts),
            setup=common + setup,
        )
        async with self.runtime.backend.open(spec) as sandbox:
            yield sandbox

    def writer(self, folder: Path) -> Writer:
        return Writer(folder, self.workspace, self.roots, self.baseline, RESERVED)


def expand(declared: Mapping[str, str], allowed: Sequence[str], task: Task) -> dict[str, str]:
    """`${VAR}` and `${VAR:-default}`. The controller's own value is read only if the operator passed that name."""

    def value(match: re.Match[str]) -> str:
        found = (os.environ.get(match[1]) if match[1] in allowed else None) or match[2]
        if found is None:
            raise Refusal(
                "variable_needed", f"{task.name} needs ${{{match[1]}}}: set it, and add --pass-env {match[1]}"
            )
        return found

    return {name: re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text) for name, text in declared.items()}


async def task_image(backend: Backend, task: Task) -> Image:
    settings = task.settings.sandbox
    if settings.docker_image:
        return await backend.pull(settings.docker_image, settings.build_timeout_sec)
    return await backend.build(task.path / "environment", settings.build_timeout_sec)


async def _prepare(runtime: Runtime, task: Task) -> Environment:
    image = await task_image(runtime.backend, task)
    workspace = next(path for path in (task.settings.sandbox.workdir, image.workdir, "/app") if path and path != "/")
    environment = Environment(runtime, task, image, posixpath.normpath(workspace))
    extra = ["/logs", *(artifact.source for artifact in task.settings.artifacts), *runtime.options.artifacts]
    cache = files.cache_dir(
        "images", files.digest(image.id, workspace, extra, environment.agent_user, shell_source("probe.sh"))[:32]
    )
    async with AsyncFileLock(cache / "lock"):
        if not (cache / "facts.json").exists():
            await _survey(environment, extra, cache)
    environment.facts = files.read_model(ImageFacts, cache / "facts.json")
    environment.baseline = await blocking(Snapshot.load, cache / "baseline")
    environment.workspace, environment.roots = environment.baseline.workspace, environment.baseline.roots
    return environment


async def _survey(environment: Environment, extra: list[str], cache: Path) -> None:
    """Look at the untouched image, once."""
    async with environment.open("survey") as sandbox:
        said = await sandbox.exec(shell_source("probe.sh"), user=ROOT, cwd=environment.workspace, merge=False)
        found: dict[str, list[str]] = {"workspace": [], "path": [], "site": [], "command": []}
        for line in said.stdout.splitlines():
            key, _, value = line.partition(" ")
            found.setdefault(key, []).append(value)
        if said.exit_code != 0 or not found["workspace"]:
            raise Fault("image_unusable", f"the image of {environment.task.name} cannot run a shell: {said.render()}")
        workspace = found["workspace"][0]
        if within(workspace, RESERVED):
            raise Refusal(
                "bad_task", f"{environment.task.name}: workdir {workspace} is kept for the test or the oracle"
            )
        paths = {workspace, *(posixpath.normpath(posixpath.join(workspace, path)) for path in extra)} - {"/"}
        roots = sorted(path for path in paths if not within(path, [*RESERVED, *(paths - {path})]))
        with Writer(cache / "baseline", workspace, roots, None, RESERVED) as writer:
            await capture(sandbox, writer)
    facts = ImageFacts(
        path=found["path"][0].split(":"),
        site_dirs=found["site"],
        commands=set(found["command"]),
        platform=found["platform"][0],
    )
    files.write_json(cache / "facts.json", facts)
