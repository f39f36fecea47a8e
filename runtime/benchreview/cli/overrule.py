"""`bench overrule`."""

import getpass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from benchreview.cli import flags
from benchreview.common.errors import Refusal


def command(
    path: Annotated[Path, Argument(metavar="JOB/TRIAL", help="The trial to rule on.")],
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="CRITERION=VALUE", help="Your value for a criterion, such as tampering=pass."),
    ] = None,
    why: Annotated[
        str, Option(metavar="TEXT", help="Your reason, which is stored with the ruling. --set requires it.")
    ] = "",
    undo: Annotated[bool, Option("--undo", help="Withdraw the latest ruling.")] = False,
    by: Annotated[
        str | None, Option(metavar="NAME", help="The name to store with the ruling. [default: your login]")
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
) -> None:
    """Replace the reviewer's verdict on a trial with your own."""
    from benchreview.cli.terminal import print_json, say
    from benchreview.jobs.overrule import overrule, withdraw
    from benchreview.store import locate
    from benchreview.store.records import PastOutcome

    if bool(settings) == undo:
        raise Refusal("bad_flags", "give either --set CRITERION=VALUE or --undo")
    path = locate(path, jobs_dir)
    who = (by or "").strip() or getpass.getuser()
    before, after = overrule(path, settings, who, why) if settings else withdraw(path, who, why)
    if as_json:
        print_json(after)
        return
    old, new = PastOutcome.of(before, ""), PastOutcome.of(after, "")
    say(f"{after.trial_name}: " + (f"still {new}" if old.same_as(new) else f"{old} -> {new}"), "bold")
    if settings and after.scoring and after.scoring.tests_pass is False:
        say("Its test failed, and no ruling changes that. If the test is wrong, mend it and use bench regrade.")
