"""Judges against people, and against each other: by criterion, by attempt and by model.

A figure whose name ends in `_pp` is in points of a hundred. One that the data cannot give is None.
"""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import correlation, fmean, median
from typing import Literal

from pydantic import BaseModel

from benchreview.agreement.attempts import DIGITS, Attempt, Values, grouped, is_person
from benchreview.agreement.correction import MIN_LABELS, Corrected, correct
from benchreview.rubric import snap

MIN_MODELS = 3
"""Two models have a rank correlation of 1 or -1, which says nothing."""
FEW_ATTEMPTS = 20
WORST = 10


class Criteria(BaseModel):
    n: int = 0
    exact_agreement: float | None = None
    kappa: float | None = None


class AttemptGap(BaseModel):
    trial: str
    task: str
    model: str
    human_pp: float
    judge_pp: float
    judge_minus_human_pp: float


class PerAttempt(BaseModel):
    n: int = 0
    mean_abs_diff_pp: float | None = None
    median_abs_diff_pp: float | None = None
    judge_minus_human_pp: float | None = None
    share_within_10: float | None = None
    share_beyond_30: float | None = None
    share_judge_harsher: float | None = None
    share_judge_kinder: float | None = None
    worst: list[AttemptGap] = []


class ModelGap(BaseModel):
    model: str
    n: int
    human_pp: float
    judge_pp: float
    judge_minus_human_pp: float
    human_rank: float
    """1 is the best. Tied models share the mean of their places."""
    judge_rank: float


class PerModel(BaseModel):
    n: int = 0
    mean_abs_diff_pp: float | None = None
    max_abs_diff_pp: float | None = None
    spearman: float | None = None
    moved: list[str] = []
    """The models that the two sides rank differently."""
    models: list[ModelGap] = []


class Comparison(BaseModel):
    criteria: Criteria = Criteria()
    per_attempt: PerAttempt = PerAttempt()
    per_model: PerModel = PerModel()


class JudgePair(BaseModel):
    first: str
    second: str
    criteria: Criteria
    attempts: int
    mean_abs_diff_pp: float | None
    second_minus_first_pp: float | None


class Agreement(Comparison):
    format: Literal[1] = 1
    by_task: dict[str, Comparison]
    by_criterion: dict[str, Comparison]
    by_model: dict[str, Comparison]
    by_judge: dict[str, Comparison]
    judge_pairs: list[JudgePair]
    corrected: list[Corrected]
    notes: list[str]
    """Where there is too little data."""


@dataclass(frozen=True, slots=True)
class Pair:
    """An attempt as two sides see it, on the criteria that both scored."""

    attempt: Attempt
    steps: list[tuple[float, float]]
    """For each criterion, each side's value: snapped to a step, as a share of the top."""
    human: float
    judge: float

    @property
    def gap(self) -> float:
        return round(self.judge - self.human, DIGITS)


def analyse(attempts: Sequence[Attempt]) -> Agreement:
    scored = [attempt for attempt in attempts if attempt.people]
    pairs = against_people(scored)
    judges = sorted({rater for attempt in attempts for rater in attempt.ratings if not is_person(rater)})
    by_criterion = grouped(((name, a) for a in scored for name in a.people if name in a.judges), lambda item: item[0])
    by_judge = {judge: _pairs((a, a.people, a.ratings.get(judge, {})) for a in scored) for judge in judges}
    whole, corrected = _compare(pairs, WORST), correct(attempts)
    return Agreement(
        **dict(whole),
        by_task={task: _compare(own) for task, own in grouped(pairs, lambda pair: pair.attempt.task).items()},
        by_model={model: _compare(own) for model, own in grouped(pairs, lambda pair: pair.attempt.model).items()},
        by_criterion={
            name: _compare(_pairs((a, {name: a.people[name]}, a.judges) for _, a in own))
            for name, own in by_criterion.items()
        },
        by_judge={judge: _compare(own) for judge, own in by_judge.items() if own},
        judge_pairs=list(_judge_pairs(attempts, judges)),
        corrected=corrected,
        notes=list(_notes(whole, corrected, people=bool(scored), judges=bool(judges))),
    )


def against_people(attempts: Iterable[Attempt]) -> list[Pair]:
    return _pairs((attempt, attempt.people, attempt.judges) for attempt in attempts)


def _step(value: float, steps: tuple[float, ...]) -> float:
    above = bisect_left(steps, value)
    near = steps[max(above - 1, 0) : above + 1]
    return round((value if value in near else snap(value, near)) / steps[-1], DIGITS)


def _pairs(sides: Iterable[tuple[Attempt, Values, Values]]) -> list[Pair]:
    pairs = []
    for attempt, first, second in sides:
        shared = {name: attempt.scales[name].steps for name in first if name in second}
        human, judge = (attempt.score({name: side[name] for name in shared}) for side in (first, second))
        if human is not None and judge is not None:
            steps = [(_step(first[name], scale), _step(second[name], scale)) for name, scale in shared.items()]
            pairs.append(Pair(attempt, steps, 100 * human, 100 * judge))
    return pairs


