"""`bench regrade`: test and review a job's stored snapshots again, after a task or the reviewer has changed."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch, fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchreview.analysis.summary import Summary, summarize
from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.grade.grading import StatusOf, grading_of
from benchreview.grade.plan import what_snapshots_lack
from benchreview.grade.review import Subject
from benchreview.grade.review.panel import check_panel, reusable, seats_for
from benchreview.grade.trial import Trial
from benchreview.jobs.forecast import Batch, Forecast, forecast
from benchreview.jobs.own_job import JobTasks, own_job, with_changes
from benchreview.jobs.plan import check_task, save_agents
from benchreview.jobs.run import ProgressListener, run_trials, working_in
from benchreview.jobs.task_versions import TaskVersions, content_digest
from benchreview.sandbox.environment import Runtime
from benchreview.store import JobDir, open_job
from benchreview.store.facts import GUARDS, Grading
from benchreview.store.records import PastOutcome, TrialResult
from benchreview.store.snapshot import Snapshot
from benchreview.store.state import State
from benchreview.store.trial_log import TrialLog
from benchreview.store.upgrade import kept_only_artifacts
from benchreview.task import Task
from benchreview.task.load import copy_task
from benchreview.task.options import AgentSpec, Options
from benchreview.task.settings import PathLists

_FINAL = ("needs_agent", "task_changed", "no_task")
"""The obstacles that no later regrade of the same tasks could get past."""
_STRICTER = {(None, "protected"), ("editable", "protected"), ("editable", None)}
"""The moves of a path from one list to another that can take a pass away."""


@dataclass(frozen=True)
class StaleTrial:
    """A trial to grade again."""

    before: TrialResult
    task: Task
    grading: Grading
    is_new: bool
    """False if an earlier regrade already stored this grading and did not finish."""
    retest: bool
    panel: Options
    """Options that name only the reviewer and judges whose verdicts are still missing."""


class Change(BaseModel):
    trial_name: str
    before: PastOutcome
    after: PastOutcome


class Regraded(Summary):
    """The whole job's totals after a regrade, and what the regrade changed."""

    regraded: int
    changed: list[Change]
    kept: dict[str, str]
    unfinished: dict[str, str]
    """By trial, what is still missing."""


@dataclass(frozen=True)
class RegradePlan:
    tasks: JobTasks
    options: Options
    stale: list[StaleTrial]
    kept: dict[str, str]
    """By trial, why it cannot be regraded."""
    skipped: set[str] = field(default_factory=set)
    """Those among them that can be, once the user has mended the cause."""

    def forecast(self) -> Forecast:
        batches = [Batch(item.task, 1, panel=item.panel, tests=int(item.retest)) for item in self.stale]
        return forecast(self.options, batches)


def plan_regrade(
    path: Path, tasks_root: Path | None, changes: Mapping[str, Any], status_of: StatusOf, include: Sequence[str] = ()
) -> RegradePlan:
    """`changes` are fields of `Options`. Without a `reviewer` or `judges` among them, each trial keeps its own."""
    stored = open_job(path)
    job = own_job(stored, "regrade")
    with job.lock():
        tasks = JobTasks(job)
        tasks.require_intact()
    if include:
        names = {name for name, task in tasks.of_trial.items() if any(fnmatchcase(task.name, glob) for glob in include)}
        if not (stored := stored.only(names)).trials:
            raise Refusal("no_task", f"--include {' '.join(include)}: matches no task of {path}")
    versions = TaskVersions(stored, tasks_root)
    plan = RegradePlan(tasks, with_changes(tasks.record.options, changes), [], {})
    for trial in stored.trials:
        name = trial.trial_name
        if not trial.agent_run:
            if not trial.failure:
                plan.kept[name] = "it has no stored work. Use `bench resume`, or a new run if you have mended the task"
            continue
        log = TrialLog(job.trial(name))
        log.assume_grading(tasks.first_grading(name))
        try:
            source = versions.under_root(trial) if tasks_root else None
            if tasks_root and not source:
                raise Refusal("no_task", f"{trial.task_name} is not under {tasks_root}")
            if stale := _compare(plan, log, source, changes, status_of):
                plan.stale.append(stale)
        except Refusal as obstacle:
            plan.kept[name] = obstacle.message
            if obstacle.code not in _FINAL:
                plan.skipped.add(name)
    versions.require_some_under_root([trial for trial in stored.trials if trial.agent_run])
    for panel in {item.panel.model_dump_json(): item.panel for item in plan.stale}.values():
        check_panel(panel, "--reviewer-model")
    return plan


