"""`bench import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchreview.cli import flags, groups


@flags.with_flags(
    groups.judges,
    groups.reviewer,
    groups.scoring,
    groups.doubts,
    *groups.REVIEWS,
    *groups.TASK,
    groups.models,
    groups.backend,
)
def command(
    fields: flags.Fields,
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE", help="A folder of MODEL/ATTEMPT/ folders or MODEL/ATTEMPT.html pages, or a CSV list."
        ),
    ],
    task: Annotated[Path, Option(metavar="TASK", help="The task that the work answers.")],
    whole: Annotated[
        bool, Option("--whole", help="Treat each folder as the whole workspace: a missing file counts as deleted.")
    ] = False,
    jobs_dir: flags.JobsDir = Path("jobs"),
    job: flags.JobName = None,
    no_review: flags.NoReview = False,
    as_json: flags.Json = False,
) -> None:
    """Grade work that was done elsewhere, as a new job."""
    from benchreview.cli.run import ReportFlags, execute
    from benchreview.jobs.importing import create_imported_job, plan_import
    from benchreview.validation.status import apply_status

    if no_review:
        fields["reviewer"] = None
    plan = plan_import(source, task, flags.make_options(fields), whole=whole, no_review=no_review)
    apply_status(plan.job)
    execute(plan.job.options, lambda runtime: create_imported_job(plan, runtime, jobs_dir, job), ReportFlags(as_json))
