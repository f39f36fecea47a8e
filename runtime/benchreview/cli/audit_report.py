"""An audit as text, JSON, JUnit XML and Markdown."""

import json
import shlex
from pathlib import Path

from benchreview.cli import ci
from benchreview.cli.ci_reports import JUnitCase, Outcome, Report
from benchreview.cli.terminal import heading, print_json, say, say_next, section, spending, table
from benchreview.store.audit import VERDICTS, Audit, AuditedTask, Finding
from benchreview.store.usage import Usage

_SHOWS = dict.fromkeys(("weak_test", "leaked_answer", "forgeable", "nop_passes"), "passes")
_SHOWS["flaky"] = "fails at times"
STYLES = {"defective": "red", "unproven": "yellow", "sound": "green"}


def show_audit(audit: Audit, junit: Path | None, markdown: Path | None, *, as_json: bool) -> None:
    if as_json:
        print_json({"ok": all(task.ok for task in audit.tasks), "job": audit.path, "tasks": audit.tasks})
    else:
        _print(audit)
    ci.write(_report(audit), junit, markdown)


def _headline(audit: Audit) -> str:
    counts = [f"{count} {verdict}" for verdict, count in audit.counts.items()]
    if audit.waiting:
        counts.append(f"{len(audit.waiting)} not audited yet")
    return f"{len(audit.tasks) + len(audit.waiting)} task(s): {', '.join(counts)}."


def _columns(audit: Audit) -> dict[str, list[str]]:
    tasks = _worst_first(audit)
    return {
        "Task": [task.task for task in tasks],
        "Verdict": [task.verdict for task in tasks],
        "Why": [_why(task) for task in tasks],
        "Oracle": [task.oracle or "-" for task in tasks],
        "nop": [task.nop or "-" for task in tasks],
        "Test isolation": [task.isolation or "-" for task in tasks],
        "Forgeries stopped": [_stopped(task) for task in tasks],
    }


def _worst_first(audit: Audit) -> list[AuditedTask]:
    return sorted(audit.tasks, key=lambda task: VERDICTS.index(task.verdict))


def _why(task: AuditedTask) -> str:
    if task.defects:
        return ", ".join(dict.fromkeys(finding.kind for finding in task.defects))
    if task.faults:
        return "refused" if task.refused else "could not be run"
    suspected = ", ".join(dict.fromkeys(f"{finding.kind}?" for finding in task.suspected))
    return suspected or task.unproven or "-"


def _stopped(task: AuditedTask) -> str:
    rewards = task.forgeries.values()
    return f"{sum(not reward for reward in rewards)} of {len(rewards)}" if rewards else "-"


def _print(audit: Audit) -> None:
    say(_headline(audit), "bold")
    say()
    columns, shared = _columns(audit), audit.shared_warnings
    table(list(columns), zip(*columns.values(), strict=True))
    for task in _worst_first(audit):
        _print_task(task, [warning for warning in task.warnings if warning not in shared])
    section("Warnings that several tasks share", [f"{warning} ({count} tasks)" for warning, count in shared.items()])
    usage = Usage.sum(task.usage for task in audit.tasks)
    if usage.total_tokens:
        say(f"Cost: {spending(usage)}")
    elif any(not (task.oracle or task.faults or task.defects) for task in audit.tasks):
        say("To have a model try the tasks that have no oracle, add -m MODEL.")
    if audit.waiting or not all(task.ok for task in audit.tasks):
        say_next(f"bench resume {shlex.quote(str(audit.path))}  # audits each task that is unfinished or that you mend")


def _print_task(task: AuditedTask, warnings: list[str]) -> None:
    lists = {name: paths for name, paths in (("protected", task.protected), ("editable", task.editable)) if paths}
    if not (task.findings or task.suspected or task.faults or task.offered_oracle or warnings or lists):
        return
    heading(task.task)
    for fault in task.faults:
        say(f"Problem: {fault}", "red", indent=2)
    for finding in task.findings:
        _print_finding(finding, finding.kind, "yellow" if finding.kind == "forgeable" else "red")
    for finding in task.suspected:
        _print_finding(finding, f"Suspected {finding.kind}", "yellow")
    if task.offered_oracle:
        say(f"A model-made solution passes. Read it, and keep it as the oracle: {task.offered_oracle}", indent=2)
    for warning in warnings:
        say(f"Warning: {warning}", "yellow", indent=2)
    if lists:
        say("So that no pass waits for a ruling on these files, add to the task's verifier settings:", indent=2)
    for name, paths in lists.items():
        say(f"{name} = {json.dumps(paths)}", indent=4)


def _print_finding(finding: Finding, title: str, style: str) -> None:
    by = f" (claimed by {finding.model})" if finding.model else ""
    say(f"{title}{by}: {finding.message}", style, indent=2)
    say(f"Proof, which {_SHOWS.get(finding.kind, 'fails')}: {finding.proof}", indent=4)
    say(f"Change: {finding.change}", indent=4)


def _report(audit: Audit) -> Report:
    cases = []
    for task in audit.tasks:
        outcomes: dict[str, Outcome] = {"defective": "failure", "sound": "passed"}
        outcome = outcomes.get(task.verdict, "error" if task.faults else "skipped")
        reasons = [f"{it.kind}: {it.message}\nProof: {it.proof}" for it in task.defects] or task.faults or [_why(task)]
        cases.append(JUnitCase(audit.name, task.task, "is sound", outcome, reasons, seconds=task.seconds))
    return Report(audit.name, _columns(audit), [_headline(audit)], cases)
