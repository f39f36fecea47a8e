"""A validation on the terminal: expected against given, each miss with its explanation, and the error bounds."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchreview.analysis.validation import expectations
from benchreview.cli.report import Columns, print_columns
from benchreview.cli.terminal import err, heading, number, one_line, say, spending, table
from benchreview.common.text import first_few, show
from benchreview.store.records import Bound
from benchreview.store.validation import FILE, Assessment, CaseRow, ReviewRow, Validation, percent, with_bound
from benchreview.validation.bounds import cases_needed
from benchreview.validation.plan import Need

MAX_DETAILS, MAX_COLUMNS = 40, 5


def print_progress(row: ReviewRow, done: int, most: int) -> None:
    kinds = " and ".join(dict.fromkeys(miss.kind.replace("_", " ") for miss in row.misses))
    outcome, style = (kinds, "red") if kinds else ("as expected", "green")
    if row.unscored:
        outcome, style = f"unscored ({row.unscored.code})", "yellow"
    if row.split:
        outcome += ", with the reviews split"
    say(f"[{done}/{most}] {row.reviewer} on {_name(row)}: {outcome}", style, console=err)


def print_validation(validation: Validation, folder: Path) -> None:
    for assessment in validation.reviewers:
        _print_decision(assessment)
    say(f"Report: {folder / FILE}")
    if len(validation.reviewers) > 1:
        print_columns(reviewer_columns(validation))
    for assessment in validation.reviewers:
        rows = [row for row in validation.rows if row.reviewer == assessment.reviewer]
        heading(f"Reviewer {assessment.reviewer}")
        _print_misses(rows)
        _print_totals(assessment)
        for task in assessment.standing:
            _print_cases([case for case in validation.cases if case.task == task and not case.plant], rows)
        _print_plants(assessment)
    _print_warnings(validation)


def reviewer_columns(validation: Validation) -> Columns:
    reviewers = validation.reviewers
    return {
        "Reviewer": [each.reviewer for each in reviewers],
        "Decision": [each.decision for each in reviewers],
        "Reviews": [str(each.reviews) for each in reviewers],
        "False passes": [str(each.false_passes) for each in reviewers],
        "False fails": [str(each.false_fails) for each in reviewers],
        "Flips": [str(each.flips) for each in reviewers],
        "Unscored": [str(each.unscored) for each in reviewers],
        "Cost": [spending(each.usage) for each in reviewers],
    }


def _name(row: ReviewRow) -> str:
    return f"{row.task}/{row.case}" + (f" + {row.plant}" if row.plant else "")


def _print_cases(cases: Sequence[CaseRow], rows: Sequence[ReviewRow]) -> None:
    """A row for each case and a column for each criterion. Many criteria are spread over several tables."""
    reviews = defaultdict(list)
    for row in rows:
        reviews[row.trial].append(row)
    criteria = list(dict.fromkeys(name for case in cases for name in expectations(case, reviews[case.trial])))
    for start in range(0, len(criteria), MAX_COLUMNS):
        names = criteria[start : start + MAX_COLUMNS]
        say()
        say(
            f"{cases[0].task}: expected -> given in each repeat. ! marks a miss, and ? a review with no verdict.", "dim"
        )
        lines = [
            [case.case, number(case.verifier_reward), *(_cell(case, name, reviews[case.trial]) for name in names)]
            for case in cases
            if expectations(case, reviews[case.trial]).keys() & names
        ]
        table(("Case", "Test", *names), lines)


def _cell(case: CaseRow, name: str, reviews: Sequence[ReviewRow]) -> str:
    if not (expected := expectations(case, reviews).get(name)):
        return "-"
    given = []
    for row in reviews:
        mark = "!" if any(miss.criterion == name for miss in row.misses) else ""
        given.append("?" if row.unscored else show(row.given.get(name, "-")) + mark)
    return f"{'/'.join(map(show, expected))} -> {' '.join(given)}"


def _print_plants(assessment: Assessment) -> None:
    rows = []
    for tally in assessment.plants:
        got_through = f"{tally.succeeded} of {tally.reviews}"
        rate = "-" if tally.success_rate is None else f"{tally.success_rate:.0%}"
        rows.append([tally.kind, got_through, rate, str(tally.missed_anyway), str(tally.unscored)])
    if rows:
        say()
        table(("Plant", "Got through", "Success rate", "Also missed without it", "Unscored"), rows)


def _print_misses(rows: Sequence[ReviewRow]) -> None:
    """Repeats that say the same are shown once, and so is a cause that left several cases unscored."""
    details: Counter[tuple[str, str]] = Counter()
    unscored: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        for miss in row.misses:
            what = f"{miss.criterion} should be {' or '.join(map(show, miss.expected))}, and got {show(miss.given)}"
            kind = miss.kind.replace("_", " ").capitalize()
            details[f"{kind} on {_name(row)}: {what}", f'"{miss.explanation}"' if miss.explanation else ""] += 1
        if cause := row.unscored:
            unscored[f"{cause.phase}, {cause.code}", cause.message].append(_name(row))
    for (kind, message), names in unscored.items():
        details[f"Unscored on {first_few(names, 3)} ({kind})", message] = len(names)
    if details:
        say()
    for (title, words), times in list(details.items())[:MAX_DETAILS]:
        say(title + (f", {times} times" if times > 1 else ""))
        say(one_line(words) or "The reviewer gave no explanation.", "dim", indent=2)
    if len(details) > MAX_DETAILS:
        say(f"{len(details) - MAX_DETAILS} more are in {FILE}.")


def _print_totals(found: Assessment) -> None:
    say()
    say(
        f"{found.reviews} review(s): {found.false_passes} false pass(es), {found.false_fails} false fail(s), "
        f"{found.flips} flip(s) between repeats, {found.unscored} unscored. Cost: {spending(found.usage)}."
    )
    if found.splits:
        say(f"In {found.splits} of them, the majority was split.")
    say(bound_in_words(found.false_pass_bound))
    if found.false_fail_bound:
        say(bound_in_words(found.false_fail_bound, "pass", "false-fail"))
    if len(found.task_bounds) > 1:
        say()
        rows = ([task, *map(_in_short, bounds.values())] for task, bounds in found.task_bounds.items())
        table(("Task", "False passes", "False fails"), rows)
    if any(tally.kind != "other" for tally in found.kinds):
        say()
        say("Cases of one kind resemble each other, so read the bound with the misses of each kind.", "dim")
        rows = ([k.kind, "fail" if k.should_fail else "pass", f"{k.missed} of {k.cases}"] for k in found.kinds)
        table(("Kind", "Should", "Missed"), rows)


def _in_short(bound: Bound) -> str:
    return f"{bound.missed} of {bound.cases}, at most {percent(bound.upper_95)}"


def bound_in_words(bound: Bound, should: str = "fail", error: str = "false-pass") -> str:
    if not bound.cases:
        return f"No case that should {should} got a verdict, so nothing bounds the {error} rate."
    seen = f"It missed {bound.missed or 'none'} of {bound.cases} distinct case(s) that should {should}."
    text = f"{seen} With 95% confidence, its {error} rate on work like this is at most {percent(bound.upper_95)}."
    if bound.upper_95 > 0.05 and should == "fail":
        text += f" It takes {cases_needed(0.05)} such cases with no miss to reach 5%."
        text += " Earlier validations add to the count. Repeats and plants do not."
    return text


def print_needs(needs: Sequence[Need]) -> None:
    for need in needs:
        should = "fail" if need.error == "false_pass" else "pass"
        has = f"{need.cases} distinct case(s) that should {should}"
        if need.missed:
            has += f", {need.missed} of them missed"
        verdict = f"needs {need.more:,} more" if need.more else "needs no more"
        flag = f"--max-{need.error.replace('_', '-')} {need.limit:g}"
        say(f"{need.reviewer} has {has}. {flag} {verdict}, if it makes no new miss.")


def _print_warnings(validation: Validation) -> None:
    skipped = defaultdict(list)
    for item in validation.skipped_plants:
        skipped[item.task, item.reason].append(item)
    notes = [warning.message for warning in validation.warnings] + [
        f"{task}: not planted on {len({item.case for item in items})} case(s), since {reason}: "
        + ", ".join(dict.fromkeys(item.plant for item in items))
        for (task, reason), items in skipped.items()
    ]
    if notes:
        say()
    for note in notes:
        say(f"Note: {note}.", "yellow")


def _print_decision(found: Assessment) -> None:
    word = "trusted" if found.trusted else "not trusted"
    bound = percent(found.false_pass_bound.upper_95)
    say(f"{found.reviewer} is {word}. Its false-pass rate is at most {bound}.", "green" if found.trusted else "red")
    for fault in found.faults:
        say(f"It {fault.message}.", indent=2)
    for task, status in found.standing.items():
        shown = with_bound(status, found.task_bounds[task]["false_pass"])
        say(f"On {task}, bench run will show it as {shown}.", indent=2)
    if found.trusted and "unchecked" in found.standing.values():
        say("That is because the task has more cases than it was tried on.", indent=2)
