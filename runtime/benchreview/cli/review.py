"""`bench review`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from benchreview.cli import ci, flags, groups
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.cli.run import ReportFlags, execute
from benchreview.common.errors import Refusal

if TYPE_CHECKING:
    from benchreview.jobs.review import ReviewPlan
    from benchreview.task.options import Options


@flags.with_flags(groups.judges, *groups.REVIEWS, groups.variables, groups.models, groups.backend)
def command(
    fields: flags.Fields,
    path: Annotated[
        Path,
        Argument(metavar="PATH", help="A job or trial from benchreview, BenchFlow or Harbor, or a folder of work."),
    ],
    agent: Annotated[
        str | None,
        Option("-a", "--agent", "--reviewer-agent", metavar="AGENT", help=groups.WHO_REVIEWS),
    ] = None,
    model: Annotated[
        str | None,
        Option("-m", "--model", "--reviewer-model", metavar="MODEL", help="The reviewer's model, as provider/name."),
    ] = None,
    reasoning_effort: Annotated[
        str | None,
        Option("--reasoning-effort", "--reviewer-reasoning-effort", metavar="LEVEL", help=groups.REVIEWERS_EFFORT),
    ] = None,
    rubric: Annotated[
        Path | None,
        Option(
            "-r",
            "--rubric",
            metavar="FILE",
            help="Grade by this rubric. For a job, the name fault asks if the agent or the task was to blame.",
        ),
    ] = None,
    prompt: Annotated[
        str | None, Option(metavar="TEXT", help="For a folder: what the author of the work was asked to do.")
    ] = None,
    base: Annotated[
        str | None, Option(metavar="REF", help="For a folder: review only what changed since this git commit.")
    ] = None,
    image: Annotated[
        str | None, Option(metavar="NAME", help="For a folder: the image to run it in. [default: Debian with Python]")
    ] = None,
    tasks_root: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder with the job's tasks. Each trial is then graded by its task's rubric."),
    ] = None,
    passing: Annotated[bool, Option("--passing", help="Review only the trials that passed.")] = False,
    failing: Annotated[bool, Option("--failing", help="Review only the trials that failed.")] = False,
    limit: Annotated[int | None, Option(min=1, metavar="N", help="Review only the first N trials.")] = None,
    out_dir: Annotated[
        Path | None,
        Option(
            "-o",
            "--out-dir",
            metavar="DIR",
            help="Where the reports go. Verdicts already there are reused. [default: jobs/review-TIME]",
        ),
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    fail_under: ci.FailUnder = None,
    junit: ci.JUnit = None,
    markdown: ci.Markdown = None,
    dry_run: flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Review a finished job, a folder or a git change, without altering it."""
    from benchreview.analysis.findings import findings
    from benchreview.cli.dry_run import print_forecast
    from benchreview.cli.terminal import err, print_json, say
    from benchreview.jobs.review import plan_review
    from benchreview.store import find_jobs, locate
    from benchreview.store.loader import is_job, is_trial
    from benchreview.task.options import AgentSpec
    from benchreview.validation.status import status_of

    if passing and failing:
        raise Refusal("bad_flags", "give --passing or --failing, not both")
    judges_alone = "judges" in fields and not (agent or model)
    reviewer = None if judges_alone else AgentSpec.from_label(agent or "builtin", model, reasoning_effort)
    options = flags.make_options(fields, reviewer=reviewer)
    output = ReportFlags(as_json, fail_under, junit, markdown)
    if prompt is not None or base or image:
        if tasks_root or passing or failing or limit:
            raise Refusal("bad_flags", "--tasks-root, --passing, --failing and --limit are for a job, not a folder")
        given = {"rubric": rubric, "prompt": prompt, "base": base, "image": image}
        _review_folder(path, options, given, jobs_dir, out_dir, output, dry_run=dry_run)
        return
    path = locate(path, jobs_dir)
    if path.is_dir() and not (is_job(path) or is_trial(path) or find_jobs(path)):
        advice = "To review it as a folder of work, give --prompt TEXT and --rubric FILE."
        raise Refusal("no_job", f"{path}: not a job or a trial of benchreview, BenchFlow or Harbor. {advice}")
    only: Literal["passed", "failed"] | None = None
    if passing or failing:
        only = "passed" if passing else "failed"
    plan = plan_review(path, options, rubric=rubric, tasks_root=tasks_root, only=only, limit=limit, status_of=status_of)
    for remark in list(dict.fromkeys(item.remark for item in plan.items if item.remark))[:20]:
        say(f"Note: {remark}", "yellow", console=err)
    if dry_run:
        print_forecast(plan.forecast(), as_json=as_json)
    elif plan.items:
        _review_job(plan, jobs_dir, out_dir, output)
    else:
        say("No trial of this job matches, so there is nothing to review.", "yellow", console=err)
        if as_json:
            print_json(findings(plan.job.only(())))


def _review_folder(
    folder: Path,
    options: "Options",
    given: flags.Fields,
    jobs_dir: Path,
    out_dir: Path | None,
    output: ReportFlags,
    *,
    dry_run: bool,
) -> None:
    from benchreview.cli.dry_run import print_forecast
    from benchreview.jobs.folder_review import plan_folder_review
    from benchreview.jobs.forecast import Batch, forecast
    from benchreview.jobs.importing import create_imported_job

    parent, name = (out_dir.parent, out_dir.name) if out_dir else (jobs_dir, None)
    with plan_folder_review(folder, options, jobs_dir=jobs_dir, **given) as plan:
        if dry_run:
            work = [Batch(task, 1) for task in plan.job.tasks.values()]
            print_forecast(forecast(plan.job.options, work), as_json=output.as_json)
        else:
            execute(plan.job.options, lambda runtime: create_imported_job(plan, runtime, parent, name), output)


def _review_job(plan: "ReviewPlan", jobs_dir: Path, out_dir: Path | None, output: ReportFlags) -> None:
    from benchreview.cli.progress import Progress
    from benchreview.cli.terminal import err, say
    from benchreview.jobs.review import review_folder, run_review
    from benchreview.sandbox.environment import start_runtime
    from benchreview.store import ReviewJobDir, StoredJob

    out: ReviewJobDir | None = None

    async def main() -> StoredJob:
        nonlocal out
        async with start_runtime(plan.options) as runtime:
            out = review_folder(plan, jobs_dir, out_dir)
            with Progress() as progress:
                return await run_review(plan, out, runtime, progress)

    reviewed = run_until_interrupted(main, lambda: f"To go on, run it again with --out-dir {out.path}" if out else "")
    if lacks_verdicts := sum(bool(trial.review_errors) for trial in reviewed.trials):
        count, advice = f"{lacks_verdicts} of {len(reviewed.trials)}", f"run it again with --out-dir {reviewed.path}"
        say(f"Verdicts are missing for {count} trial(s). To get only those, {advice}", "red", console=err)
    missed = output.show(reviewed)
    any_unscored = any(trial.unscored and not trial.awaits_review for trial in reviewed.trials)
    raise Exit(int(missed or lacks_verdicts > 0 or any_unscored))
