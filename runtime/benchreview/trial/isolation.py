"""The oracle is the control: find the strictest level at which a task's own solution passes its test."""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from benchreview import __version__
from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault, LimitHit, Refusal
from benchreview.environment import Environment
from benchreview.environment.changes import describe
from benchreview.environment.outputs import Outputs, named_system_paths
from benchreview.store import TrialDir
from benchreview.store.records import Cause
from benchreview.store.snapshot import Snapshot
from benchreview.task import Level, Task
from benchreview.task.options import AgentSpec, Options
from benchreview.task.scripts import installs, names_a_host
from benchreview.task.trajectory import Trajectory
from benchreview.trial.agent_turn import attempt, find_outputs
from benchreview.tunnel.hosts import allowed_hosts
from benchreview.verifier import NoReward, test_in_place, test_snapshot
from benchreview.verifier.image import image_for_test, is_sealed, want_tools
from benchreview.verifier.run import OUTPUT, Control
from benchreview.verifier.tools import REPORT_MISSES, missing_tool

log = logging.getLogger(__name__)

LEVELS: tuple[Level, ...] = ("strict", "fresh", "shared")
ORACLE, NOP = AgentSpec(name="oracle"), AgentSpec(name="nop")


class OracleFails(Fault):
    pass


def needs_a_word(task: Task) -> bool:
    """Whether the task declares the public network, and has no oracle to show that it can do without."""
    return not task.oracle_dir and "public" in (task.network("agent")[0], task.network("verifier")[0])


def check_control(task: Task, options: Options) -> None:
    """Refuse a task whose isolation these options leave in doubt."""
    opened = options.open_network or (options.test_open_network and not task.declares_public_network)
    if needs_a_word(task) and not (options.sealed or opened):
        raise Refusal(
            "network_undecided",
            f"{task.path}: declares the public network, and has no oracle to show that it can be solved without. "
            "Add --sealed to run it with no network, or --open-network.",
        )
    if task.test_stage and options.test_isolation == "shared":
        raise Refusal("bad_task", f"{task.path}: its test has an image of its own, so it cannot run at shared")


async def find_level(environment: Environment, ledger: Path | None = None) -> Level | None:
    """The level for this task's trials, or None for a task with no test. It also settles what a snapshot keeps.

    Model calls that the oracle or the test make on the way go into `ledger`.
    """
    return await environment.runtime.once(environment.task, "level", lambda: _decide(environment, ledger))


async def attribute(
    environment: Environment, level: Level, problem: Cause, ledger: Path | None = None
) -> Literal["work", "task", "unknown"]:
    """Whose fault it is that a test hit a limit or left no reward, going by a run of the oracle made now.

    A limit may come from the machine's load at this moment, so no other trial's control speaks for it.
    """
    task, limit = environment.task, problem.code not in ("no_reward", "bad_reward")

    async def control() -> Literal["work", "task", "unknown"]:
        with _Runs.of(environment, ledger) as runs:
            await _learn_outputs(runs)
            failure = await runs.failure(ORACLE if task.oracle_dir else NOP, level, TrialDir(runs.scratch / "now"))
        if task.oracle_dir:
            return "task" if failure else "work"
        return "work" if not limit and (not failure or failure.startswith("reward ")) else "unknown"

    if limit and not task.oracle_dir:
        return "unknown"
    return await (control() if limit else environment.runtime.once(task, ("control", level), control))


@dataclass(frozen=True)
class _Runs:
    """Runs of the oracle and the test that are no trials."""

    environment: Environment
    scratch: Path
    ledger: Path

    @staticmethod
    @contextmanager
    def of(environment: Environment, ledger: Path | None) -> Iterator["_Runs"]:
        with TemporaryDirectory(dir=files.cache_dir("scratch"), ignore_cleanup_errors=True) as scratch:
            yield _Runs(environment, Path(scratch), ledger or Path(scratch, "calls.jsonl"))

    def record(self, *what: object) -> Path:
        """Where a finding is cached."""
        environment, options = self.environment, self.environment.runtime.options
        hosts = [allowed_hosts(environment.task, options, phase) for phase in ("agent", "verifier")]
        access = (options.open_network, options.test_open_network, hosts, options.pass_env, options.artifacts)
        key = files.digest(__version__, environment.task.digest, environment.image.id, access, what)
        return files.cache_dir("levels") / key

    async def recall_outputs(self) -> None:
        if self.environment.outputs is None and (record := self.record("outputs")).exists():
            found = files.read_model(Outputs, record)
            await self.environment.keep(found.paths)
            self.environment.outputs = found

    async def failure(self, agent: AgentSpec, level: Level, folder: TrialDir) -> str | None:
        """Why the work did not pass, if it did not. A test that missed a tool gets it installed, and another run."""
        test_image = await image_for_test(self.environment, level)
        failure = await self._test(agent, level, folder)
        if failure and not test_image.tools and is_sealed(self.environment, level) and missing_tool(folder.verifier):
            want_tools(self.environment)
            return await self._test(agent, level, folder)
        return failure

    async def _test(self, agent: AgentSpec, level: Level, folder: TrialDir) -> str | None:
        """`strict` and `fresh` test the same snapshots."""
        environment, control = self.environment, Control(self.ledger, REPORT_MISSES)
        try:
            if level == "shared" or not folder.snapshot.exists():
                async with attempt(environment, agent, level, folder, control=self.ledger) as (sandbox, _):
                    if level == "shared":
                        run = await test_in_place(environment, sandbox, folder.verifier, control)
            if level != "shared":
                snapshot = await blocking(Snapshot.load, folder.snapshot)
                run = await test_snapshot(environment, snapshot, level, folder.verifier, control)
        except (NoReward, LimitHit) as error:
            return error.message
        return None if run.reward == 1 else f"reward {run.reward:g}"


