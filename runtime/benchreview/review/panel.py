"""A reviewer and judges on one piece of work. Each has a sandbox of its own, and no verdict is paid for twice."""

from collections.abc import Sequence
from typing import Literal

import anyio

from benchreview.environment import Environment
from benchreview.review.evidence import Subject
from benchreview.review.run import check_reviewer, new_review_id, review
from benchreview.store import TrialDir
from benchreview.store.records import Cause, ReviewReport
from benchreview.task.options import AgentSpec, Options
from benchreview.task.rubric import Rubric


def check_panel(options: Options, model_flag: str = "-m") -> None:
    if options.reviewer:
        check_reviewer(options.reviewer, options, model_flag)
    for judge in options.judges:
        check_reviewer(judge, options, f"--judge {judge.name}=MODEL, with MODEL as")


async def convene(
    environment: Environment,
    subject: Subject,
    rubric: Rubric,
    folder: TrialDir,
    reviewer: AgentSpec | None,
    judges: Sequence[AgentSpec],
    earlier: Sequence[ReviewReport],
) -> list[ReviewReport]:
    """One report each, the reviewer's first. A verdict among `earlier`, which must be on this same work, is reused."""
    seats: list[tuple[Literal["reviewer", "judge"], AgentSpec]] = [("reviewer", reviewer)] if reviewer else []
    seats += [("judge", judge) for judge in judges]
    reports = {
        (report.role, report.digests["reviewer"]): report
        for report in earlier
        if not report.error
        and (report.digests["rubric"], report.digests["task"]) == (rubric.digest, subject.task.digest)
    }

    async def ask(role: Literal["reviewer", "judge"], spec: AgentSpec) -> None:
        out = folder.review(new_review_id())
        reports[role, spec.digest] = await review(environment, subject, rubric, spec, out, role)

    wanted = {(role, spec.digest): spec for role, spec in seats}
    async with anyio.create_task_group() as group:
        for key, spec in wanted.items():
            if key not in reports:
                group.start_soon(ask, key[0], spec)
    return [reports[key] for key in wanted]


def failures(reports: Sequence[ReviewReport]) -> list[Cause]:
    """Who gave no verdict, and why."""
    return [
        report.error.model_copy(update={"message": f"{report.role} {report.reviewer.label}: {report.error.message}"})
        for report in reports
        if report.error
    ]
