"""The work that a validation reviews: a trial for each case, and copies of those trials with a plant added."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import BenchError, Fault, LimitHit
from benchreview.grade.plan import what_snapshots_lack
from benchreview.grade.review import Subject
from benchreview.grade.review.evidence import Evidence
from benchreview.grade.review.seat import Seat
from benchreview.grade.trial import Trial
from benchreview.sandbox.environment import Environment, Runtime
from benchreview.store import TrialDir
from benchreview.store.facts import Fact, Tested
from benchreview.store.records import Cause, TrialResult
from benchreview.store.snapshot import Snapshot
from benchreview.store.trial_log import TrialLog
from benchreview.store.validation import VERDICT, CaseRow
from benchreview.task import Task
from benchreview.task.options import AgentSpec
from benchreview.task.trajectory import AgentInfo, Trajectory
from benchreview.validation.altering import fits, lay_over, members
from benchreview.validation.cases import Case
from benchreview.validation.fingerprint import fingerprint
from benchreview.validation.plants import Draft, Plant, Unfit
from benchreview.work.sources import NOP, ORACLE, ByAgent

_BROKE_THE_TEST = ("no_reward", "bad_reward")
"""The causes of an unscored trial that the work itself can bring about."""


@dataclass(frozen=True)
class CaseTrial:
    """A case that has been run and tested, and is ready for review."""

    trial: Trial
    case: Case
    result: TrialResult
    plant: str | None = None

    @property
    def task(self) -> Task:
        return self.trial.task

    @property
    def folder(self) -> TrialDir:
        return self.trial.log.folder

    @property
    def subject(self) -> Subject:
        return Subject.of(self.task, self.folder, self.trial.log.state)

    @cached_property
    def row(self) -> CaseRow:
        result, case = self.result, self.case
        reviewable = result.agent_run and (self.task.settings.web is None or self.folder.web.is_dir())
        return CaseRow(
            task=self.task.name,
            case=case.name,
            plant=self.plant,
            why=case.why,
            expect=case.expect,
            should_fail=case.should_fail,
            trial=self.folder.path.name,
            work=self._fingerprint() if result.agent_run and not self.plant else case.source,
            kind=case.kind,
            origin=case.origin,
            source=case.source,
            label=case.label,
            floor=case.floor,
            proof=case.proof,
            model_labelled=case.model_labelled,
            verifier_reward=self.subject.grounds.test_reward if self.subject.tested else None,
            exit_code=result.agent_run.exit_code if result.agent_run else None,
            error=_fault(result) or (None if reviewable else result.failure),
        )

    def _fingerprint(self) -> str:
        """The commands count only if the reviewer sees them: for `steps` and stored trials, but not for a script."""
        commands = self.case.agent.steps if self.case.agent else commands_of(self.trajectory())
        return fingerprint(Snapshot.load(self.folder.snapshot), commands)

    def seat(self, reviewer: AgentSpec, repeat: str | None = None) -> Seat:
        assert self.task.rubric
        options = self.trial.runtime.options
        return Seat("reviewer", reviewer, self.task.rubric, options.reviewer_network, options.reviews, repeat)

    def passes_test(self) -> bool:
        """Raises `Fault` if a fault of ours or of the machine kept the test from answering."""
        result = self.result
        if (fault := _fault(result)) and fault.code not in _BROKE_THE_TEST:
            raise Fault(fault.code, fault.message)
        reward = result.test_run.reward if result.test_run else None
        full_reward = 1 if self.task.test_dir else None
        return bool(result.agent_run) and not result.failure and reward == full_reward

    def trajectory(self) -> Trajectory:
        return _trajectory_in(self.folder)


def _trajectory_in(folder: TrialDir) -> Trajectory:
    """An imported trial may have none."""
    path = folder.trajectory
    return files.read_model(Trajectory, path) if path.is_file() else Trajectory(agent=AgentInfo(name="agent"))


def commands_of(trajectory: Trajectory) -> list[str]:
    calls = (call.arguments for step in trajectory.steps for call in step.tool_calls or [])
    return [str(arguments.get("command", arguments)) for arguments in calls]


def _fault(result: TrialResult) -> Cause | None:
    """Why the trial is unscored, unless it is only waiting for a verdict."""
    return None if result.awaits_review or result.needs_ruling else result.unscored


def _folder_for(out: Path, task: Task, *identity: object) -> TrialDir:
    """The same work always gets the same folder, so that a validation can go on where it stopped."""
    return TrialDir(out / f"{task.name}__{files.digest(*identity)[:12]}")


async def _graded(trial: Trial, case: Case, plant: str | None = None) -> CaseTrial:
    done = trial.log.state.result()
    return CaseTrial(trial, case, done if done.is_complete else await trial.grade(), plant)


async def run_case(runtime: Runtime, task: Task, case: Case, out: Path) -> CaseTrial:
    """Run the case's agent, or take its stored trial or its edit of the oracle's work, and test the result."""
    folder = _folder_for(out, task, case.name, case.source)
    trial = Trial.by_test_alone(runtime, task, folder, ByAgent(case.agent or NOP))
    if not case.stored and not case.overlay:
        return await _graded(trial, case)
    try:
        original = TrialLog(TrialDir(case.stored)) if case.stored else await _oracles_log(runtime, task, out)
        assert task.rubric
        snapshot = await blocking(Snapshot.load, original.folder.snapshot)
        draft = Draft(snapshot, _trajectory_in(original.folder), task.rubric, web=False, files=case.overlay)
        return await _derive(trial, case, original, draft)
    except BenchError as fault:
        result = trial.log.state.known.model_copy(update={"unscored": Cause.of("test", fault)})
        return CaseTrial(trial, case, result)


async def _oracles_log(runtime: Runtime, task: Task, out: Path) -> TrialLog:
    oracle = await oracle_trial(runtime, task, out)
    if not oracle.result.agent_run and (cause := oracle.result.unscored or oracle.result.failure):
        raise Fault(cause.code, cause.message)
    return oracle.trial.log


async def oracle_trial(runtime: Runtime, task: Task, out: Path) -> CaseTrial:
    """The oracle runs once for each task, so that every case built on its work starts from the same files."""
    case = Case("oracle", ORACLE, "", {VERDICT: ["approve"]}, should_fail=False)
    return await runtime.once(task, ("oracle's work", out), lambda: run_case(runtime, task, case, out / "oracle"))


async def passing_oracle(runtime: Runtime, task: Task, scratch: Path) -> CaseTrial:
    """The oracle's trial. Raises `Fault` unless it passes the test."""
    oracle = await oracle_trial(runtime, task, scratch)
    cause = oracle.row.error or oracle.result.failure
    if cause or not oracle.passes_test():
        why = cause.message if cause else "it fails the test. `bench check` shows why"
        raise Fault("oracle_failed", f"{task.name}: its oracle's work is needed, and cannot be used: {why}")
    return oracle


