"""One trial, phase by phase. Each phase adds facts, and is skipped if they are there already."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

from benchreview.common import files
from benchreview.common.concurrency import despite_disruption
from benchreview.common.errors import BenchError, Fault, LimitHit, explain
from benchreview.grade.control import attribute
from benchreview.grade.grading import grading_of, new_result
from benchreview.grade.plan import TestPlan, weakest
from benchreview.grade.planning import plan_test
from benchreview.grade.review import Subject, briefing
from benchreview.grade.review.panel import convene, seats_for
from benchreview.grade.review.seat import Seat
from benchreview.grade.steps import Attempt
from benchreview.grade.testing import run_test
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.web import capture_snapshot
from benchreview.sandbox.environment import Environment, Runtime
from benchreview.store import TrialDir, facts
from benchreview.store.facts import Command, Grading
from benchreview.store.records import Cause, ReviewReport, TrialResult
from benchreview.store.trial_log import TrialLog
from benchreview.task import Level, Task
from benchreview.work.sources import ByAgent, Stored

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Place:
    """Where a trial's work lies, and the task and the image that it is looked at with."""

    environment: Environment
    task: Task
    folder: TrialDir
    notes: Sequence[str] = ()
    """For the reviewer: what is missing, or unlike the run."""
    is_whole: bool = True
    """False if the agent may have made files that were not kept."""


