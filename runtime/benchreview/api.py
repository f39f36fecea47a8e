"""`bench run`, `bench review` and `bench validate` as functions. docs/python-api.md describes them."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import anyio

from benchreview.analysis.summary import Summary, summarize
from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.environment import Runtime, start_runtime
from benchreview.jobs import create_job, plan_job, plan_review, review_folder, run_job, run_review
from benchreview.store import locate
from benchreview.store.validation import Validation
from benchreview.task.options import AgentSpec, Options
from benchreview.validation import apply_status, find_exams, make_limits, plan_validation, run_validation
from benchreview.validation.status import status_of

__all__ = ["Refusal", "review", "run", "validate"]

T = TypeVar("T")
Location = str | Path


def run(
    tasks: Location,
    *,
    agent: str = "oracle",
    reviewer: str | None = "builtin",
    judges: Sequence[str] = (),
    require_validated: bool = False,
    max_false_pass: float | None = None,
    max_false_fail: float | None = None,
    jobs_dir: Location = "jobs",
    job: str | None = None,
    **settings: Any,
) -> Summary:
    """Run an agent on a task or a folder of tasks. `reviewer=None` scores by the test alone."""
    plan = plan_job(Path(tasks), _options(settings | {"agent": AgentSpec.from_label(agent)}, reviewer, judges))
    apply_status(plan, require=require_validated, limits=make_limits(max_false_pass, max_false_fail))

    async def work(runtime: Runtime) -> Summary:
        folder = create_job(plan, Path(jobs_dir), job)
        return summarize(folder.path.name, (await run_job(folder, runtime)).trials)

    return _within_runtime(plan.options, work)


def review(
    job: Location,
    *,
    reviewer: str | None,
    judges: Sequence[str] = (),
    rubric: Location | None = None,
    tasks_root: Location | None = None,
    only: Literal["passed", "failed"] | None = None,
    limit: int | None = None,
    jobs_dir: Location = "jobs",
    out_dir: Location | None = None,
    **settings: Any,
) -> Summary:
    """Review a finished job or trial, without changing it."""
    plan = plan_review(
        locate(Path(job), Path(jobs_dir)),
        _options(settings, reviewer, judges),
        rubric=_path(rubric),
        tasks_root=_path(tasks_root),
        only=only,
        limit=limit,
        status_of=status_of,
    )

    async def work(runtime: Runtime) -> Summary:
        folder = review_folder(plan, Path(jobs_dir), _path(out_dir))
        return summarize(folder.path.name, (await run_review(plan, folder, runtime)).trials)

    return _within_runtime(plan.options, work)


def validate(
    task: Location,
    *,
    reviewer: str | Sequence[str],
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
    """Test a reviewer, or several, on planted cases."""
    reviewers = [AgentSpec.from_label(label) for label in ([reviewer] if isinstance(reviewer, str) else reviewer)]
    limits = make_limits(max_false_pass, max_false_fail)
    plan = plan_validation(
        find_exams(Path(task), _path(cases)), reviewers, _options(settings), repeats, plant, limits, share
    )
    return _within_runtime(plan.options, lambda runtime: run_validation(plan, runtime, Path(jobs_dir), job))


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)


def _options(settings: dict[str, Any], reviewer: str | None = None, judges: Sequence[str] = ()) -> Options:
    roles = {
        "reviewer": reviewer and AgentSpec.from_label(reviewer),
        "judges": list(map(AgentSpec.from_label, judges)),
    }
    return files.parse(Options, settings | roles, "the settings")


def _within_runtime(options: Options, work: Callable[[Runtime], Awaitable[T]]) -> T:
    async def main() -> T:
        async with start_runtime(options) as runtime:
            return await work(runtime)

    return anyio.run(main)
