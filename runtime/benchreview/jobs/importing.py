"""`bench import`: each page or folder becomes a trial whose agent has already finished. A run then does the rest."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Refusal
from benchreview.grade.grading import new_result
from benchreview.grade.plan import what_files_lack
from benchreview.grade.planning import check_control, plan_test
from benchreview.grade.review.panel import check_panel
from benchreview.grade.web import web_settings
from benchreview.jobs.pages import ImportedPage, find_pages
from benchreview.jobs.plan import Plan, needs_reviewer, new_job, plan_trials
from benchreview.jobs.work_folders import WorkFolder, find_work
from benchreview.sandbox.environment import Environment, Runtime
from benchreview.sandbox.tunnel.access import check_access
from benchreview.store import JobDir, TrialDir, facts
from benchreview.store.records import AgentRun, TaskRecord
from benchreview.store.snapshot import Snapshot, within
from benchreview.store.trial_log import TrialLog
from benchreview.task import Level, Task, load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.task.trajectory import AgentInfo, Trajectory

AGENT = "import"
NO_RECORD = "This work was made elsewhere. Only its files are known, and not the steps that led to them."


@dataclass(frozen=True)
class ImportPlan:
    job: Plan
    work: Sequence[ImportedPage | WorkFolder]
    must_differ: bool = False
    """Refuse work that is the same as the untouched workspace."""
    trajectory: Trajectory | None = None
    """How a folder's work was done, if that is known."""


def plan_import(
    source: Path, task_path: Path, options: Options, *, whole: bool = False, no_review: bool = False
) -> ImportPlan:
    """Find the pages or folders, and make every check that needs no container."""
    task = load_task(task_path)
    passes_unreviewed = task.test_dir and task.rubric and task.rubric.weighted and not options.reviewer
    if passes_unreviewed and not (no_review or web_settings(task)):  # pages are imported first, and judged later
        raise needs_reviewer()
    if not web_settings(task):
        return plan_work(task, find_work(source, task.name, whole=whole), options)
    if whole:
        raise Refusal("bad_flags", f"--whole is for folders of work, and {task_path} takes pages")
    return plan_work(task, find_pages(source, task.name), options)


def plan_folder(
    task_path: Path, folder: Path, options: Options, model: str | None, trajectory: Trajectory | None, whole: bool
) -> ImportPlan:
    """One folder of work. As in a run, a reviewer that has nothing to do on this task is left out."""
    files.require_folder(folder, "no_work")
    task = load_task(task_path)
    options = options.model_copy(update={"reviewer": options.reviewer_for(task)})
    if not (options.reviewer or task.test_dir):
        raise Refusal("no_test", f"{task.path}: has no test, so with no reviewer nothing would score it")
    work = replace(WorkFolder.read(model, files.valid_text(folder.name), folder), whole=whole)
    return replace(plan_work(task, [work], options), trajectory=trajectory)


def plan_work(task: Task, work: Sequence[ImportedPage | WorkFolder], options: Options) -> ImportPlan:
    if options.reviewer and not (task.rubric.weighted if task.rubric else options.reviewer.model):
        raise Refusal("bad_rubric", f"{task.path}: has no rubric with weights for a reviewer to apply")
    check_panel(options, "--reviewer-model")
    _require_files_to_suffice(task, "strict" if task.test_dir else None)
    if task.test_dir:
        check_access(task, options)
        check_control(task, options)
    record = TaskRecord(name=files.valid_text(task.name), source=str(task.path), digest=task.digest)
    return ImportPlan(Plan(options.with_agents(AgentSpec(name=AGENT)), [record], {record.name: task}), work)


async def create_imported_job(plan: ImportPlan, runtime: Runtime, jobs_dir: Path, name: str | None) -> JobDir:
    """Copy all the work into a new job. `run_job` then tests, captures and reviews it."""
    (task,) = plan.job.tasks.values()
    environment = await runtime.environment(task)
    web = web_settings(task)
    if web and not within(page := web.page(environment.workspace), environment.roots):
        raise Refusal("bad_task", f"{task.path}: its web artifact {page} is outside the workspace")
    level = (await plan_test(environment)).level
    if web and level == "shared":  # a page needs no process, whatever the oracle left running
        level = "fresh"
    _require_files_to_suffice(task, level)
    base, origins = await environment.base(), []
    with new_job(plan.job, jobs_dir, name) as (job, record):
        record.trials = plan_trials(record.tasks, record.options, len(plan.work))
        for planned, work in zip(record.trials, plan.work, strict=True):
            folder = job.trial(planned.name)
            snapshot = await blocking(_store, environment, base, work, folder)
            if plan.must_differ and not snapshot.changes():
                raise Refusal("no_work", f"{work.path}: has no new or changed file, so there is nothing to review")
            if isinstance(work, WorkFolder):
                (plan.trajectory or _no_record(task, work.model)).save(folder.trajectory)
            result = new_result(task, record.options, record.options.agent, planned.name)
            result.model, result.notes = work.model, []
            result.isolation.network, result.isolation.allowed_hosts = "unknown", []
            TrialLog(folder, result).add(facts.Worked(run=AgentRun(), level=level))
            source = work.path and files.valid_text(os.path.relpath(work.path, job.path))
            origins.append({"trial": planned.name, "model": work.model, "attempt": work.attempt, "source": source})
        files.write_json(job.path / "import.json", {"format": 1, "pages" if web else "folders": origins})
    return job


def _require_files_to_suffice(task: Task, level: Level | None) -> None:
    if lacking := what_files_lack(task, level):
        raise Refusal("bad_task", f"{task.path}: its test needs {lacking}, which a folder does not hold")


def _store(environment: Environment, base: Snapshot, work: ImportedPage | WorkFolder, folder: TrialDir) -> Snapshot:
    """The workspace as an agent would have left it: the image's files, and the work among them."""
    with environment.writer(folder.snapshot, base) as writer:
        if isinstance(work, WorkFolder):
            work.write(writer, base)
        elif web := web_settings(environment.task):
            work.write(writer, base, web.page(environment.workspace))
        return writer.finish()


def _no_record(task: Task, model: str | None) -> Trajectory:
    trajectory = Trajectory(agent=AgentInfo(name=AGENT, model_name=model))
    trajectory.add("user", task.prompt)
    trajectory.add("system", NO_RECORD)
    return trajectory
