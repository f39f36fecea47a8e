"""Flags for where sandboxes run."""

from typing import Annotated, Literal

from typer import Option

from benchreview.cli.flags import Fields


def backend(sandbox: Annotated[Literal["docker"], Option(help="Where sandboxes run.")] = "docker") -> Fields:
    return {"sandbox": sandbox}
