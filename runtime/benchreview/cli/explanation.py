"""`bench results JOB/TRIAL`: why one trial got its reward."""

import os
import shlex
from collections.abc import Iterator

from benchreview.analysis.findings import Findings
from benchreview.cli.causes import failed_checks, judged, reasons
from benchreview.cli.report import MAX_ROWS, print_figures, print_trials, ruling_command
from benchreview.cli.terminal import heading, number, say, say_next, section
from benchreview.store import StoredJob, TrialDir
from benchreview.store.activity import end_of_agent_output, end_of_test_output
from benchreview.store.records import Citation, JobRecord, PastOutcome, ReviewReport, TrialResult
from benchreview.store.verdicts import reasons_of


def print_trial(found: Findings, job: StoredJob) -> None:
    (trial,) = found.trials
    folder = TrialDir(job.path / trial.trial_name)
    reports = found.reviews or []
    print_trials(found)
    say(f"Task {trial.task_name}, agent {trial.agent}" + (f", model {trial.model}" if trial.model else ""))
    for reason in reasons(trial):
        say(reason, indent=2)
    for failure in found.failures:
        if failure.checks:
            section("Checks that failed", failed_checks(failure, MAX_ROWS))
    if isinstance(job.record, JobRecord) and trial.has_work:
        shell = f"bench shell {shlex.quote(str(folder.path))}  # opens the work as the agent left it"
        say_next(shell, *(ruling_command(job, trial) if trial.needs_ruling else ()))
    section("Reward", _reward(trial, job))
    section("Agent", _agent(trial, folder))
    section("The end of the test's output", end_of_test_output(folder, trial))
    for report in reports:
        _print_verdict(report)
    section("History", _history(trial))
    section("Files", _files(folder, trial, reports))
    section("Reviewed later in", map(os.path.relpath, job.review_jobs))
    say()
    print_figures(found)


def _reward(trial: TrialResult, job: StoredJob) -> Iterator[str]:
    if not (scoring := trial.scoring):
        return
    yield f"policy: {scoring.policy}"
    for step in trial.test_run.steps if trial.test_run else ():
        yield f"step {step.name}: {number(step.reward)}"
    for reason in reasons_of(trial, job.verdicts.get(trial.trial_name, [])):
        figure = "" if reason.value is None else f"{number(reason.value)}, "
        yield f"{reason.name}: {figure}{reason.how}"


def _agent(trial: TrialResult, folder: TrialDir) -> Iterator[str]:
    if run := trial.agent_run:
        exited = "ended" if run.exit_code is None else f"exited with {run.exit_code}"
        yield f"{'ran out of time' if run.timed_out else exited} after {run.seconds:.1f} s"
        if run.exit_code:
            yield from end_of_agent_output(folder)


def _print_verdict(report: ReviewReport) -> None:
    heading(f"{report.role.capitalize()} {report.reviewer.label}")
    for line in filter(None, [report.summary, *(f"It was told: {note}" for note in report.notes)]):
        say(line, indent=2)
    for name, check in report.checks.items():
        say(judged(name, check), "red" if check.outcome == "fail" else "", indent=2)
        for citation in check.evidence:
            say(cited(citation), "dim", indent=4)


def cited(citation: Citation) -> str:
    if citation.output is not None:
        return f"printed by a command: {citation.output}"
    place = f"{citation.file or citation.path}"
    if citation.line:
        place += f":{citation.line}"
    if citation.absent:
        return f"{place} is absent"
    return f"{place}: {citation.quote}" if citation.quote else place


def _history(trial: TrialResult) -> Iterator[str]:
    for past in trial.history:
        yield f"{past.at[:19]}  {past}, replaced by {past.replaced_by}"
    if trial.finished_at:
        since = (trial.history[-1].replaced_at if trial.history else None) or trial.finished_at
        yield f"{since[:19]}  {PastOutcome.of(trial, since)}"


def _files(folder: TrialDir, trial: TrialResult, reports: list[ReviewReport]) -> Iterator[str]:
    places = {
        "result": folder.result,
        "facts": folder.facts,
        "work": folder.snapshot,
        "trajectory": folder.trajectory,
        "test output": folder.test_output(trial),
        "services' output": folder.services,
        "browser evidence": folder.web,
        **{f"{report.role} {report.reviewer.label}": folder.review(report.id).report for report in reports},
    }
    yield from (f"{name}: {os.path.relpath(path)}" for name, path in places.items() if path.exists())
