"""`bench run`."""

import shlex
from inspect import isawaitable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Exit, Option

from benchreview.cli import ci, flags, groups
from benchreview.cli.config import ConfigFile
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.common.agent_kinds import choices

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable

    from benchreview.sandbox.environment import Runtime
    from benchreview.store import JobDir, StoredJob
    from benchreview.store.facts import Command
    from benchreview.task.options import Options


@flags.with_flags(
    groups.reviewer,
    groups.majority,
    groups.scoring,
    groups.doubts,
    *groups.REVIEWS,
    groups.judges,
    *groups.TASK,
    groups.hosts,
    groups.models,
    groups.backend,
)
def command(
    fields: flags.Fields,
    tasks: Annotated[list[Path], Argument(metavar="TASK", help="Tasks, or folders of tasks.")],
    agent: Annotated[
        list[str] | None,
        Option("-a", "--agent", metavar="AGENT", help=f"Who does the task: {choices()}. [default: oracle]"),
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            "-m",
            "--model",
            metavar="MODEL",
            help="The agent's model, as provider/name. Each agent runs with each model.",
        ),
    ] = None,
    reasoning_effort: Annotated[
        str | None, Option(metavar="LEVEL", help="How hard the agent's model thinks, such as low or high.")
    ] = None,
    temperature: Annotated[
        float | None, Option(min=0, max=2, metavar="X", help="The sampling temperature of the agent's model.")
    ] = None,
    trials: Annotated[int, Option(min=1, metavar="N", help="How many times each agent and model tries each task.")] = 1,
    include: flags.Include = None,
    exclude: flags.Exclude = None,
    timeout_multiplier: Annotated[
        float, Option(metavar="X", help="Multiply the tasks' time limits for the agent, the test and the build.")
    ] = 1,
    config: ConfigFile = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    job: flags.JobName = None,
    no_review: flags.NoReview = False,
    require_validated: Annotated[
        bool, Option("--require-validated", help="Refuse a reviewer that has not passed bench validate on each task.")
    ] = False,
    max_false_pass: flags.MaxFalsePass = None,
    max_false_fail: flags.MaxFalseFail = None,
    fail_under: ci.FailUnder = None,
    junit: ci.JUnit = None,
    markdown: ci.Markdown = None,
    dry_run: flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Run an agent on tasks, then test, review and score its work."""
    from benchreview.jobs.plan import create_job, plan_job
    from benchreview.jobs.sweep import choose_agents
    from benchreview.task.options import AgentSpec

    fields["reviewer"] = None if no_review else fields.get("reviewer", AgentSpec(name="builtin"))
    agents = choose_agents(agent or ["oracle"], model or [], reasoning_effort, temperature)
    options = flags.make_options(fields, trials=trials, timeout_multiplier=timeout_multiplier)
    plan = plan_job(tasks, options.with_agents(*agents), include or [], exclude or [])
    if plan.options.reviewer:
        from benchreview.validation.plan import make_limits
        from benchreview.validation.status import apply_status

        apply_status(plan, require=require_validated, limits=make_limits(max_false_pass, max_false_fail))
    if dry_run:
        from benchreview.cli.dry_run import print_forecast
        from benchreview.jobs.forecast import forecast_job

        print_forecast(forecast_job(plan), as_json=as_json)
        return
    execute(plan.options, lambda _: create_job(plan, jobs_dir, job), ReportFlags(as_json, fail_under, junit, markdown))


class ReportFlags(NamedTuple):
    """The flags that say how a finished job is reported."""

    as_json: bool
    fail_under: float | None = None
    junit: Path | None = None
    markdown: Path | None = None

    def show(self, job: "StoredJob") -> bool:
        """Prints the job and writes its reports. Returns True if it misses `--fail-under`."""
        from benchreview.analysis.findings import findings
        from benchreview.cli.report import print_job
        from benchreview.cli.terminal import print_json

        found = findings(job)
        if self.as_json:
            print_json(found)
        else:
            print_job(found, job)
        ci.write_jobs([job], [found], self.junit, self.markdown)
        return ci.falls_short([found], self.fail_under)


def execute(
    options: "Options",
    get_job: "Callable[[Runtime], JobDir | Awaitable[JobDir]]",
    output: ReportFlags,
    name: "Command" = "run",
) -> None:
    """Run a job's unfinished trials, print its summary and exit.

    `get_job` is called only once the backend has answered, so that an engine that is down leaves no empty job behind.
    """
    from benchreview.cli.progress import Progress
    from benchreview.jobs.run import run_job
    from benchreview.sandbox.environment import start_runtime

    job: JobDir | None = None

    async def main() -> bool:
        nonlocal job
        async with start_runtime(options) as runtime:
            made = get_job(runtime)
            job = await made if isawaitable(made) else made
            with Progress() as progress:
                stored = await run_job(job, runtime, progress, name)
            missed = output.show(stored)  # while the engine removes the last sandboxes
        return missed or any(trial.review_errors if trial.awaits_review else trial.unscored for trial in stored.trials)

    def advice() -> str:
        return f"Go on with: bench resume {shlex.quote(str(job.path))}" if job else ""

    raise Exit(int(run_until_interrupted(main, advice)))
