"""One trial, phase by phase. This is the one place where a failure becomes "unscored"."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from benchreview.common import files
from benchreview.common.concurrency import blocking, despite_disruption
from benchreview.common.errors import Fault, LimitHit, explain
from benchreview.environment import Environment, Runtime
from benchreview.review import Subject, reviewer_info
from benchreview.review.panel import convene, failures
from benchreview.sandbox import Sandbox
from benchreview.store import TrialDir
from benchreview.store.records import NOT_REVIEWED, Cause, ReviewReport, TestRun, TrialResult, now
from benchreview.store.snapshot import Snapshot
from benchreview.task import Task, scoring
from benchreview.task.options import Options
from benchreview.task.rubric import Rubric, load_rubric
from benchreview.trial.agent_turn import attempt
from benchreview.trial.isolation import find_level, oracle_passes
from benchreview.tunnel.hosts import allowed_hosts, network_of
from benchreview.verifier import test_in_place, test_snapshot
from benchreview.web import capture_trial

log = logging.getLogger(__name__)


@dataclass
class Trial:
    runtime: Runtime
    task: Task
    folder: TrialDir
    options: Options
    """The runtime's, but for who works and who reviews."""
    validation: Literal["validated", "failed", "unchecked"] = "unchecked"
    on_phase: Callable[[str], None] = lambda phase: None
    result: TrialResult = field(init=False)
    _phase: str = field(init=False, default="agent")

    async def run(self) -> TrialResult:
        """Do each phase that the folder does not hold yet, and write result.json."""
        self.result = self.folder.read() or self._new_result()
        files.remove_partials(self.folder.path)
        try:
            await despite_disruption(self._missing_phases)
        except Exception as error:
            log.debug("%s is unscored", self.result.trial_name, exc_info=True)
            self.result.set_unscored(Cause.of(self._phase, explain(error)))
        return self._finish()

    async def _missing_phases(self) -> None:
        async with self.runtime.work_slots:
            if not self.result.agent_run and not self.result.failure:
                self.runtime.gateway.budget.check()  # past a cap, no image is built and no agent starts
            self._enter("image")
            environment = await self.runtime.environment(self.task)
            self.result.notes += [note for note in environment.notes if note not in self.result.notes]
            try:
                await self._work(environment)
                await self._test(environment)
            except LimitHit as limit:
                await self._fail_at(limit, environment)
            await self._capture(environment)
        self._score(await self._review(environment))

    async def _work(self, environment: Environment) -> None:
        result = self.result
        needs_its_container = result.isolation.test == "shared" and not result.test_run
        if result.failure or (result.agent_run and not needs_its_container):
            return
        self._enter("control")
        result.isolation.test = level = await find_level(environment, self.folder.ledger)
        if level == "shared" and self.options.open_network:
            result.isolation.test_network = "open"  # the test runs in the agent's container
        result.agent_run = None
        self._enter("agent")
        async with attempt(environment, self.options.agent, level, self.folder) as (sandbox, result.agent_run):
            if level == "shared":
                await self._test(environment, sandbox)

    async def _test(self, environment: Environment, agent_sandbox: Sandbox | None = None) -> None:
        result, out = self.result, self.folder.verifier
        if result.failure or result.test_run or not result.isolation.test:
            return
        self._enter("test")
        run: TestRun
        if agent_sandbox:
            run = await test_in_place(environment, agent_sandbox, out)
        else:
            snapshot = await blocking(Snapshot.load, self.folder.snapshot)
            run = await test_snapshot(environment, snapshot, result.isolation.test, out)
        result.test_run, result.isolation.set_aside = run, run.set_aside

    async def _fail_at(self, limit: LimitHit, environment: Environment) -> None:
        """A limit fails the trial, unless it was the test that hit it and no oracle shows that a test need not."""
        level = self.result.isolation.test
        if self._phase != "agent" and not (level and await oracle_passes(environment, level, self.folder.ledger)):
            raise Fault(limit.code, f"{limit.message}, and no passing oracle shows that the agent's work is the cause")
        self.result.failure = Cause.of(self._phase, limit)

    async def _capture(self, environment: Environment) -> None:
        if self.task.settings.web is None or not self.result.agent_run:
            return
        self._enter("capture")
        try:
            await capture_trial(environment, self.folder)
        except LimitHit as missing:
            self.result.failure = self.result.failure or Cause.of("capture", missing)

    async def _review(self, environment: Environment) -> ReviewReport | None:
        """The reviewer's report. The judges work beside it, each on its own."""
        reviewer = self.options.reviewer if self.task.rubric else None
        no_page = self.task.settings.web is not None and not self.folder.web.exists()
        if not self.result.agent_run or no_page or not (reviewer or self.options.judges):
            return None
        self._enter("review")
        rubric = self.task.rubric or load_rubric(files.DATA / "rubrics/default.json")
        subject = Subject.of(self.task, self.folder, self.result)
        earlier = self.folder.reports()
        reports = await convene(environment, subject, rubric, self.folder, reviewer, self.options.judges, earlier)
        self.result.review_errors = failures(reports)
        return next((report for report in reports if report.role == "reviewer"), None)

    def _score(self, report: ReviewReport | None) -> None:
        result = self.result
        reward = result.test_run.reward if result.test_run else 0.0 if self.task.test_dir else None
        if reward == 0 and not result.failure and result.agent_run and result.agent_run.exit_code == 137:
            killed = f"the agent was killed, as at the memory limit of {self.task.settings.sandbox.memory_mb} MB"
            result.failure = Cause(phase="agent", code="memory", message=killed)
        rubric: Rubric | None = self.task.rubric if self.options.reviewer else None
        if not rubric and reward is None and not result.failure:  # imported work
            result.set_unscored(NOT_REVIEWED)
        elif not rubric:
            result.set_score(scoring.tests_only(0.0 if result.failure else reward or 0.0))
        elif report and report.scoring:
            result.review = report.id
            result.set_score(report.scoring.model_copy(update={"passed": False}) if result.failure else report.scoring)
        elif report and report.error and reward in (None, 1) and not result.failure:
            result.set_unscored(report.error)
        else:  # it has failed whatever a review might say
            result.set_score(scoring.score(rubric, reward, None))

    def _new_result(self) -> TrialResult:
        options = self.options
        result = TrialResult(
            task_name=self.task.name,
            trial_name=self.folder.path.name,
            task_digest=self.task.digest,
            agent=options.agent.name,
            model=options.agent.model,
        )
        result.isolation.network = network_of(self.task, options, "agent")
        result.isolation.test_network = network_of(self.task, options, "verifier")
        result.isolation.allowed_hosts = allowed_hosts(self.task, options, "agent")
        result.isolation.test_allowed_hosts = allowed_hosts(self.task, options, "verifier")
        result.isolation.reviewer_network = "open" if options.reviewer_open_network else "none"
        if options.reviewer and self.task.rubric:
            result.reviewer = reviewer_info(options.reviewer, options)
            result.reviewer.validation = self.validation
        if self.task.declares_public_network and result.isolation.network == "none":
            result.notes.append(f"{self.task.name} declares the public network, and ran sealed")
        return result

    def _enter(self, phase: str) -> None:
        """Store the progress so far, which is where a resumed trial goes on from."""
        self._phase = phase
        self.result.started_at = self.result.started_at or now()
        if not self.result.scoring:
            self.result.set_unscored(
                Cause(phase=phase, code="unfinished", message=f"the trial got as far as its {phase} phase")
            )
        files.write_json(self.folder.progress, self.result)
        self.on_phase(phase)

    def _finish(self) -> TrialResult:
        result = self.result
        result.finished_at = now()
        try:
            result.usage = self.folder.usage()
            files.write_json(self.folder.result, result)
            self.folder.progress.unlink(missing_ok=True)
        except OSError as error:
            result.set_unscored(Cause.of(self._phase, explain(error)))
        return result
