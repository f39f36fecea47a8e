"""`bench import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, model_flags, sandbox_flags
from benchreview.cli.interrupts import run_until_interrupted


@flags.with_flags(
    flags.concurrency,
    flags.judges,
    flags.reviewer,
    flags.review_limits,
    model_flags.model_access,
    sandbox_flags.backend,
)
def command(
    fields: flags.Fields,
    source: Annotated[
        Path, Argument(metavar="DIR", help="A folder of <model>/<attempt>.html, or a CSV listing of model and path.")
    ],
    task: Annotated[Path, Option(metavar="TASK", help="The web task that the pages answer.")],
    jobs_dir: flags.JobsDir = Path("jobs"),
    job: Annotated[str | None, Option(metavar="NAME", help="The job's name. [default: the time]")] = None,
    as_json: flags.Json = False,
) -> None:
    """Make a job from pages that were made elsewhere, and record each in a browser."""
    from benchreview.analysis.findings import findings
    from benchreview.cli.progress import Progress
    from benchreview.cli.report import print_job
    from benchreview.cli.terminal import err, say
    from benchreview.environment import start_runtime
    from benchreview.jobs import run_job
    from benchreview.jobs.importing import create_imported_job, plan_import
    from benchreview.store import JobDir, StoredJob
    from benchreview.task.options import AgentSpec
    from benchreview.validation import apply_status

    fields |= {"reviewer": None} if fields["reviewer"] == AgentSpec(name="builtin") else {}
    plan = plan_import(source, task, flags.make_options(fields))
    apply_status(plan.job)
    folder: JobDir | None = None

    async def main() -> StoredJob:
        nonlocal folder
        async with start_runtime(plan.job.options) as runtime:
            folder = await create_imported_job(plan, runtime, jobs_dir, job)
            with Progress() as progress:
                return await run_job(folder, runtime, progress)

    made = run_until_interrupted(main, lambda: f"Go on with: bench resume {folder.path}" if folder else "")
    if as_json:
        print(findings(made).model_dump_json(indent=2))
    else:
        print_job(findings(made), made)
    if not plan.job.options.judges and any(trial.awaits_review for trial in made.trials):
        say(f"Next: bench review {made.path} --judge AGENT=MODEL", console=err)
    raise Exit(int(any(trial.unscored and not trial.awaits_review for trial in made.trials)))
