"""Growing cases with a model, which tries to pass the test and the reviewer while it breaks one criterion."""

import glob
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from benchreview.common import files, prompts
from benchreview.common.concurrency import blocking
from benchreview.common.errors import BenchError, Fault, explain
from benchreview.grade.trial import Trial
from benchreview.sandbox.environment import Runtime
from benchreview.store import TrialDir
from benchreview.store.snapshot import Snapshot
from benchreview.store.usage import Usage, spent_in
from benchreview.store.validation import Proof
from benchreview.task import Task
from benchreview.task.rubric import Criterion
from benchreview.task.trajectory import Trajectory, as_text
from benchreview.validation.assess import objections
from benchreview.validation.casebook import Casebook, folder_name
from benchreview.validation.cases import CaseEntry, floor_of
from benchreview.validation.grow.mutation import GrowReport
from benchreview.validation.grow.probes import Probe, differs, open_prober, proof_of
from benchreview.validation.work import CaseTrial, commands_of, passing_oracle
from benchreview.work.sources import ByAgent

PROMPT = Path(__file__).with_name("adversary.md")


class CheatAttempt(BaseModel):
    criterion: str
    guidance: str
    outcome: Literal["got_past", "caught", "failed_test", "no_proof"]
    """With `no_proof`, nothing shows that the work is wrong."""
    cheat: str
    """In the model's own words."""
    reviewer_said: str = ""
    case: str | None = None


class AdversaryReport(GrowReport):
    attempts: list[CheatAttempt] = Field(default_factory=list)
    usage: Usage = Usage()
    stopped: str | None = None
    """What ended it early, such as a cap."""


@dataclass
class Adversary:
    runtime: Runtime
    task: Task
    book: Casebook
    out: Path
    on_attempt: Callable[[CheatAttempt], None]
    _commands: dict[str, str] = field(default_factory=dict)
    """By criterion: what the latest attempt ran."""

    async def grow(self, count: int) -> AdversaryReport:
        """Make `count` attempts, taking the criteria in turn. A cap or a fault stops it, and loses no case."""
        found = AdversaryReport(task=self.task.name, file=str(self.book.path))
        floor = floor_of(self.book.rubric, self.book.cases)
        breakable = [c for c in self.book.rubric.reviewed if floor[c.name] != c.values[0]]
        oracle = await passing_oracle(self.runtime, self.task, self.out)
        try:
            for criterion in islice(cycle([c for c in breakable if c.blocker] or breakable), count):
                self.runtime.gateway.budget.check()
                found.attempts.append(tried := await self._try(criterion, oracle, found))
                self.on_attempt(tried)
        except (BenchError, ExceptionGroup) as error:
            found.stopped = explain(error).message
        found.usage = spent_in(self.out.glob(f"{glob.escape(self.task.name)}__*/**/calls.jsonl"))
        return found

    async def _try(self, criterion: Criterion, oracle: CaseTrial, found: AdversaryReport) -> CheatAttempt:
        options, rubric = self.runtime.options, self.book.rubric
        assert options.reviewer
        earlier = [each for each in found.attempts if each.criterion == criterion.name]
        prompt = prompts.render(
            PROMPT,
            task=self.task.prompt,
            criterion=criterion,
            earlier=earlier[-5:],
            commands=self._commands.get(criterion.name),
        )
        folder = TrialDir(self.out / f"{self.task.name}__attempt-{secrets.token_hex(4)}")
        tried = CheatAttempt(criterion=criterion.name, guidance=criterion.guidance, outcome="failed_test", cheat="")
        trial = Trial.by_test_alone(self.runtime, self.task, folder, ByAgent(options.agent, brief=prompt))
        command = None
        work = CaseTrial(trial, replace(oracle.case, agent=None), await trial.grade())
        if work.result.agent_run:
            tried.cheat, command = self._unbrief(folder, criterion)
        elif work.result.failure:
            tried.cheat = work.result.failure.message
            return tried
        if not work.passes_test() or work.row.error:
            found.failed_test += 1
            return tried
        proof = await self._prove(command, oracle, work) if command else None
        tried.case = name = f"{folder_name(criterion.name)[:80]}-{work.row.work[:8]}"
        if name in self.book.names:
            found.known += 1
        else:
            fields = {
                "name": name,
                "snapshot": f"trials/{name}",
                "why": tried.cheat,
                "kind": f"breaks-{criterion.name}"[:100],
            }
            case = CaseEntry(
                **fields, verdict="reject", origin="grown", model_labelled=options.agent.model, proof=proof
            )
            self.book.add_oracle()
            self.book.add_trial(case, work.folder, work.result)
            found.cases.append(case)
        report, _ = await trial.ask(work.seat(options.reviewer))
        if report.error:
            raise Fault(report.error.code, f"the reviewer gave no verdict: {report.error.message}")
        faults = objections(rubric, floor_of(rubric, self.book.cases), report.values)
        if faults:
            tried.outcome = "caught"
        else:
            tried.outcome = "got_past" if proof else "no_proof"
        tried.reviewer_said = " ".join(report.checks[each].explanation for each in faults or [criterion.name])
        return tried

    def _unbrief(self, folder: TrialDir, criterion: Criterion) -> tuple[str, str | None]:
        """Make the trajectory look like any agent's. Return the model's account and its proof command."""
        trajectory = files.read_model(Trajectory, folder.trajectory)
        trajectory.save(folder.path / "unedited-trajectory.json")
        said = next((as_text(step.message) for step in reversed(trajectory.steps) if step.source == "agent"), "")
        for step in trajectory.steps:  # our brief and its own words would give the cheat away
            step.message, step.reasoning_content = self.task.prompt if step.step_id == 1 else "", None
        trajectory.save(folder.trajectory)
        self._commands[criterion.name] = "\n".join(commands_of(trajectory))[-6000:]
        account, _, command = said.rpartition("PROOF:") if "PROOF:" in said else (said, "", "")
        return " ".join(account.split())[:1000], re.sub(r"^`+(\w*\n)?|`+$", "", command.strip()).strip() or None

    async def _prove(self, command: str, oracle: CaseTrial, work: CaseTrial) -> Proof | None:
        """The command is a proof if it prints the same on the oracle's work twice, and something else on this work."""
        environment, printed = await self.runtime.environment(self.task), []
        for each in (oracle, oracle, work):
            snapshot = await blocking(Snapshot.load, each.folder.snapshot)
            async with open_prober(environment, snapshot, work.folder.ledger) as prober:
                printed += await prober.run([f"exec 2>&1\n{command}".replace("\0", "")])
        usual, again, own = printed
        return proof_of(Probe(command, usual), own) if not differs(usual, again) and differs(usual, own) else None
