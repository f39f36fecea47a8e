"""stability.json."""

from typing import Literal

from pydantic import BaseModel, Field

from benchreview.store.records import Cause, Check, ReviewerInfo, now
from benchreview.store.usage import Usage


class StabilityVerdict(BaseModel):
    """One judge's view of all the attempts."""

    judge: ReviewerInfo
    summary: str | None = None
    checks: dict[str, Check] = {}
    error: Cause | None = None
    report: str
    """Its review_report.json, relative to stability.json."""


class ScoredAttempt(BaseModel):
    trial_name: str
    score: float | None
    """From 0 to 1. None where it is unscored."""
    scored_by: str | None = None
    """`reward`, or `judges` for their median."""


class StabilityGroup(BaseModel):
    """One model's attempts at one task."""

    model: str
    task: str
    attempts: list[ScoredAttempt]
    """A judge knows them as attempt-1, attempt-2 and so on, in this order."""
    unscored: int
    mean_score: float | None
    score_variance: float | None
    """The sample variance; None with fewer than two scores."""
    score_stdev: float | None
    code_similarity: float | None
    """The mean token Jaccard index over pairs of attempts; None where fewer than two left any code."""
    verdicts: list[StabilityVerdict] = []


class StabilityReport(BaseModel):
    format: Literal[1] = 1
    job: str
    """Relative to the folder of stability.json."""
    created_at: str = Field(default_factory=now)
    groups: list[StabilityGroup]
    single_attempts: int
    """Pairs of model and task that were left out for having one attempt."""
    usage: Usage = Usage()
