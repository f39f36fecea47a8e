"""`bench capture`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from benchreview.cli import flags, groups
from benchreview.cli.interrupts import run_until_interrupted

if TYPE_CHECKING:
    from benchreview.grade.web import Recording


@flags.with_flags(groups.backend)
def command(
    fields: flags.Fields,
    page: Annotated[Path, Argument(metavar="PAGE", help="An HTML file, or a folder with an index.html.")],
    out: Annotated[Path, Option("-o", "--out", metavar="DIR", help="A new or empty folder for the evidence.")],
    scenario: Annotated[
        str | None,
        Option(
            metavar="NAME_OR_FILE",
            help="The steps to play: keyboard-game, todo-list or a file. [default: explore the page]",
        ),
    ] = None,
    budget: Annotated[int, Option(metavar="N", help="Stop exploring after N steps.")] = 60,
    cdn: Annotated[
        list[str] | None,
        Option(metavar="ADDRESS=PATH", help="Serve the page's requests for this URL from a local file or folder."),
    ] = None,
    clock: Annotated[
        Literal["auto", "real"],
        Option(help="auto advances the page's clock in steps where that is safe. real lets it run."),
    ] = "auto",
    as_json: flags.Json = False,
) -> None:
    """Open a web page in a sealed browser, and record what a judge would see."""
    from benchreview.cli.terminal import print_json
    from benchreview.common import files
    from benchreview.grade.web import Site, WebSettings, capture_page
    from benchreview.grade.web.capture import check_free
    from benchreview.grade.web.scenario import load_scenario
    from benchreview.sandbox import connect

    given = {
        "scenario": scenario and load_scenario(scenario),
        "cdn": dict(item.rpartition("=")[::2] for item in cdn or []),
        "clock": clock,
        "budget": budget,
    }
    settings = files.parse(WebSettings, given, "the flags")
    site, options = Site.on_disk(page, settings.cdn), flags.make_options(fields)
    check_free(out)

    async def main() -> "Recording":
        async with connect(options) as backend:
            return await capture_page(backend, site, settings, out)

    recording = run_until_interrupted(main)
    if as_json:
        print_json(recording)
    else:
        _show(recording, out)


def _show(recording: "Recording", out: Path) -> None:
    from benchreview.cli.terminal import at_most, say, table

    capture = recording.capture
    moving = "moving" if capture.moving else "not moving"
    say(f"{capture.status}, {moving}, {capture.clock} clock", "green" if capture.status == "ok" else "red")
    say(f"{len(recording.interactions)} step(s) were played, and the page raised {len(recording.errors)} error(s).")
    for lines, style in (
        (capture.notes, "yellow"),
        ([f"error ({error.phase}, {error.count}x): {error.message}" for error in recording.errors], "red"),
        ([f"blocked: {address}" for address in capture.blocked_requests], ""),
        ([f"not tried: {item.control}, since {item.why}" for item in capture.not_tried], ""),
    ):
        for line in at_most(lines, 10):
            say(line, style)
    say(f"The evidence is in {out}")
    if recording.interactions:
        say()
        table(["Effect", "Action", "Detail"], ([row.effect, row.action, row.detail] for row in recording.interactions))
