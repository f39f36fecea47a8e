"""One run of a task's test, in a new container or in the agent's own."""

import shlex
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault, LimitHit
from benchreview.environment import Environment
from benchreview.sandbox import ROOT, Member, Sandbox
from benchreview.sandbox.output import FLOOD_BYTES
from benchreview.store import TrialDir
from benchreview.store.records import TestRun
from benchreview.store.snapshot import Snapshot
from benchreview.task import Level
from benchreview.tunnel.access import access
from benchreview.verifier import strict, tools
from benchreview.verifier.image import TestImage, emptying, image_for_test
from benchreview.verifier.reward import NoReward, read_reward

__all__ = ["Control", "NoReward", "emptying", "test_in_place", "test_snapshot"]

LOGS = "/logs/verifier"
OUTPUT = "test-stdout.txt"
MAX_LOG_BYTES, MAX_LOG_FILES = 64 * 2**20, 2000


@dataclass(frozen=True)
class Control:
    """Marks a run of the test that is no trial's own."""

    ledger: Path
    env: Mapping[str, str] = field(default_factory=dict)


async def test_snapshot(
    environment: Environment, snapshot: Snapshot, level: Level, out: Path, control: Control | None = None
) -> TestRun:
    """At `strict` or `fresh`. The test's output goes to the folder `out`."""
    test_image = await image_for_test(environment, level)
    snapshot, _ = await blocking(test_image.admit, snapshot, level)
    tester, clearing = test_image.environment, test_image.clearing(snapshot.roots)
    open_network = environment.runtime.options.test_open_network
    async with tester.open("test", open_network=open_network, setup="" if tester.has_services else clearing) as sandbox:
        if tester.has_services:  # as for the agent, they start from the author's files alone
            await tester.start_services(sandbox)
            if (cleared := await sandbox.exec(clearing, user=ROOT)).exit_code != 0:
                raise Fault("test_setup", f"no room could be made for the snapshot: {cleared.render()[-300:]}")
        authors = chain(test_image.restoring(snapshot.roots), test_image.test_files())
        if level != "strict":
            await sandbox.upload(chain(snapshot.members(), authors))
            return await _run(test_image, sandbox, out, control)
        screened = await blocking(strict.screen, tester, snapshot)
        work = screened.members()
        if screened.links:  # they are judged before the test's files are there to be linked to
            await sandbox.upload(work)
            await screened.sweep_links(sandbox)
            work = iter(())
        await sandbox.upload(chain(work, screened.guard(test_image.tool_folders), authors))
        return await _run(test_image, sandbox, out, control, guarded=True)


async def test_in_place(
    environment: Environment, sandbox: Sandbox, out: Path, control: Control | None = None
) -> TestRun:
    """At `shared`: in the agent's container, beside whatever it left running."""
    test_image, folders = await image_for_test(environment, "shared"), shlex.join([LOGS, *environment.task.test_mounts])
    cleared = await sandbox.exec(f"rm -rf {folders} && mkdir -p {LOGS} && chmod 777 {LOGS}", user=ROOT, timeout=60)
    if cleared.exit_code != 0:
        raise LimitHit("sandbox_broken", f"the agent left its container unfit for the test: {cleared.render()[-300:]}")
    await test_image.lend_tools(sandbox)
    await sandbox.upload(test_image.test_files())
    return await _run(test_image, sandbox, out, control)


async def _run(
    test_image: TestImage, sandbox: Sandbox, out: Path, control: Control | None, *, guarded: bool = False
) -> TestRun:
    runtime, task = test_image.environment.runtime, test_image.environment.task
    settings = task.settings.verifier
    ledger, role = (control.ledger, "control") if control else (TrialDir(out.parent).ledger, None)
    async with access(runtime.backend, runtime.gateway, sandbox, task, "verifier", ledger, role=role) as env:
        inherited = {**sandbox.spec.image.env, **sandbox.spec.env, **env}
        env |= tools.offline_variables(inherited) if test_image.tools else {}
        env |= {"PYTHONPATH": strict.python_path(inherited)} if guarded else {}
        env |= control.env if control else {}
        started, cwd = time.monotonic(), test_image.environment.workspace
        output = await sandbox.exec(
            test_image.command, user=settings.user, cwd=cwd, env=env, timeout=settings.timeout_sec, alone="after"
        )
        seconds = round(time.monotonic() - started, 3)
        shutil.rmtree(out, ignore_errors=True)
        written = await sandbox.download(LOGS, lambda members: _keep_logs(members, out)) or {}
        files.write(out / OUTPUT, output.render() + "\n")
        if output.timed_out:
            limit = settings.timeout_sec
            raise LimitHit("test_timeout", f"the test did not finish within its time limit of {limit:g} s")
    if output.flooded:
        raise LimitHit("output", f"the test printed more than the output limit of {FLOOD_BYTES // 2**20} MiB")
    if not written and output.exit_code == 137:
        raise LimitHit("memory", f"the test was killed, as at the memory limit of {sandbox.spec.memory_mb} MB")
    reward, rewards = read_reward(written, task.layout, settings)
    return TestRun(reward=reward, rewards=rewards, exit_code=output.exit_code, seconds=seconds)


def _keep_logs(members: Iterator[Member], out: Path) -> dict[str, bytes]:
    """Store the plain files of /logs/verifier, and give the content of the reward files."""
    rewards: dict[str, bytes] = {}
    left_out: list[str] = []
    stored = size = 0
    for member in members:
        name = files.valid_text(member.path.removeprefix(LOGS + "/"))
        if member.kind == "dir" or member.path == LOGS:
            continue
        if member.size > 2**32:
            raise LimitHit("output", f"{LOGS}/{name} is larger than 4 GiB")
        is_reward = name in ("reward.txt", "reward.json") and member.size <= 2**20
        fits = size + member.size <= MAX_LOG_BYTES and stored < MAX_LOG_FILES and len(name.encode()) < 250
        if member.kind == "file" and (is_reward or fits) and not name.startswith(OUTPUT):
            files.write(out / name, content := member.read())
            stored, size = stored + 1, size + member.size
            if is_reward:
                rewards[name] = content
        elif len(left_out) < MAX_LOG_FILES:
            left_out.append(name)
    if left_out:
        files.write(out / f"{OUTPUT}.left-out", "Not plain files, or past the limits:\n" + "\n".join(left_out) + "\n")
    return rewards
