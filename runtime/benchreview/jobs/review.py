"""`bench review`: a regrade into another folder. The job is only read, and no test runs."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import anyio

from benchreview import __version__
from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Refusal
from benchreview.common.grouping import grouped
from benchreview.grade.grading import StatusOf
from benchreview.grade.review import reviewer_info
from benchreview.grade.review.panel import check_panel
from benchreview.grade.trial import Place, Trial
from benchreview.jobs.forecast import Batch, Forecast, forecast
from benchreview.jobs.own_job import TASK_OPTIONS
from benchreview.jobs.plan import new_folder
from benchreview.jobs.run import ProgressListener, run_trials, working_in
from benchreview.jobs.subjects import CHANGED, NO_IMAGE, NO_TASK, as_prompted, evidence_of, review_environment, stand_in
from benchreview.jobs.task_versions import TaskVersion, TaskVersions
from benchreview.sandbox.environment import Runtime
from benchreview.store import ReviewJobDir, StoredJob, TrialDir, facts, open_job
from benchreview.store.facts import Grading
from benchreview.store.records import Cause, JobRecord, PlannedTrial, ReviewRecord, TrialResult, ValidationInfo
from benchreview.store.state import State
from benchreview.store.trial_log import TrialLog
from benchreview.store.usage import LATER_REVIEWS
from benchreview.task import Task
from benchreview.task.agent_folder import restore_copies
from benchreview.task.options import Options
from benchreview.task.rubric import TAMPERING, Rubric, default_rubric, named_rubric

AS_RUN = "as run"
"""Stands for the version of the test, whichever it was."""


@dataclass(frozen=True)
class ReviewItem:
    trial: TrialResult
    task: Task | None
    rubric: Rubric
    remark: str | None
    """A note to print for the user."""
    changed: bool
    """The task has changed since the run."""
    validation: ValidationInfo


@dataclass(frozen=True)
class ReviewPlan:
    job: StoredJob
    options: Options
    items: list[ReviewItem]

    def forecast(self) -> Forecast:
        by_task = grouped((item for item in self.items if item.trial.has_work), lambda item: item.trial.task_name)
        work = [
            Batch(replace(items[0].task or stand_in(), name=name), len(items), items[0].rubric)
            for name, items in by_task.items()
        ]
        return forecast(self.options, work)


def plan_review(
    path: Path,
    options: Options,
    *,
    rubric: Path | None = None,
    tasks_root: Path | None = None,
    only: Literal["passed", "failed"] | None = None,
    limit: int | None = None,
    status_of: StatusOf = lambda task, options: ValidationInfo(),
) -> ReviewPlan:
    """Choose the trials and their rubrics, and make every check that needs no container."""
    if only not in (None, "passed", "failed") or (limit is not None and limit < 1):
        raise Refusal("bad_flags", 'only must be "passed" or "failed", and limit must be 1 or more')
    if not (options.reviewer or options.judges):
        raise Refusal("bad_flags", "name a reviewer or a judge")
    if options.reviews > 1:
        raise Refusal("bad_flags", "a review asks each reviewer once. For a majority of several, use `bench regrade`.")
    job = open_job(path)
    if job.is_review:
        raise Refusal("no_job", f"{path}: holds reviews, not work. Their job is {ReviewJobDir(job.path).job()}.")
    if isinstance(job.record, JobRecord):
        restore_copies(job.path)
        options = options.model_copy(update={name: getattr(job.record.options, name) for name in TASK_OPTIONS})
    check_panel(options)
    chosen = [_unless_empty(job, trial) for trial in job.trials if only in (None, trial.status)]
    if limit:
        chosen = sorted(chosen, key=lambda trial: not trial.has_work)[:limit]
    given = named_rubric(rubric) if rubric else None
    versions = TaskVersions(job, tasks_root)

    def item(trial: TrialResult) -> ReviewItem:
        found = versions.of(trial) if trial.has_work or trial.failure else TaskVersion(None)
        task, own, remark = found.task, found.rubric, found.remark
        if task and (task.settings.web is not None or not task.test_dir):
            own = own or task.rubric  # the default rubric is about a test, and this reviewer would see none
        if task and task.rubric and not (given or own or remark or tasks_root):
            remark = f"the default rubric applies. For the task's own, add --tasks-root {task.path.parent}"
        applied = given or own or default_rubric()
        status = status_of(replace(task, rubric=applied), options) if task and options.reviewer else None
        return ReviewItem(trial, task, applied, remark, found.changed, status or ValidationInfo())

    items = [item(trial) for trial in chosen]
    versions.require_some_under_root([trial for trial in chosen if trial.has_work])
    return ReviewPlan(job, options, items)


def _unless_empty(job: StoredJob, trial: TrialResult) -> TrialResult:
    """A peer's trial that holds nothing to review is left unscored, so that its own score does not look reviewed."""
    if not (job.peer and trial.agent_run) or job.peer(job.path / trial.trial_name).shows_work():
        return trial
    why = f"{job.harness} saved none of its files and none of its steps, so there is nothing to review"
    empty = trial.model_copy(update={"agent_run": None, "test_run": None, "failure": None})
    empty.set_unscored(Cause(phase="review", code="no_work", message=f"{why}. Run it with the work as an artifact"))
    return empty


