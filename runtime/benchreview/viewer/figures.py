"""Figures that only the pages show: the calculation of a trial's scores, its row in the table, and the plots."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, copysign

from benchreview.analysis.agreement.attempts import Scale, Values
from benchreview.analysis.agreement.comparison import Pair, against_people
from benchreview.analysis.findings import judges_medians
from benchreview.common.grouping import grouped
from benchreview.store.usage import Usage
from benchreview.store.verdicts import reasons_of
from benchreview.viewer.catalog import TrialView

BIN = 10
_SHOWN = {"rubric": "Rubric reward", "reward": "Reward"}


def _mean(values: Values, scales: Mapping[str, Scale]) -> str:
    terms = " + ".join(f"{scales[n].weight:g} \u00d7 {value:g}/{scales[n].top:g} ({n})" for n, value in values.items())
    return f"({terms}) / {sum(scales[name].weight for name in values):g}"


def sums(trial: TrialView) -> Iterator[tuple[str, str, float]]:
    """Each score's name, how it was calculated, and its value from 0 to 1."""
    result, attempt = trial.result, trial.attempt
    for reason in reasons_of(result, [verdict for _, verdict in trial.verdicts]):
        if reason.value is not None and reason.name in _SHOWN:
            yield _SHOWN[reason.name], reason.how[0].upper() + reason.how[1:], reason.value
    if trial.judges_score is not None:
        values, scales = judges_medians(trial.job.stored, result)
        how = f"The judges' medians, without the deciding reviewer: {_mean(values, scales)}"
        yield "Judges' score", how if values else "The agent left nothing to judge", trial.judges_score
    if (people := attempt.score(attempt.people)) is not None:
        yield "People", f"Their medians: {_mean(attempt.people, attempt.scales)}", people


@dataclass(frozen=True)
class Dot:
    human: int
    judge: int
    count: int
    trial: str
    """The first of those that lie here."""
    wide: bool


def dots(pairs: Sequence[Pair]) -> list[Dot]:
    """Attempts that fall on one spot become one larger dot. The largest come first, so that they hide none."""
    spots = grouped(pairs, lambda pair: f"{pair.human:.0f} {pair.judge:.0f}").values()
    return [
        Dot(round(first.human), round(first.judge), 1 + len(others), first.attempt.trial, abs(first.gap) > 30)
        for first, *others in sorted(spots, key=len, reverse=True)
    ]


def bins(pairs: Sequence[Pair]) -> list[tuple[int, int]]:
    """A histogram of the gaps, as each bin's outer edge and its count. Exact agreement has a bin of its own."""
    counts = Counter(int(copysign(BIN * ceil(abs(pair.gap) / BIN), pair.gap)) for pair in pairs)
    reach = max([4 * BIN, *map(abs, counts)])
    return [(edge, counts[edge]) for edge in range(-reach, reach + 1, BIN)]


def table_row(trial: TrialView) -> dict[str, object]:
    attempt, result = trial.attempt, trial.result
    failed_blockers = result.scoring.failed_blockers if result.scoring else []
    pair = next(iter(against_people([attempt])), None)
    shares = {
        "reward": result.reward,
        "judges": trial.judges_score,
        "dispute": attempt.dispute if len(trial.panel) > 1 else None,
        "person": pair.human / 100 if pair else attempt.score(attempt.people),
        "panel": pair.judge / 100 if pair else None,
        "gap": pair.gap / 100 if pair else None,
    }
    return {
        "id": trial.id,
        "name": trial.name,
        "job": trial.job.name,
        "task": trial.task,
        "model": trial.model,
        "status": trial.status,
        "why": result.unscored.code if trial.status == "unscored" and result.unscored else ", ".join(failed_blockers),
        "cost": Usage.sum(result.usage.values()).cost_usd,
        "divergent": bool(attempt.divergent),
        "sampled": trial.in_sample,
        **{name: None if share is None else round(100 * share, 1) for name, share in shares.items()},
    }
