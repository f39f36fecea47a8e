"""One attempt's scores from every rater. Medians are worked out here, when they are needed, and never stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import fsum
from statistics import median

from benchreview.task.rubric import Rubric, Value

DIGITS = 9
"""Figures are rounded to this before they are compared, so that 0.8 - 0.7 is a gap of 10 points and no more."""

Values = Mapping[str, float]
"""By criterion."""


def is_person(rater: str) -> bool:
    return rater.partition(":")[0].strip().lower() == "human"


def numbers(values: Mapping[str, Value]) -> Values:
    """A pass is 1 and a fail 0. What is not applicable is left out."""
    return {
        name: float(value == "pass") if isinstance(value, str) else value
        for name, value in values.items()
        if value != "not_applicable"
    }


def medians(ratings: Iterable[Values]) -> Values:
    given: dict[str, list[float]] = {}
    for values in ratings:
        for criterion, value in values.items():
            given.setdefault(criterion, []).append(value)
    return {criterion: round(median(values), DIGITS) for criterion, values in given.items()}


@dataclass(frozen=True, slots=True)
class Scale:
    steps: tuple[float, ...]
    """Ascending. The last is the top score."""
    weight: float = 1

    @property
    def top(self) -> float:
        return self.steps[-1]

    @property
    def span(self) -> float:
        return self.steps[-1] - self.steps[0]


def scales_of(rubric: Rubric) -> dict[str, Scale]:
    """A blocker is 0 or 1, with its weight or else 1."""
    return {c.name: Scale(c.steps if c.scored else (0, 1), c.weight or 1) for c in rubric.criteria}


@dataclass(frozen=True)
class Attempt:
    trial: str
    task: str
    model: str
    scales: Mapping[str, Scale]
    ratings: Mapping[str, Values]
    """By rater."""
    sampled: frozenset[str] = frozenset()
    """The people who scored it because the random sample drew it."""
    forfeit: bool = False
    """It left the judges nothing to look at. It counts in rankings only, as 0, whatever the scales' lowest steps."""
    not_applicable: tuple[tuple[str, str], ...] = ()
    """Each (person, criterion) that was answered with n/a. That completes a scorecard, and counts in no figure."""

    @cached_property
    def judges(self) -> Values:
        return medians(values for rater, values in self.ratings.items() if not is_person(rater))

    @cached_property
    def people(self) -> Values:
        return medians(values for rater, values in self.ratings.items() if is_person(rater))

    @cached_property
    def models_score(self) -> float | None:
        """The score from the medians of all judges, the deciding reviewer included."""
        if self.judges:
            return self.score(self.judges)
        return 0.0 if self.forfeit else None

    @cached_property
    def sample_score(self) -> float | None:
        return self.score(medians(self.ratings[rater] for rater in self.sampled))

    @cached_property
    def divergent(self) -> list[str]:
        return self.apart(self.people)

    def apart(self, values: Values) -> list[str]:
        """The shared criteria on which these values and the judges' are half the scale apart, or more."""
        return [
            name
            for name, value in values.items()
            if name in self.judges and round(2 * abs(value - self.judges[name]) - self.scales[name].span, DIGITS) >= 0
        ]

    @cached_property
    def dispute(self) -> float:
        """How far the judges are apart: each criterion's range as a share of its scale, averaged by weight."""
        panel = [values for rater, values in self.ratings.items() if not is_person(rater)]
        shares = {}
        for name in self.judges:
            given = [values[name] for values in panel if name in values]
            shares[name] = (max(given) - min(given)) / self.scales[name].span * self.scales[name].top
        return self.score(shares) or 0.0

    def score(self, values: Values) -> float | None:
        return weighted_mean(values, self.scales)


def weighted_mean(values: Values, scales: Mapping[str, Scale]) -> float | None:
    """The weighted mean of value / top. None if there is no value."""
    pairs = [(value, scales[name]) for name, value in values.items()]
    total = fsum(scale.weight for _, scale in pairs)
    return fsum(scale.weight * value / scale.top for value, scale in pairs) / total if total else None
