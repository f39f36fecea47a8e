"""What the records say of a reviewer on a task, for the commands that use that reviewer."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.common.text import first_few
from benchreview.jobs.plan import Plan
from benchreview.store.records import ValidationInfo
from benchreview.store.validation import CaseResult, ErrorLimits, ValidationStatus
from benchreview.task import Task
from benchreview.task.options import Options
from benchreview.validation.bounds import bound, shortfalls
from benchreview.validation.cases import OWN_CASES, cases_at, load_cases
from benchreview.validation.plan import label
from benchreview.validation.records import (
    ValidationRecord,
    changed_parts,
    key_of,
    on_record,
    read_records,
    records_for,
    status_from,
)

log = logging.getLogger(__name__)

MOST_FALSE_PASSES = 0.2
"""The false-pass bound that --require-validated asks of a model, unless the user gives another."""


@dataclass
class _Status:
    """What the records say of one reviewer on one task."""

    status: ValidationStatus
    why: str = ""
    """Why it is not validated, as the end of a sentence about the reviewer."""
    has_history: bool = True
    is_current: bool = False
    """Its record is not stale."""
    results: list[CaseResult] = field(default_factory=list)

    def set(self, status: ValidationStatus, reasons: list[str]) -> None:
        self.status = status
        self.why = f"{'failed its validation' if status == 'failed' else 'is unchecked'}: it {'; it '.join(reasons)}"

    def info(self, pool: list[CaseResult] | None = None) -> ValidationInfo:
        """`pool` holds the results of all a job's tasks, if the bounds are over them together."""
        if not self.results:
            return ValidationInfo(validation=self.status)
        results = pool or self.results
        bounds = {"false_pass_bound": bound(results, True), "false_fail_bound": bound(results, False)}
        return ValidationInfo(validation=self.status, **bounds)


def status_of(task: Task, options: Options) -> ValidationInfo:
    return _look_up(task, options, records_for(task)).info()


def apply_status(plan: Plan, *, require: bool = False, limits: ErrorLimits | None = None) -> None:
    """Note in a job's plan whether its reviewer is validated on each task, and say why where it is not.

    `limits` replace those of the validations, and apply to the cases of all the job's tasks together.
    """
    if not (spec := plan.options.reviewer):
        return
    cached, pooled = read_records(files.cache_home()), limits and limits.given
    tasks = {name: task for name, task in plan.tasks.items() if task.rubric}
    found = {name: _look_up(task, plan.options, records_for(task, cached)) for name, task in tasks.items()}
    current = [each for each in found.values() if each.is_current]
    pool = [result for each in current for result in each.results] if pooled else None
    if limits and pool is not None:
        status, reasons = status_from(pool, limits)
        for each in current:
            if each.results:
                each.set(status, reasons)
            else:  # a record of format 1
                each.set("unchecked", ["has a record with no bound. Run `bench validate` again"])
    doubts = []
    for entry in (entry for entry in plan.records if entry.name in found):
        each = found[entry.name]
        for name, value in each.info(pool).validation_fields().items():
            setattr(entry, name, value)
        if each.status != "validated":
            doubts.append((f"{entry.name}: the reviewer {label(spec)} {each.why}", each.has_history))
    needs_default_limit = require and spec.model and not (limits and limits.max_false_pass)
    if needs_default_limit and found and not doubts:
        results = [result for each in current for result in each.results]
        short = shortfalls(results, ErrorLimits(max_false_pass=MOST_FALSE_PASSES))
        advice = "Add cases, or give another limit with --max-false-pass"
        doubts = [(f"the reviewer {label(spec)} {finding.message}. {advice}", True) for finding in short]
    if require and doubts:
        shown = [doubt for doubt, _ in doubts[:20]] + ([f"and {len(doubts) - 20} more"] if len(doubts) > 20 else [])
        raise Refusal("not_validated", "\n".join([*shown, "--require-validated needs a pass from `bench validate`."]))
    for doubt in [doubt for doubt, has_history in doubts if has_history][:20]:
        log.warning("%s", doubt)


def _look_up(task: Task, options: Options, records: list[ValidationRecord]) -> _Status:
    assert options.reviewer
    key, name = key_of(task, options.reviewer, options), options.reviewer.label

    def is_about_both(record: ValidationRecord) -> bool:
        """An edited script keeps its name, and another model is another reviewer."""
        is_same = all(record.key.get(part) == key[part] for part in ("reviewer", "model"))
        of_task = record.key.get("task") == task.digest or record.task_name == task.name
        return of_task and (is_same or record.reviewer_name == name)

    related = reversed([record for record in records if is_about_both(record)])
    latest = min(related, key=lambda record: len(changed_parts(record, key)), default=None)
    if not latest:
        return _Status("unchecked", "is unchecked: it has never been validated on this task", has_history=False)
    stale = f"is unchecked: its record from {latest.created_at[:10]} is stale, since"
    if parts := changed_parts(latest, key):
        return _Status("unchecked", f"{stale} {' and '.join(parts)} changed")
    found = _Status(latest.standing, is_current=True, results=on_record(records, task, key))
    found.set(latest.standing, latest.reasons)
    if sum(result.missed for result in found.results) > sum(result.missed for result in latest.results):
        found.set(*status_from(found.results, latest.limits))  # another machine's record has more misses
    found.why += f" ({latest.report})"
    if untried := _untried(task, latest, found.results):
        found.is_current = False
        if found.status != "failed":
            return _Status("unchecked", f"{stale} {untried}")
    return found


def _untried(task: Task, record: ValidationRecord, results: list[CaseResult]) -> str | None:
    """Why the record is stale, if the task has cases that the reviewer has not been tried on."""
    assert task.rubric
    tried, names = {(result.source, result.label) for result in results}, []
    for place in {*record.places, OWN_CASES}:
        with suppress(Refusal):  # cases that have gone, or that this rubric does not fit
            cases = load_cases(cases_at(task.path.resolve() / place), task.rubric)
            if record.format == 1:
                digest = files.digest(sorted(files.digest(case.source, case.expect) for case in cases))
                return None if digest == record.cases else "its cases changed"
            names += [case.name for case in cases if not case.waits and (case.source, case.label) not in tried]
    return f"it has not been tried on the case(s) {first_few(sorted(names))}" if names else None
