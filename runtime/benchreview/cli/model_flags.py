"""Flags for which models may be used, and for how much."""

from typing import Annotated

from typer import Option

from benchreview.cli.flags import Fields

DryRun = Annotated[bool, Option("--dry-run", help="Show the plan and an estimate of its cost. Run and spend nothing.")]


def model_access(
    allow_model: Annotated[
        list[str] | None, Option(metavar="ID", help="Vouch that this model does not search the web. Repeatable.")
    ] = None,
    max_cost_usd: Annotated[
        float | None, Option(metavar="DOLLARS", help="Stop calling models once the whole job has cost this.")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(min=1, metavar="N", help="Stop calling models once the whole job has used this many.")
    ] = None,
    price: Annotated[
        list[str] | None,
        Option(metavar="MODEL=IN,OUT", help="A model's price, in dollars a million tokens. Repeatable."),
    ] = None,
) -> Fields:
    """Only what was given, so that a resumed job keeps the rest."""
    from benchreview.gateway.prices import Prices

    Prices(price or ())  # refuses a malformed one
    fields = {"allow_models": allow_model, "max_cost_usd": max_cost_usd, "max_tokens": max_tokens, "prices": price}
    return {name: value for name, value in fields.items() if value not in (None, [])}
