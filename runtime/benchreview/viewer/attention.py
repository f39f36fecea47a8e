"""What waits for a person's word."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchreview.task.rubric import TAMPERING
from benchreview.viewer.catalog import Catalog, TrialView


@dataclass(frozen=True)
class Question:
    trial: TrialView
    kind: str
    detail: str


def questions(trial: TrialView) -> Iterator[Question]:
    """A person's ruling on a criterion settles the question about it."""
    result = trial.result
    ruled = {name for ruling in result.rulings for name in ruling.values}
    if TAMPERING.name not in ruled:
        if contested := result.isolation.contested:
            files = "; ".join(f"{file.path}, which the {file.by} calls {file.ruling}" for file in contested[:3])
            more = f"; and {len(contested) - 3} more" if len(contested) > 3 else ""
            yield Question(trial, "contested pass", f"The test passes only with the change to {files}{more}.")
        elif result.scoring and TAMPERING.name in result.scoring.failed_blockers:
            yield Question(trial, "tampering", "The trial failed for tampering with its test.")


def waiting(catalog: Catalog) -> list[Question]:
    found = [question for trial in catalog.trials for question in questions(trial)]
    return sorted(found, key=lambda question: (question.kind, question.trial.name))
