"""A reviewer and judges on one piece of work. Each has a sandbox of its own, and no verdict is paid for twice."""

from collections.abc import Sequence

import anyio

from benchreview.common.concurrency import blocking
from benchreview.grade.review.evidence import Subject
from benchreview.grade.review.run import check_reviewer, new_review_id, review
from benchreview.grade.review.seat import Seat
from benchreview.sandbox.environment import Environment
from benchreview.store import TrialDir
from benchreview.store.facts import Grading
from benchreview.store.records import ReviewReport
from benchreview.task.options import Options
from benchreview.task.rubric import INTEGRITY, default_rubric


def seats_for(grading: Grading, options: Options, *, decided: bool) -> list[Seat]:
    """The judges, and the reviewer unless the trial is already `decided`."""
    network = grading.reviewer_info.network if grading.reviewer_info else options.reviewer_network
    seats = [Seat("judge", judge, grading.rubric or default_rubric(), network) for judge in grading.judges]
    if grading.reviewer and not decided:
        seats.insert(0, Seat("reviewer", grading.reviewer, grading.rubric or INTEGRITY, network, grading.reviews))
    return seats


def check_panel(options: Options, model_flag: str = "-m") -> None:
    if options.reviewer:
        check_reviewer(options.reviewer, options, model_flag)
    for judge in options.judges:
        check_reviewer(judge, options, f"--judge {judge.name}=MODEL, with MODEL as")


def _given(seats: Sequence[Seat], subject: Subject, earlier: Sequence[ReviewReport]) -> dict[Seat, list[ReviewReport]]:
    work = subject.digests() if earlier else {}
    return {seat: [report for report in earlier if seat.filled_by(report, work)][: seat.reviews] for seat in seats}


def reusable(seats: Sequence[Seat], subject: Subject, earlier: Sequence[ReviewReport]) -> set[Seat]:
    """The seats that need no new review."""
    return {seat for seat, reports in _given(seats, subject, earlier).items() if seat.decided_by(reports, subject)}


async def convene(
    environment: Environment,
    subject: Subject,
    folder: TrialDir,
    seats: Sequence[Seat],
    earlier: Sequence[ReviewReport],
) -> list[ReviewReport]:
    """Review until each seat has a majority or a review fails, and give all the reports in order.

    A verdict among `earlier` is reused if nothing that it depends on differs.
    """
    seats = list({(seat.role, seat.spec.digest): seat for seat in seats}.values())
    reports = await blocking(_given, seats, subject, earlier)

    async def ask(seat: Seat, own: list[ReviewReport]) -> None:
        while not seat.decided_by(own, subject) and not (own and own[-1].error):
            own.append(await review(environment, subject, seat, folder.review(new_review_id())))

    async with anyio.create_task_group() as group:
        for seat in seats:
            group.start_soon(ask, seat, reports[seat])
    return [report for seat in seats for report in reports[seat]]
