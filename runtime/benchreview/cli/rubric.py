"""`bench rubric draft` and `bench rubric refine`."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Exit, Option

from benchreview.cli import flags, groups
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.cli.parsing import BenchCommand, command_group

if TYPE_CHECKING:
    from benchreview.sandbox.environment import Runtime
    from benchreview.task.options import Options

Report = TypeVar("Report")
Model = Annotated[str, Option("-m", "--model", metavar="MODEL", help="The model that writes, as provider/name.")]
_SHARED = groups.concurrency, groups.review_limits, groups.models

command = command_group("Have a model write a rubric, or improve one.")


@command.command(cls=BenchCommand)
@flags.with_flags(*groups.TASK, groups.hosts, *_SHARED, groups.backend)
def draft(
    fields: flags.Fields,
    path: flags.Tasks,
    model: Model,
    jobs_dir: flags.JobsDir = Path("jobs"),
    dry_run: flags.DryRun = False,
    as_json: flags.Json = False,
) -> None:
    """Draft criteria for what the test cannot see, for each task that has an oracle and no rubric."""
    from benchreview.authoring import rubrics_draft
    from benchreview.cli.dry_run import print_forecast
    from benchreview.cli.terminal import say
    from benchreview.common.concurrency import side_by_side
    from benchreview.grade.review import check_reviewer
    from benchreview.jobs.forecast import Batch, forecast
    from benchreview.task.options import AgentSpec
    from benchreview.validation.plan import fit_tasks

    spec = AgentSpec(name="builtin", model=model)
    options = flags.make_options(fields, agent=AgentSpec(name="oracle"), reviewer=spec)
    tasks = fit_tasks(path, options, rubrics_draft.obstacle)
    check_reviewer(spec, options)
    if dry_run:
        return print_forecast(forecast(options, [Batch(task, 1, agent=spec) for task in tasks]), as_json=as_json)

    async def work(runtime: "Runtime", out: Path) -> list[rubrics_draft.Drafted]:
        return await side_by_side(lambda task: rubrics_draft.draft(runtime, task, spec, out), tasks)

    def show(found: rubrics_draft.Drafted) -> None:
        if not found.rubric:
            say(f"{found.task}: no rubric was written: {found.error}", "red")
            return
        say(f"{found.task}: wrote {found.file}. Read it, and test it with bench validate.", "bold")
        for criterion in found.rubric.criteria:
            say(f"{criterion.name}{' (blocker)' if criterion.blocker else ''}: {criterion.guidance}", indent=2)

    drafts = _run(options, jobs_dir, work, show, as_json=as_json)
    raise Exit(int(any(found.error for found in drafts)))


@command.command(cls=BenchCommand)
@flags.with_flags(*_SHARED)
def refine(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="VALIDATION", help="The name or folder of a finished bench validate.")],
    model: Model,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
) -> None:
    """Propose new guidance from half of a validation's misses, and measure it on the other cases."""
    from benchreview.authoring import rubrics_refine
    from benchreview.cli.terminal import say, table
    from benchreview.grade.review import check_reviewer
    from benchreview.store import locate
    from benchreview.task.options import AgentSpec

    job, spec = locate(path, jobs_dir), AgentSpec(name="builtin", model=model)
    plan, old = rubrics_refine.plan_refining(job, fields)
    check_reviewer(spec, plan.options)

    async def work(runtime: "Runtime", out: Path) -> list[rubrics_refine.Refined]:
        return [await rubrics_refine.refine(runtime, plan, each, old, spec, job, out) for each in plan.case_sets]

    def show(found: rubrics_refine.Refined) -> None:
        say(f"{found.task}: the model saw {len(found.shown)} case(s). On the {len(found.held_out)} other(s):", "bold")
        rows = ([name, *map(str, tally.values())] for name, tally in (("old", found.old), ("new", found.new)))
        table(("Guidance", "Reviews", "False passes", "False fails", "Unscored"), rows)
        say(f"To use the new guidance, copy {found.file} over your rubric, and validate again.")

    _run(plan.options, jobs_dir, work, show, as_json=as_json)


def _run(
    options: "Options",
    jobs_dir: Path,
    work: Callable[["Runtime", Path], Awaitable[Sequence[Report]]],
    show: Callable[[Report], None],
    *,
    as_json: bool,
) -> Sequence[Report]:
    from benchreview.cli.terminal import print_json, say, spending
    from benchreview.jobs.plan import new_folder
    from benchreview.sandbox.environment import start_runtime
    from benchreview.store.usage import spent_in

    async def main() -> tuple[Path, Sequence[Report]]:
        async with start_runtime(options) as runtime:
            out = new_folder(jobs_dir, None, "rubric-")
            return out, await work(runtime, out)

    out, reports = run_until_interrupted(main)
    usage = spent_in(out.rglob("calls.jsonl"))
    if as_json:
        print_json({"tasks": reports, "usage": usage})
        return reports
    for report in reports:
        show(report)
    say(f"Cost: {spending(usage)}. The model's steps are in {out}.")
    return reports
