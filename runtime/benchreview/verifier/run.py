"""One run of a task's test, in a new container or in the agent's own."""

import shlex
import shutil
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from benchreview import files
from benchreview.concurrency import blocking
from benchreview.environment import Environment
from benchreview.errors import LimitHit
from benchreview.results import TestRun
from benchreview.sandbox import ROOT, Member, Sandbox, folder_members
from benchreview.sandbox.output import FLOOD_BYTES
from benchreview.snapshot import Snapshot
from benchreview.task import Level, Task
from benchreview.verifier import strict
from benchreview.verifier.reward import NoReward, read_reward

__all__ = ["NoReward", "test_in_place", "test_snapshot"]

LOGS = "/logs/verifier"
OUTPUT = "test-stdout.txt"
MAX_LOG_BYTES, MAX_LOG_FILES = 64 * 2**20, 2000


def emptying(roots: Iterable[str]) -> str:
    """Shell that clears the image's version of a snapshot's roots, or deleted files would come back."""
    return f"rm -rf {shlex.join(root for root in roots if root != '/logs')} 2>/dev/null || true\n"


async def test_snapshot(environment: Environment, snapshot: Snapshot, level: Level, out: Path) -> TestRun:
    """At `strict` or `fresh`. The test's output goes to the folder `out`."""
    open_network = environment.runtime.options.test_open_network
    async with environment.open("test", open_network=open_network, setup=emptying(snapshot.roots)) as sandbox:
        if level != "strict":
            await sandbox.upload(chain(snapshot.members(), _test_files(environment.task)))
            return await _run(environment, sandbox, out)
        screened = await blocking(strict.screen, environment, snapshot)
        work = screened.members()
        if screened.links:  # they are judged before the test's files are there to be linked to
            await sandbox.upload(work)
            await screened.sweep_links(sandbox)
            work = iter(())
        await sandbox.upload(chain(work, screened.guard(), _test_files(environment.task)))
        run = await _run(environment, sandbox, out, guarded=True)
        run.set_aside = screened.report()
        return run


async def test_in_place(environment: Environment, sandbox: Sandbox, out: Path) -> TestRun:
    """At `shared`: in the agent's container, beside whatever it left running."""
    folders = shlex.join([LOGS, *environment.task.test_mounts])
    cleared = await sandbox.exec(f"rm -rf {folders} && mkdir -p {LOGS} && chmod 777 {LOGS}", user=ROOT, timeout=60)
    if cleared.exit_code != 0:
        raise LimitHit("sandbox_broken", f"the agent left its container unfit for the test: {cleared.render()[-300:]}")
    await sandbox.upload(_test_files(environment.task))
    return await _run(environment, sandbox, out)


def _test_files(task: Task) -> Iterator[Member]:
    for mount in task.test_mounts:
        assert task.test_dir
        yield from folder_members(task.test_dir, mount)


async def _run(environment: Environment, sandbox: Sandbox, out: Path, *, guarded: bool = False) -> TestRun:
    settings = environment.task.settings.verifier
    env = environment.variables(settings.env)
    if guarded:
        env["PYTHONPATH"] = strict.python_path({**sandbox.spec.image.env, **sandbox.spec.env, **env})
    started = time.monotonic()
    output = await sandbox.exec(
        f"{environment.task.test_mounts[0]}/test.sh",
        user=settings.user,
        cwd=environment.workspace,
        env=env,
        timeout=settings.timeout_sec,
        alone="after",
    )
    seconds = round(time.monotonic() - started, 3)
    shutil.rmtree(out, ignore_errors=True)
    written = await sandbox.download(LOGS, lambda members: _keep_logs(members, out)) or {}
    files.write(out / OUTPUT, output.render() + "\n")
    if output.timed_out:
        raise LimitHit("test_timeout", f"the test did not finish within its time limit of {settings.timeout_sec:g} s")
    if output.flooded:
        raise LimitHit("output", f"the test printed more than the output limit of {FLOOD_BYTES // 2**20} MiB")
    if not written and output.exit_code == 137:
        raise LimitHit("memory", f"the test was killed, as at the memory limit of {sandbox.spec.memory_mb} MB")
    reward, rewards = read_reward(written)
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
