"""`bench doctor`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from benchreview.cli import flags, groups

if TYPE_CHECKING:
    from benchreview.authoring.doctor import Diagnosis


@flags.with_flags(groups.backend, groups.models)
def command(
    fields: flags.Fields,
    models: Annotated[
        list[str] | None,
        Option("-m", "--model", metavar="MODEL", help="Try this model with a few cheap calls."),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """Check that trials can run here, and list the model providers that are set up."""
    import anyio

    from benchreview.authoring.doctor import diagnose
    from benchreview.cli.terminal import print_json

    options = flags.make_options(fields)
    found = anyio.run(diagnose, options)
    for model in dict.fromkeys(models or ()):
        from benchreview.authoring.model_check import check_model  # slow to import

        found.models.append(anyio.run(check_model, model, options))
    if as_json:
        print_json(found)
    else:
        _show(found)
    raise Exit(0 if found.ready and all(tried.works for tried in found.models) else 1)


def _show(found: "Diagnosis") -> None:
    from benchreview.cli.terminal import say, say_next, spending, table

    for tried in found.models:
        say(f"{tried.model} {tried.outcome}. Spent: {spending(tried.usage)}.", "bold")
    if found.ready:
        say("Trials can run here.", "green")
    else:
        say("Trials cannot run here.", "red")
    if not found.models and not any(item.state == "ok" for item in found.providers):
        say("No provider is configured. The oracle and scripts need none.")
    if found.ready and all(tried.works for tried in found.models):
        say_next("bench init my-task")
    parts = {"Machine": found.machine, "Provider": found.providers} | {each.model: each.checks for each in found.models}
    failed_first = sorted(parts.items(), key=lambda part: all(item.state != "failed" for item in part[1]))
    for title, items in failed_first:
        say()
        table((title, "State", "Detail"), ([item.name, item.state, item.detail] for item in items))