def _compare(
    plan: RegradePlan, log: TrialLog, source: Path | None, changes: Mapping[str, Any], status_of: StatusOf
) -> StaleTrial | None:
    """Compare how a trial was graded with how it would be graded now. Return None if nothing has to run again.

    `source` is the task under `--tasks-root`. Raises `Refusal` if the trial cannot be regraded.
    """
    state, tasks = log.state, plan.tasks
    old = state.grading
    assert old and old.task
    before = state.result()
    task_name = tasks.of_trial[log.folder.path.name].name
    task, place = tasks.at(old.task), old.task
    if source and tasks.changed(task.path, source):
        task = tasks.at(str(source.resolve()))
        place = f"revisions/{task.digest[:12]}/{task_name}"
        _check_same_problem(tasks, tasks.at(f"tasks/{task_name}"), task)
    unchanged = {name: value for name, value in _panel_of(state).items() if name not in changes}
    options = plan.options.model_copy(update=unchanged | _lists_of(old, tasks.at(old.task), changes))
    if before.agent != "import":
        check_task(task, options.with_agents(AgentSpec(name="nop")))
    new = grading_of(task, options, place, status_of(task, options) if options.reviewer_for(task) else None)
    if new.test and old.test and old.test.partition("+")[0] == new.test:
        must_look = _must_look_again(log, new)
        new = new.model_copy(update={"test": f"{new.test}+{len(state.rounds)}" if must_look else old.test})
    retest = new.test is not None and new.test not in state.tests and not state.known.failure
    if retest and (lacking := what_snapshots_lack(task, before.isolation.test)):
        raise Refusal("needs_agent", f"its test needs {lacking}, and only a snapshot is left")
    is_new = not new.same_as(old)
    if not is_new and state.latest().is_complete:
        return None
    return StaleTrial(before, task, new, is_new, retest, _missing_verdicts(log, task, new, options, retest))


def _panel_of(state: State) -> dict[str, object]:
    """The options for who reviews this trial. They differ from the job's after a regrade with another reviewer."""
    grading = state.grading
    assert grading
    panel: dict[str, object] = {"judges": grading.judges, "contested": grading.contested, "scoring": grading.scoring}
    if grading.rubric or len(state.rounds) > 1:  # otherwise the job's reviewer applies a rubric that was added since
        panel |= {"reviewer": grading.reviewer, "reviews": grading.reviews}
    if grading.reviewer_info:
        panel["reviewer_open_network"] = grading.reviewer_info.network == "open"
    return panel


def _lists_of(old: Grading, ran: Task, changes: Mapping[str, Any]) -> dict[str, object]:
    """The operator's globs so far and the new ones. A glob that is given now leaves the other list."""
    own = Options().lists_for(ran)
    given = files.parse(PathLists, dict(changes), "the flags")
    moved = {*given.protected, *given.editable}
    return {
        name: (*({*getattr(old.lists, name)} - {*getattr(own, name)} - moved), *getattr(given, name))
        for name in ("protected", "editable")
    }


def _must_look_again(log: TrialLog, new: Grading) -> bool:
    """Whether the same test must run again, since its stored run does not show all that this grading asks."""
    old, test = log.state.grounds.grading, log.state.grounds.test
    if not test:
        return False
    guards_stepped_in = test.contested or test.forged or test.ended_early or (test.run and test.run.denied)
    if guards_stepped_in and test.guards < GUARDS:
        return True
    if old.lists == new.lists or not test.run or test.run.reward <= 0:
        return False
    examined = {doubt.path for doubt in test.contested}
    for snapshot in map(Snapshot.load, [*log.folder.step_snapshots(), log.folder.snapshot]):
        for path in (entry.path for entry in snapshot.changes() if entry.path not in examined):
            before, now = (lists.of(path, snapshot.workspace) for lists in (old.lists, new.lists))
            if (before, now) in _STRICTER:
                return True
    return False


