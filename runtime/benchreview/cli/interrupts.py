"""What every command does on Ctrl-C."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from typer import Exit

T = TypeVar("T")


def run_until_interrupted(main: Callable[[], Awaitable[T]], advice: Callable[[], str] = str) -> T:
    """`advice` says what was kept, and how to go on."""
    import anyio

    from benchreview.cli.terminal import err, say

    try:
        return anyio.run(main)
    except KeyboardInterrupt:
        say(f"Interrupted. {advice()}".strip(), console=err)
        raise Exit(130) from None
