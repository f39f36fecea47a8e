"""`bench import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchreview.cli import flags, model_flags, sandbox_flags, task_flags


@flags.with_flags(
    flags.concurrency,
    flags.judges,
    flags.reviewer,
    flags.review_limits,
    task_flags.task_access,
    model_flags.model_access,
    sandbox_flags.backend,
)
def command(
    fields: flags.Fields,
    source: Annotated[
        Path, Argument(metavar="DIR", help="Holds <model>/<attempt>/ or <model>/<attempt>.html. Or a CSV listing.")
    ],
    task: Annotated[Path, Option(metavar="TASK", help="The task that the work answers.")],
    whole: Annotated[
        bool, Option("--whole", help="Each folder is the whole workspace, so a file that it lacks was deleted.")
    ] = False,
    jobs_dir: flags.JobsDir = Path("jobs"),
    job: Annotated[str | None, Option(metavar="NAME", help="The job's name. [default: the time]")] = None,
    as_json: flags.Json = False,
) -> None:
    """Make a job from work that was made elsewhere, and grade it."""
    from benchreview.cli.run import Output, execute
    from benchreview.jobs.importing import create_imported_job, plan_import
    from benchreview.task.options import AgentSpec
    from benchreview.validation import apply_status

    fields |= {"reviewer": None} if fields["reviewer"] == AgentSpec(name="builtin") else {}
    plan = plan_import(source, task, flags.make_options(fields), whole=whole)
    apply_status(plan.job)
    execute(plan.job.options, lambda runtime: create_imported_job(plan, runtime, jobs_dir, job), Output(as_json))
