"""The `bench` command. Each command has a module, which imports what is slow only when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
from importlib import import_module
from typing import Any, TextIO

import typer

from benchreview import __version__
from benchreview.cli.parsing import BenchCommand, Commands
from benchreview.common.errors import Refusal, explain

COMMANDS = {
    "Run agents": ("run", "resume"),
    "Grade work that exists": ("review", "import_", "regrade", "overrule", "capture"),
    "Read results": ("results", "view", "stability", "export"),
    "Test the reviewer": ("rubric", "validate", "cases", "agree", "scores"),
    "Write tasks": ("init", "check", "shell"),
    "Check and clean this machine": ("doctor", "clean"),
}
"""Under each heading of `bench --help`, the modules whose `command` is listed there."""


def _version(wanted: bool) -> None:
    if wanted:
        print(f"benchreview {__version__}")
        raise typer.Exit


def _top(
    version: bool = typer.Option(False, "--version", callback=_version, is_eager=True, help="Show the version."),
) -> None:
    """Grade AI agents' work with a test and a sealed, validated reviewer."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True  # a command uses a third of the models that it imports


class _Pipe(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _ignoring_closed_pipes(stream: TextIO) -> TextIO:
    """So that a job keeps running after `bench run | head` has closed the pipe."""
    raw = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(raw, encoding="utf-8", errors="backslashreplace", line_buffering=True)


def make_app(wanted: str = "") -> typer.Typer:
    """If `wanted` names a command, the app has only that one, which is quicker to build."""
    app = typer.Typer(
        cls=Commands,
        callback=_top,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    headings = {name: heading for heading, names in COMMANDS.items() for name in names}
    for name in [wanted] if wanted in headings else headings:
        command = import_module(f"{__name__}.{name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=headings[name])
        else:
            app.command(name.rstrip("_"), cls=BenchCommand, rich_help_panel=headings[name])(command)
    return app


def main() -> None:
    if sys.platform == "win32":
        sys.exit("error: benchreview does not run on Windows itself. Install and run it in WSL 2.")
    # Imports create a million long-lived objects. Garbage-collecting among them would cost a fifth of a short run.
    gc.set_threshold(500_000)
    sys.setswitchinterval(0.0005)  # or a thread that imports or hashes delays each step of the others by 5 ms
    atexit.register(gc.freeze)
    sys.stdout, sys.stderr = map(_ignoring_closed_pipes, (sys.stdout, sys.stderr))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell starts background jobs with it ignored
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        make_app(*sys.argv[1:2])()
    except Exception as error:
        if os.environ.get("BENCHREVIEW_DEBUG"):
            raise
        from benchreview.cli.terminal import plain

        named = explain(error)
        print(f"error: {plain(named.message)}", file=sys.stderr)
        sys.exit(2 if isinstance(named, Refusal) else 1)
