"""`bench clean`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags
from benchreview.common.errors import Refusal

if TYPE_CHECKING:
    from benchreview.jobs.clean import Removable

KINDS = ("images", "volumes", "caches")
MAX_ROWS = 10


def command(
    kinds: Annotated[
        list[str] | None, Argument(metavar="KIND", help="images, volumes or caches. [default: all three]")
    ] = None,
    yes: Annotated[bool, Option("-y", "--yes", help="Remove them. Without this, they are only listed.")] = False,
    as_json: flags.Json = False,
) -> None:
    """List or remove the images, volumes and caches that benchreview made."""

    from benchreview.cli.terminal import print_json
    from benchreview.jobs.clean import in_cache, on_engine, remove
    from benchreview.sandbox.docker.engine import Engine

    wanted = list(dict.fromkeys(kinds or KINDS))
    if other := next((kind for kind in wanted if kind not in KINDS), None):
        raise Refusal("bad_flags", f"{other}: choose from {', '.join(KINDS)}. Jobs are never removed.")
    engine = None if wanted == ["caches"] else Engine()
    found = [*(on_engine(engine) if engine else ()), *in_cache()]
    items = sorted((item for item in found if item.kind in wanted), key=lambda item: -item.bytes)
    if yes:
        for item in items:
            remove(item, engine)
    if as_json:
        print_json(items)
    else:
        _show(items, yes=yes)
    raise Exit(int(yes and any(item.kept_because not in (None, "in use") for item in items)))


def _show(items: "list[Removable]", *, yes: bool) -> None:
    from rich.filesize import decimal

    from benchreview.cli.terminal import at_most, say, section

    def amount(some: "list[Removable]") -> str:
        return f"{len(some)}, {decimal(sum(item.bytes for item in some))}"

    if yes:
        say(f"Removed {amount([item for item in items if item.removed])}.", "bold")
    else:
        say(f"Found {amount(items)}. Nothing was removed. To remove them, add --yes.", "bold")
    section("Kept", [f"{item.name}: {item.kept_because}" for item in items if item.kept_because])
    for kind in KINDS:
        some = [item for item in items if item.kind == kind and not item.kept_because]
        lines = [f"{decimal(item.bytes):>9}  {item.name}" for item in some]
        section(f"{kind.capitalize()}: {amount(some)}", at_most(lines, MAX_ROWS))
