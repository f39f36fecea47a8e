"""`bench results`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchreview.cli import flags
from benchreview.common.errors import Refusal


def command(
    first: Annotated[
        Path | None, Argument(metavar="[JOB]", help="A job, a trial, a folder of reviews or a folder of jobs.")
    ] = None,
    second: Annotated[Path | None, Argument(metavar="[JOB]", help="A job to compare with the first.")] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV alone on standard output.")] = False,
) -> None:
    """List jobs, read one job or trial, or compare two jobs."""
    from benchreview.analysis.comparison import compare
    from benchreview.analysis.findings import findings
    from benchreview.cli import results_views as views
    from benchreview.jobs.results import list_jobs
    from benchreview.store import find_jobs, locate, open_job
    from benchreview.store.loader import is_job, is_trial

    if as_json and as_csv:
        raise Refusal("bad_flags", "give --json or --csv, not both")
    form: views.Form = "json" if as_json else "csv" if as_csv else "text"
    if not first:
        return views.show_list(list_jobs(jobs_dir), jobs_dir, form)
    first = locate(first, jobs_dir)
    if not (second or is_job(first) or is_trial(first)) and find_jobs(first):
        return views.show_list(list_jobs(first), first, form)
    job = open_job(first, jobs_dir)
    if second:
        other = open_job(locate(second, jobs_dir), jobs_dir)
        return views.show_comparison(compare(findings(job), findings(other)), form)
    return views.show_job(findings(job), job, form)
