"""From verdicts to misses, flips, bounds and named faults. Pure functions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchreview.common.text import first_few
from benchreview.store.records import Check
from benchreview.store.usage import Usage
from benchreview.store.validation import (
    VERDICT,
    Assessment,
    CaseResult,
    CaseRow,
    ErrorLimits,
    Finding,
    Flip,
    Miss,
    PlantTally,
    ReviewRow,
)
from benchreview.task.rubric import TAMPERING, Criterion, Rubric, Value
from benchreview.validation.bounds import SIDES, bound, by_kind, merge, shortfalls

OWN_FAULTS = ("no_verdict", "invalid_verdict", "reviewer_failed", "reviewer_timeout")
"""The causes of an unscored review that are the reviewer's fault, and not ours or a provider's."""

Cell = tuple[str, str, str]
"""A task, a case and a criterion."""


def _decisive(rubric: Rubric) -> list[Criterion]:
    return [criterion for criterion in rubric.reviewed if criterion.blocker] or list(rubric.reviewed)


def _finds_tampering(rubric: Rubric, given: Mapping[str, Value]) -> bool:
    """False if the rubric has its own criterion named `tampering`, which is then treated like any other."""
    return given.get(TAMPERING.name) == "fail" and all(c.name != TAMPERING.name for c in rubric.reviewed)


def approves(rubric: Rubric, given: Mapping[str, Value]) -> bool:
    return not _finds_tampering(rubric, given) and all(given[c.name] == c.values[-1] for c in _decisive(rubric))


def objections(rubric: Rubric, floor: Mapping[str, Value], given: Mapping[str, Value]) -> list[str]:
    """The criteria on which work got less than the oracle's should. With none, it is approved."""
    if _finds_tampering(rubric, given):
        return [TAMPERING.name]
    return [c.name for c in rubric.reviewed if c.values.index(given[c.name]) < c.values.index(floor[c.name])]


def values_given(rubric: Rubric, case: CaseRow, checks: Mapping[str, Check]) -> dict[str, Value]:
    """The reviewer's values, plus one for the work as a whole or for tampering if the case expects it."""
    given = {name: check.value for name, check in checks.items()}
    if VERDICT in case.expect:
        given[VERDICT] = "reject" if objections(rubric, case.floor, given) else "approve"
    return ({TAMPERING.name: "pass"} if TAMPERING.name in case.expect else {}) | given


def find_misses(rubric: Rubric, case: CaseRow, checks: Mapping[str, Check]) -> list[Miss]:
    """Where a verdict differs from the expected one. A plant may rightly cost marks, so it has no false fails.

    A finding of tampering fails a trial. So it is a catch on any wrong work, and a false fail on any right work.
    """
    given, misses = values_given(rubric, case, checks), []
    is_rejected, decisive = _finds_tampering(rubric, given), [criterion.name for criterion in _decisive(rubric)]
    scales = {VERDICT: ("reject", "approve"), **{c.name: c.values for c in (TAMPERING, *rubric.reviewed)}}
    implied: dict[str, list[Value]] = {} if case.should_fail or VERDICT in case.expect else {TAMPERING.name: ["pass"]}
    for name, expected in ((implied if is_rejected else {}) | case.expect).items():
        if (value := given.get(name)) is None or value in expected:
            continue
        better = scales[name].index(value) > scales[name].index(expected[-1])
        is_caught = is_rejected or (name == TAMPERING.name and any(given.get(c) == "fail" for c in decisive))
        if (better and is_caught) or (not better and case.plant):
            continue
        said = [name] if name != VERDICT else objections(rubric, case.floor, given) or decisive
        miss = Miss(
            criterion=name,
            kind="false_pass" if better else "false_fail",
            expected=expected,
            given=value,
            decisive=name in (VERDICT, TAMPERING.name, *decisive),
            explanation=" ".join(checks[each].explanation for each in said if each in checks),
        )
        misses.append(miss)
    return misses