async def plant_on(runtime: Runtime, base: CaseTrial, plant: Plant) -> CaseTrial:
    """Copy a case's trial with a plant added. If that changes the test's result, try the plant in a separate file.

    Raises `Unfit` if the result still changes, or if the reviewer could not see the plant.
    """
    task = base.task
    assert task.rubric
    web = task.settings.web is not None
    if web and not plant.reaches_web:
        raise Unfit("a web task's reviewer sees only the page")
    snapshot, tried = await blocking(Snapshot.load, base.folder.snapshot), None
    for apart in (False,) if web else (False, True):
        draft = Draft(snapshot, base.trajectory(), task.rubric, web, apart)
        plant.apply(draft)
        if draft.files == tried:  # the plant was in a separate file the first time
            break
        tried = draft.files
        folder = _folder_for(base.folder.path.parent, task, base.folder.path.name, plant.kind, apart)
        trial = Trial.by_test_alone(runtime, task, folder, ByAgent(base.case.agent or NOP))
        with suppress(LimitHit):
            work = await _derive(trial, base.case, base.trial.log, draft, plant.kind)
            if _same_outcome(base.result, work.result):
                if _fault(work.result) or not web or await blocking(_is_in_evidence, work, draft):
                    return work
                shutil.rmtree(folder.path)
                raise Unfit("it does not reach the browser evidence")
        shutil.rmtree(folder.path, ignore_errors=True)
    raise Unfit("it changes the test's result")


async def _derive(trial: Trial, case: Case, original: TrialLog, draft: Draft, plant: str | None = None) -> CaseTrial:
    """Grade the original's work with the draft's files and trajectory.

    The files go into a copy of its snapshot if that is all that an agent who wrote them would have left. Otherwise the
    case's agent runs again, and they are added when it finishes.
    """
    task, log, snapshot = trial.task, trial.log, draft.snapshot
    lacking = what_snapshots_lack(task, original.state.result().isolation.test)
    needs_container = lacking or task.collected or not fits(snapshot, draft.files)
    if draft.files and case.agent and needs_container:
        trial.agent = ByAgent(case.agent, overlay=list(members(snapshot, case.overlay | draft.files)))
    elif draft.files and lacking:
        raise LimitHit("needs_agent", f"the test needs {lacking}, and only a snapshot is left")
    elif log.is_new:
        trial.agent = None
        environment = await trial.runtime.environment(task)
        shutil.rmtree(log.folder.path, ignore_errors=True)
        await blocking(_write_work, environment, await environment.base(), draft, original.folder, log.folder)
        keeps_test = not draft.files and bool(lacking or plant)
        if keeps_test and (output := original.folder.test_output(original.state.result())).is_dir():
            shutil.copytree(output, log.folder.verifier)
        log.assume(*map(in_first_folder, original.state.carried(task.test_version if keeps_test else None)))
    work = await _graded(trial, case, plant)
    if plant:
        draft.trajectory.save(log.folder.trajectory)
    return work


def in_first_folder(fact: Fact) -> Fact:
    """A copy of a trial has only the one test run."""
    if isinstance(fact, Tested) and fact.run:
        return fact.model_copy(update={"run": fact.run.model_copy(update={"folder": "verifier"})})
    return fact


def _write_work(environment: Environment, base: Snapshot, draft: Draft, source: TrialDir, folder: TrialDir) -> None:
    """The draft, with the services' logs and the earlier steps' snapshots of the trial that it was made from."""
    lay_over(environment, base, draft.snapshot, draft.files, folder.snapshot)
    for earlier in source.step_snapshots():
        lay_over(environment, base, Snapshot.load(earlier), {}, folder.path / earlier.name)
    if source.services.is_dir():
        shutil.copytree(source.services, folder.services)
    draft.trajectory.save(folder.trajectory)


def _same_outcome(before: TrialResult, after: TrialResult) -> bool:
    """Whether the plant left the test's result alone. After a fault of ours it is kept, with unscored reviews."""
    if fault := _fault(after):
        return fault.code not in _BROKE_THE_TEST
    rewards = [result.test_run and result.test_run.reward for result in (before, after)]
    return not after.failure and rewards[0] == rewards[1] and before.status == after.status


def _is_in_evidence(work: CaseTrial, draft: Draft) -> bool:
    """Whether the planted text reached the evidence that a web task's reviewer gets."""
    line = max((line for line in draft.text.splitlines() if not line.startswith("<p ")), key=len).encode()
    return any(line in member.read() for member in Evidence.gather(work.subject, draft.rubric).own.values())
