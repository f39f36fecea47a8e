"""Adding to a trial's facts, and keeping result.json in step with them."""

import secrets

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store import facts
from benchreview.store.facts import Fact, FactLine, Grading
from benchreview.store.journal import Journal
from benchreview.store.layout import TrialDir
from benchreview.store.records import TrialResult
from benchreview.store.state import State
from benchreview.store.upgrade import first_grading

_COSTLY = (facts.Worked, facts.Tested, facts.Failed, facts.Overruled, facts.Withdrawn, facts.Ended)
"""These are synced, so that they survive a power loss. A review needs no sync: its report has had one."""


def read_facts(folder: TrialDir) -> tuple[list[Fact], bool]:
    """The trial's facts, and whether its facts.jsonl holds just these.

    For a trial of format 1, its result becomes the only fact. The same happens if facts.jsonl has fewer lines than
    result.json was derived from. Raises `Refusal` if nothing can be read.
    """
    lines, damage = Journal(folder.facts, FactLine).read(until_damage=True)
    found = [line.root for line in lines] if lines and isinstance(lines[0].root, facts.Opened) else []
    if found and not damage and isinstance(found[-1], facts.Ended | facts.Overruled | facts.Withdrawn):
        return found, True
    try:
        paths = (folder.result,) if found else (folder.progress, folder.result)
        result = next((files.read_model(TrialResult, path) for path in paths if path.exists()), None)
    except Refusal:
        if not found:
            raise
        result = None
    if result and (not found or result.facts > len(found)):
        return [facts.Opened(result=result)], False
    if damage and not found:
        raise Refusal("bad_file", damage[0])
    return found, not damage


class TrialLog:
    """Hold the job's lock while using one."""

    def __init__(self, folder: TrialDir, new: TrialResult | None = None) -> None:
        """`new` is the trial, if its folder holds none yet. Nothing is written until a fact is added."""
        self.folder, self._journal = folder, Journal(folder.facts, FactLine)
        found, self._sound = read_facts(folder)
        self.is_new = not found
        if self.is_new:
            if not new:
                raise Refusal("no_trial", f"{folder.path}: the trial has not started")
            found, self._sound = [facts.Opened(result=new)], False
        self._stored = len(found) if self._sound else 0
        """How many of the facts are in the file."""
        self._set(found)

    def _set(self, history: list[Fact]) -> None:
        self._history = history
        self.state = State.of(history)

    def restart(self, result: TrialResult, *known: Fact) -> None:
        """Set the facts so far aside, since they are about other work."""
        self._stored, self._sound = 0, False
        self._set([facts.Opened(result=result), *known])

    def assume(self, *new: Fact) -> None:
        """Take facts into the state. They are written only if another is added."""
        self._set([*self._history, *new])

    def assume_grading(self, first: Grading) -> None:
        """For a trial that may have no grading yet."""
        if not self.state.grading:
            self.assume(*first_grading(self.state.known, self.folder.reports(), first))

    def add(self, *new: Fact) -> None:
        if not self._sound and self.folder.facts.exists():
            self.folder.facts.rename(self.folder.facts.with_name(f"facts-set-aside-{secrets.token_hex(4)}.jsonl"))
        self._sound = True
        unwritten = [*self._history[self._stored :], *new]
        self._journal.add([FactLine(fact) for fact in unwritten], sync=isinstance(new[-1], _COSTLY))
        self.assume(*new)
        self._stored = len(self._history)
        self.publish()

    def note(self, *texts: str) -> None:
        if new := [facts.Noted(text=text) for text in texts if text not in self.state.known.notes]:
            self.add(*new)

    def publish(self) -> None:
        """Neither file needs a sync, since the facts can rebuild it."""
        result = self.state.result()
        files.write_json(self.folder.result if result.finished_at else self.folder.progress, result, durable=False)
        if result.finished_at:
            self.folder.progress.unlink(missing_ok=True)
