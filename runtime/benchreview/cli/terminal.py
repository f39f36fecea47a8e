"""Printing. Whatever a task, an agent or a reviewer wrote reaches the terminal as plain text."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Sequence

from pydantic_core import to_json
from rich.console import Console
from rich.table import Table
from rich.text import Text

from benchreview.common.text import one_line as one_line
from benchreview.store.usage import Usage

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _console(*, stderr: bool) -> Console:
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else 200
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True, width=width)


out, err = _console(stderr=False), _console(stderr=True)

STYLES = {"passed": "green", "failed": "red", "unscored": "yellow"}


def plain(text: str) -> str:
    """Makes escape sequences and direction overrides visible, so that the terminal does not obey them."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def print_json(value: object) -> None:
    """`value` may hold models, dataclasses and paths. What a terminal would obey is written as an escape."""
    text = to_json(value, indent=2, inf_nan_mode="null").decode()
    print(_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text))


def say(text: str = "", style: str = "", *, console: Console = out, indent: int = 0) -> None:
    """Lines after the first are indented further, so that quoted text cannot pose as a line of ours."""
    console.print(Text(" " * indent + plain(text).replace("\n", "\n" + " " * (indent + 4)), style=style))


def section(title: str, lines: Iterable[str]) -> None:
    """Prints nothing if there are no lines."""
    for index, line in enumerate(lines):
        if index == 0:
            heading(title)
        say(line, indent=2)


def say_next(*commands: str) -> None:
    for index, command in enumerate(commands):
        if index == 0:
            say()
        say(f"{'  or' if index else 'Next'}: {command}", "bold")


def at_most(lines: Sequence[str], most: int) -> list[str]:
    return [*lines[:most], f"and {len(lines) - most:,} more"] if len(lines) > most else list(lines)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(Text(plain(header)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(plain(cell), style=STYLES.get(cell, "")) for cell in row))
    out.print(grid, soft_wrap=False)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def number(value: float | None) -> str:
    return "-" if value is None else str(round(float(value), 3))


def spending(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    cached = f" ({usage.cache_read_tokens:,} read from cache)" if usage.cache_read_tokens else ""
    return f"{'about ' if usage.estimated else ''}{usage.total_tokens:,} tokens{cached}, {cost}"


class _ToStandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(self.format(record), "yellow" if record.levelno >= logging.WARNING else "dim", console=err)


_log = logging.getLogger("benchreview")
_log.addHandler(_ToStandardError())
_log.setLevel(logging.DEBUG if os.environ.get("BENCHREVIEW_DEBUG") else logging.INFO)