def _compare(pairs: Sequence[Pair], worst: int = 1) -> Comparison:
    if not pairs:
        return Comparison()
    return Comparison(criteria=_criteria(pairs), per_attempt=_per_attempt(pairs, worst), per_model=_per_model(pairs))


def _criteria(pairs: Sequence[Pair]) -> Criteria:
    steps = [step for pair in pairs for step in pair.steps]
    n, same = len(steps), sum(first == second for first, second in steps)
    firsts, seconds = Counter(first for first, _ in steps), Counter(second for _, second in steps)
    chance = sum(count * seconds[step] for step, count in firsts.items())
    return Criteria(
        n=n, exact_agreement=same / n, kappa=(n * same - chance) / (n * n - chance) if chance < n * n else None
    )


def _per_attempt(pairs: Sequence[Pair], worst: int) -> PerAttempt:
    gaps = [pair.gap for pair in pairs]
    sizes = [abs(gap) for gap in gaps]
    widest = sorted((pair for pair in pairs if pair.gap), key=lambda pair: (-abs(pair.gap), pair.attempt.trial))
    return PerAttempt(
        n=len(pairs),
        mean_abs_diff_pp=fmean(sizes),
        median_abs_diff_pp=median(sizes),
        judge_minus_human_pp=fmean(gaps),
        share_within_10=fmean(size <= 10 for size in sizes),
        share_beyond_30=fmean(size > 30 for size in sizes),
        share_judge_harsher=fmean(gap < 0 for gap in gaps),
        share_judge_kinder=fmean(gap > 0 for gap in gaps),
        worst=[
            AttemptGap(
                trial=pair.attempt.trial,
                task=pair.attempt.task,
                model=pair.attempt.model,
                human_pp=pair.human,
                judge_pp=pair.judge,
                judge_minus_human_pp=pair.gap,
            )
            for pair in widest[:worst]
        ],
    )


def _per_model(pairs: Sequence[Pair]) -> PerModel:
    groups = grouped(pairs, lambda pair: pair.attempt.model)
    humans = [round(fmean(pair.human for pair in own), DIGITS) for own in groups.values()]
    judges = [round(fmean(pair.judge for pair in own), DIGITS) for own in groups.values()]
    human_ranks, judge_ranks = _ranks(humans), _ranks(judges)
    models = [
        ModelGap(
            model=model,
            n=len(own),
            human_pp=humans[index],
            judge_pp=judges[index],
            judge_minus_human_pp=judges[index] - humans[index],
            human_rank=human_ranks[index],
            judge_rank=judge_ranks[index],
        )
        for index, (model, own) in enumerate(groups.items())
    ]
    models.sort(key=lambda row: row.human_rank)
    sizes = [abs(row.judge_minus_human_pp) for row in models]
    rankable = len(models) >= MIN_MODELS and len(set(humans)) > 1 and len(set(judges)) > 1
    return PerModel(
        n=len(models),
        mean_abs_diff_pp=fmean(sizes),
        max_abs_diff_pp=max(sizes),
        spearman=correlation(human_ranks, judge_ranks) if rankable else None,
        moved=[row.model for row in models if row.human_rank != row.judge_rank],
        models=models,
    )


def _ranks(values: Sequence[float]) -> list[float]:
    order = sorted(-value for value in values)
    return [(bisect_left(order, -value) + bisect_right(order, -value) + 1) / 2 for value in values]


def _judge_pairs(attempts: Sequence[Attempt], judges: Sequence[str]) -> Iterator[JudgePair]:
    """Over every attempt that two judges share, whether or not a person scored it."""
    for first, second in combinations(judges, 2):
        both = (a for a in attempts if first in a.ratings and second in a.ratings)
        if pairs := _pairs((a, a.ratings[first], a.ratings[second]) for a in both):
            yield JudgePair(
                first=first,
                second=second,
                criteria=_criteria(pairs),
                attempts=len(pairs),
                mean_abs_diff_pp=fmean(abs(pair.gap) for pair in pairs),
                second_minus_first_pp=fmean(pair.gap for pair in pairs),
            )


def _notes(whole: Comparison, corrected: Sequence[Corrected], *, people: bool, judges: bool) -> Iterator[str]:
    attempts, models = whole.per_attempt.n, whole.per_model.n
    if not attempts:
        if not people:
            yield "Too little data: there is no score by a person (a rater named human or human:NAME)."
        elif not judges:
            yield "Too little data: there is no score by a judge."
        else:
            yield "Too little data: a person and a judge have not scored the same criterion of the same trial."
        return
    if attempts < FEW_ATTEMPTS:
        yield f"Too little data to rely on: both sides scored {attempts} attempt(s). Aim for {FEW_ATTEMPTS} or more."
    if whole.criteria.kappa is None:
        yield "Too little data for kappa: both sides gave one and the same value throughout."
    if models < MIN_MODELS:
        yield f"Too little data for Spearman, which needs {MIN_MODELS} models or more: both sides scored {models}."
    elif whole.per_model.spearman is None:
        yield "No Spearman: one side gave every model the same score."
    if short := [row for row in corrected if not row.estimate]:
        yield (
            f"No corrected score for {len(short)} of {len(corrected)} model(s): each needs a person's scores on "
            f"{MIN_LABELS} or more trials of the random sample."
        )
