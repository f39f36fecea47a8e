"""Planning a job: the checks that need no container, and the creation of its folder."""

import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain, count
from pathlib import Path

from benchreview import __version__
from benchreview.common import files
from benchreview.common.agent_kinds import OWN
from benchreview.common.errors import Refusal
from benchreview.grade.planning import check_control
from benchreview.grade.review.panel import check_panel
from benchreview.grade.web import web_settings
from benchreview.jobs.sweep import choose_tasks
from benchreview.jobs.task_versions import content_digest
from benchreview.sandbox.environment.arguments import with_build_args
from benchreview.sandbox.tunnel.access import check_access
from benchreview.store import JobDir
from benchreview.store.records import Cause, JobRecord, PlannedTrial, TaskRecord
from benchreview.task import Task, load_task
from benchreview.task.load import copy_task
from benchreview.task.misplaced import unused_rubrics
from benchreview.task.options import AgentSpec, Options
from benchreview.work.agents import make_agent

log = logging.getLogger(__name__)

_UNNAMED = AgentSpec(name="builtin")
"""The reviewer if the user named none."""


@dataclass
class Plan:
    options: Options
    records: list[TaskRecord] = field(default_factory=list)
    """One for each task, refused or not. `source` is as the user gave it."""
    tasks: dict[str, Task] = field(default_factory=dict)
    """The tasks that can run, by their names in the job."""


def plan_job(
    paths: Path | Sequence[Path], options: Options, include: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Plan:
    plan = Plan(options)
    for name, found in choose_tasks([paths] if isinstance(paths, Path) else paths, include, exclude).items():
        record = TaskRecord(name=name, source=str(found))
        try:
            check_task(task := load_task(found), options)
            is_reviewer_named = options.reviewer not in (None, _UNNAMED)
            if is_reviewer_named and not task.rubric and (unused := next(unused_rubrics(task), None)):
                raise Refusal("bad_rubric", f"{unused} Move it, or run with --no-review.")
            plan.tasks[name], record.digest = task, task.digest
        except Refusal as refusal:
            record.refused = Cause.of("task", refusal)
        plan.records.append(record)
    if not plan.tasks:
        raise Refusal("bad_task", "\n".join(record.refused.message for record in plan.records[:20] if record.refused))
    if not any(map(options.reviewer_for, plan.tasks.values())):
        if options.reviewer and options.reviewer.kind in OWN:
            log.warning("no task has a rubric, so the reviewer %s will not run", options.reviewer.name)
        plan.options = options.model_copy(update={"reviewer": None})
    check_roles(plan.options)
    return plan


def check_task(task: Task, options: Options) -> None:
    """Refuse a task that these options cannot run."""
    if any(spec.kind == "oracle" for spec in options.agents) and not task.oracle_dir:
        raise Refusal(
            "no_oracle", f"{task.path}: has no oracle/solve.sh or solution/solve.sh. Choose an agent with -a."
        )
    if options.reviewer and task.rubric and not task.rubric.weighted:
        raise Refusal(
            "bad_rubric",
            f"{task.path}: its rubric.json has no blocker and no weight, so it cannot score a trial. "
            "Add weights, or run with --no-review.",
        )
    if not options.reviewer and not task.test_dir:
        raise Refusal("no_test", f"{task.path}: has no test, so with --no-review nothing would score it")
    web_settings(task)
    with_build_args(task, options)
    check_access(task, options)
    check_control(task, options)


def needs_reviewer() -> Refusal:
    advice = "give --reviewer-model provider/name, or --no-review to score by the test alone"
    advice += ". For a reviewer that is a script, give --reviewer-agent script:PATH"
    return Refusal("no_model", f"a task has a rubric, and its reviewer needs a model: {advice}")


def check_roles(options: Options) -> None:
    """Refuse an agent, reviewer or judge that could not run."""
    agents = {spec: make_agent(spec) for spec in options.agents}
    for spec, agent in agents.items():
        if agent.uses_model and not spec.model:
            raise Refusal("no_model", f"the agent {spec.name} needs a model: give -m provider/name")
        if spec.model and not agent.uses_model:
            raise Refusal("bad_agent", f"the agent {spec.name} uses no model. Leave out -m, or choose -a builtin.")
    if options.reviewer == _UNNAMED:
        raise needs_reviewer()
    check_panel(options, "--reviewer-model")
    for agent in agents.values():
        agent.preflight(options, sealed=not options.open_network)


def plan_trials(tasks: Sequence[TaskRecord], options: Options, attempts: int) -> list[PlannedTrial]:
    """Trials start in this order, so a job that is cut short has given each agent the same tasks, to within one."""
    return [
        PlannedTrial(name=f"{task.name}__{secrets.token_hex(4)}", task=task.name, agent=agent)
        for _ in range(attempts)
        for task in tasks
        for agent in range(len(options.agents))
    ]


def save_agents(job: JobDir, options: Options) -> None:
    """Copy each `dir:` agent and the `--skills-dir` into the job, so that it can go on without them."""
    for folder in filter(None, (options.skills_dir, *(spec.folder for spec in options.roles))):
        folder.save_in(job.path)


def check_name(name: str | None) -> None:
    if name is not None and not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,199}", name):
        raise Refusal("bad_job_name", f"{name!r}: a job's name is one folder name that does not start with a dot")


def new_folder(jobs_dir: Path, name: str | None, prefix: str = "") -> Path:
    """Create a folder for a command's output. Without a `name`, it is named after the time."""
    check_name(name)
    jobs_dir.mkdir(parents=True, exist_ok=True)
    if name and JobDir(jobs_dir / name).is_half_made:
        with JobDir(jobs_dir / name).lock():
            shutil.rmtree(jobs_dir / name)
    stamp = prefix + datetime.now().strftime("%Y-%m-%d__%H-%M-%S")
    names = [name] if name else chain([stamp], (f"{stamp}-{number}" for number in count(2)))
    for folder in map(jobs_dir.joinpath, names):
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise Refusal("job_exists", f"{folder}: a job of this name already exists. Choose another name.")


@contextmanager
def new_job(plan: Plan, jobs_dir: Path, name: str | None) -> Iterator[tuple[JobDir, JobRecord]]:
    """The record is written when the block ends. If we are killed before that, the same command starts afresh.

    Trials run from the job's own copy of each task, so later edits cannot reach them.
    """
    job = JobDir(new_folder(jobs_dir, name))
    try:
        with job.lock():
            job.unfinished.touch()
            tasks = [_copied(plan, task, job) for task in plan.records]
            save_agents(job, plan.options)
            record = JobRecord(
                name=job.path.name,
                version=__version__,
                options=plan.options,
                option_digests=plan.options.digests(),
                tasks=tasks,
                trials=plan_trials(tasks, plan.options, plan.options.trials),
            )
            yield job, record
            files.write_json(job.record, record)
            job.unfinished.unlink()
    except BaseException:
        shutil.rmtree(job.path, ignore_errors=True)
        raise


def create_job(plan: Plan, jobs_dir: Path, name: str | None) -> JobDir:
    with new_job(plan, jobs_dir, name) as (job, _):
        return job


def _copied(plan: Plan, task: TaskRecord, job: JobDir) -> TaskRecord:
    source = os.path.relpath(Path(task.source).resolve(), job.path.resolve())
    if task.refused:
        return task.model_copy(update={"source": source})
    copy_task(plan.tasks[task.name], job.task(task.name))
    return task.model_copy(update={"source": source, "content_digest": content_digest(job.task(task.name))})
