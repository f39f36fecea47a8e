"""A review's values without its text, so that thousands fit in memory. `votes` chooses the ones that count."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from benchreview.store.decide import explain
from benchreview.store.reader import read_record
from benchreview.store.records import Reason, ReviewerInfo, ReviewReport, TrialResult
from benchreview.task.rubric import Rubric, Value


@dataclass(frozen=True, slots=True)
class Verdict:
    source: str | ReviewReport
    """The path of its report. A peer's report is held whole."""
    id: str
    role: str
    reviewer: ReviewerInfo
    digests: Mapping[str, str]
    rubric: Rubric | None
    values: Mapping[str, Value]
    """Empty if the review failed."""
    started_at: str
    review_job: str | None = None
    """The name of the folder that holds it, if `bench review` made it."""

    @staticmethod
    def of_peer(report: ReviewReport) -> "Verdict":
        return Verdict(report, report.id, report.role, report.reviewer, {}, None, report.values, report.started_at)

    def report(self) -> ReviewReport:
        return read_record(ReviewReport, self.source) if isinstance(self.source, str) else self.source


class _Value(BaseModel):
    outcome: str | None = None
    score: float | None = None


class _Report(BaseModel):
    """The part of a `ReviewReport` that a `Verdict` needs. The rest would take most of the time."""

    role: Literal["reviewer", "judge"]
    reviewer: ReviewerInfo
    checks: dict[str, _Value] = {}
    digests: dict[str, str] = {}
    started_at: str = ""


def read(path: str, review_job: str | None, rubrics: dict[str, Rubric | None]) -> Verdict:
    """`rubrics` holds those that have been read, by digest."""
    found = read_record(_Report, path)
    if (digest := found.digests.get("rubric", "")) not in rubrics:
        rubrics[digest] = read_record(ReviewReport, path).rubric
    values = {name: str(check.outcome) if check.score is None else check.score for name, check in found.checks.items()}
    name = os.path.basename(os.path.dirname(path))
    return Verdict(
        path, name, found.role, found.reviewer, found.digests, rubrics[digest], values, found.started_at, review_job
    )


def reasons_of(trial: TrialResult, verdicts: Sequence[Verdict]) -> list[Reason]:
    """A score that was recorded without its reasons, in format 1 or by a peer, is explained from its verdict."""
    if trial.reasons or not trial.scoring:
        return trial.reasons
    given = next((verdict for verdict in verdicts if verdict.id == trial.review), None)
    rubric, values = (given.rubric, given.values) if given else (None, {})
    return list(explain(trial.scoring, trial.failure, rubric, values))


def votes(trials: Sequence[TrialResult], verdicts: Mapping[str, Sequence[Verdict]]) -> dict[str, list[Verdict]]:
    """By trial, the verdicts that count: the deciding reviewer's first, and then each judge's latest.

    Imported work that no reviewer has scored also takes the verdicts of later reviews, under the rubric that was last
    applied to its task.
    """
    counted, waiting = {}, []
    for trial in trials:
        given = [verdict for verdict in verdicts.get(trial.trial_name, ()) if verdict.values]
        own = [v for v in given if not v.review_job and (v.role == "judge" or v.id == trial.review)]
        latest = {(v.role, v.digests.get("reviewer") if v.role == "judge" else None): v for v in own}
        counted[trial.trial_name] = sorted(latest.values(), key=lambda v: (v.role == "judge", v.reviewer.label))
        if trial.awaits_review:
            counted[trial.trial_name] += [v for v in given if v.review_job and v.rubric and v.rubric.weighted]
            waiting.append(trial)

    applied = ((v.started_at, t.task_name, v.digests["rubric"]) for t in waiting for v in counted[t.trial_name])
    last_rubric = {task: rubric for _, task, rubric in sorted(applied)}
    for trial in waiting:
        current = (v for v in counted[trial.trial_name] if v.digests["rubric"] == last_rubric[trial.task_name])
        counted[trial.trial_name] = list({verdict.digests["reviewer"]: verdict for verdict in current}.values())
    return counted
