"""`bench check`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, model_flags, sandbox_flags, task_flags


@flags.with_flags(flags.concurrency, task_flags.task_access, model_flags.model_access, sandbox_flags.backend)
def command(
    fields: flags.Fields,
    path: Annotated[Path, Argument(metavar="TASK_OR_FOLDER")],
    cases: Annotated[
        Path | None, Option(metavar="DIR", help="The folder that holds cases.toml. [default: TASK/cases]")
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Lint a task and run its controls: the oracle must pass, and nop must fail."""
    import anyio

    from benchreview.authoring.check import check_tasks
    from benchreview.cli.terminal import err, say, table

    try:
        found = anyio.run(check_tasks, path, flags.make_options(fields), cases)
    except KeyboardInterrupt:
        say("Interrupted.", console=err)
        raise Exit(130) from None
    sound = sum(checked.ok for checked in found)
    if as_json:
        print(json.dumps({"ok": sound == len(found), "tasks": [checked.model_dump() for checked in found]}, indent=2))
    else:
        rows = [
            [
                checked.task,
                "refused" if checked.refused else "ok" if checked.ok else "not ok",
                *(cell or "-" for cell in (checked.oracle, checked.nop, checked.isolation)),
                str(checked.cases),
            ]
            for checked in found
        ]
        table(("Task", "Check", "oracle (must pass)", "nop (must fail)", "Test isolation", "Cases"), rows)
        for checked in (checked for checked in found if checked.problems or checked.warnings):
            say()
            say(checked.task, "bold")
            for problem in checked.problems:
                say(f"Problem: {problem}", "red", indent=2)
            for warning in checked.warnings:
                say(f"Warning: {warning}", "yellow", indent=2)
        say()
        say(f"{sound} of {len(found)} task(s) passed the check.", "bold")
    raise Exit(0 if sound == len(found) else 1)
