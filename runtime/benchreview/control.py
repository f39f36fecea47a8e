"""The oracle is the control: find the strictest level at which a task's own solution passes its test."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchreview import __version__, files
from benchreview.attempt import attempt
from benchreview.concurrency import blocking
from benchreview.environment import Environment
from benchreview.errors import Fault, LimitHit
from benchreview.options import AgentSpec
from benchreview.snapshot import Snapshot
from benchreview.store import TrialDir
from benchreview.task import Level
from benchreview.trajectory import Trajectory
from benchreview.verifier import NoReward, test_in_place, test_snapshot
from benchreview.verifier.run import OUTPUT

log = logging.getLogger(__name__)

LEVELS: tuple[Level, ...] = ("strict", "fresh", "shared")
ORACLE = AgentSpec(name="oracle")


class OracleFails(Fault):
    pass


async def find_level(environment: Environment) -> Level | None:
    """The level for this task's trials. None for a task with no test."""
    task = environment.task
    if not task.test_dir:
        return None
    if chosen := environment.runtime.options.test_isolation:
        return chosen
    if task.settings.verifier.mode == "shared":
        return "shared"
    return await _cached_search(environment, LEVELS) if task.oracle_dir else "fresh"


async def oracle_passes(environment: Environment, level: Level) -> bool:
    """Whether a limit that a test hit at this level can be laid to the agent's work."""
    if not environment.task.oracle_dir:
        return False
    try:
        return bool(await _cached_search(environment, (level,)))
    except OracleFails:
        return False


def _record(environment: Environment, levels: Sequence[Level]) -> Path:
    options = environment.runtime.options
    network = (options.open_network, options.test_open_network, options.allow_hosts, options.accept_task_hosts)
    setting = (__version__, environment.task.digest, environment.image.id, environment.roots, options.pass_env, network)
    return files.cache_dir("levels") / files.digest(setting, levels)


async def _cached_search(environment: Environment, levels: Sequence[Level]) -> Level:
    record = _record(environment, levels)

    async def search() -> Level:
        if record.exists() and (known := next((level for level in levels if level == record.read_text()), None)):
            return known
        with TemporaryDirectory(dir=files.cache_dir("scratch"), ignore_cleanup_errors=True) as scratch:
            level = await _search(environment, levels, Path(scratch))
        files.write(_record(environment, (level,)), level)
        files.write(record, level)
        return level

    return await environment.runtime.levels.get(record, search)


async def _search(environment: Environment, levels: Sequence[Level], scratch: Path) -> Level:
    task = environment.task
    log.info("%s: running the oracle to find how strictly the test can be isolated", task.name)
    for level, lower in zip(levels, [*levels[1:], None], strict=True):
        for folder in (TrialDir(scratch / "first"), TrialDir(scratch / "second")):
            if not (failure := await _try(environment, level, folder)):
                return level
        if lower:
            log.warning("%s: the oracle failed twice at %s (%s); stepping down to %s", task.name, level, failure, lower)
    raise OracleFails(
        "oracle_fails", f"the oracle of {task.name} passes at no level ({failure}).{_advice(environment, folder)}"
    )


async def _try(environment: Environment, level: Level, folder: TrialDir) -> str | None:
    """Why the oracle did not pass, if it did not. `strict` and `fresh` test the same snapshots."""
    try:
        if level == "shared" or not folder.snapshot.exists():
            async with attempt(environment, ORACLE, level, folder) as (sandbox, _):
                if level == "shared":
                    run = await test_in_place(environment, sandbox, folder.verifier)
        if level != "shared":
            run = await test_snapshot(
                environment, await blocking(Snapshot.load, folder.snapshot), level, folder.verifier
            )
    except (NoReward, LimitHit) as error:
        return error.message
    return None if run.reward == 1 else f"reward {run.reward:g}"


def _advice(environment: Environment, folder: TrialDir) -> str:
    options, test_output = environment.runtime.options, folder.verifier / OUTPUT
    flags = [
        *([] if options.test_open_network else ["If the test needs the network, add --test-open-network."]),
        *([] if options.open_network else ["If the oracle needs the network, add --open-network."]),
    ]
    said = "\n".join(step.render() for step in files.read_model(Trajectory, folder.trajectory).steps[1:])
    tested = test_output.read_text(errors="replace") if test_output.exists() else ""
    return f" {' '.join(flags)}\nThe oracle:\n{said[-800:].strip()}\nThe test:\n{tested[-1200:].strip()}"