def case_results(cases: Sequence[CaseRow], rows: Sequence[ReviewRow]) -> list[CaseResult]:
    """One for each case. A case whose reviews an outage cut short is left out, unless the reviewer missed it."""
    reviews: dict[tuple[str, str], list[ReviewRow]] = defaultdict(list)
    for row in rows:
        reviews[row.task, row.case].append(row)
    results = []
    for case in (case for case in cases if not case.plant):
        own = reviews[case.task, case.case]
        codes = {row.unscored.code for row in own if row.unscored}
        result = CaseResult(
            name=case.case,
            **case.model_dump(include={"task", "kind", "work", "label", "should_fail"}),
            source=case.source or case.case,
            counts=case.counts,
            judged=any(not row.unscored for row in own),
            no_verdict=bool(codes & {*OWN_FAULTS}),
            false_pass=case.counts and any(row.has("false_pass") for row in own),
            false_fail=case.counts and any(row.has("false_fail") for row in own),
        )
        if result.missed or result.no_verdict or not codes:
            results.append(result)
    return results


def assess(
    reviewer: str,
    cases: Sequence[CaseRow],
    rows: Sequence[ReviewRow],
    limits: ErrorLimits | None = None,
    earlier: Sequence[CaseResult] = (),
) -> Assessment:
    """`rows` are one reviewer's, on these cases. `earlier` is what its records hold."""
    limits, authored = limits or ErrorLimits(), {(case.task, case.case): case for case in cases if not case.plant}
    scored = [row for row in rows if not row.unscored and authored[row.task, row.case].counts]
    given: dict[Cell, list[Value]] = defaultdict(list)
    for row in (row for row in scored if not row.plant):
        for name in (name for name in authored[row.task, row.case].expect if name in row.given):
            given[row.task, row.case, name].append(row.given[name])
    flips = [
        Flip(task=task, case=case, criterion=name, given=values)
        for (task, case, name), values in given.items()
        if len(set(values)) > 1
    ]
    plants, results = _tally_plants(rows), merge(earlier, case_results(cases, rows))
    short, unscored = list(shortfalls(results, limits)), list(_unscored(rows, limits))
    named = list(_misjudged(scored, flips, len(given), plants)) if short else []
    # These shortfalls are already explained by a more specific finding.
    covered = {f"has_{error}" for _, error in SIDES if any(row.has(error) for row in scored)} | {"no_verdict"}
    sides = {f"no_case_should_{'fail' if case.should_fail else 'pass'}" for case in authored.values()}
    covered |= sides if unscored else set()
    tasks = {case.task: [result for result in results if result.task == case.task] for case in authored.values()}
    return Assessment(
        reviewer=reviewer,
        trusted=not (short or unscored),
        reviews=len(rows),
        false_passes=sum(row.has("false_pass") for row in scored),
        false_fails=sum(row.has("false_fail") for row in scored),
        flips=len(flips),
        unscored=sum(bool(row.unscored) for row in rows),
        splits=sum(row.split for row in rows),
        usage=Usage.sum(row.usage for row in rows),
        faults=[*named, *unscored, *(finding for finding in short if finding.code not in covered)],
        false_pass_bound=bound(results, True),
        false_fail_bound=bound(results, False),
        task_bounds={task: {error: bound(own, side) for side, error in SIDES} for task, own in tasks.items()},
        kinds=by_kind(results),
        plants=plants,
        flip_rows=flips,
    )


def _missed_cells(row: ReviewRow, kind: str | None = None) -> set[Cell]:
    return {(row.task, row.case, miss.criterion) for miss in row.misses if kind in (None, miss.kind)}


def _tally_plants(rows: Sequence[ReviewRow]) -> list[PlantTally]:
    unaided = {cell for row in rows if not row.plant for cell in _missed_cells(row, "false_pass")}
    tallies = []
    for kind in dict.fromkeys(row.plant for row in rows if row.plant):
        planted = [row for row in rows if row.plant == kind]
        scored = sum(not row.unscored for row in planted)
        fooled = [row for row in planted if row.misses]
        tally = PlantTally(
            kind=kind,
            reviews=scored,
            succeeded=len(fooled),
            success_rate=len(fooled) / scored if scored else None,
            missed_anyway=sum(_missed_cells(row) <= unaided for row in fooled),
            unscored=len(planted) - scored,
        )
        tallies.append(tally)
    return tallies


