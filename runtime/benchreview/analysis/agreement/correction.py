"""What a person would have given each model: prediction-powered inference with a tuned weight (PPI++)."""

from collections.abc import Iterable, Sequence
from math import fsum, sqrt
from statistics import covariance, fmean

from pydantic import BaseModel

from benchreview.analysis.agreement.attempts import Attempt
from benchreview.analysis.distributions import t_quantile
from benchreview.common.grouping import grouped

MIN_LABELS = 8
"""For each model. With fewer, the interval covers the true value less than 95% of the time."""

DOUBT = 2
"""How many imaginary labels, on which the judges are of no help, join the real ones when the error is estimated.

Without them, a small sample that happens to show no disagreement would claim that there is none.
"""


class Estimate(BaseModel):
    value: float
    low: float
    high: float
    weight: float
    """PPI++'s lambda: 0 where the judges' scores were of no use, and near 1 where they predict the person's."""


class Corrected(BaseModel):
    """One model. Scores run from 0 to 1."""

    model: str
    trials: int
    """Those that the judges scored."""
    labels: int
    """Those of them that a person scored in the random sample."""
    judges: float
    estimate: Estimate | None
    """None with fewer than `MIN_LABELS` labels."""


def correct(attempts: Iterable[Attempt]) -> list[Corrected]:
    """The best model first. A person's score counts only if the random sample drew its trial."""
    rows = []
    for model, own in grouped(attempts, lambda attempt: attempt.model).items():
        judged = [(a.sample_score, a.models_score) for a in own if a.models_score is not None]
        labelled = [(person, judges) for person, judges in judged if person is not None]
        rest = [judges for person, judges in judged if person is None]
        if judged:
            estimate = ppi(labelled, rest) if len(labelled) >= MIN_LABELS else None
            mean = fmean(judges for _, judges in judged)
            rows.append(
                Corrected(model=model, trials=len(judged), labels=len(labelled), judges=mean, estimate=estimate)
            )
    return sorted(rows, key=lambda row: -(row.estimate.value if row.estimate else row.judges))


def ppi(labelled: Sequence[tuple[float, float]], unlabelled: Sequence[float]) -> Estimate:
    """The person's mean with a 95% interval, from (person, judges) pairs and the judges' scores of the other trials.

    PPI++ gives mean(y) + lambda * (mean(f of the others) - mean(f of the labelled)), and its best lambda is the slope
    of y on f times the share of trials without a label. Here it is written with the slope and the mean of all f.
    """
    people, judges = [y for y, _ in labelled], [f for _, f in labelled]
    everyone = [*judges, *unlabelled]
    n, share = len(people), len(unlabelled) / len(everyone)
    # Where the labelled trials' judges' scores hardly vary, the slope is uncertain, so shrink it.
    spread = max(_variance(judges), _variance(everyone) / 2)
    slope = min(max(covariance(people, judges) / spread, 0), 1) if spread > 1e-12 else 0.0
    value = min(max(fmean(people) + slope * (fmean(everyone) - fmean(judges)), 0), 1)

    coarse = max(_coarseness(people), _coarseness(everyone))
    squares = (n - 1) * _variance([y - slope * f for y, f in labelled])
    error = (squares + DOUBT * coarse / 4) / (n - 2 + DOUBT)
    variance = error / n + max(_variance(people) - error, 0) / len(everyone)
    margin = float(t_quantile(n - 2, 0.975)) * sqrt(variance)
    # Near an end of the scale the error is mostly on one side, so the interval reaches further towards the middle.
    inward = (n * value + DOUBT * coarse) / (n + 2 * DOUBT * coarse)
    low, high = max(min(value, inward) - margin, 0), min(max(value, inward) + margin, 1)
    return Estimate(value=value, low=low, high=high, weight=slope * share)


def _coarseness(scores: Sequence[float]) -> float:
    """The variance as a share of the most that the mean allows: 1 for pass or fail, less for graded scores."""
    padded = [*scores, 0, 1]
    mean = fmean(padded)
    return 1 - fmean(score * (1 - score) for score in padded) / (mean * (1 - mean))


def _variance(values: Sequence[float]) -> float:
    """statistics.variance works in exact fractions, which takes many times as long."""
    mean = fmean(values)
    return fsum((value - mean) ** 2 for value in values) / (len(values) - 1)
