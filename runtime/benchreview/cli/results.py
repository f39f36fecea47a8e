"""`bench results`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from benchreview.cli import ci, flags
from benchreview.common.errors import Refusal


def command(
    paths: Annotated[
        list[Path] | None,
        Argument(metavar="JOB", help="A job, JOB/TRIAL or a folder of reviews. Name several jobs to compare them."),
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV in place of text.")] = False,
    fail_under: ci.FailUnder = None,
    junit: ci.JUnit = None,
    markdown: ci.Markdown = None,
) -> None:
    """List jobs, show one job or trial, or compare jobs."""

    from benchreview.analysis.comparison import compare, tabulate
    from benchreview.analysis.findings import findings
    from benchreview.cli import results_csv as rows
    from benchreview.cli.audit_report import show_audit
    from benchreview.cli.explanation import print_trial
    from benchreview.cli.report import print_job
    from benchreview.cli.several_jobs import print_comparison, print_list, print_table
    from benchreview.cli.terminal import err, print_json, say
    from benchreview.jobs.results import list_jobs
    from benchreview.store import find_jobs, locate, open_job
    from benchreview.store.audit import RECORD, is_audit, open_audit
    from benchreview.store.loader import is_job, is_trial

    def show(model: Any, csv: Iterable[rows.Row], print_text: Callable[[], None]) -> None:
        if as_json:
            print_json(model)
        elif as_csv:
            rows.print_csv(csv)
        else:
            print_text()

    if as_json and as_csv:
        raise Refusal("bad_flags", "give --json or --csv, not both")
    first, *others = [locate(path, jobs_dir) for path in paths] if paths else [jobs_dir]
    if is_audit(first) and not (others or as_csv or fail_under is not None):
        show_audit(open_audit(first), junit, markdown, as_json=as_json)
        return
    holds_jobs = not (others or is_job(first) or is_trial(first)) and find_jobs(first)
    if holds_jobs or not paths:
        if junit or markdown or fail_under is not None:
            raise Refusal("bad_flags", "--junit, --markdown and --fail-under need a job. Name one or more.")
        listed = list_jobs(first)
        show(listed, rows.of_list(listed), lambda: print_list(listed, first))
        if audits := sorted(record.parent.name for record in first.glob(f"*/{RECORD}")):
            say(f"Audits: {', '.join(audits)}", console=err)
        return

    jobs = [open_job(path, jobs_dir) for path in (first, *others)]
    for problem in (problem for job in jobs for problem in job.problems):
        say(f"Cannot be read: {problem}", "yellow", console=err)
    found = list(map(findings, jobs))
    if all(job.one_trial for job in jobs) and not (as_json or as_csv):
        for each, job in zip(found, jobs, strict=True):
            print_trial(each, job)
    elif len(jobs) > 2:
        table = tabulate(found)
        show(table, rows.of_table(table), lambda: print_table(table))
    elif len(jobs) == 2:
        comparison = compare(*found)
        show(comparison, rows.of_comparison(comparison), lambda: print_comparison(comparison))
    else:
        verdicts = list(rows.of_verdicts(found[0])) if jobs[0].one_trial else []
        show(found[0], verdicts or rows.of_trials(found[0]), lambda: print_job(found[0], jobs[0]))
    ci.write_jobs(jobs, found, junit, markdown)
    raise Exit(int(ci.falls_short(found, fail_under)))
