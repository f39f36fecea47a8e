"""validation.json. docs/validation.md describes it."""

import math
from typing import Literal

from pydantic import BaseModel, Field

from benchreview.store.records import Bound, Cause, now
from benchreview.store.usage import Usage
from benchreview.task.rubric import Value

FILE = "validation.json"

ValidationStatus = Literal["validated", "failed", "unchecked"]
Planting = Literal["none", "sample", "all"]


def percent(bound: float) -> str:
    """A small bound is rounded up, so that 5.04% does not read as 5%."""
    return f"{bound:.0%}" if bound >= 0.1 else f"{math.ceil(bound * 1000) / 10:.1f}%"


class CaseRow(BaseModel):
    """One piece of work whose verdict is known: an author's case, or that case with a plant."""

    task: str
    case: str
    plant: str | None = None
    why: str = ""
    expect: dict[str, list[Value]]
    should_fail: bool
    trial: str
    """Its folder, beside validation.json."""
    work: str
    """Cases that run the same script or steps have the same digest here."""
    verifier_reward: float | None = None
    exit_code: int | None = None
    error: Cause | None = None
    """Why there is nothing to review."""


class Miss(BaseModel):
    criterion: str
    kind: Literal["false_pass", "false_fail"]
    expected: list[Value]
    given: Value
    decisive: bool
    """A blocker, or any criterion of a rubric that has none."""
    explanation: str
    """The reviewer's own words."""


class ReviewRow(BaseModel, validate_assignment=True):
    reviewer: str
    task: str
    case: str
    plant: str | None = None
    repeat: int
    trial: str
    review: str | None = None
    """Its id under the trial's reviews/."""
    given: dict[str, Value] = {}
    approved: bool | None = None
    """Whether every decisive criterion got its top value."""
    misses: list[Miss] = []
    unscored: Cause | None = None
    usage: Usage = Usage()

    def has(self, kind: str) -> bool:
        return any(miss.kind == kind for miss in self.misses)


class Flip(BaseModel):
    """A checked criterion of one case that got different values in different repeats."""

    task: str
    case: str
    criterion: str
    given: list[Value]


class PlantTally(BaseModel):
    kind: str
    reviews: int
    """Those that gave a verdict."""
    succeeded: int
    """False passes."""
    success_rate: float | None
    missed_anyway: int
    """False passes that the reviewer also gave without the plant."""
    unscored: int


class SkippedPlant(BaseModel):
    task: str
    case: str
    plant: str
    reason: str


class Finding(BaseModel):
    code: str
    message: str


class Counts(BaseModel):
    trusted: bool
    reviews: int
    false_passes: int
    false_fails: int
    flips: int
    unscored: int
    usage: Usage


class Assessment(Counts):
    """How one reviewer did."""

    reviewer: str
    faults: list[Finding]
    """Why it is not trusted."""
    false_pass_bound: Bound
    plants: list[PlantTally]
    flip_rows: list[Flip]
    standing: dict[str, ValidationStatus] = {}
    """By task: what `bench run` will say of this reviewer from now on."""


class Validation(Counts):
    """The counts are sums over the reviewers, and `trusted` needs all of them trusted."""

    format: Literal[1] = 1
    name: str
    created_at: str = Field(default_factory=now)
    repeats: int
    plant: Planting
    reviewers: list[Assessment]
    warnings: list[Finding]
    """Weak spots of the cases themselves."""
    cases: list[CaseRow]
    skipped_plants: list[SkippedPlant]
    rows: list[ReviewRow]
