"""Live progress on standard error: a line for each finished trial and, on a terminal, what is under way."""

from collections import Counter
from typing import Self

from rich.text import Text

from benchreview.cli.terminal import STYLES, err, number, say
from benchreview.jobs import Watcher
from benchreview.store.records import TrialResult


class Progress(Watcher):
    def __init__(self) -> None:
        self._total = self._done = 0
        self._phases: dict[str, str] = {}
        self._status = err.status("starting")

    def __enter__(self) -> Self:
        if err.is_terminal:
            self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def start(self, total: int) -> None:
        self._total = total

    def phase(self, trial_name: str, phase: str) -> None:
        self._phases[trial_name] = phase
        self._show()

    def finish(self, result: TrialResult) -> None:
        self._done += 1
        self._phases.pop(result.trial_name, None)
        detail = result.unscored.code if result.unscored else number(result.rewards.reward if result.rewards else None)
        say(
            f"[{self._done}/{self._total}] {result.trial_name} {result.status} ({detail})",
            STYLES[result.status],
            console=err,
        )
        self._show()

    def _show(self) -> None:
        if err.is_terminal:
            busy = "".join(f", {count} in {phase}" for phase, count in Counter(self._phases.values()).items())
            self._status.update(Text(f"{self._done} of {self._total} done{busy}"))