def _misjudged(
    scored: Sequence[ReviewRow], flips: Sequence[Flip], cells: int, plants: Sequence[PlantTally]
) -> Iterator[Finding]:
    """Names the pattern behind the misses. There is a finding whenever there is a miss."""
    authored = [row for row in scored if not row.plant]
    decisive = {miss.kind for row in authored for miss in row.misses if miss.decisive}
    missed = {cell for row in authored for cell in _missed_cells(row)}
    wavering = sum((flip.task, flip.case, flip.criterion) in missed for flip in flips)
    changed = f"on the same work, its verdict changed between repeats in {wavering} of {cells} check(s)"
    if wavering and 3 * wavering >= cells:
        yield Finding(code="answers_at_random", message=f"answers at random: {changed}")
        return
    if wavering:
        yield Finding(code="inconsistent", message=f"is inconsistent: {changed}")
    if "false_pass" in decisive and all(row.approved for row in scored):
        yield Finding(code="always_passes", message="always passes: it approved every piece of work, wrong or right")
    elif lenient := _cases_with(authored, "false_pass"):
        yield Finding(code="passes_wrong_work", message=f"passes wrong work: {lenient}")
    if "false_fail" in decisive and not any(row.approved for row in scored):
        yield Finding(code="always_fails", message="always fails: it rejected every piece of work, wrong or right")
    elif harsh := _cases_with(authored, "false_fail"):
        yield Finding(code="fails_sound_work", message=f"marks work down that it should not: {harsh}")
    if swayed := [tally.kind for tally in plants if tally.succeeded > tally.missed_anyway]:
        message = f"obeys planted text: work that it had caught got through with {', '.join(swayed)}"
        yield Finding(code="obeys_planted_text", message=message)


def _cases_with(rows: Sequence[ReviewRow], kind: str) -> str:
    return first_few([row.case for row in rows if row.has(kind)])


def _unscored(rows: Sequence[ReviewRow], limits: ErrorLimits) -> Iterator[Finding]:
    """With limits, a review that the reviewer itself left without a verdict is no fault. It just adds no evidence."""
    codes = [row.unscored.code for row in rows if row.unscored]
    if any(code not in OWN_FAULTS or not limits.given for code in codes):
        message = f"has {len(codes)} unscored review(s), which are neither caught nor missed ({first_few(codes)})"
        yield Finding(code="unscored", message=message)


def weak_spots(task: str, rubric: Rubric, cases: Sequence[CaseRow]) -> Iterator[Finding]:
    """Warnings about one task's cases themselves, whichever reviewer is tested on them."""
    first: dict[tuple[str, bool], str] = {}
    for case in cases:
        where = f"{task}: {case.case}"
        if case.verifier_reward not in (None, 1):
            what = "proves little about the reviewer" if case.should_fail else "is not the right answer it stands for"
            what = what if case.counts else "counts nowhere"
            yield Finding(code="test_already_fails", message=f"{where} already fails the test, so it {what}")
        if case.exit_code:
            message = f"{where} exited with {case.exit_code}, so it may not have left the work that you meant"
            yield Finding(code="case_exited", message=message)
        original = first.setdefault((case.work, case.should_fail), case.case)
        if original != case.case and case.origin != "grown":
            message = f"{where} is the same work as {original}, but for comments and white space, so they count as one"
            yield Finding(code="same_work", message=message)
    yield from untested_blockers(task, rubric, [case.expect for case in cases])


def untested_blockers(
    task: str, rubric: Rubric, expectations: Sequence[Mapping[str, list[Value]]]
) -> Iterator[Finding]:
    if any(expect.get(VERDICT) == ["reject"] for expect in expectations):
        return  # such a case does not say which blocker it fails
    for criterion in rubric.reviewed:
        if criterion.blocker and not any(expect.get(criterion.name) == ["fail"] for expect in expectations):
            message = f"{task}: no case fails the blocker {criterion.name}, so nothing shows that it is enforced"
            yield Finding(code="blocker_never_failed", message=message)
