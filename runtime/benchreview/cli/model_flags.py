"""Flags for which models may be used."""

from typing import Annotated

from typer import Option

from benchreview.cli.flags import Fields


def model_access(
    allow_model: Annotated[
        list[str] | None, Option(metavar="ID", help="Vouch that this model does not search the web. Repeatable.")
    ] = None,
) -> Fields:
    return {"allow_models": allow_model or ()}
