"""The list of jobs, and jobs side by side, for the terminal."""

import shlex
from pathlib import Path

from benchreview.analysis.comparison import Comparison, Table
from benchreview.analysis.findings import Share
from benchreview.cli.report import MAX_ROWS, Columns, author_heading, print_columns, scope, share_columns, span
from benchreview.cli.terminal import number, say, say_next, table
from benchreview.jobs.results import JobListing


def print_list(jobs: list[JobListing], folder: Path) -> None:
    if not jobs:
        say(f"There are no jobs in {folder}.")
        say_next("bench run TASK")
        return
    table(("Job", "Agent", "Trials", "Unscored", "Pass rate", "Mean reward"), map(_job_cells, jobs))
    for job in jobs:
        if job.error:
            say(f"Cannot be read: {job.error}", "yellow")
    say_next(f"bench results {shlex.quote(str(folder / 'JOB'))}")


def _job_cells(job: JobListing) -> list[str]:
    if not (totals := job.totals):
        return [job.job, "-", "-", "-", "-", "-"]
    who = job.agents[0] if len(job.agents) == 1 else f"{len(job.agents)} agents"
    if job.review_of:
        who = f"review of {job.review_of}"
    elif job.harness != "benchreview":
        who += f" ({job.harness})"
    rate = span(totals.pass_rate_interval, ".0%") if totals.unscored < totals.total else "-"
    return [job.job, who, str(totals.total), str(totals.unscored), rate, number(totals.mean_reward)]


def model_columns(found: Table) -> Columns:
    heading = author_heading([trial for job in found.jobs for trial in job.trials])
    columns = share_columns(heading, found.models)
    if len(found.jobs) == 1:
        return columns
    return {"Job": [entry.job for entry in found.models], **columns}


def print_table(found: Table) -> None:
    for warning in found.warnings:
        say(f"Warning: {warning}", "yellow")
    print_columns(model_columns(found))


def print_comparison(comparison: Comparison) -> None:
    first, second = comparison.first, comparison.second
    changes = {
        "pass rate": (comparison.pass_rate_change, "+.0%"),
        "mean reward": (comparison.mean_reward_change, "+.2f"),
    }
    for name, (change, form) in changes.items():
        if change:
            reading = "This may be chance." if change.low <= 0 <= change.high else "This is more than chance."
            say(f"Change in {name}: {span(change, form)}, {scope(change)}. {reading}", "bold")
    print_table(Table(jobs=[first, second], models=comparison.models, warnings=comparison.warnings))

    outcomes = [(pair.task, _outcome(pair.first), _outcome(pair.second)) for pair in comparison.tasks]
    moved = [(task, before, after) for task, before, after in outcomes if before != after]
    if moved:
        say()
        table(["Task", first.job, second.job], moved[:MAX_ROWS])
    if len(moved) > MAX_ROWS:
        say(f"{len(moved) - MAX_ROWS} more tasks differ. --csv lists them all.")


def _outcome(share: Share | None) -> str:
    if not share:
        return "not run"
    mean = number(share.mean_reward.value if share.mean_reward else None)
    unscored = f", {share.unscored} unscored" if share.unscored else ""
    return f"{share.passed} of {share.total} passed{unscored}, reward {mean}"
