"""Testing made-up work on one step of a task, and storing the script that repeats the experiment."""

import posixpath
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import Once, blocking
from benchreview.common.errors import LimitHit
from benchreview.grade.grading import grading_of
from benchreview.grade.plan import TestPlan, what_files_lack
from benchreview.grade.steps import at_last_step
from benchreview.grade.testing import run_test
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.verifier.foundation import Foundation
from benchreview.grade.verifier.watch import Watch
from benchreview.sandbox import folder_members
from benchreview.store import TrialDir
from benchreview.store.audit import AuditedTask, Finding, Kind
from benchreview.store.decide import by_test_alone
from benchreview.store.snapshot import Entry, Snapshot, within
from benchreview.task import Task
from benchreview.task.options import AgentSpec
from benchreview.validation.altering import Alteration, as_shell, fits, lay_over
from benchreview.work.base import Work
from benchreview.work.sources import NOP, ORACLE, ByAgent


@dataclass(frozen=True)
class Probe(Alteration):
    """Its `kind` is that of the finding that it looks for."""

    kind: Kind
    on_oracle: bool = False
    """Whether it alters the oracle's work. Otherwise it is all the work there is."""
    commands: str = ""
    """Shell that runs when the files are in place."""


@dataclass(frozen=True)
class Outcome:
    reward: float = 0
    output: str = ""
    """What the test printed."""
    gave_no_reward: bool = False
    watch: Watch | None = None
    exit_code: int | None = None
    """Of the probe's last command."""

    @property
    def passes(self) -> bool:
        return self.reward >= 1


