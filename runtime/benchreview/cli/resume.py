"""`bench resume`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchreview.cli import ci, flags, groups


@flags.with_flags(groups.concurrency, groups.review_limits, groups.models)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="JOB", help="The job's name or folder.")],
    as_stored: Annotated[
        bool, Option("--as-stored", help="If a task or script has changed, go on with the job's copy of it.")
    ] = False,
    fail_under: ci.FailUnder = None,
    junit: ci.JUnit = None,
    markdown: ci.Markdown = None,
    trials: Annotated[
        int | None, Option(min=1, max=10_000, metavar="N", help="Add trials, until each agent has N for each task.")
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
    # People repeat the flags of their run, so we accept these if they match the job.
    agent: Annotated[list[str] | None, Option("-a", "--agent", hidden=True)] = None,
    model: Annotated[list[str] | None, Option("-m", "--model", hidden=True)] = None,
    reviewer_agent: Annotated[str | None, Option(hidden=True)] = None,
    reviewer_model: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Finish an interrupted job, audit or validation, retry its unscored trials, or add trials.

    A flag that you leave out keeps the value that the job has.
    """
    from benchreview.authoring.audit.run import plan_audit, resumed
    from benchreview.cli import check, validate
    from benchreview.cli.run import ReportFlags, execute
    from benchreview.common.errors import Refusal
    from benchreview.jobs.resume import add_attempts, plan_resume
    from benchreview.store import locate
    from benchreview.store.audit import is_audit
    from benchreview.validation.resume import is_validation, plan_resumed

    path = locate(path, jobs_dir)
    output = ReportFlags(as_json, fail_under, junit, markdown)
    if (trials or fail_under is not None) and (is_audit(path) or is_validation(path)):
        kind = "an audit" if is_audit(path) else "a validation"
        raise Refusal("bad_flags", f"--trials and --fail-under are for a job, and {path} is {kind}")
    if is_audit(path):
        check.execute(plan_audit(path, resumed(path, fields)), junit, markdown, as_json=as_json)
    if is_validation(path):
        validate.execute(plan_resumed(path, fields), lambda: path, output)
    job, options = plan_resume(path, fields, as_stored=as_stored, trials=trials)
    reviewers = [options.reviewer] if options.reviewer else []
    for flag, typed, stored in (
        ("--agent", agent or [], [text for spec in options.agents for text in (spec.name, spec.label)]),
        ("--model", model or [], [spec.model for spec in options.agents if spec.model]),
        ("--reviewer-agent", [reviewer_agent], [text for spec in reviewers for text in (spec.name, spec.label)]),
        ("--reviewer-model", [reviewer_model], [spec.model for spec in reviewers if spec.model]),
    ):
        if other := next((text for text in typed if text and text not in stored), None):
            raise Refusal(
                "config_changed",
                f"{flag} {other} changes the configuration: {job.path} has {next(iter(stored), 'none')}. "
                "Start a new job, or use `bench review` for another reviewer.",
            )
    execute(options, lambda _: add_attempts(job, trials), output, "resume")
