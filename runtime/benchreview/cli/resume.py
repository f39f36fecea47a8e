"""`bench resume`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchreview.cli import flags, model_flags


@flags.with_flags(flags.adjustments, model_flags.model_access)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="JOB")],
    as_stored: Annotated[
        bool, Option("--as-stored", help="Use the job's copies of tasks and scripts that have changed since.")
    ] = False,
    fail_under: Annotated[
        float | None, Option(min=0, max=1, metavar="X", help="Exit 1 if the mean reward is below this.")
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
    # Taken only to be checked against the job, since people repeat the flags of their run.
    agent: Annotated[str | None, Option("-a", "--agent", hidden=True)] = None,
    model: Annotated[str | None, Option("-m", "--model", hidden=True)] = None,
    reviewer_agent: Annotated[str | None, Option(hidden=True)] = None,
    reviewer_model: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Finish what a job lacks, with the options that it started with."""
    from benchreview.cli.run import execute
    from benchreview.common.errors import Refusal
    from benchreview.jobs import plan_resume
    from benchreview.store import locate

    job, options = plan_resume(locate(path, jobs_dir), fields, as_stored=as_stored)
    reviewer = options.reviewer
    for flag, typed, stored in (
        ("--agent", agent, options.agent.name),
        ("--model", model, options.agent.model),
        ("--reviewer-agent", reviewer_agent, reviewer and reviewer.name),
        ("--reviewer-model", reviewer_model, reviewer and reviewer.model),
    ):
        if typed not in (None, stored):
            raise Refusal(
                "config_changed",
                f"{flag} {typed} changes the configuration: {job.path} has {stored or 'none'}. "
                "Start a new job, or use `bench review` for another reviewer.",
            )
    execute(options, lambda: job, as_json=as_json, fail_under=fail_under, name="resume")
