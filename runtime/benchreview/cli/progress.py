"""Live progress on standard error: a line for each finished trial and, on a terminal, a table of those under way."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from benchreview.cli.terminal import STYLES, err, number, plain, say
from benchreview.jobs.run import ProgressListener
from benchreview.store import TrialDir
from benchreview.store.activity import Activity
from benchreview.store.records import TrialResult
from benchreview.store.usage import Usage


@dataclass
class RunningTrial:
    activity: Activity | None
    phase: str = ""
    started: float = field(default_factory=time.monotonic)

    @property
    def usage(self) -> Usage:
        return self.activity.usage if self.activity else Usage()

    def cells(self) -> list[str]:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        return [self.phase, f"{minutes}:{seconds:02}", _cost(self.usage), self.activity.action if self.activity else ""]


def _cost(usage: Usage) -> str:
    if usage.cost_usd is None:
        return f"{usage.total_tokens:,} tokens"
    return f"${usage.cost_usd:.4f}" if usage.total_tokens else "-"


class Progress(ProgressListener):
    def __init__(self) -> None:
        self._total = self._done = 0
        self._spent = Usage()
        self._folder: Path | None = None
        self._running: dict[str, RunningTrial] = {}
        self._live = Live(
            console=err, get_renderable=self._render, transient=True, refresh_per_second=2, redirect_stdout=False
        )

    def __enter__(self) -> Self:
        if err.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def start(self, total: int, folder: Path | None = None) -> None:
        self._total, self._folder = total, folder

    def phase(self, trial_name: str, phase: str) -> None:
        new = RunningTrial(Activity(TrialDir(self._folder / trial_name)) if self._folder else None)
        self._running.setdefault(trial_name, new).phase = phase

    def finish(self, result: TrialResult) -> None:
        self._done += 1
        self._running.pop(result.trial_name, None)
        self._spent = Usage.sum([self._spent, *result.usage.values()])
        detail = result.unscored.code if result.unscored else number(result.reward)
        say(
            f"[{self._done}/{self._total}] {result.trial_name} {result.status} ({detail})",
            STYLES[result.status],
            console=err,
        )

    def _render(self) -> Group:
        """Called from the display's own thread."""
        running = list(self._running.items())
        grid = Table(box=None, pad_edge=False, header_style="bold", expand=True, show_header=bool(running))
        for header in ("Trial", "Phase", "Time", "Cost"):
            grid.add_column(header, no_wrap=True, max_width=40)
        grid.add_column("Last action", no_wrap=True, ratio=1)
        for activity in filter(None, (trial.activity for _, trial in running)):
            activity.refresh()
        for name, trial in running[: max(1, err.height - 4)]:
            grid.add_row(*(Text(plain(cell)) for cell in (name, *trial.cells())))
        spent = Usage.sum([self._spent, *(trial.usage for _, trial in running)])
        cost = f", {_cost(spent)} so far" if spent.total_tokens else ""
        return Group(grid, Text(f"{self._done} of {self._total} done, {len(running)} running{cost}", style="dim"))
