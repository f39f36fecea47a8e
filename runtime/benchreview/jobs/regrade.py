"""`bench regrade`: test and review a job's stored snapshots again, after a task or the reviewer has changed."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchreview.analysis.summary import Summary, summarize
from benchreview.common.errors import Refusal
from benchreview.environment import Runtime
from benchreview.jobs.forecast import Batch, Forecast, forecast
from benchreview.jobs.plan import check_task, save_agents
from benchreview.jobs.resume import adjusted, check_copies, own_job
from benchreview.jobs.run import JobTasks, Watcher, run_trials
from benchreview.jobs.task_versions import TaskVersions, content_digest
from benchreview.review import Subject
from benchreview.review.panel import check_panel, reusable
from benchreview.store import JobDir, open_job
from benchreview.store.facts import Grading
from benchreview.store.outcome import State
from benchreview.store.records import PastOutcome, TrialResult
from benchreview.store.trial_log import TrialLog
from benchreview.task import Task
from benchreview.task.options import AgentSpec, Options
from benchreview.trial import Trial
from benchreview.trial.grading import StatusOf, grading_of, opening_facts, seats_for


@dataclass(frozen=True)
class Stale:
    """A trial to grade again."""

    before: TrialResult
    task: Task
    grading: Grading
    is_new: bool
    """False where an earlier regrade began with this grading, and did not finish."""
    retest: bool
    panel: Options
    """Has just those reviewers whose verdict is wanted."""


class Change(BaseModel):
    trial_name: str
    before: PastOutcome
    after: PastOutcome


class Regraded(Summary):
    """The whole job, and what the regrade did to it."""

    regraded: int
    changed: list[Change]
    kept: dict[str, str]
    unfinished: dict[str, str]
    """By trial, what is still missing."""


@dataclass(frozen=True)
class RegradePlan:
    tasks: JobTasks
    options: Options
    stale: list[Stale]
    kept: dict[str, str]
    """By trial, why it cannot be regraded."""

    def forecast(self) -> Forecast:
        batches = [Batch(item.task, 1, panel=item.panel, tests=int(item.retest)) for item in self.stale]
        return forecast(self.options, batches)


def plan_regrade(path: Path, tasks_root: Path | None, changes: Mapping[str, Any], status_of: StatusOf) -> RegradePlan:
    """`changes` are fields of `Options`. Without a `reviewer` or `judges` among them, each trial keeps its own."""
    stored = open_job(path)
    job = own_job(stored, "regrade")
    with job.lock():
        check_copies(job, record := job.read())
    tasks, versions = JobTasks(job, record), TaskVersions(stored, tasks_root)
    plan = RegradePlan(tasks, adjusted(record.options, changes), [], {})
    for trial in stored.trials:
        name = trial.trial_name
        if not trial.agent_run:
            if not trial.failure:
                plan.kept[name] = "it has no stored work. `bench resume` runs what is missing"
            continue
        log = TrialLog(job.trial(name))
        for fact in opening_facts(log, tasks.first_grading(name)):
            log.state.add(fact)
        try:
            source = versions.under_root(trial) if tasks_root else None
            if tasks_root and not source:
                raise Refusal("no_task", f"{trial.task_name} is not under {tasks_root}")
            if stale := _compare(plan, log, source, changes, status_of):
                plan.stale.append(stale)
        except Refusal as obstacle:
            plan.kept[name] = obstacle.message
    if tasks_root and any(trial.agent_run for trial in stored.trials) and not versions.any_under_root:
        raise Refusal("no_task", f"{tasks_root}: holds none of this job's tasks, such as {stored.trials[0].task_name}")
    for panel in {item.panel.model_dump_json(): item.panel for item in plan.stale}.values():
        check_panel(panel, "--reviewer-model")
    return plan


def _compare(
    plan: RegradePlan, log: TrialLog, source: Path | None, changes: Mapping[str, Any], status_of: StatusOf
) -> Stale | None:
    """None if nothing is stale. Raises `Refusal` if the stored work cannot answer the changed task."""
    state, name, tasks = log.state, log.folder.path.name, plan.tasks
    old, before = state.grading, state.result()
    assert old and old.task
    task = tasks.at(old.task)
    place = old.task
    if source and tasks.changed(task.path, source):
        task = tasks.at(str(source.resolve()))
        place = f"revisions/{task.digest[:12]}/{tasks.of_trial[name].name}"
        _check_same_problem(tasks, tasks.at(f"tasks/{tasks.of_trial[name].name}"), task)
    panel = {"reviewer": old.reviewer, "judges": old.judges, "reviews": old.reviews}
    if len(state.rounds) == 1 and not old.rubric:  # a rubric may have been added since
        panel |= {"reviewer": plan.options.reviewer, "reviews": plan.options.reviews}
    options = plan.options.model_copy(update={k: v for k, v in panel.items() if k not in changes})
    if old.reviewer_info and "reviewer_open_network" not in changes:
        options = options.model_copy(update={"reviewer_open_network": old.reviewer_info.network == "open"})
    if before.agent != "import":
        check_task(task, options.with_agents(AgentSpec(name="nop")))
    reviewer = options.reviewer_for(task)
    new = grading_of(task, options, place, status_of(task, options) if reviewer else None)
    retest = new.test is not None and new.test not in state.tests and not state.known.failure
    if retest and state.known.isolation.test == "shared":
        raise Refusal("needs_agent", "its test ran in the agent's own container (shared), which is gone")
    is_new = not new.same_as(old)
    if not is_new and state.latest().is_complete:
        return None
    return Stale(before, task, new, is_new, retest, _wanted(log, state, task, new, options, retest))


def _check_same_problem(tasks: JobTasks, ran: Task, new: Task) -> None:
    """The agent worked on the old task, so all that it saw must be the same."""
    image = [name for name in tasks.changed(ran.path, new.path) if name.startswith("environment/")]
    differences = {
        "the prompt": ran.prompt != new.prompt,
        "the image": bool(image) or ran.settings.sandbox != new.settings.sandbox,
        "the page's settings": ran.settings.web != new.settings.web,
        "the list of artifacts": tasks.record.format == 1 and ran.settings.artifacts != new.settings.artifacts,
    }
    if changed := [what for what, differs in differences.items() if differs]:
        raise Refusal("task_changed", f"{' and '.join(changed)} of {new.name} changed, so it needs a new run")


def _wanted(log: TrialLog, state: State, task: Task, new: Grading, options: Options, retest: bool) -> Options:
    """Where the test runs again, it is taken to pass."""
    state.add(new)
    seats = seats_for(new, decided=not (retest or state.needs_verdict))
    given = reusable(seats, Subject.of(task, log.folder, state.latest()), options, log.folder.reports())
    missing = [seat for seat in seats if seat not in given]
    reviewer = next((seat.spec for seat in missing if seat.role == "reviewer"), None)
    judges = tuple(seat.spec for seat in missing if seat.role == "judge")
    return options.model_copy(update={"reviewer": reviewer, "judges": judges})


async def run_regrade(plan: RegradePlan, runtime: Runtime, watcher: Watcher | None = None) -> None:
    tasks, job = plan.tasks, plan.tasks.job
    with job.lock():
        save_agents(job, plan.options)
        trials = []
        for item in plan.stale:
            name, new = item.before.trial_name, item.grading
            if TrialLog(job.trial(name)).state.result().finished_at != item.before.finished_at:
                raise Refusal("job_changed", f"{job.path}: another command has just changed it. Run this one again.")
            _store_revision(job, item.task, new.task or "")
            first, task = tasks.first_grading(name), tasks.at(new.task or "")
            own = plan.options.model_copy(update={"reviewer_open_network": item.panel.reviewer_open_network})
            trials.append(Trial(runtime, task, job.trial(name), own, first, new if item.is_new else None, "regrade"))
        await run_trials(job, trials, runtime, watcher)


def _store_revision(job: JobDir, task: Task, place: str) -> None:
    if (copy := job.path / place).is_dir() and content_digest(copy) == content_digest(task.path):
        return
    shutil.rmtree(copy, ignore_errors=True)
    if task.copy_to(copy).digest != task.digest:
        raise Refusal("task_changed", f"{task.path}: changed while it was being copied")


def report_of(plan: RegradePlan) -> Regraded:
    job = open_job(plan.tasks.job.path)
    now, changed, unfinished = {trial.trial_name: trial for trial in job.trials}, [], {}
    for before, after in ((item.before, now[item.before.trial_name]) for item in plan.stale):
        old, new = (PastOutcome.of(result, result.finished_at or "") for result in (before, after))
        if not old.same_as(new):
            changed.append(Change(trial_name=after.trial_name, before=old, after=new))
        latest = TrialLog(plan.tasks.job.trial(after.trial_name)).state.latest()
        if cause := None if latest.awaits_review else latest.unscored or next(iter(latest.review_errors), None):
            unfinished[after.trial_name] = cause.message
    totals = dict(summarize(job.name, job.trials))
    return Regraded(**totals, regraded=len(plan.stale), changed=changed, kept=plan.kept, unfinished=unfinished)
