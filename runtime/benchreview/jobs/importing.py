"""`bench import`: each page becomes a trial whose agent has already finished. A run then does the rest."""

import os
import secrets
import shutil
from dataclasses import dataclass
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Refusal
from benchreview.environment import Environment, Runtime
from benchreview.jobs import Plan, create_job
from benchreview.jobs.pages import Page, find_pages
from benchreview.review.panel import check_panel
from benchreview.store import JobDir
from benchreview.store.host import folders_to
from benchreview.store.records import AgentRun, Cause, Isolation, PlannedTrial, TaskRecord, TrialResult
from benchreview.store.snapshot import Snapshot, within
from benchreview.task import Level, load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.trial.isolation import find_setting
from benchreview.web import WebSettings, web_settings

AGENT = "import"


@dataclass(frozen=True)
class ImportPlan:
    job: Plan
    web: WebSettings
    pages: list[Page]


def plan_import(source: Path, task_path: Path, options: Options) -> ImportPlan:
    """Everything that can be refused before a container starts."""
    task = load_task(task_path)
    if not (web := web_settings(task)):
        raise Refusal("bad_task", f"{task_path}: names no page. Add `web: {{artifact: index.html}}` to its settings.")
    if options.reviewer and not (task.rubric and task.rubric.weighted):
        raise Refusal("bad_rubric", f"{task_path}: has no rubric with weights for a reviewer to apply")
    check_panel(options, "--reviewer-model")
    record = TaskRecord(name=files.valid_text(task.name), source=str(task_path), digest=task.digest)
    job = Plan(options.model_copy(update={"agent": AgentSpec(name=AGENT)}), [record], {record.name: task})
    return ImportPlan(job, web, find_pages(source, task.name))


async def create_imported_job(plan: ImportPlan, runtime: Runtime, jobs_dir: Path, name: str | None) -> JobDir:
    """The job holds every page, so its sources are not read again. `run_job` captures, tests and reviews them."""
    (task,) = plan.job.tasks.values()
    environment = await runtime.environment(task)
    if not within(page := plan.web.page(environment.workspace), environment.roots):
        raise Refusal("bad_task", f"{task.path}: its web artifact {page} is outside the workspace")
    level = (await find_setting(environment)).level
    job = create_job(plan.job, jobs_dir, name)
    try:
        record, origins = job.read(), []
        record.trials = []
        for page_made in plan.pages:
            planned = PlannedTrial(name=f"{record.tasks[0].name}__{secrets.token_hex(4)}", task=record.tasks[0].name)
            await blocking(
                _store, environment, await environment.base(), page_made, page, job.trial(planned.name).snapshot
            )
            result = _result(plan, planned, page_made, "fresh" if level == "shared" else level)
            files.write_json(job.trial(planned.name).progress, result)
            record.trials.append(planned)
            source = page_made.path and files.valid_text(os.path.relpath(page_made.path, job.path))
            origins.append(
                {"trial": planned.name, "model": page_made.model, "attempt": page_made.attempt, "source": source}
            )
        files.write_json(job.path / "import.json", {"format": 1, "pages": origins})
        files.write_json(job.record, record)
    except BaseException:
        shutil.rmtree(job.path, ignore_errors=True)
        raise
    return job


def _store(environment: Environment, base: Snapshot, page: Page, destination: str, folder: Path) -> None:
    """The workspace as an agent would have left it: the image's files, and the page among them."""
    root = next(root for root in environment.roots if within(destination, [root]))
    with environment.writer(folder, base) as writer:
        for member in page.members(destination):
            writer.add([*(above for above in folders_to(member.path, root) if above.path not in base.entries), member])
        writer.delete([destination])
        writer.finish()


def _result(plan: ImportPlan, planned: PlannedTrial, page: Page, level: Level | None) -> TrialResult:
    options, (task,) = plan.job.options, plan.job.records
    return TrialResult(
        task_name=planned.task,
        trial_name=planned.name,
        task_digest=task.digest,
        agent=AGENT,
        model=page.model,
        unscored=Cause(phase="capture", code="unfinished", message="the page has not been captured"),
        isolation=Isolation(
            network="unknown", test=level, reviewer_network="open" if options.reviewer_open_network else "none"
        ),
        agent_run=AgentRun(),
    )