def _protected(job: StoredJob) -> Path:
    """The folder that must not change: the job's, or only the trial's if that was taken out of its job."""
    is_a_job = any((job.path / name).is_file() for name in ("job.json", "result.json", "summary.json"))
    return job.path / job.trials[0].trial_name if job.one_trial and not is_a_job else job.path


def check_outside_job(out: Path, job: StoredJob) -> None:
    """Refuse an output folder that lies inside the job."""
    protected = _protected(job)
    if out.resolve().is_relative_to(protected.resolve()):
        raise Refusal(
            "bad_out_dir", f"{out}: lies inside {protected}, which must not change. Choose another --out-dir."
        )
    if out.exists() and not out.is_dir():
        raise Refusal("bad_out_dir", f"{out}: not a folder")


def review_folder(plan: ReviewPlan, jobs_dir: Path, out_dir: Path | None) -> ReviewJobDir:
    """A new folder, or `out_dir` if it is free or holds earlier reviews of this job."""
    job = plan.job
    if not out_dir:
        protected = _protected(job).resolve()
        inside = jobs_dir.resolve().is_relative_to(protected)
        return ReviewJobDir(new_folder(protected.parent if inside else jobs_dir, None, "review-"))
    check_outside_job(out_dir, job)
    out = ReviewJobDir(out_dir)
    names = {trial.trial_name for trial in job.trials}
    if out.record.is_file():
        if out.job() != job.path.resolve() and names.isdisjoint(trial.name for trial in out.read().trials):
            raise Refusal("bad_out_dir", f"{out_dir}: holds reviews of another job, {out.job()}")
    elif taken := next((name for name in ("job.json", "result.json", *names) if (out_dir / name).exists()), None):
        raise Refusal("bad_out_dir", f"{out_dir}: is in use, since it holds {taken}. Choose another --out-dir.")
    out_dir.mkdir(parents=True, exist_ok=True)
    return out


async def run_review(
    plan: ReviewPlan, out: ReviewJobDir, runtime: Runtime, watcher: ProgressListener | None = None
) -> StoredJob:
    """Get each verdict that `out` is missing. Return the trials as these reviews score them."""
    options = runtime.options
    staged = anyio.Semaphore(options.reviewer_concurrency or options.concurrency)

    @asynccontextmanager
    async def place_of(item: ReviewItem, log: TrialLog) -> AsyncIterator[Place]:
        async with staged:
            with files.scratch_folder() as scratch:
                environment, notes = await review_environment(runtime, item.task)
                if item.task and NO_IMAGE in notes:
                    log.note(f"the image of {item.trial.task_name} is not available, so the reviewer got a plain one")
                copy = scratch / "trial"
                folder, gaps = await blocking(evidence_of, plan.job, item.trial, copy, environment.workspace)
                if not item.task:
                    notes.insert(0, NO_TASK)
                if item.changed:
                    notes.append(CHANGED)
                task = replace(item.task or as_prompted(folder), name=item.trial.task_name)
                yield Place(environment, task, folder, notes + gaps, is_whole=not plan.job.peer)

    def prepared(item: ReviewItem) -> Trial:
        shown = out.shown_task(item.trial.task_digest)
        if plan.job.peer and item.task and not shown.exists():
            files.write(shown / "prompt.md", item.task.prompt + "\n")
            for tests in item.task.test_dirs:
                files.copy_folder(tests, shown / tests.relative_to(item.task.path))
        log = _open_copy(plan.job, item, out.trial(item.trial.trial_name), options)
        place = partial(place_of, item, log)
        panel = _grading(item, options, Grading())
        return Trial(runtime, item.task or stand_in(), log, elsewhere=place, panel=panel, command="review")

    with working_in(out.path, runtime):
        _write_record(plan, out)
        await run_trials(out.path, map(prepared, plan.items), watcher)
    return open_job(out.path).only({item.trial.trial_name for item in plan.items})


