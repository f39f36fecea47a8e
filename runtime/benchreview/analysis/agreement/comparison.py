"""Judges against people, and against each other: by criterion, by attempt and by model."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import correlation, fmean, median

from benchreview.analysis.agreement.attempts import DIGITS, Attempt, Values, is_person
from benchreview.analysis.agreement.correction import correct
from benchreview.analysis.agreement.figures import (
    MIN_MODELS,
    Agreement,
    AttemptGap,
    Criteria,
    JudgePair,
    ModelGap,
    PerAttempt,
    PerModel,
    RaterComparison,
)
from benchreview.analysis.agreement.notes import misspellings, not_random, too_little
from benchreview.common.grouping import grouped
from benchreview.task.rubric import snap

WORST = 10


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
    report = Agreement(
        **dict(_compare(pairs, WORST)),
        by_task={task: _compare(own) for task, own in grouped(pairs, lambda pair: pair.attempt.task).items()},
        by_model={model: _compare(own) for model, own in grouped(pairs, lambda pair: pair.attempt.model).items()},
        by_criterion={
            name: _compare(_pairs((a, {name: a.people[name]}, a.judges) for _, a in own))
            for name, own in by_criterion.items()
        },
        by_judge={judge: _compare(own) for judge, own in by_judge.items() if own},
        judge_pairs=list(_judge_pairs(attempts, judges)),
        corrected=correct(attempts),
    )
    report.notes = [
        *too_little(report, people=bool(scored), judges=bool(judges)),
        *not_random(scored),
        *misspellings(scored, judges),
    ]
    return report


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


def _compare(pairs: Sequence[Pair], worst: int = 1) -> RaterComparison:
    if not pairs:
        return RaterComparison()
    return RaterComparison(
        criteria=_criteria(pairs), per_attempt=_per_attempt(pairs, worst), per_model=_per_model(pairs)
    )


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
