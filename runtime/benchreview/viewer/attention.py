"""The trials and cases that a person should decide on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchreview.analysis.summary import Waiting, waiting_for_rulings
from benchreview.common.errors import BenchError
from benchreview.common.grouping import grouped
from benchreview.common.text import first_few
from benchreview.store.records import JobRecord
from benchreview.task import load_task
from benchreview.task.load import is_task
from benchreview.task.rubric import TAMPERING
from benchreview.validation.casebook import Casebook
from benchreview.validation.cases import Case
from benchreview.viewer.catalog import Catalog, Job, TrialView


@dataclass(frozen=True)
class Question:
    trial: TrialView
    kind: str
    detail: str


def questions(trial: TrialView) -> Iterator[Question]:
    """About a trial that has its score. Any ruling shows that a person has looked, and answers them all."""
    result = trial.result
    if result.rulings:
        return
    doubts = [doubt for doubt in result.isolation.contested if doubt.by not in (None, "task")]
    if doubts and not result.needs_ruling:
        settled = [f"{doubt.path}, which the {doubt.by} counts as {doubt.ruling}" for doubt in doubts]
        yield Question(trial, "contested pass", f"The pass depends on {first_few(settled, 3)}.")
    elif result.scoring and TAMPERING.name in result.scoring.failed_blockers:
        yield Question(trial, "tampering", "The trial failed for tampering with its test.")
    if (majority := result.majority) and majority.split:
        votes = f"{majority.passes} of {len(majority.reviews)} reviews passed it"
        yield Question(trial, "split reviews", f"{votes}, and they would not all have given the same reward.")


def unsettled(catalog: Catalog) -> Iterator[tuple[Job, list[Waiting], list[TrialView]]]:
    """By job and task: the open doubts, as `bench results` lists them, and the trials that wait for them."""
    for job in catalog.jobs:
        for task, waiting in grouped(waiting_for_rulings(job.stored.trials), lambda each: each.task).items():
            yield job, waiting, [trial for trial in catalog.of(job) if trial.task == task and trial.result.needs_ruling]


def unproven_cases(catalog: Catalog) -> list[tuple[Path, Case]]:
    """Each with the path of its cases.toml. Cases are looked for beside the original folders of the jobs' tasks."""
    records = ((job.path, job.stored.record) for job in catalog.jobs if isinstance(job.stored.record, JobRecord))
    sources = {(path / task.source).resolve() for path, record in records for task in record.tasks}
    found = []
    for source in sorted(sources):
        with suppress(BenchError, OSError):  # the task has moved, or `bench validate` will name the fault
            if is_task(source):
                book = Casebook.open(load_task(source), None)
                found += [(book.path, case) for case in book.cases if case.waits]
    return found
