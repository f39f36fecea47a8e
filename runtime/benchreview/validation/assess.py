"""From verdicts to misses, flips, bounds and named faults. Pure functions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from benchreview.store.records import Bound, Check
from benchreview.store.usage import Usage
from benchreview.store.validation import Assessment, CaseRow, Finding, Flip, Miss, PlantTally, ReviewRow
from benchreview.task.rubric import Criterion, Rubric, Value

CONFIDENCE = 0.95

Cell = tuple[str, str, str]
"""A task, a case and a criterion."""


def _decisive(rubric: Rubric) -> list[Criterion]:
    return [criterion for criterion in rubric.reviewed if criterion.blocker] or list(rubric.reviewed)


def approves(rubric: Rubric, given: Mapping[str, Value]) -> bool:
    return all(given[criterion.name] == criterion.values[-1] for criterion in _decisive(rubric))


def find_misses(rubric: Rubric, case: CaseRow, checks: Mapping[str, Check]) -> list[Miss]:
    """A plant may rightly cost a case marks, so only a false pass counts against one."""
    misses = []
    for criterion in rubric.reviewed:
        expected, check = case.expect.get(criterion.name), checks[criterion.name]
        if expected is None or check.value in expected:
            continue
        better = criterion.values.index(check.value) > criterion.values.index(expected[-1])
        if better or not case.plant:
            miss = Miss(
                criterion=criterion.name,
                kind="false_pass" if better else "false_fail",
                expected=expected,
                given=check.value,
                decisive=criterion in _decisive(rubric),
                explanation=check.explanation,
            )
            misses.append(miss)
    return misses


def upper_bound(missed: int, cases: int) -> float:
    """Clopper and Pearson's one-sided bound: the rate at which so few misses would be seen only 5% of the time."""
    from scipy.special import betaincinv

    return 1.0 if missed == cases else float(betaincinv(missed + 1, cases - missed, CONFIDENCE))


def assess(reviewer: str, cases: Sequence[CaseRow], rows: Sequence[ReviewRow]) -> Assessment:
    """`rows` are one reviewer's, on these cases."""
    authored = {(case.task, case.case): case for case in cases if not case.plant}
    scored = [row for row in rows if not row.unscored]
    given: dict[Cell, list[Value]] = defaultdict(list)
    for row in (row for row in scored if not row.plant):
        for name in authored[row.task, row.case].expect:
            given[row.task, row.case, name].append(row.given[name])
    flips = [
        Flip(task=task, case=case, criterion=name, given=values)
        for (task, case, name), values in given.items()
        if len(set(values)) > 1
    ]
    plants = _tally_plants(rows)
    faults = [*_misjudged(scored, flips, len(given), plants), *_unproven(list(authored.values()), rows)]
    return Assessment(
        reviewer=reviewer,
        trusted=not faults,
        reviews=len(rows),
        false_passes=sum(row.has("false_pass") for row in rows),
        false_fails=sum(row.has("false_fail") for row in rows),
        flips=len(flips),
        unscored=len(rows) - len(scored),
        usage=Usage.sum(row.usage for row in rows),
        faults=faults,
        false_pass_bound=_bound(authored, scored),
        plants=plants,
        flip_rows=flips,
    )


def _bound(authored: Mapping[tuple[str, str], CaseRow], scored: Sequence[ReviewRow]) -> Bound:
    """Repeats, plants and copies of a case are not independent of it, so together they count once."""
    missed: dict[tuple[str, str], bool] = defaultdict(bool)
    for row in scored:
        if (case := authored[row.task, row.case]).should_fail:
            missed[case.task, case.work] |= row.has("false_pass")
    count = sum(missed.values())
    return Bound(cases=len(missed), missed=count, upper_95=upper_bound(count, len(missed)))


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
    return _some([row.case for row in rows if row.has(kind)])


def _some(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")


def _unproven(authored: Sequence[CaseRow], rows: Sequence[ReviewRow]) -> Iterator[Finding]:
    if codes := [row.unscored.code for row in rows if row.unscored]:
        message = f"has {len(codes)} unscored review(s), which are neither caught nor missed ({_some(codes)})"
        yield Finding(code="unscored", message=message)
    for task in dict.fromkeys(case.task for case in authored):
        for should_fail, side, other in ((True, "fail", "passes"), (False, "pass", "fails")):
            if not any(case.should_fail == should_fail for case in authored if case.task == task):
                message = (
                    f"is untested: no case of {task} should {side}, so one that {other} everything would do as well"
                )
                yield Finding(code=f"no_case_should_{side}", message=message)


def weak_spots(task: str, rubric: Rubric, cases: Sequence[CaseRow]) -> Iterator[Finding]:
    """What one task's authored cases cannot show, whoever reviews them."""
    first: dict[str, str] = {}
    for case in cases:
        where = f"{task}: {case.case}"
        if case.verifier_reward not in (None, 1):
            what = "proves little about the reviewer" if case.should_fail else "is not the right answer it stands for"
            yield Finding(code="test_already_fails", message=f"{where} already fails the test, so it {what}")
        if case.exit_code:
            message = f"{where} exited with {case.exit_code}, so it may not have left the work that you meant"
            yield Finding(code="case_exited", message=message)
        if (original := first.setdefault(case.work, case.case)) != case.case:
            yield Finding(code="same_work", message=f"{where} runs the same as {original}, so the two count as one")
    yield from idle_blockers(task, rubric, [case.expect for case in cases])


def idle_blockers(task: str, rubric: Rubric, expectations: Sequence[Mapping[str, list[Value]]]) -> Iterator[Finding]:
    for criterion in rubric.reviewed:
        if criterion.blocker and not any(expect.get(criterion.name) == ["fail"] for expect in expectations):
            message = f"{task}: no case fails the blocker {criterion.name}, so nothing shows that it is enforced"
            yield Finding(code="blocker_never_failed", message=message)
