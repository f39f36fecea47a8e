"""Live progress on standard error: a line for each finished trial and, on a terminal, a table of those under way."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from benchreview.cli.terminal import STYLES, err, number, plain, say
from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs import Watcher
from benchreview.store import TrialDir
from benchreview.store.records import TrialResult
from benchreview.store.usage import Usage
from benchreview.task.trajectory import Trajectory, as_text


@dataclass
class Running:
    """A trial that is under way. What it does and costs is read from its folder, whenever that has changed."""

    folder: TrialDir | None
    phase: str = ""
    action: str = ""
    usage: Usage = field(default_factory=Usage)
    started: float = field(default_factory=time.monotonic)
    _seen: object = None

    def look(self) -> None:
        if not (folder := self.folder):
            return
        with suppress(OSError, Refusal):  # a file may be replaced while we look
            paths = (folder.trajectory, *folder.path.glob("reviews/*/runtime/trajectory.json"))
            times = {path: path.stat().st_mtime_ns for path in paths if path.exists()}
            if (state := (times, [path.stat().st_size for path in folder.ledgers() if path.exists()])) != self._seen:
                self._seen, self.usage = state, Usage.sum(call.usage for call in folder.calls())
                if times:
                    self.action = _last_action(files.read_model(Trajectory, max(times, key=lambda path: times[path])))

    def cells(self) -> list[str]:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        return [self.phase, f"{minutes}:{seconds:02}", _cost(self.usage), self.action]


def _last_action(trajectory: Trajectory) -> str:
    step = next((step for step in reversed(trajectory.steps) if step.source == "agent"), None)
    if not step:
        return ""
    calls = [str(call.arguments.get("command") or call.function_name) for call in step.tool_calls or []]
    return " ".join((calls[-1] if calls else as_text(step.message))[:300].split())


def _cost(usage: Usage) -> str:
    if usage.cost_usd is None:
        return f"{usage.total_tokens:,} tokens"
    return f"${usage.cost_usd:.4f}" if usage.total_tokens else "-"


class Progress(Watcher):
    def __init__(self) -> None:
        self._total = self._done = 0
        self._spent = Usage()
        self._folder: Path | None = None
        self._running: dict[str, Running] = {}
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
        new = Running(TrialDir(self._folder / trial_name) if self._folder else None)
        self._running.setdefault(trial_name, new).phase = phase

    def finish(self, result: TrialResult) -> None:
        self._done += 1
        self._running.pop(result.trial_name, None)
        self._spent = Usage.sum([self._spent, *result.usage.values()])
        detail = result.unscored.code if result.unscored else number(result.rewards.reward if result.rewards else None)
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
        for _, trial in running:
            trial.look()
        for name, trial in running[: max(1, err.height - 4)]:
            grid.add_row(*(Text(plain(cell)) for cell in (name, *trial.cells())))
        spent = Usage.sum([self._spent, *(trial.usage for _, trial in running)])
        cost = f", {_cost(spent)} so far" if spent.total_tokens else ""
        return Group(grid, Text(f"{self._done} of {self._total} done, {len(running)} running{cost}", style="dim"))
