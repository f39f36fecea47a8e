"""`bench run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, host_flags, model_flags, sandbox_flags, task_flags
from benchreview.cli.interrupts import run_until_interrupted

if TYPE_CHECKING:
    from collections.abc import Callable

    from benchreview.store import JobDir, StoredJob
    from benchreview.store.facts import Command
    from benchreview.task.options import Options


@flags.with_flags(
    flags.concurrency,
    flags.reviewer,
    flags.majority,
    flags.review_limits,
    flags.judges,
    task_flags.task_access,
    host_flags.host_access,
    model_flags.model_access,
    sandbox_flags.backend,
)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="TASK_OR_FOLDER")],
    agent: Annotated[
        str, Option("-a", "--agent", metavar="AGENT", help="oracle, nop, script:PATH, builtin, claude or codex.")
    ] = "oracle",
    model: Annotated[
        str | None, Option("-m", "--model", metavar="MODEL", help="The agent's, as provider/name.")
    ] = None,
    reasoning_effort: Annotated[str | None, Option(metavar="LEVEL", help="The agent's, such as low or high.")] = None,
    trials: Annotated[int, Option(min=1, metavar="N", help="Trials of each task.")] = 1,
    jobs_dir: flags.JobsDir = Path("jobs"),
    job: Annotated[str | None, Option(metavar="NAME", help="The job's name. [default: the time]")] = None,
    no_review: Annotated[bool, Option("--no-review", help="Score by the test alone.")] = False,
    require_validated: Annotated[
        bool, Option("--require-validated", help="Refuse a reviewer that has not passed bench validate on each task.")
    ] = False,
    max_false_pass: flags.MaxFalsePass = None,
    max_false_fail: flags.MaxFalseFail = None,
    fail_under: Annotated[
        float | None, Option(min=0, max=1, metavar="X", help="Exit 1 if the mean reward is below this.")
    ] = None,
    dry_run: model_flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Run an agent on tasks, then test, review and score its work."""
    from benchreview.cli.dry_run import print_forecast
    from benchreview.jobs import create_job, plan_job
    from benchreview.jobs.forecast import forecast_job
    from benchreview.task.options import AgentSpec
    from benchreview.validation import apply_status, make_limits

    fields |= {"reviewer": None} if no_review else {}
    options = flags.make_options(fields, agent=AgentSpec.parse(agent, model, reasoning_effort), trials=trials)
    plan = plan_job(path, options)
    apply_status(plan, require=require_validated, limits=make_limits(max_false_pass, max_false_fail))
    if dry_run:
        print_forecast(forecast_job(plan), as_json=as_json)
        return
    execute(plan.options, lambda: create_job(plan, jobs_dir, job), as_json=as_json, fail_under=fail_under)


def execute(
    options: "Options",
    get_job: "Callable[[], JobDir]",
    *,
    as_json: bool,
    fail_under: float | None = None,
    name: "Command" = "run",
) -> None:
    """Run what a job lacks, print its summary and set the exit status. No job is made unless the backend answers."""
    from benchreview.analysis.findings import findings
    from benchreview.analysis.summary import summarize
    from benchreview.cli.progress import Progress
    from benchreview.cli.report import print_job
    from benchreview.cli.terminal import err, number, say
    from benchreview.environment import start_runtime
    from benchreview.jobs import run_job

    job: JobDir | None = None

    async def main() -> "StoredJob":
        nonlocal job
        async with start_runtime(options) as runtime:
            job = get_job()
            with Progress() as progress:
                return await run_job(job, runtime, progress, name)

    stored = run_until_interrupted(main, lambda: f"Go on with: bench resume {job.path}" if job else "")
    summary = summarize(stored.name, stored.trials)
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        print_job(findings(stored), stored)
    missed = fail_under is not None and (summary.mean_reward or 0) < fail_under - 1e-9
    if missed:
        say(
            f"The mean reward, {number(summary.mean_reward)}, is under --fail-under {fail_under:g}.", "red", console=err
        )
    raise Exit(int(missed or any(trial.unscored and not trial.awaits_review for trial in summary.trials)))
