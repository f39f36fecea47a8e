"""`bench check`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

from typer import Exit, Option

from benchreview.cli import ci, flags, groups
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.common.errors import Refusal

if TYPE_CHECKING:
    from benchreview.authoring.audit.run import AuditPlan
    from benchreview.authoring.static import Inspected
    from benchreview.store.audit import AuditedTask


@flags.with_flags(groups.concurrency, *groups.TASK, groups.hosts, groups.models, groups.backend)
def command(
    fields: flags.Fields,
    path: flags.Tasks,
    model: Annotated[
        str | None,
        Option("-m", "--model", metavar="MODEL", help="Also have this model solve each task and attack its test."),
    ] = None,
    static: Annotated[
        bool,
        Option("--static", help="Only read the files, and say whether each task can run and which flags it needs."),
    ] = False,
    quick: Annotated[bool, Option("--quick", help="Only run the oracle and nop, once each.")] = False,
    no_forgeries: Annotated[
        bool, Option("--no-forgeries", help="Skip the forgeries, which change no verdict.")
    ] = False,
    again: Annotated[bool, Option("--again", help="Also audit the tasks that have not changed.")] = False,
    include: flags.Include = None,
    exclude: flags.Exclude = None,
    cases: flags.Cases = None,
    job: Annotated[str | None, Option(metavar="NAME", help="The audit's name. [default: audit-FOLDER]")] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    dry_run: flags.DryRun = False,
    junit: ci.JUnit = None,
    markdown: ci.Markdown = None,
    as_json: flags.Json = False,
) -> None:
    """Audit tasks: find flaky and weak tests, leaked answers and wrong paths, each with a proof."""
    if static and (model or junit or markdown or include or exclude):
        raise Refusal("bad_flags", "--static only reads files: no -m, --junit, --markdown, --include or --exclude")
    if static:
        _inspect(path, fields, cases, as_json=as_json)

    from benchreview.authoring.audit.run import audit_folder, plan_audit, stored_path
    from benchreview.cli.dry_run import print_forecast
    from benchreview.store.audit import AuditRecord, Depth
    from benchreview.task.options import AgentSpec

    if quick and model:
        raise Refusal("bad_flags", "--quick runs only the oracle and nop, so it takes no -m")
    folder = audit_folder(path, jobs_dir, job)
    depth: Depth = "probes" if no_forgeries else "forgeries"
    record = AuditRecord(
        source=stored_path(folder, path),
        cases=stored_path(folder, cases) if cases else None,
        options=flags.make_options(fields, agent=AgentSpec(name="builtin" if model else "oracle", model=model)),
        depth="controls" if quick else depth,
        include=include or [],
        exclude=exclude or [],
    )
    plan = plan_audit(folder, record, again=again)
    if dry_run:
        print_forecast(plan.forecast(), as_json=as_json)
    else:
        execute(plan, junit, markdown, as_json=as_json)


def execute(plan: "AuditPlan", junit: Path | None, markdown: Path | None, *, as_json: bool) -> NoReturn:
    from benchreview.authoring.audit.run import run_audit
    from benchreview.cli.audit_report import STYLES, show_audit
    from benchreview.cli.terminal import err, say

    done = [found for name, found in plan.found.items() if name not in plan.to_run]
    if unchanged := sum(not found.refused for found in done):
        say(f"{unchanged} task(s) have not changed since their last audit. --again repeats them.", "dim", console=err)

    def on_task(found: "AuditedTask") -> None:
        done.append(found)
        line = f"[{len(done)}/{len(plan.found)}] {found.task} {found.verdict} ({found.seconds:g} s)"
        say(line, STYLES[found.verdict], console=err)

    audit = run_until_interrupted(
        lambda: run_audit(plan, on_task),
        lambda: "The findings so far are stored. To go on, run the same command again.",
    )
    show_audit(audit, junit, markdown, as_json=as_json)
    raise Exit(0 if all(task.ok for task in audit.tasks) else 1)


def _inspect(path: Path, fields: flags.Fields, cases: Path | None, *, as_json: bool) -> NoReturn:
    from benchreview.authoring.static import inspect_tasks
    from benchreview.cli.terminal import print_json

    inspected = inspect_tasks(path, fields["skills_dir"], cases)
    if len(inspected) == 1 and inspected[0].refused:
        raise Refusal("bad_task", inspected[0].refused)
    ok = all(task.runs for task in inspected)
    if as_json:
        print_json({"ok": ok, "tasks": inspected})
    else:
        _print_inspected(inspected)
    raise Exit(0 if ok else 1)


def _print_inspected(found: "list[Inspected]") -> None:
    from benchreview.cli.terminal import say, table

    say(f"{sum(task.runs for task in found)} of {len(found)} task(s) can run.", "bold")
    say()
    names = Counter(task.task for task in found)
    rows = []
    for task in sorted(found, key=lambda task: task.runs):
        name = task.task if names[task.task] == 1 else task.path
        rows.append([name, "runs" if task.runs else "refused", task.refused or " ".join(task.flags) or "-"])
    table(("Task", "Check", "Flags that it needs, or why it is refused"), rows)
    say()
    for note, count in Counter(note for task in found for note in task.notes).most_common():
        say(f"{count} task(s): {note}" if len(found) > 1 else note)
