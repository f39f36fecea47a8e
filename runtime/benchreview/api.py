"""The main commands as functions. docs/python-api.md describes them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

import anyio

from benchreview.analysis.findings import Findings, findings
from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault, Refusal
from benchreview.jobs.folder_review import plan_folder_review
from benchreview.jobs.importing import ImportPlan, create_imported_job, plan_folder
from benchreview.jobs.plan import create_job, plan_job
from benchreview.jobs.regrade import Regraded, plan_regrade, report_of, run_regrade
from benchreview.jobs.review import plan_review, review_folder, run_review
from benchreview.jobs.rollouts import Rollouts, open_rollouts, plan_rollouts
from benchreview.jobs.run import run_job
from benchreview.jobs.sweep import choose_agents
from benchreview.sandbox.environment import start_runtime
from benchreview.store import StoredJob, locate, open_job
from benchreview.store.records import TrialResult
from benchreview.store.validation import Validation
from benchreview.task import chat
from benchreview.task.options import AgentSpec, Options
from benchreview.task.skills import read_skills
from benchreview.task.trajectory import MAX_BYTES as MAX_TRAJECTORY_BYTES
from benchreview.task.trajectory import AgentInfo, Trajectory
from benchreview.validation.plan import find_case_sets, make_limits, plan_validation
from benchreview.validation.resume import validation_folder
from benchreview.validation.run import run_validation
from benchreview.validation.status import apply_status, status_of

__all__ = [
    "Fault",
    "Refusal",
    "environment",
    "grade",
    "grade_async",
    "load",
    "regrade",
    "regrade_async",
    "review",
    "review_async",
    "run",
    "run_async",
    "validate",
    "validate_async",
]

P = ParamSpec("P")
T = TypeVar("T")
Location = str | PathLike[str]
Names = str | Iterable[str]
Record = Location | Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""ATIF or chat messages, as they are or in a JSON file."""

_REGRADE_SETTINGS = {
    *("concurrency", "reviewer_concurrency", "reviewer_timeout_sec", "reviewer_open_network", "reviews"),
    *("max_cost_usd", "max_tokens", "prices", "allow_models", "protected", "editable", "contested", "scoring"),
}


async def run_async(
    tasks: Location | Iterable[Location],
    *,
    agent: Names = "oracle",
    model: Names = (),
    reasoning_effort: str | None = None,
    temperature: float | None = None,
    include: Names = (),
    exclude: Names = (),
    reviewer: str | None = "builtin",
    reviewer_reasoning_effort: str | None = None,
    judges: Names = (),
    require_validated: bool = False,
    max_false_pass: float | None = None,
    max_false_fail: float | None = None,
    jobs_dir: Location = "jobs",
    job: str | None = None,
    **settings: Any,
) -> Findings:
    """Run each agent with each model on the tasks. `reviewer=None` scores by the test alone."""
    agents = choose_agents(_texts(agent, "agent"), _texts(model, "model"), reasoning_effort, temperature)
    options = _options(settings, reviewer, reviewer_reasoning_effort, judges).with_agents(*agents)
    paths = list(map(Path, _texts(tasks, "tasks")))
    plan = await blocking(plan_job, paths, options, _texts(include, "include"), _texts(exclude, "exclude"))
    apply_status(plan, require=require_validated, limits=make_limits(max_false_pass, max_false_fail))
    async with start_runtime(plan.options) as runtime:
        return findings(await run_job(create_job(plan, Path(jobs_dir), job), runtime))


async def grade_async(
    task: Location,
    folder: Location,
    *,
    reviewer: str | None = "builtin",
    reviewer_reasoning_effort: str | None = None,
    judges: Names = (),
    model: str | None = None,
    trajectory: Record | None = None,
    whole: bool = False,
    require_validated: bool = False,
    max_false_pass: float | None = None,
    max_false_fail: float | None = None,
    jobs_dir: Location = "jobs",
    job: str | None = None,
    **settings: Any,
) -> TrialResult:
    """Lay a folder over the task's workspace, and grade it as the one trial of a new job. `model` names its author."""
    options = _options(settings, reviewer, reviewer_reasoning_effort, judges)
    plan = await blocking(plan_folder, Path(task), Path(folder), options, model, _trajectory(trajectory, model), whole)
    apply_status(plan.job, require=require_validated, limits=make_limits(max_false_pass, max_false_fail))
    return (await _run_import(plan, Path(jobs_dir), job)).trials[0]


