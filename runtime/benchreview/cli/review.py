"""`bench review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, model_flags, sandbox_flags
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.common.errors import Refusal

if TYPE_CHECKING:
    from benchreview.jobs import ReviewPlan


def variables(
    pass_env: Annotated[
        list[str] | None, Option(metavar="NAME", help="Let tasks read this variable as ${NAME}. Repeatable.")
    ] = None,
) -> flags.Fields:
    return {"pass_env": pass_env or ()}


@flags.with_flags(
    flags.judges, flags.concurrency, flags.review_limits, variables, model_flags.model_access, sandbox_flags.backend
)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="JOB_OR_TRIAL", help="Ours, BenchFlow's or Harbor's.")],
    agent: Annotated[
        str | None,
        Option(
            "-a",
            "--agent",
            "--reviewer-agent",
            metavar="AGENT",
            help="The reviewer: builtin (the default), script:PATH, claude or codex.",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option("-m", "--model", "--reviewer-model", metavar="MODEL", help="The reviewer's, as provider/name."),
    ] = None,
    reasoning_effort: Annotated[
        str | None,
        Option(
            "--reasoning-effort",
            "--reviewer-reasoning-effort",
            metavar="LEVEL",
            help="The reviewer's, such as low or high.",
        ),
    ] = None,
    rubric: Annotated[Path | None, Option("-r", "--rubric", metavar="FILE", help="The rubric for every trial.")] = None,
    tasks_root: Annotated[
        Path | None, Option(metavar="DIR", help="Where the tasks are. Each one's own rubric then applies.")
    ] = None,
    passing: Annotated[bool, Option("--passing", help="Only the trials that passed.")] = False,
    failing: Annotated[bool, Option("--failing", help="Only the trials that failed.")] = False,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Only the first N of them.")] = None,
    out_dir: Annotated[
        Path | None,
        Option("-o", "--out-dir", metavar="DIR", help="Verdicts already there are kept. [default: jobs/review-<time>]"),
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    dry_run: model_flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Review finished work. The job itself never changes."""
    from benchreview.analysis.findings import findings
    from benchreview.cli.dry_run import print_forecast
    from benchreview.cli.terminal import err, say
    from benchreview.jobs import plan_review
    from benchreview.store import locate
    from benchreview.task.options import AgentSpec
    from benchreview.validation.status import status_of

    if passing and failing:
        raise Refusal("bad_flags", "give --passing or --failing, not both")
    judges_alone = fields["judges"] and not (agent or model)
    reviewer = None if judges_alone else AgentSpec.parse(agent or "builtin", model, reasoning_effort)
    plan = plan_review(
        locate(path, jobs_dir),
        flags.make_options(fields, reviewer=reviewer),
        rubric=rubric,
        tasks_root=tasks_root,
        only="passed" if passing else "failed" if failing else None,
        limit=limit,
        status_of=status_of,
    )
    for remark in list(dict.fromkeys(item.remark for item in plan.items if item.remark))[:20]:
        say(f"Note: {remark}", "yellow", console=err)
    if dry_run:
        print_forecast(plan.forecast(), as_json=as_json)
    elif plan.items:
        _execute(plan, jobs_dir, out_dir, as_json=as_json)
    else:
        say("No trial of this job is of that kind, so there is nothing to review.", "yellow", console=err)
        if as_json:
            print(findings(plan.job.only(())).model_dump_json(indent=2))


def _execute(plan: "ReviewPlan", jobs_dir: Path, out_dir: Path | None, *, as_json: bool) -> None:
    from benchreview.analysis.findings import findings
    from benchreview.cli.progress import Progress
    from benchreview.cli.report import print_job
    from benchreview.cli.terminal import err, say
    from benchreview.environment import start_runtime
    from benchreview.jobs import review_folder, run_review
    from benchreview.store import ReviewJobDir, StoredJob

    out: ReviewJobDir | None = None

    async def main() -> StoredJob:
        nonlocal out
        async with start_runtime(plan.options) as runtime:
            out = review_folder(plan, jobs_dir, out_dir)
            with Progress() as progress:
                return await run_review(plan, out, runtime, progress)

    reviewed = run_until_interrupted(main, lambda: f"To go on, run it again with --out-dir {out.path}" if out else "")
    if as_json:
        print(findings(reviewed).model_dump_json(indent=2))
    else:
        print_job(findings(reviewed), reviewed)
    if any(trial.review_errors for trial in reviewed.trials):
        say(f"Some verdicts are missing. To get only those, run it again with --out-dir {reviewed.path}", console=err)
    raise Exit(int(any(t.review_errors or (t.unscored and not t.awaits_review) for t in reviewed.trials)))