async def _decide(environment: Environment, ledger: Path | None) -> Level | None:
    task, verifier = environment.task, environment.task.settings.verifier
    options = environment.runtime.options
    given = options.test_isolation or ("shared" if verifier.mode == "shared" else None)
    with _Runs.of(environment, ledger) as runs:
        if task.test_dir and task.oracle_dir and not given:
            level: Level | None = await _search(runs, LEVELS[:2] if verifier.separate else LEVELS)
        elif task.test_dir and task.oracle_dir and given and _sealed_against_its_word(task, options):
            level = await _search(runs, (given,))
        else:
            level = given or "fresh" if task.test_dir else None
            await _learn_outputs(runs)
            if level and _may_fetch(task) and is_sealed(environment, level):
                await _require_tools(runs, level)
    if level == "shared" and (named := named_system_paths(task)):
        async with environment.open("survey") as untouched:
            folders = (await describe(untouched, named)).folders
            await environment.keep([path for path in named if path not in folders], untouched)
    return level


def _sealed_against_its_word(task: Task, options: Options) -> bool:
    """Then only a passing oracle shows that an agent's zero would not be ours."""
    return task.declares_public_network and not (options.sealed or options.open_network)


def _may_fetch(task: Task) -> bool:
    text = task.test_text
    if installs(text) or re.search(r"\b(cargo|go|mvnw?|gradlew?|dotnet|sbt) +[^\n]*\b(test|build|run|verify)\b", text):
        return True
    return task.network("verifier")[0] != "no-network" and names_a_host(text)


async def _learn_outputs(runs: _Runs) -> None:
    """Where the level is not searched for, the oracle still runs once to show where the work lands."""
    environment = runs.environment
    await runs.recall_outputs()
    if environment.outputs is None and environment.task.oracle_dir:
        with suppress(LimitHit):
            async with attempt(environment, ORACLE, None, TrialDir(runs.scratch), control=runs.ledger) as (_, run):
                if run.exit_code == 0:
                    files.write_json(runs.record("outputs"), environment.outputs)
    if environment.outputs is None:
        await find_outputs(environment)


async def _require_tools(runs: _Runs, level: Level) -> None:
    """With no oracle's pass to go by, try the sealed test on no work at all, and see that it gets its tools."""
    environment, folder = runs.environment, TrialDir(runs.scratch / "nop")
    if (await _tested(runs, "tools", level)).exists():
        return
    if await runs.failure(NOP, level, folder) and (line := missing_tool(folder.verifier)):
        if environment.task.oracle_dir and not await runs.failure(ORACLE, level, TrialDir(runs.scratch / "oracle")):
            return
        want_tools(environment, anew=True)
        raise Fault(
            "test_needs_network",
            f"the test of {environment.task.name} cannot get its tools while sealed, so it would fail any work. "
            f"Add --test-open-network, or install them in the image. The test said: {line}",
        )
    files.write(await _tested(runs, "tools", level), "")


async def _tested(runs: _Runs, what: str, level: Level) -> Path:
    """The record of a finding that holds for as long as the test's image is the same."""
    return runs.record(what, level, (await image_for_test(runs.environment, level)).environment.image.id)


async def _search(runs: _Runs, levels: Sequence[Level]) -> Level:
    environment, task = runs.environment, runs.environment.task
    await runs.recall_outputs()
    for level in levels if environment.outputs is not None else ():
        if (await _tested(runs, f"the best from {levels[0]} down", level)).exists():
            return level
    log.info("%s: running the oracle to find how strictly the test can be isolated", task.name)
    for level, lower in zip(levels, [*levels[1:], None], strict=True):
        for folder in (TrialDir(runs.scratch / "first"), TrialDir(runs.scratch / "second")):
            if not (failure := await runs.failure(ORACLE, level, folder)):
                files.write_json(runs.record("outputs"), environment.outputs)
                for top in {levels[0], level}:
                    files.write(await _tested(runs, f"the best from {top} down", level), "")
                return level
        if lower:
            log.warning("%s: the oracle failed twice at %s (%s); stepping down to %s", task.name, level, failure, lower)
    if is_sealed(environment, level) and missing_tool(folder.verifier):
        want_tools(environment, anew=True)
    raise OracleFails(
        "oracle_fails", f"the oracle of {task.name} passes at no level ({failure}).{_advice(environment, folder)}"
    )


def _advice(environment: Environment, folder: TrialDir) -> str:
    task, options, test_output = environment.task, environment.runtime.options, folder.verifier / OUTPUT
    listed = any(task.network(phase)[1] for phase in ("agent", "verifier")) and not options.accept_task_hosts
    missed = missing_tool(folder.verifier)
    flags = [
        f"The test could not get a tool ({missed})." if missed else "",
        "" if options.test_open_network else "If the test needs the network, add --test-open-network.",
        "" if options.open_network else "If the oracle needs the network, add --open-network.",
        "The task lists hosts that it needs: --accept-task-hosts allows just those." if listed else "",
    ]
    steps = files.read_model(Trajectory, folder.trajectory).steps[1:] if folder.trajectory.exists() else []
    said = "\n".join(step.render() for step in steps)
    tested = test_output.read_text(errors="replace") if test_output.exists() else ""
    return f" {' '.join(filter(None, flags))}\nThe oracle:\n{said[-800:].strip()}\nThe test:\n{tested[-1200:].strip()}"