@dataclass
class Lab:
    plan: TestPlan
    baseline: Baseline
    """From a watched run, even if trials are not watched."""
    oracle_runs: list[Snapshot]
    """The work of each run of the oracle. Empty unless it passes."""
    given: Snapshot
    """What the task put into its image."""
    found: AuditedTask
    out: Path
    """The task's folder in the audit."""
    command: Callable[[str], str]
    """Makes the command that runs this task with some flags."""
    _outcomes: Once[Outcome] = field(default_factory=Once)

    @property
    def task(self) -> Task:
        return self.plan.task

    @property
    def workspace(self) -> str:
        return self.plan.environment.workspace

    @property
    def in_step(self) -> str:
        return f" in step {self.task.step.name}" if self.task.step else ""

    @cached_property
    def told(self) -> str:
        """All the prompts up to this step."""
        return "\n".join(step.task.prompt for step in self.plan.steps)

    @cached_property
    def foundation(self) -> Foundation:
        return Foundation(self.plan.environment, self.baseline)

    @cached_property
    def given_texts(self) -> dict[str, str]:
        return {path: self.given.text(entry) for path, entry in self.given.entries.items() if entry.kind == "file"}

    @cached_property
    def made(self) -> list[Entry]:
        """The oracle's files that the test uses or names, but for libraries that it installs."""
        changes = self.oracle_runs[0].changes() if self.oracle_runs else []
        kept = (entry for entry in changes if entry.kind == "file" and entry.status != "deleted")
        used = (entry for entry in kept if entry.path in self.baseline.read or self.foundation.names(entry.path))
        own = (entry for entry in used if "/__pycache__/" not in entry.path and not within(entry.path, ["/logs/agent"]))
        return [entry for entry in own if not self.foundation.among_tools(entry.path) or entry.mode & 0o111][:50]

    @cached_property
    def added(self) -> list[str]:
        """The paths among `made` that the image lacks."""
        return [entry.path for entry in self.made if entry.status == "added"]

    def image_has(self, path: str) -> bool:
        return any(self.plan.environment.index.under([path]))

    async def test(self, probe: Probe, *, guarded: bool = False) -> Outcome:
        """With `guarded`, the reward is what a trial would get after the second runs. Otherwise it is the test's."""
        work = as_shell(probe.files), probe.commands, probe.on_oracle
        return await self._outcomes.get((work, guarded), lambda: self._test(probe, guarded))

    async def _test(self, probe: Probe, guarded: bool) -> Outcome:
        plan, ledger = self.plan, self.out / "calls.jsonl"
        grading = grading_of(plan.task, plan.environment.runtime.options)

        async def test(work: Work) -> Outcome:
            if guarded:
                tested = await run_test(plan, work, folder.verifier, ledger, grading.lists)
                score = by_test_alone(tested, grading).scoring
                return Outcome(score.reward if score else 0)
            seen = await (await plan.tester(work, ledger, "control")).run(folder.verifier)
            output = folder.printed_by_test()
            gave_no_reward = bool(seen.problem and seen.problem.code in ("no_reward", "bad_reward"))
            return Outcome(max(seen.reward, 0), output, gave_no_reward, seen.watch, work.run.exit_code)

        async with plan.environment.runtime.work_slots:
            with files.scratch_folder() as scratch:
                folder = TrialDir(scratch / "trial", ledger)
                try:
                    if snapshot := await self._laid_over(probe, folder):
                        return await test(Work(snapshot))
                    # The oracle does the earlier steps, so that neither a `min_reward` nor missing work hides a fault.
                    earlier = ORACLE if any(step.task.oracle_dir for step in plan.earlier) else NOP
                    agent = AgentSpec(name="script:probe", script=f"#!/bin/sh\n{self._own_step(probe)}")
                    return await at_last_step(plan, ByAgent(agent, earlier, counted_as="control"), folder, test)
                except LimitHit:
                    return Outcome()

    async def _laid_over(self, probe: Probe, folder: TrialDir) -> Snapshot | None:
        """Spares running the oracle again. None if the probe needs an agent's container."""
        if not probe.on_oracle or probe.commands or what_files_lack(self.task, self.plan.level):
            return None
        if not fits(work := self.oracle_runs[0], probe.files):
            return None
        environment = self.plan.environment
        return await blocking(lay_over, environment, await environment.base(), work, probe.files, folder.snapshot)

    def _own_step(self, probe: Probe) -> str:
        oracle = _as_oracle(self.task) if probe.on_oracle else ""
        return f"{oracle}{as_shell(probe.files)}{probe.commands or ':'}\n"

    def proof(self, probe: Probe) -> str:
        """Store the probe as an agent that needs nothing else, and give the command that runs it."""
        script = self._own_step(probe)
        if self.task.step:
            steps = [(step.task.step, _as_oracle(step.task)) for step in self.plan.earlier] + [(self.task.step, script)]
            branches = "".join(f"{shlex.quote(step.name)})\n{text};;\n" for step, text in steps if step)
            script = f'case "$BENCH_STEP" in\n{branches}esac\n'
        path = self.out / f"{probe.kind}-{files.digest(script)[:6]}.sh"
        about = " ".join(files.valid_text(probe.why).split())
        files.write(path, f"#!/bin/sh\n# {about}\n{files.valid_text(script)}")
        flags = f"-a {shlex.quote(f'script:{path}')}"
        if self.task.oracle_dir and not self.oracle_runs and not self.plan.environment.runtime.options.test_isolation:
            flags += f" --test-isolation {self.plan.level}"  # otherwise the run would stop at the oracle's failure
        return self.command(flags)

    def report(
        self, probe: Probe, message: str, change: str, *, is_sure: bool = True, model: str | None = None
    ) -> None:
        """Add a finding of the probe's kind, or else a suspicion, with the probe as its proof."""
        where = f"In step {self.task.step.name}: " if self.task.step else ""
        message = files.valid_text(where + message)
        finding = Finding(kind=probe.kind, message=message, proof=self.proof(probe), change=change, model=model)
        (self.found.findings if is_sure else self.found.suspected).append(finding)


def _as_oracle(task: Task) -> str:
    """Shell that does what the oracle does."""
    if not task.oracle_dir:
        return ":\n"
    place = posixpath.join("/tmp" if task.settings.agent.user else "/", task.oracle_dir.name)  # a user cannot write /
    own = {member.path: member.read() for member in folder_members(task.oracle_dir, place) if member.kind == "file"}
    return f"{as_shell(own)}chmod -R +x {place}; {place}/solve.sh; rm -rf {place}\n"
