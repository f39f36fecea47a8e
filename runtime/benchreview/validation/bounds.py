"""From how a reviewer did on each case to its bounds, and whether they are within the limits. Pure functions."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

from benchreview.analysis.distributions import beta_quantile
from benchreview.common.text import first_few
from benchreview.store.records import Bound
from benchreview.store.validation import CaseResult, ErrorLimits, Finding, KindTally, percent

CONFIDENCE = 0.95
SIDES = ((True, "false_pass"), (False, "false_fail"))
"""Cases that should fail measure false passes, and the others measure false fails."""


def upper_bound(missed: int, cases: int) -> float:
    """Clopper and Pearson's one-sided bound: the rate at which so few misses would be seen only 5% of the time."""
    if not missed and cases:
        return float(1 - (1 - CONFIDENCE) ** (1 / cases))
    return 1.0 if missed == cases else beta_quantile(missed + 1, cases - missed, CONFIDENCE)


def cases_needed(limit: float, missed: int = 0) -> int:
    """How many distinct cases, with so many misses among them, bring the bound within a limit above 0."""
    enough = next(2**power for power in count() if 2**power > missed and upper_bound(missed, 2**power) <= limit)
    return bisect_left(range(enough), True, lo=max(missed, 1), key=lambda cases: upper_bound(missed, cases) <= limit)


def bound(results: Iterable[CaseResult], should_fail: bool) -> Bound:
    """Repeats, plants and copies of a case are not independent of it, so together they count once."""
    missed: dict[tuple[str, str], bool] = {}
    for result in results:
        if result.should_fail == should_fail and result.judged and result.counts:
            wrong = result.false_pass if should_fail else result.false_fail
            missed[result.task, result.work] = missed.get((result.task, result.work), False) or wrong
    misses = sum(missed.values())
    return Bound(cases=len(missed), missed=misses, upper_95=upper_bound(misses, len(missed)))


def by_kind(results: Sequence[CaseResult]) -> list[KindTally]:
    tallies = []
    kinds = {(result.should_fail, result.kind) for result in results}
    for should_fail, kind in sorted(kinds, key=lambda pair: (not pair[0], pair[1])):
        found = bound((result for result in results if result.kind == kind), should_fail)
        tallies.append(KindTally(kind=kind, should_fail=should_fail, cases=found.cases, missed=found.missed))
    return [tally for tally in tallies if tally.cases]


def merge(earlier: Iterable[CaseResult], latest: Sequence[CaseResult]) -> list[CaseResult]:
    """Add new results to earlier ones. A miss is kept unless its case's expected verdict or its work was corrected."""
    merged = [result.model_copy() for result in latest]
    index: dict[tuple[str, str, str], list[CaseResult]] = defaultdict(list)
    for new in merged:
        index[new.task, "source", new.source].append(new)
        index[new.task, "name", new.name].append(new)
    for old in earlier:
        alike = [*index[old.task, "source", old.source], *index[old.task, "name", old.name]]
        for new in alike:
            if new.label == old.label and (new.source == old.source or new.work == old.work):
                new.false_pass, new.false_fail = new.false_pass or old.false_pass, new.false_fail or old.false_fail
                new.judged = new.judged or old.judged
        if not alike and (old.missed or not old.no_verdict):  # a case that only lacked a verdict is forgotten
            merged.append(old)
    return merged


def shortfalls(results: Sequence[CaseResult], limits: ErrorLimits) -> Iterator[Finding]:
    """Why these results do not make a reviewer trusted. Where no limit is given, one miss is too many."""
    for should_fail, error in SIDES:
        found, limit, words = bound(results, should_fail), limits.of(error), error.replace("_", "-")
        if limit is None:
            if names := [result.name for result in results if getattr(result, error)]:
                message = f"has a {error.replace('_', ' ')} on record: {first_few(names)}"
                yield Finding(code=f"has_{error}", message=message)
        elif found.upper_95 > limit:
            more = cases_needed(limit, found.missed) - found.cases
            message = (
                f"has a {words} bound of {percent(found.upper_95)}, above the limit of {100 * limit:g}%: it missed "
                f"{found.missed} of {found.cases} distinct case(s), and needs {more:,} more with no miss"
            )
            yield Finding(code=f"{error}_bound", message=message)
    if not limits.given and (names := [result.name for result in results if result.no_verdict]):
        yield Finding(code="no_verdict", message=f"gave no valid verdict on {first_few(names)}")
    for task in dict.fromkeys(result.task for result in results):
        for should_fail, side, other in ((True, "fail", "passes"), (False, "pass", "fails")):
            own = (result for result in results if result.task == task and result.should_fail == should_fail)
            if not any(result.counts and (result.judged or not limits.given) for result in own):
                message = (
                    f"is untested: no case of {task} should {side}, so one that {other} everything would do as well"
                )
                yield Finding(code=f"no_case_should_{side}", message=message)