def _check_same_problem(tasks: JobTasks, ran: Task, new: Task) -> None:
    """Refuse a task that has changed in anything that the agent saw, or in how its work is stored."""
    names = tasks.changed(ran.path, new.path)
    image = [name for name in names if name.startswith("environment/")]
    differences = {
        "the prompt": ran.prompt != new.prompt,
        "the image": bool(image) or ran.settings.sandbox != new.settings.sandbox,
        "a step's files": any(fnmatch(name, "steps/*/workdir/*") for name in names),
        "what is collected from the containers": not new.collected <= ran.collected,
        "the page's settings": ran.settings.web != new.settings.web,
        "the list of artifacts": kept_only_artifacts(tasks.record) and ran.settings.artifacts != new.settings.artifacts,
    }
    if changed := [what for what, differs in differences.items() if differs]:
        raise Refusal("task_changed", f"{' and '.join(changed)} of {new.name} changed, so it needs a new run")


def _missing_verdicts(log: TrialLog, task: Task, new: Grading, options: Options, retest: bool) -> Options:
    """`options` without the reviewer and judges whose verdicts can be reused. A new test run is assumed to pass."""
    log.assume(new)
    seats = seats_for(new, options, decided=not (retest or log.state.needs_verdict))
    given = reusable(seats, Subject.of(task, log.folder, log.state), log.folder.reports())
    missing = [seat for seat in seats if seat not in given]
    reviewer = next((seat.spec for seat in missing if seat.role == "reviewer"), None)
    judges = tuple(seat.spec for seat in missing if seat.role == "judge")
    return options.model_copy(update={"reviewer": reviewer, "judges": judges})


async def run_regrade(plan: RegradePlan, runtime: Runtime, watcher: ProgressListener | None = None) -> None:
    job = plan.tasks.job
    with working_in(job.path, runtime):
        save_agents(job, plan.options)
        for place, task in {item.grading.task: item.task for item in plan.stale}.items():
            _store_revision(job, task, place or "")
        await run_trials(job.path, (_prepared(item, plan.tasks, runtime) for item in plan.stale), watcher)


def _prepared(item: StaleTrial, tasks: JobTasks, runtime: Runtime) -> Trial:
    name = item.before.trial_name
    log = TrialLog(tasks.job.trial(name))
    if log.state.result().finished_at != item.before.finished_at:
        raise Refusal("job_changed", f"{tasks.job.path}: another command has just changed it. Run this one again.")
    log.assume_grading(tasks.first_grading(name))
    if item.is_new:
        log.assume(item.grading)
    return Trial(runtime, tasks.at(item.grading.task or ""), log, command="regrade")


def _store_revision(job: JobDir, task: Task, place: str) -> None:
    """Copy this version of the task into the job, unless a whole copy is there already."""
    if (copy := job.path / place).is_dir() and content_digest(copy) == content_digest(task.path):
        return
    shutil.rmtree(copy, ignore_errors=True)
    copy_task(task, copy)


def report_of(plan: RegradePlan) -> Regraded:
    job = open_job(plan.tasks.job.path)
    now, changed = {trial.trial_name: trial for trial in job.trials}, []
    unfinished = {name: why for name, why in plan.kept.items() if name in plan.skipped}
    for before in (item.before for item in plan.stale):
        after = now[before.trial_name]
        old, new = (PastOutcome.of(result, result.finished_at or "") for result in (before, after))
        if not old.same_as(new):
            changed.append(Change(trial_name=after.trial_name, before=old, after=new))
        latest = TrialLog(plan.tasks.job.trial(after.trial_name)).state.latest()
        cause = next(iter(latest.review_errors), None) if latest.is_decided else latest.unscored
        if cause and not latest.awaits_review:
            unfinished[after.trial_name] = cause.message
    totals = dict(summarize(job.name, job.trials))
    return Regraded(**totals, regraded=len(plan.stale), changed=changed, kept=plan.kept, unfinished=unfinished)
