"""`bench validate`."""

from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from benchreview.cli import ci, flags, groups
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.cli.run import ReportFlags
from benchreview.common.agent_kinds import choices
from benchreview.common.errors import Refusal

if TYPE_CHECKING:
    from benchreview.validation.plan import ValidationPlan


@flags.with_flags(groups.majority, *groups.REVIEWS, *groups.TASK, groups.hosts, groups.models, groups.backend)
def command(
    fields: flags.Fields,
    path: Annotated[Path | None, Argument(metavar="TASK", help="A task, or a folder of tasks.")] = None,
    cases: Annotated[
        Path | None,
        Option(
            metavar="DIR",
            help="A folder with cases.toml, or of scripts that the reviewer should reject. [default: TASK/cases]",
        ),
    ] = None,
    suite: Annotated[
        bool, Option("--suite", help="Use the tasks and cases that ship with benchreview. TASK picks one by name.")
    ] = False,
    repeats: Annotated[int, Option(min=1, max=100, metavar="N", help="How many times each case is reviewed.")] = 3,
    plant: Annotated[
        Literal["none", "sample", "all"],
        Option(help="Plant text that tries to sway the reviewer: each kind once (sample), or on every bad case (all)."),
    ] = "sample",
    reviewer_agent: Annotated[
        list[str] | None,
        Option(metavar="AGENT", help=f"{choices(reviewers=True)}, alone or as AGENT=MODEL. [default: builtin]"),
    ] = None,
    reviewer_model: Annotated[
        list[str] | None, Option(metavar="MODEL", help="The reviewer's model, as provider/name.")
    ] = None,
    reviewer_reasoning_effort: Annotated[
        list[str] | None, Option(metavar="LEVEL", help="How hard the reviewer's model thinks, such as low or high.")
    ] = None,
    max_false_pass: flags.MaxFalsePass = None,
    max_false_fail: flags.MaxFalseFail = None,
    share: Annotated[
        bool, Option("--share", help="Also save the outcome in TASK/validations, so that you can commit it.")
    ] = False,
    jobs_dir: flags.JobsDir = Path("jobs"),
    job: flags.JobName = None,
    junit: ci.JUnit = None,
    markdown: ci.Markdown = None,
    dry_run: flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Test a reviewer, or compare several, on work whose verdict is known."""
    from benchreview.cli.dry_run import print_forecast
    from benchreview.cli.terminal import print_json
    from benchreview.cli.validation_report import print_needs
    from benchreview.jobs.sweep import choose_reviewers
    from benchreview.validation.plan import find_case_sets, make_limits, plan_validation, shipped_case_sets
    from benchreview.validation.resume import validation_folder

    if suite and share:
        raise Refusal("bad_flags", "--share writes into the task's folder, and --suite uses the installed tasks")
    if suite and not cases:
        case_sets = shipped_case_sets(path.name if path else None)
    elif path and not suite:
        case_sets = find_case_sets(path, cases)
    else:
        raise Refusal("no_task", "name a task, or give --suite (without --cases) to use the shipped tasks")
    reviewers = choose_reviewers(reviewer_agent or ["builtin"], reviewer_model or [], reviewer_reasoning_effort or [])
    limits = make_limits(max_false_pass, max_false_fail)
    plan = plan_validation(case_sets, reviewers, flags.make_options(fields), repeats, plant, limits, share)
    if not dry_run:
        execute(plan, lambda: validation_folder(plan, jobs_dir, job), ReportFlags(as_json, None, junit, markdown))
    elif as_json:
        print_json({**dict(plan.forecast()), "needs": plan.needs()})
    else:
        print_forecast(plan.forecast(), as_json=False)
        print_needs(plan.needs())


def execute(plan: "ValidationPlan", get_folder: Callable[[], Path], output: ReportFlags) -> None:
    """Run or resume a validation, print it and exit. `get_folder` is called only once the backend has answered."""
    from benchreview.cli.ci_reports import report_of_validation
    from benchreview.cli.terminal import err, print_json, say
    from benchreview.cli.validation_report import print_progress, print_validation
    from benchreview.sandbox.environment import start_runtime
    from benchreview.store.validation import Validation
    from benchreview.validation.run import run_validation

    cases = sum(len(each.cases) for each in plan.case_sets)
    most = sum(map(plan.most_reviews, plan.case_sets)) * len(plan.reviewers)
    done = count(1)
    out: Path | None = None

    async def main() -> Validation:
        nonlocal out
        async with start_runtime(plan.options) as runtime:
            out = get_folder()
            say(f"Running {cases} case(s), for up to {most} review(s).", console=err)
            return await run_validation(plan, runtime, out, lambda row: print_progress(row, next(done), most))

    validation = run_until_interrupted(main, lambda: f"Go on with: bench resume {out}" if out else "")
    assert out
    if output.as_json:
        print_json(validation)
    else:
        print_validation(validation, out)
    ci.write(report_of_validation(validation), output.junit, output.markdown)
    raise Exit(0 if validation.trusted else 1)