@asynccontextmanager
async def environment(
    task: Location,
    *,
    reviewer: str | None = "builtin",
    reviewer_reasoning_effort: str | None = None,
    judges: Names = (),
    model: str | None = None,
    require_validated: bool = False,
    max_false_pass: float | None = None,
    max_false_fail: float | None = None,
    jobs_dir: Location = "jobs",
    job: str | None = None,
    **settings: Any,
) -> AsyncIterator[Rollouts]:
    """Build a task and run its oracle once, for any number of rollouts. `model` names the policy in the results."""
    plan = await blocking(plan_rollouts, Path(task), _options(settings, reviewer, reviewer_reasoning_effort, judges))
    apply_status(plan, require=require_validated, limits=make_limits(max_false_pass, max_false_fail))
    async with open_rollouts(plan, model, Path(jobs_dir), job) as rollouts:
        yield rollouts


async def review_async(
    job: Location,
    *,
    reviewer: str | None,
    reasoning_effort: str | None = None,
    judges: Names = (),
    rubric: Location | None = None,
    prompt: str | None = None,
    base: str | None = None,
    image: str | None = None,
    tasks_root: Location | None = None,
    only: Literal["passed", "failed"] | None = None,
    limit: int | None = None,
    jobs_dir: Location = "jobs",
    out_dir: Location | None = None,
    **settings: Any,
) -> Findings:
    """Review a finished job or trial, without changing it. With a `prompt` and a `rubric`, review a folder of work."""
    options = _options(settings, reviewer, reasoning_effort, judges)
    if prompt is not None or base or image:
        if tasks_root or only or limit:
            raise Refusal("bad_flags", "tasks_root, only and limit are for a job, not a folder")
        parent, name = (Path(out_dir).parent, Path(out_dir).name) if out_dir else (Path(jobs_dir), None)
        with plan_folder_review(
            Path(job), options, rubric=_path(rubric), prompt=prompt, base=base, image=image, jobs_dir=Path(jobs_dir)
        ) as work:
            return findings(await _run_import(work, parent, name))
    plan = await blocking(
        plan_review,
        locate(Path(job), Path(jobs_dir)),
        options,
        rubric=_path(rubric),
        tasks_root=_path(tasks_root),
        only=only,
        limit=limit,
        status_of=status_of,
    )
    async with start_runtime(plan.options) as runtime:
        return findings(await run_review(plan, review_folder(plan, Path(jobs_dir), _path(out_dir)), runtime))


async def regrade_async(
    job: Location,
    *,
    tasks_root: Location | None = None,
    include: Names = (),
    reviewer: str | None = "same",
    reviewer_reasoning_effort: str | None = None,
    judges: Names = (),
    jobs_dir: Location = "jobs",
    **settings: Any,
) -> Regraded:
    """Test and review a job's stored work again. By default each trial keeps its reviewer. `None` drops it."""
    if fixed := sorted(settings.keys() - _REGRADE_SETTINGS):
        allowed = ", ".join(sorted(_REGRADE_SETTINGS))
        raise Refusal("bad_flags", f"{', '.join(fixed)}: a regrade takes only {allowed}")
    if reviewer != "same":
        settings["reviewer"] = _reviewer(reviewer, reviewer_reasoning_effort)
    elif reviewer_reasoning_effort:
        raise Refusal("bad_flags", "reviewer_reasoning_effort: name the reviewer too")
    if named := _specs(judges, "judges"):
        settings["judges"] = named
    plan = await blocking(
        plan_regrade,
        locate(Path(job), Path(jobs_dir)),
        _path(tasks_root),
        settings,
        status_of,
        _texts(include, "include"),
    )
    if plan.stale:
        async with start_runtime(plan.options) as runtime:
            await run_regrade(plan, runtime)
    return report_of(plan)


