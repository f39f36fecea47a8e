"""`bench stability`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, groups
from benchreview.cli.interrupts import run_until_interrupted

if TYPE_CHECKING:
    from benchreview.store.stability import StabilityReport


@flags.with_flags(groups.judges, *groups.REVIEWS, groups.models, groups.backend)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="JOB", help="A job, or a folder of its reviews.")],
    out_dir: Annotated[
        Path | None,
        Option(
            "-o", "--out-dir", metavar="DIR", help="Where the report goes. [default: stability-JOB, beside the job]"
        ),
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
) -> None:
    """Show how much each model's attempts at a task vary.

    With --judge, a judge also compares the attempts and writes a verdict.
    """
    from benchreview.cli.terminal import err, print_json, say
    from benchreview.grade.review.panel import check_panel
    from benchreview.jobs.stability import judge_stability, measure_stability
    from benchreview.sandbox.environment import start_runtime
    from benchreview.store import locate

    options = flags.make_options(fields)
    check_panel(options)
    stability = measure_stability(locate(path, jobs_dir), jobs_dir, out_dir)
    groups = stability.report.groups

    async def main() -> None:
        async with start_runtime(options) as runtime:
            say(f"Asking {len(options.judges)} judge(s) about {len(groups)} set(s) of attempts.", console=err)
            await judge_stability(stability, runtime)

    if options.judges and groups:
        run_until_interrupted(main, lambda: "Verdicts that were given are kept for the next time.")
    failed = any(verdict.error for group in groups for verdict in group.verdicts)
    stability.save()
    if as_json:
        print_json(stability.report)
    else:
        _show(stability.report)
        say(f"Report: {os.path.relpath(stability.out.report)}")
    raise Exit(int(failed))


def _show(report: "StabilityReport") -> None:
    from benchreview.cli.causes import judged
    from benchreview.cli.terminal import number, say, say_next, section, spending, table

    if not report.groups:
        say("No model has two attempts at one task.", "bold")
        say_next("bench resume JOB --trials 2")
        return
    headers = "Model or agent", "Task", "Attempts", "Unscored", "Mean score", "Variance", "Std dev", "Code similarity"
    rows = []
    for group in sorted(report.groups, key=lambda group: -(group.score_stdev or 0)):
        figures = group.mean_score, group.score_variance, group.score_stdev, group.code_similarity
        rows.append([group.model, group.task, str(len(group.attempts)), str(group.unscored), *map(number, figures)])
    varying = sum(bool(group.score_stdev) for group in report.groups)
    say(f"The score varies in {varying} of {len(rows)} set(s) of attempts.", "bold")
    table(headers, rows)
    for group in report.groups:
        for verdict in group.verdicts:
            summary = f"no verdict: {verdict.error.message}" if verdict.error else verdict.summary or ""
            checks = [judged(name, check) for name, check in verdict.checks.items()]
            names = ", ".join(f"attempt-{n} is {attempt.trial_name}" for n, attempt in enumerate(group.attempts, 1))
            section(f"{group.model} on {group.task}, by {verdict.judge.label}", [summary, *checks, names])
    say()
    if report.single_attempts:
        say(f"Left out for having one attempt: {report.single_attempts} pair(s) of model and task.")
    if report.usage.total_tokens:
        say(f"Judges' cost: {spending(report.usage)}")