@dataclass
class Trial:
    runtime: Runtime
    task: Task
    """The version that the latest grading applies."""
    log: TrialLog
    """It has the grading, and gets the new facts."""
    agent: ByAgent | None = None
    """Does the work, if the trial has none yet."""
    elsewhere: Callable[[], AbstractAsyncContextManager[Place]] | None = None
    """For work that lies in another folder, which is only read."""
    panel: Grading | None = None
    """Says who is asked, if that differs from the trial's grading."""
    command: Command = "run"
    on_phase: Callable[[str], None] = lambda phase: None
    _test_plan: TestPlan | None = field(init=False, default=None)
    _phase: str = field(init=False, default="image")

    @staticmethod
    def by_test_alone(runtime: Runtime, task: Task, folder: TrialDir, agent: ByAgent) -> "Trial":
        """A trial that is in no job. It goes on from whatever the folder holds."""
        log = TrialLog(folder, new_result(task, runtime.options, agent.spec, folder.path.name))
        log.assume_grading(grading_of(task, runtime.options.model_copy(update={"reviewer": None, "judges": ()})))
        return Trial(runtime, task, log, agent)

    async def grade(self) -> TrialResult:
        log = self.log
        files.remove_partials(log.folder.path)
        ending: list[facts.Fact] = []
        try:
            await despite_disruption(self._missing_phases)
        except Exception as error:
            logger.debug("%s met a fault", log.folder.path.name, exc_info=True)
            ending.append(facts.Faulted(cause=Cause.of(self._phase, explain(error))))
        usage = log.folder.usage()
        if self.elsewhere:
            usage = log.state.known.usage | {role: usage[role] for role in ("reviewer", "judges")}
        try:
            log.add(*ending, facts.Ended(usage=usage))
        except OSError as error:  # such as a full disk: say so, though nothing can be stored
            unsaved = log.state.result()
            unsaved.set_unscored(Cause.of(self._phase, explain(error)))
            return unsaved
        return log.state.result()

    async def ask(self, seat: Seat) -> tuple[ReviewReport, list[ReviewReport]]:
        """Review a graded trial without changing its score. Gives the report that decides or that failed, and all."""
        async with self._place() as place:
            subject = self._subject(place)
            reports = await convene(place.environment, subject, self.log.folder, [seat], self.log.folder.reports())
        return seat.decided_by(reports, subject) or reports[-1], reports

    @property
    def _grading(self) -> Grading:
        assert self.log.state.grading
        return self.log.state.grading

    async def _missing_phases(self) -> None:
        async with AsyncExitStack() as stack:
            async with self.runtime.work_slots:
                self.log.add(facts.Began(command=self.command))
                if self.elsewhere and not self.log.state.known.has_work:
                    return
                if self.agent and self.log.state.needs_agent:  # past a cap or with a bad key, nothing starts
                    reviewer = self._grading.reviewer
                    self.runtime.gateway.check(self.agent.spec.model, reviewer.model if reviewer else None)
                self._enter("review" if self.elsewhere else "image")
                place = await stack.enter_async_context(self._place())
                if not self.elsewhere:
                    self.log.note(*place.environment.notes)
                    await self._work_and_test(place.environment)
                    await self._attribute(place.environment)
                await self._capture(place)
            await self._review(place)

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[Place]:
        if self.elsewhere:
            async with self.elsewhere() as place:
                yield place
        else:
            yield Place(await self.runtime.environment(self.task), self.task, self.log.folder)

    async def _work_and_test(self, environment: Environment) -> None:
        state, folder = self.log.state, self.log.folder
        agent = self.agent if state.needs_agent else None
        is_tested = state.known.failure or state.grounds.test or self._grading.test is None
        if is_tested and not agent:
            return
        self._enter("control")
        # Work keeps the level that it was stored for. But a changed test must pass its oracle before it judges anyone.
        keeps_level = not agent and len(state.rounds) == 1 and not self.task.steps
        plan = await self._plan(environment, state.known.isolation.test if keeps_level else None)

        def on_worked(worked: facts.Worked) -> None:
            if agent:
                self.log.add(worked)
                self._enter("test")

        self._preload()
        self._enter("agent" if agent else "test")
        out = folder.new_test_output() if state.tests else folder.verifier
        attempt = Attempt(partial(run_test, ledger=folder.ledger, lists=self._grading.lists), out, on_worked)
        try:
            if tested := await attempt.make(plan, agent or Stored(), folder):
                self.log.add(tested.model_copy(update={"version": self._grading.test}))
        except LimitHit as limit:
            if not agent:
                raise
            level = weakest(step.level for step in plan.steps)
            self.log.add(facts.Failed(cause=Cause.of("agent", limit), level=level))

    def _preload(self) -> None:
        """What is slow to load, and is needed only later, loads while the sandboxes start."""
        if any(spec.model for spec in self.runtime.options.roles):
            self.runtime.gateway.preload()
        if self._grading.reviewer:
            briefing.preload()

    async def _plan(self, environment: Environment, level: Level | None = None) -> TestPlan:
        self._test_plan = plan = await plan_test(environment, self.log.folder.ledger, level)
        self.log.note(*(note for step in plan.steps for note in step.notes))
        return plan

    async def _attribute(self, environment: Environment) -> None:
        """Decide whose fault it is that the test gave no reward. It may run again only if the oracle fails too."""
        test = self.log.state.grounds.test
        if not (test and test.problem and self.log.state.awaits_attribution(test.version)):
            return
        self._enter("test")
        plan = self._test_plan or await self._plan(environment, None if test.step else test.level)
        to = await attribute(plan.steps[(test.step or 1) - 1], test.problem, self.log.folder.ledger)
        self.log.add(facts.Attributed(version=test.version, to=to))
        if to == "task":
            why = "and the oracle does not pass now either, so the fault is the task's or this machine's"
            raise Fault(test.problem.code, f"{test.problem.message}, {why}")

    async def _capture(self, place: Place) -> None:
        state = self.log.state
        if not self._grading.needs_page or not state.known.agent_run or state.captured or state.known.failure:
            return
        self._enter("capture")
        try:
            if not place.folder.web.is_dir():
                await capture_snapshot(self.runtime.backend, place.task, place.folder.snapshot, self.log.folder.web)
            self.log.add(facts.Captured())
        except LimitHit as missing:
            if not place.is_whole:
                raise
            self.log.add(facts.Failed(cause=Cause.of("capture", missing)))

    async def _review(self, place: Place) -> None:
        """Run the reviewer and the judges at the same time. None sees another's verdict."""
        state, folder, subject = self.log.state, self.log.folder, self._subject(place)
        lacks_page = self._grading.needs_page and not subject.is_page
        if not state.known.agent_run or lacks_page or not (subject.tested or self.elsewhere):
            return
        if not (seats := seats_for(self.panel or self._grading, self.runtime.options, decided=not state.needs_verdict)):
            return
        self._enter("review")
        earlier = folder.reports()
        if self.elsewhere:  # no test runs there to show that a new version of the task changes nothing
            earlier = [report for report in earlier if report.digests.get("task") == place.task.digest]
        reports = await convene(place.environment, subject, folder, seats, earlier)
        self.log.add(*map(facts.Reviewed.of, reports))

    def _subject(self, place: Place) -> Subject:
        async def baseline() -> Baseline | None:
            """With no control run to go by, the work gets none of the test's rights."""
            try:
                plan = self._test_plan or await plan_test(place.environment, self.log.folder.ledger)
            except BenchError:
                return Baseline()
            return plan.baseline if plan.level else Baseline()

        web = place.folder.web if place.folder.web.is_dir() else self.log.folder.web
        return Subject.of(place.task, place.folder, self.log.state, web=web, notes=place.notes, baseline=baseline)

    def _enter(self, phase: str) -> None:
        self._phase = phase
        self.on_phase(phase)
