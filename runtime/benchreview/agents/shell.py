"""The variables that an image's ~/.bashrc sets. SWE-bench's images activate their Python there."""

from benchreview.agents.base import Assignment
from benchreview.sandbox.base import shell_source

_OF_ONE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "LINES", "COLUMNS")


async def activate(work: Assignment) -> None:
    """Read once, so that no command pays for the file or shows what it prints. A reviewer runs none of it."""
    if work.submission:
        return
    said = await work.exec(shell_source("activated.sh"), timeout=30, merge=False)
    plain, _, interactive = (part.split("\0") for part in said.stdout.partition("\0\0"))
    changed = dict(entry.split("=", 1) for entry in interactive if "=" in entry and entry not in plain)
    work.env = {**work.env, **{name: value for name, value in changed.items() if name not in _OF_ONE_SHELL}}
