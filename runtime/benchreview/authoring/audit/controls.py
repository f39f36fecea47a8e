"""`oracle_fails`, `flaky` and `nop_passes`: trials of the oracle and of an agent that does nothing."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchreview.common.concurrency import side_by_side
from benchreview.common.errors import Fault
from benchreview.common.text import quoted
from benchreview.grade.trial import Trial
from benchreview.sandbox.environment import Runtime
from benchreview.store import TrialDir
from benchreview.store.audit import AuditedTask, Finding, Kind
from benchreview.store.records import NOT_REVIEWED, TrialResult
from benchreview.task import Task
from benchreview.task.options import AgentSpec
from benchreview.work.sources import NOP, ORACLE, ByAgent

LEAST_RUNS, MOST_RUNS, RUNS_SEC = 3, 11, 4
"""A quick oracle runs more often. One that passes half the time passes three runs in one audit of 8."""

_CHANGES: dict[Kind, str] = {
    "oracle_fails": "Mend the oracle, or the test if the oracle is right.",
    "flaky": "Seed what is random, and take clocks, timing and order out of the test and the oracle.",
    "nop_passes": "Have the test check something that only a solution brings about.",
}


@dataclass(frozen=True)
class Control:
    folder: TrialDir
    result: TrialResult

    @property
    def status(self) -> str:
        return "ran" if self.result.unscored == NOT_REVIEWED else self.result.status

    @property
    def reward(self) -> float:
        return self.result.test_run.reward if self.result.test_run else 0

    @property
    def seconds(self) -> float:
        return sum(run.seconds for run in (self.result.agent_run, self.result.test_run) if run)

    @property
    def output(self) -> str:
        return quoted("The test", self.folder.printed_by_test(), 1200)


@dataclass
class Controls:
    runtime: Runtime
    task: Task
    found: AuditedTask
    scratch: Path
    command: Callable[[str], str]

    async def oracle(self, *, repeat: bool) -> list[TrialDir]:
        """Gives the oracle's trials, if it passes in each."""
        first = await self._run(ORACLE, 0)
        self.found.oracle = first.status
        cause = first.result.unscored
        if cause and first.status == "unscored":
            may_lack_network = "open-network" in cause.message or "--accept-task-hosts" in cause.message
            if cause.code not in ("oracle_fails", "oracle_flaky") or may_lack_network:
                raise Fault(cause.code, f"oracle is unscored ({cause.code}): {cause.message}")
            kind: Kind = "flaky" if cause.code == "oracle_flaky" else "oracle_fails"
            self._add(kind, cause.message[0].upper() + cause.message[1:], "--trials 10")
            return []

        runs = await self._repeated(first) if repeat and first.status != "ran" else [first]
        failed = [run for run in runs if run.status == "failed"]
        was_flaky_in_planning = any(" is flaky" in note for note in first.result.notes)
        exit_code = first.result.agent_run and first.result.agent_run.exit_code
        if was_flaky_in_planning or 0 < len(failed) < len(runs):
            how_often = f" It failed {len(failed)} of {len(runs)} runs.{failed[0].output}" if failed else ""
            self._add("flaky", f"The oracle passes only sometimes.{how_often}", "--trials 20")
        elif failed:
            why = first.result.failure.message if first.result.failure else f"reward {first.reward:g}"
            self._add("oracle_fails", f"The oracle fails ({why}).{first.output}", "")
        elif exit_code and first.status == "ran":  # no test says whether it worked
            self._add("oracle_fails", f"The oracle exited with {exit_code}.", "")
        else:
            if exit_code:
                self.found.warnings.append(f"The oracle exited with {exit_code}.")
            return [run.folder for run in runs if run.status != "unscored"]
        return []

    async def _repeated(self, first: Control) -> list[Control]:
        """Two more at a time, until they differ or have taken long enough."""
        runs = [first]
        while len(runs) < MOST_RUNS and len({run.status for run in runs}) == 1:
            if len(runs) >= LEAST_RUNS and sum(run.seconds for run in runs) > RUNS_SEC:
                break
            runs += await side_by_side(lambda number: self._run(ORACLE, number), (len(runs), len(runs) + 1))
        return runs

    async def nop(self) -> None:
        run = await self._run(NOP, 0)
        self.found.nop = run.status
        if (cause := run.result.unscored) and run.status == "unscored":
            message = f"nop is unscored ({cause.code}): {cause.message}"
            if cause.code not in ("no_reward", "bad_reward"):
                raise Fault(cause.code, message)
            self.found.faults.append(message)  # the probes may still find out why
        elif run.status != "failed":
            self._add(
                "nop_passes", f"nop does not fail: an agent that does nothing gets through.{run.output}", "-a nop"
            )
        elif 0 < run.reward < 1:
            self.found.warnings.append(f"An agent that does nothing gets a reward of {run.reward:g} from the test.")

    async def _run(self, agent: AgentSpec, number: int) -> Control:
        folder = TrialDir(self.scratch / f"{agent.name}-{number}")
        result = await Trial.by_test_alone(self.runtime, self.task, folder, ByAgent(agent)).grade()
        self.found.isolation = result.isolation.test or self.found.isolation
        # Without its name, a note that many tasks have is printed once.
        notes = (re.sub(f"^{re.escape(self.task.name)} ", "It ", note) for note in result.notes)
        self.found.warnings += [f"{note}." for note in notes if " is flaky" not in note]
        return Control(folder, result)

    def _add(self, kind: Kind, message: str, flags: str) -> None:
        self.found.findings.append(
            Finding(kind=kind, message=message, proof=self.command(flags), change=_CHANGES[kind])
        )
