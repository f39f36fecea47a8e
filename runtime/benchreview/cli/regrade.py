"""`bench regrade`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, model_flags
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.common.errors import Refusal


@flags.with_flags(flags.majority, flags.judges, flags.adjustments, model_flags.model_access)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="JOB_OR_TRIAL")],
    tasks_root: Annotated[
        Path | None, Option(metavar="DIR", help="Where the mended tasks are. [default: the job's own copies]")
    ] = None,
    reviewer_agent: Annotated[
        str | None, Option(metavar="AGENT", help="builtin, script:PATH, claude or codex. [default: the job's]")
    ] = None,
    reviewer_model: Annotated[str | None, Option(metavar="MODEL", help="As provider/name.")] = None,
    reviewer_reasoning_effort: Annotated[str | None, Option(metavar="LEVEL", help="Such as low or high.")] = None,
    reviewer_open_network: Annotated[
        bool | None, Option("--reviewer-open-network/--reviewer-sealed", help="[default: as in the job]")
    ] = None,
    no_review: Annotated[bool, Option("--no-review", help="Score by the test alone.")] = False,
    jobs_dir: flags.JobsDir = Path("jobs"),
    dry_run: model_flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Grade a job again, after a fix to a test or a rubric. No agent runs."""
    from benchreview.cli.dry_run import print_forecast
    from benchreview.cli.progress import Progress
    from benchreview.cli.report import print_regrade
    from benchreview.cli.terminal import err, say
    from benchreview.environment import start_runtime
    from benchreview.jobs.regrade import plan_regrade, report_of, run_regrade
    from benchreview.store import locate
    from benchreview.task.options import AgentSpec
    from benchreview.validation.status import status_of

    named = reviewer_agent or reviewer_model or reviewer_reasoning_effort
    if named and no_review:
        raise Refusal("bad_flags", "give a reviewer or --no-review, not both")
    changes = {name: value for name, value in fields.items() if value != ()}
    if named or no_review:
        spec = AgentSpec.parse(reviewer_agent or "builtin", reviewer_model, reviewer_reasoning_effort)
        changes["reviewer"] = None if no_review else spec
    if reviewer_open_network is not None:
        changes["reviewer_open_network"] = reviewer_open_network
    plan = plan_regrade(locate(path, jobs_dir), tasks_root, changes, status_of)
    for name, why in plan.kept.items():
        say(f"{name} keeps its outcome: {why}", "yellow", console=err)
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
        print(report.model_dump_json(indent=2))
    else:
        print_regrade(report)
    raise Exit(int(bool(report.unfinished)))
