"""What a process of the test may do once it has read a file of the agent's.

Until then it has all the test's rights. Afterwards it may do what the same command did in the baseline, and use the
files that the test passes to it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from benchreview.grade.verifier.baseline import WHOLE_TEST, Baseline, steady
from benchreview.grade.verifier.conventions import is_code, is_program_file, looks_like_a_key
from benchreview.grade.verifier.foundation import Foundation
from benchreview.grade.verifier.processes import TracedProcess
from benchreview.sandbox.environment.index import lineage
from benchreview.store.snapshot import within

LOGS = "/logs/verifier"
REWARDS = (f"{LOGS}/reward.txt", f"{LOGS}/reward.json")


@dataclass(frozen=True, slots=True)
class Use:
    """An event of sandboxes/helper/calls.c."""

    how: str
    flags: str
    path: str
    link: str
    """The work's symbolic link that led here, if one did."""

    @property
    def changes(self) -> bool:
        return self.how not in "rlsx"

    @property
    def exists(self) -> bool:
        return "e" in self.flags

    @property
    def is_work(self) -> bool:
        return "W" in self.flags

    @property
    def is_redirected(self) -> bool:
        """Whether the file itself is a symbolic or hard link that the agent made, and not just a folder above it."""
        return "L" in self.flags

    @property
    def name(self) -> str:
        """As the baseline records it."""
        return steady(self.path) + " (by a link)" * (self.changes and self.is_redirected)

    @property
    def is_held(self) -> bool:
        """The test wrote it during this run."""
        return "H" in self.flags


def shows_who_rewards(baseline: Baseline) -> bool:
    """Whether the baseline's run wrote a reward. A run on no work may have stopped before that."""
    return not baseline.writes.get(WHOLE_TEST, set()).isdisjoint(REWARDS)


def is_hidden(path: str, hidden: Collection[str]) -> bool:
    return bool(hidden) and any(folder in hidden for folder in lineage(path))


class AllRights:
    """For the baseline's own run."""

    def allows(self, process: TracedProcess, use: Use) -> bool:
        return True

    def allows_reaching(self, process: TracedProcess, target: TracedProcess | None) -> bool:
        return True

    def may_load(self, process: TracedProcess) -> bool:
        """Whether a code file of the work's that this process reads may be one that it runs."""
        return True

    def on_connect(self, process: TracedProcess) -> None: ...


class OwnProcessesOnly(AllRights):
    def allows_reaching(self, process: TracedProcess, target: TracedProcess | None) -> bool:
        """To signal it, or to read or write its memory and descriptors. `target` is None if it is not watched."""
        if target is None:
            return False
        if target.is_work or process in target.lineage() or target.commands == process.commands:
            return True
        return target.touched and not process.is_work and target not in process.lineage()


@dataclass
class Rights(OwnProcessesOnly):
    foundation: Foundation
    tests: Sequence[str]
    """The folders with the test's files."""
    hidden: Collection[str]
    """Files and folders of the test's image that the agent could not read."""
    _written_by_link: set[str] = field(default_factory=set)

    def allows_reaching(self, process: TracedProcess, target: TracedProcess | None) -> bool:
        did_so = self._command(process) in self.foundation.baseline.signallers
        return super().allows_reaching(process, target) or (did_so and target not in list(process.lineage()))

    def allows(self, process: TracedProcess, use: Use) -> bool:
        if (use.link or use.is_redirected) and not self._allows_link(process, use):
            return False
        if not process.touched or use.how in "ls":
            return True
        return self._allows_change(process, use) if use.changes else use.is_work or self._allows_read(process, use)

    def _command(self, process: TracedProcess) -> str | None:
        """Its own or its nearest ancestor's command that is in the baseline. The agent's programs inherit none."""
        known = self.foundation.baseline.reads
        return next((name for name in reversed(process.commands[process.work_from :]) if name in known), None)

    def _did(self, process: TracedProcess, use: Use, *, change: bool) -> bool:
        if (command := self._command(process)) is None:
            return False
        if change:
            return use.name in self.foundation.baseline.writes.get(command, ())
        return steady(use.path) in self.foundation.baseline.reads[command]

    def _allows_link(self, process: TracedProcess, use: Use) -> bool:
        """A link of the work's must not lead the test to its own files, even where none of the work's code runs."""
        path, foundation = use.path, self.foundation
        if within(path, [*self.tests, LOGS]):
            return False
        if "D" in use.flags:
            return use.changes or use.how == "s"
        if is_hidden(path, self.hidden):
            return False
        if use.changes:
            self._written_by_link.add(path)
            if use.is_redirected and not process.runs_work:  # the test would write to a file of the work's choice
                return self._did(process, use, change=True) and foundation.baseline.by_oracle
            return use.is_work or not use.exists or not foundation.of_changed(path)
        if use.is_held:
            return path in self._written_by_link
        return use.is_work or not foundation.environment.task.test_stage or is_program_file(path) or use.how == "l"

    def _is_handed(self, process: TracedProcess, use: Use) -> bool:
        """Whether the test named this file when it started the program, and could itself read it."""
        launches = [launch for launch in (process.work_launch, process.launch) if launch and launch.names(use.path)]
        return any(not launch.by.touched or self._allows_read(launch.by, use) for launch in launches)

    def _allows_read(self, process: TracedProcess, use: Use) -> bool:
        baseline = self.foundation.baseline
        is_test = within(use.path, self.tests) and not use.is_held
        if not (is_test or use.is_held or is_hidden(use.path, self.hidden)):
            return True
        if self._did(process, use, change=False) or self._is_handed(process, use):
            return True
        if process.is_work and steady(use.path) in baseline.read_by_work:
            return True
        if process.is_work and is_test:
            return False
        if not baseline.by_oracle:  # with no work, the test may have stopped before it came to this file
            if not process.is_work and process.scripts:
                return True
            if not is_test:
                return not looks_like_a_key(use.path)
        return steady(use.path) not in baseline.reads.get(WHOLE_TEST, ())

    def _allows_change(self, process: TracedProcess, use: Use) -> bool:
        path, foundation = use.path, self.foundation
        if self._did(process, use, change=True):
            return True
        if path in REWARDS:
            return not process.is_work and not shows_who_rewards(foundation.baseline)
        if use.is_work:
            return True
        if within(LOGS, [path]) or within(path, ["/.bench"]) or path in self.tests:
            return False
        if within(path, [LOGS]):
            someone_elses = steady(path) in foundation.baseline.writes.get(WHOLE_TEST, ())
            return self._is_handed(process, use) or not (process.is_work or someone_elses)
        if use.is_held:
            return self._allows_read(process, use) and not (process.is_work and foundation.is_test_code(path))
        if within(path, self.tests):
            return not use.exists and not is_code(path) and (not process.is_work or self._is_handed(process, use))
        return True  # a change to what the test stands on raises a doubt, if the test then uses it
