"""`bench regrade`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, groups
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.common.errors import Refusal

if TYPE_CHECKING:
    from benchreview.jobs.regrade import Regraded


@flags.with_flags(
    groups.reviewer,
    groups.majority,
    groups.scoring,
    groups.doubts,
    groups.judges,
    groups.concurrency,
    groups.review_limits,
    groups.models,
)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="JOB", help="A job, or one trial as JOB/TRIAL.")],
    tasks_root: Annotated[
        Path | None, Option(metavar="DIR", help="The folder with the corrected tasks. [default: the job's own copies]")
    ] = None,
    reviewer_open_network: Annotated[
        bool | None, Option("--reviewer-open-network/--reviewer-sealed", help="Open or close the reviewer's network.")
    ] = None,
    include: flags.Include = None,
    no_review: flags.NoReview = False,
    jobs_dir: flags.JobsDir = Path("jobs"),
    dry_run: flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Grade a job's stored work again, after you fix a test or a rubric.

    No agent runs. A flag that you leave out keeps the value that the job has.
    """
    from benchreview.cli.dry_run import print_forecast
    from benchreview.cli.progress import Progress
    from benchreview.cli.terminal import err, print_json, say
    from benchreview.jobs.regrade import plan_regrade, report_of, run_regrade
    from benchreview.jobs.resume import changed_sources
    from benchreview.sandbox.environment import start_runtime
    from benchreview.store import locate
    from benchreview.validation.status import status_of

    if no_review:
        if "reviewer" in fields:
            raise Refusal("bad_flags", "give a reviewer or --no-review, not both")
        fields["reviewer"] = None
    if reviewer_open_network is not None:
        fields["reviewer_open_network"] = reviewer_open_network
    plan = plan_regrade(locate(path, jobs_dir), tasks_root, fields, status_of, include or [])
    for name, why in plan.kept.items():
        say(f"{name} keeps its outcome: {why}", "yellow", console=err)
    for changed in () if tasks_root else changed_sources(plan.tasks.job, plan.tasks.record):
        say(f"{changed} The job's copy is used, unless you add --tasks-root DIR.", "yellow", console=err)
    if dry_run:
        print_forecast(plan.forecast(), as_json=as_json)
        return

    async def main() -> None:
        async with start_runtime(plan.options) as runtime:
            with Progress() as progress:
                await run_regrade(plan, runtime, progress)

    if plan.stale:
        run_until_interrupted(main, lambda: "To go on, run the same command again.")
    report = report_of(plan)
    if as_json:
        print_json(report)
    else:
        _show(report, str(plan.tasks.job.path))
    raise Exit(int(bool(report.unfinished or report.needs_ruling)))


def _show(report: "Regraded", job: str) -> None:
    from benchreview.cli.causes import print_waiting
    from benchreview.cli.report import print_figures, print_outcome
    from benchreview.cli.terminal import say, say_next, table

    begun = len(report.unfinished.keys() - report.kept.keys())
    missed = f", {len(report.kept) + begun} could not be regraded" if report.kept or begun else ""
    say(f"{report.regraded - begun} trial(s) regraded, {len(report.changed)} changed{missed}.", "bold")
    for name, why in report.unfinished.items():
        say(f"{name} is not fully regraded: {why}", "yellow")
    if report.changed:
        table(("Trial", "Before", "After"), ([c.trial_name, str(c.before), str(c.after)] for c in report.changed))
    say()
    print_outcome(report)
    print_waiting(report, job)
    say_next("mend the cause, and run this command again" if report.unfinished else f"bench results {shlex.quote(job)}")
    say()
    print_figures(report)
