"""Single flags that several commands share, and the decorator that adds the groups of groups.py to a command."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from benchreview.task.options import Options

Fields = dict[str, Any]
Command = Callable[..., None]

Tasks = Annotated[Path, Argument(metavar="TASK", help="A task, or a folder of tasks.")]
Cases = Annotated[Path | None, Option(metavar="DIR", help="The folder that holds cases.toml. [default: TASK/cases]")]
JobsDir = Annotated[Path, Option(metavar="DIR", help="The folder where jobs are kept.")]
JobName = Annotated[str | None, Option(metavar="NAME", help="A name for the new job. [default: the date and time]")]
Include = Annotated[list[str] | None, Option(metavar="GLOB", help="Take only the tasks whose name matches.")]
Exclude = Annotated[list[str] | None, Option(metavar="GLOB", help="Skip the tasks whose name matches.")]
NoReview = Annotated[bool, Option("--no-review", help="Score by the test alone.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would run and estimate its cost, then stop.")]
Json = Annotated[bool, Option("--json", help="Print JSON in place of text.")]

_BOUND = "Trust a reviewer only if the 95% upper bound on its {} rate is at most X, such as 0.05."
MaxFalsePass = Annotated[float | None, Option(min=0, max=1, metavar="X", help=_BOUND.format("false-pass"))]
MaxFalseFail = Annotated[float | None, Option(min=0, max=1, metavar="X", help=_BOUND.format("false-fail"))]


def with_flags(*groups: Callable[..., Fields]) -> Callable[[Command], Command]:
    """Add each group's flags to a command. The command gets what the groups return as its `fields` argument."""

    def decorate(command: Command) -> Command:
        flags = {group: inspect.signature(group).parameters for group in groups}

        @wraps(command)
        def wrapper(**given: Any) -> None:
            fields: Fields = {}
            for group, names in flags.items():
                fields |= group(**{name: given.pop(name) for name in names})
            command(fields=fields, **given)

        own = [item for item in inspect.signature(command).parameters.values() if item.name != "fields"]
        parameters = [*own, *(item for group in flags.values() for item in group.values())]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {item.name: item.annotation for item in parameters}
        return wrapper

    return decorate


def make_options(fields: Fields, **more: Any) -> "Options":
    from benchreview.common import files
    from benchreview.task.options import Options

    return files.parse(Options, fields | more, "the flags")