async def validate_async(
    task: Location,
    *,
    reviewer: Names,
    cases: Location | None = None,
    repeats: int = 3,
    plant: Literal["none", "sample", "all"] = "sample",
    max_false_pass: float | None = None,
    max_false_fail: float | None = None,
    share: bool = False,
    jobs_dir: Location = "jobs",
    job: str | None = None,
    **settings: Any,
) -> Validation:
    """Test a reviewer, or several, on work whose right verdict is known."""
    case_sets, limits = find_case_sets(Path(task), _path(cases)), make_limits(max_false_pass, max_false_fail)
    plan = plan_validation(case_sets, _specs(reviewer, "reviewer"), _options(settings), repeats, plant, limits, share)
    async with start_runtime(plan.options) as runtime:
        return await run_validation(plan, runtime, validation_folder(plan, Path(jobs_dir), job))


def load(job: Location, *, jobs_dir: Location = "jobs") -> Findings:
    """Read a job, a trial or a folder of reviews: ours, BenchFlow's or Harbor's."""
    return findings(open_job(locate(Path(job), Path(jobs_dir)), Path(jobs_dir)))


async def _run_import(plan: ImportPlan, jobs_dir: Path, name: str | None) -> StoredJob:
    async with start_runtime(plan.job.options) as runtime:
        return await run_job(await create_imported_job(plan, runtime, jobs_dir, name), runtime)


def _blocking_form(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @wraps(function)
    def wait(*args: P.args, **keywords: P.kwargs) -> T:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise RuntimeError(f"an event loop is running, as in a notebook: use `await api.{function.__name__}(...)`")
        return anyio.run(lambda: function(*args, **keywords))

    wait.__name__ = wait.__qualname__ = function.__name__.removesuffix("_async")
    return wait


run = _blocking_form(run_async)
grade = _blocking_form(grade_async)
review = _blocking_form(review_async)
regrade = _blocking_form(regrade_async)
validate = _blocking_form(validate_async)


def _texts(given: object, name: str) -> list[str]:
    """One name or path, or several."""
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(item, str | PathLike) for item in items):
        raise Refusal("bad_flags", f"{name}: should be text or a list of text, not {given!r:.100}")
    return list(map(str, items))


def _trajectory(given: Record | None, model: str | None) -> Trajectory | None:
    is_file = isinstance(given, str | PathLike)
    name = str(given) if is_file else "trajectory"
    record = files.read_json(Path(name), MAX_TRAJECTORY_BYTES) if is_file else given
    if not record:
        return None
    if isinstance(record, Sequence):
        return chat.trajectory_of(chat.checked(record, name), AgentInfo(name="import", model_name=model))
    return files.parse(Trajectory, record, name)


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)


def _specs(labels: Names, name: str) -> list[AgentSpec]:
    return list(map(AgentSpec.from_label, _texts(labels, name)))


def _reviewer(label: object, effort: str | None) -> AgentSpec | None:
    if not isinstance(label, str | None):
        raise Refusal("bad_flags", "reviewer: name one. Others can advise, as judges")
    return AgentSpec.from_label(label, effort=effort) if label else None


def _options(
    settings: dict[str, Any], reviewer: str | None = None, effort: str | None = None, judges: Names = ()
) -> Options:
    roles = {"reviewer": _reviewer(reviewer, effort), "judges": _specs(judges, "judges")}
    if (skills := settings.get("skills_dir")) is not None:
        if not isinstance(skills, str | PathLike):
            raise Refusal("bad_flags", f"skills_dir: should be one path, not {skills!r:.100}")
        settings = settings | {"skills_dir": read_skills(Path(skills))}
    if isinstance(arguments := settings.get("build_args"), Mapping):
        settings = settings | {"build_args": list(arguments.items())}
    return files.parse(Options, settings | roles, "the settings")
