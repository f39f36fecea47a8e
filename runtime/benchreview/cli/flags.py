"""Flags that several commands share.

A group is a function whose parameters are flags, and which returns fields of `Options`. `with_flags` adds groups to a
command, which gets their fields as its `fields` argument.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

if TYPE_CHECKING:
    from benchreview.task.options import Options

Fields = dict[str, Any]
Command = Callable[..., None]

JobsDir = Annotated[Path, Option(metavar="DIR", help="Where jobs are kept.")]
Json = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]


def with_flags(*groups: Callable[..., Fields]) -> Callable[[Command], Command]:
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


def concurrency(
    concurrency: Annotated[int, Option("-j", "--concurrency", min=1, metavar="N", help="How many run at once.")] = 4,
) -> Fields:
    return {"concurrency": concurrency}


def adjustments(
    concurrency: Annotated[
        int | None, Option("-j", "--concurrency", min=1, metavar="N", help="How many run at once.")
    ] = None,
    reviewer_concurrency: Annotated[int | None, Option(min=1, metavar="N", help="Reviews at once.")] = None,
    reviewer_timeout_sec: Annotated[float | None, Option(metavar="SECONDS", help="The time for one review.")] = None,
) -> Fields:
    """Only what was given, so that a stored job keeps the rest."""
    given = {
        "concurrency": concurrency,
        "reviewer_concurrency": reviewer_concurrency,
        "reviewer_timeout_sec": reviewer_timeout_sec,
    }
    return {name: value for name, value in given.items() if value is not None}


def reviewer(
    reviewer_agent: Annotated[str, Option(metavar="AGENT", help="builtin, script:PATH, claude or codex.")] = "builtin",
    reviewer_model: Annotated[
        str | None, Option(metavar="MODEL", help="The reviewer's model, as provider/name.")
    ] = None,
    reviewer_reasoning_effort: Annotated[
        str | None, Option(metavar="LEVEL", help="Such as low, medium or high.")
    ] = None,
) -> Fields:
    from benchreview.task.options import AgentSpec

    return {"reviewer": AgentSpec.parse(reviewer_agent, reviewer_model, reviewer_reasoning_effort)}


def majority(
    reviews: Annotated[
        int | None, Option(min=1, max=99, metavar="N", help="Let the majority of up to N reviews decide. [default: 1]")
    ] = None,
) -> Fields:
    return {"reviews": reviews} if reviews else {}


MaxFalsePass = Annotated[
    float | None, Option(min=0, max=1, metavar="X", help="A limit on the 95% bound of the false-pass rate, as 0.05.")
]
MaxFalseFail = Annotated[
    float | None, Option(min=0, max=1, metavar="X", help="A limit on the 95% bound of the false-fail rate.")
]


def review_limits(
    reviewer_timeout_sec: Annotated[float, Option(metavar="SECONDS", help="The time for one review.")] = 1800,
    reviewer_concurrency: Annotated[
        int | None, Option(min=1, metavar="N", help="Reviews at once. [default: -j]")
    ] = None,
    reviewer_open_network: Annotated[
        bool, Option("--reviewer-open-network", help="Give reviewers the network.")
    ] = False,
) -> Fields:
    return {
        "reviewer_timeout_sec": reviewer_timeout_sec,
        "reviewer_concurrency": reviewer_concurrency,
        "reviewer_open_network": reviewer_open_network,
    }


def judges(
    judge: Annotated[
        list[str] | None, Option(metavar="AGENT=MODEL", help="Add an advisory judge, or script:PATH. Repeatable.")
    ] = None,
) -> Fields:
    from benchreview.task.options import AgentSpec

    return {"judges": tuple(AgentSpec.from_label(text) for text in dict.fromkeys(judge or []))}
