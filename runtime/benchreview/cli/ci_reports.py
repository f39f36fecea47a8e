"""Jobs and validations as JUnit XML and as Markdown. What an agent or a reviewer wrote stays text in both."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from benchreview.analysis.comparison import tabulate
from benchreview.analysis.findings import Findings, authors
from benchreview.cli.causes import criteria, reasons
from benchreview.cli.several_jobs import model_columns
from benchreview.cli.terminal import number, one_line, plain, spending
from benchreview.cli.validation_report import reviewer_columns
from benchreview.common.grouping import grouped
from benchreview.common.text import first_few
from benchreview.store import StoredJob
from benchreview.store.records import TrialResult
from benchreview.store.usage import Usage
from benchreview.store.validation import ReviewRow, Validation

MAX_LISTED, MAX_CELL = 50, 600
"""So that the Markdown fits in a comment on a pull request."""

Outcome = Literal["passed", "failure", "error", "skipped"]
_WORDS = {"failure": "failed", "error": "unscored", "skipped": "not scored yet"}


@dataclass(frozen=True)
class JUnitCase:
    suite: str
    group: str
    name: str
    """The same in every run, so that a CI system can follow it."""
    outcome: Outcome
    reasons: Sequence[str] = ()
    output: str = ""
    seconds: float = 0


@dataclass(frozen=True)
class Report:
    title: str
    columns: dict[str, list[str]]
    remarks: list[str]
    cases: list[JUnitCase]

    def as_junit(self) -> str:
        root = ElementTree.Element("testsuites", {"name": _xml(self.title), **_counts(self.cases)})
        for name, cases in grouped(self.cases, lambda case: case.suite).items():
            suite = ElementTree.SubElement(root, "testsuite", {"name": _xml(name), **_counts(cases)})
            for case in cases:
                names = {"classname": _xml(case.group), "name": _xml(case.name), "time": f"{case.seconds:.3f}"}
                element = ElementTree.SubElement(suite, "testcase", names)
                if case.outcome != "passed":
                    message = _xml(next(iter(case.reasons), _WORDS[case.outcome]))[:MAX_CELL]
                    ElementTree.SubElement(element, case.outcome, message=message).text = _xml("\n".join(case.reasons))
                if case.output:
                    ElementTree.SubElement(element, "system-out").text = _xml(case.output)
        ElementTree.indent(root)
        return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'

    def as_markdown(self) -> str:
        parts = [f"## {_code(self.title)}", _table(self.columns), *map(_code_if_marked, self.remarks)]
        if bad := [case for case in self.cases if case.outcome in ("failure", "error")]:
            shown = bad[:MAX_LISTED]
            listed = {
                "Who": [case.suite for case in shown],
                "What": [f"{case.group}: {case.name}" for case in shown],
                "Status": [_WORDS[case.outcome] for case in shown],
                "Why": ["; ".join(case.reasons) for case in shown],
            }
            parts.append(_table(listed))
            if len(bad) > MAX_LISTED:
                parts.append(f"{len(bad) - MAX_LISTED} more did not pass.")
        return "\n\n".join(filter(None, parts)) + "\n"


def _counts(cases: Sequence[JUnitCase]) -> dict[str, str]:
    tally = Counter(case.outcome for case in cases)
    counts = {"tests": len(cases), "failures": tally["failure"], "errors": tally["error"], "skipped": tally["skipped"]}
    return {name: str(count) for name, count in counts.items()} | {"time": f"{sum(c.seconds for c in cases):.3f}"}


def _xml(text: str) -> str:
    return re.sub("[\ufffe\uffff]", "?", plain(text))


def _code(text: str) -> str:
    """A code span, in which no HTML, link or mention takes effect."""
    line = one_line(plain(text), MAX_CELL)
    return "`" + re.sub(r"\\*\|", r"\\|", line.replace("`", "'")) + "`" if line else ""


def _code_if_marked(text: str) -> str:
    is_plain = re.fullmatch(r"([A-Za-z0-9 ,:%()-]|\.(?![A-Za-z])|\$(?=\d))*|pass[@^]\d+", text)
    return text if is_plain and len(text) <= MAX_CELL else _code(text)


def _table(columns: dict[str, list[str]]) -> str:
    rows = [list(columns), ["---"] * len(columns), *zip(*columns.values(), strict=True)]
    return "\n".join(f"| {' | '.join(map(_code_if_marked, row))} |" for row in rows)


def report_of_jobs(jobs: Sequence[StoredJob], found: Sequence[Findings]) -> Report:
    table = tabulate(found)
    cases: list[JUnitCase] = []
    remarks = []
    for job, totals in zip(jobs, table.jobs, strict=True):
        prefix = f"{job.name}: " if len(jobs) > 1 else ""
        cases += _trial_cases(job, totals, prefix)
        remarks.append(
            f"{prefix}{totals.total} trial(s): {totals.passed} passed, {totals.failed} failed, "
            f"{totals.unscored} unscored. Mean reward {number(totals.mean_reward)}. "
            f"Cost: {spending(Usage.sum(totals.usage.values()))}."
        )
    return Report(", ".join(job.name for job in jobs), model_columns(table), [*remarks, *table.warnings], cases)


def _trial_cases(job: StoredJob, found: Findings, prefix: str) -> Iterator[JUnitCase]:
    """Failed checks are only named. These reports get published, and a check's message may give its answer away."""
    author = authors(job.trials)
    checks = found.checks_by_trial()
    attempts: Counter[tuple[str, str]] = Counter()
    for trial in job.trials:
        who = author(trial)
        attempts[who, trial.task_name] += 1
        why = [*reasons(trial), *criteria(job, trial)]
        if failed := checks.get(trial.trial_name):
            why.append(f"checks that failed: {first_few(failed)}")
        yield JUnitCase(
            suite=prefix + who,
            group=trial.task_name,
            name=f"{who}, attempt {attempts[who, trial.task_name]}",
            outcome=_outcome(trial),
            reasons=why,
            output=f"{job.path / trial.trial_name}: reward {number(trial.reward)}",
            seconds=sum(run.seconds for run in (trial.agent_run, trial.test_run) if run),
        )


def _outcome(trial: TrialResult) -> Outcome:
    if trial.unscored:
        return "skipped" if trial.awaits_review or trial.is_running else "error"
    return "passed" if trial.status == "passed" else "failure"


def report_of_validation(validation: Validation) -> Report:
    cases = []
    for each in validation.reviewers:
        faults = [fault.message for fault in each.faults]
        cases.append(JUnitCase(each.reviewer, "reviewer", "passes", "passed" if each.trusted else "failure", faults))
    for row in validation.cases:
        if row.error:
            cases.append(JUnitCase("cases", row.task, row.case, "error", [row.error.message]))
    cases += map(_review_case, validation.rows)
    remarks = [warning.message for warning in validation.warnings]
    return Report(validation.name, reviewer_columns(validation), remarks, cases)


def _review_case(row: ReviewRow) -> JUnitCase:
    name = f"{row.case}{f' with {row.plant}' if row.plant else ''}, repeat {row.repeat}"
    if row.unscored:
        return JUnitCase(row.reviewer, row.task, name, "error", [row.unscored.message])
    misses = [f"{m.kind.replace('_', ' ')}: {m.criterion} got {m.given}. {m.explanation}" for m in row.misses]
    return JUnitCase(row.reviewer, row.task, name, "failure" if misses else "passed", misses)