def _write_record(plan: ReviewPlan, out: ReviewJobDir) -> None:
    job = os.path.relpath(plan.job.path.resolve(), out.path.resolve())
    name = out.path.resolve().name
    record = ReviewRecord(name=name, version=__version__, job=job, harness=plan.job.harness, trials=[])
    if out.record.is_file():
        record = out.read().model_copy(update={"job": job})
    planned = [PlannedTrial(name=item.trial.trial_name, task=item.trial.task_name) for item in plan.items]
    record.trials = list({trial.name: trial for trial in (*record.trials, *planned)}.values())
    files.write_json(out.record, record)


def _open_copy(job: StoredJob, item: ReviewItem, out: TrialDir, options: Options) -> TrialLog:
    """The trial's log in the folder of reviews. It starts from the trial's work and test, and gets a new grading."""
    trial = item.trial
    if trial.agent_run and not job.peer:
        source = TrialLog(TrialDir(job.path / trial.trial_name)).state
    else:
        source = State.of([facts.Opened(result=trial)])
    usage = {role: spent for role, spent in trial.usage.items() if role != LATER_REVIEWS}
    forgotten: dict[str, object] = {"review": None, "reviewer": None, "majority": None, "finished_at": None}
    forgotten |= {name: [] for name in ("review_errors", "notes", "history", "rulings")}
    opened = trial.model_copy(update={**forgotten, "usage": usage})
    # A ruling on tampering is about the test, and so outlasts the verdict that this review replaces.
    rulings = [
        ruling.model_copy(update={"values": {TAMPERING.name: ruling.values[TAMPERING.name]}})
        for ruling in trial.rulings
        if TAMPERING.name in ruling.values
    ]

    log = TrialLog(out, opened)
    known = log.state.known
    has_changed = (known.agent_run, known.test_run, log.state.rulings) != (trial.agent_run, trial.test_run, rulings)
    if has_changed or not log.state.grading:
        log.restart(opened, *source.carried(AS_RUN), *(facts.Overruled(ruling=ruling) for ruling in rulings))
    if options.reviewer or not log.state.grading:  # judges change no score, so an earlier reviewer keeps its place
        log.assume(_grading(item, options, source.deciding or Grading()))

    notes = [item.remark]
    if options.reviewer and trial.has_work and not item.rubric.weighted:
        notes.append("the rubric has no blockers or weights, so each status and reward is the run's own")
    log.assume(*(facts.Noted(text=text) for text in notes if text))
    return log


def _grading(item: ReviewItem, options: Options, own: Grading) -> Grading:
    """`own` is the one that gave the trial its score in its job."""
    trial, reviewer = item.trial, options.reviewer
    if item.task:
        has_test = bool(item.task.test_dir)
    else:
        is_past_the_test = trial.scoring or (trial.unscored and trial.unscored.phase == "review")
        has_test = not is_past_the_test or bool(trial.failure)
    return Grading(
        test=AS_RUN if has_test or trial.test_run else None,
        needs_page=bool(item.task and item.task.settings.web is not None),
        rubric=item.rubric,
        reviewer=reviewer,
        reviewer_info=reviewer and reviewer_info(reviewer, options.reviewer_network, item.validation),
        judges=options.judges,
        lists=own.lists,
        contested=own.contested,
        scoring=own.scoring,
        replaces=True,
    )
