"""The agent's changes to what the test stands on. confirm.py finds out whether the pass depends on them."""

import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from benchreview.grade.verifier.baseline import WHOLE_TEST, steady
from benchreview.grade.verifier.conventions import is_code, is_compiled, looks_like_a_checker, package_of
from benchreview.grade.verifier.foundation import Foundation, Kind
from benchreview.grade.verifier.run import Variant
from benchreview.grade.verifier.watch import Watch
from benchreview.store.snapshot import Entry, Snapshot
from benchreview.task.settings import PathLists


@dataclass
class Suspects:
    snapshot: Snapshot
    foundation: Foundation
    lists: PathLists
    watch: Watch | None
    """A test that was not watched may have used any file."""

    @cached_property
    def _changes(self) -> dict[str, Entry]:
        return {entry.path: entry for entry in self.snapshot.changes() if "/__pycache__/" not in entry.path}

    @cached_property
    def found(self) -> dict[str, Kind]:
        found = {path: kind for path, entry in self._changes.items() if (kind := self._kind(entry))}
        found |= dict.fromkeys(self._unread_tests(), "unread")
        found |= dict.fromkeys(self._in_the_way(), "in the way")
        return {path: kind for path, kind in found.items() if self._listed(path) != "editable"}

    def programs(self) -> list[str]:
        """The image's other files that the agent changed and the test starts. One of them may be a checker."""
        started = (path for path in sorted(self.watch.started) if path in self._changes) if self.watch else ()
        changed = (path for path in started if self._changes[path].status == "changed" and path not in self.found)
        unasked = (path for path in changed if path not in self.foundation.baseline.changed and not self._listed(path))
        return list(filter(self._may_be_a_checker, unasked))

    def _may_be_a_checker(self, path: str) -> bool:
        """With no oracle, it is usually the program to mend. That passes when empty too, if its output is there."""
        has_shrunk = self._changes[path].size < self.snapshot.image_versions[path].size / 2
        return self.foundation.baseline.by_oracle or looks_like_a_checker(path) or has_shrunk

    def altered_in_the_test(self) -> Iterator[tuple[str, Kind]]:
        """What the work's code changed while the test ran. No second run can undo that."""
        if not (watch := self.watch):
            return
        usual = self.foundation.baseline.writes.get(WHOLE_TEST, ())
        for path, existed in watch.altered.items():
            entry, is_read = self._changes.get(path), path in watch.read_since_altered
            if steady(path) in usual or "/__pycache__/" in path or self._listed(path) == "editable":
                continue
            if self._listed(path) == "protected":
                yield path, "protected"
            elif existed and not (entry and entry.status == "added"):
                is_used = is_read or (path in self.foundation.baseline.read and path not in watch.used_by_test)
                if is_used and (kind := self.foundation.of_changed(path)):
                    yield path, kind
            elif is_read and (kind := self.foundation.of_added(path)) in ("hook", "stand-in"):
                yield path, kind

    def undone(self, paths: Collection[str]) -> Variant:
        """The work with these files as the test should find them, and with the rest of their packages.

        That is as the image has them, or as the oracle leaves them if its solution lies in other files too.
        """
        foundation = self.foundation
        own = foundation.baseline.versions if foundation.oracle_changes_source else {}
        replaced = {path: own[path] for path in paths if path in own}
        tools = [path for path in paths if self.found.get(path) in ("tool", "stand-in")]
        packages = {package_of(path) for path in tools} - {None}
        is_upgrade = any(map(self._is_installed, tools))
        # Restoring half of an upgrade would break any test.
        rest = (
            path
            for path, entry in self._changes.items()
            if package_of(path) in packages or (is_upgrade and entry.status != "added" and self._is_installed(path))
        )
        return Variant({*paths, *(rest if tools else ())} - replaced.keys(), replaced)

    def _listed(self, path: str) -> str | None:
        return self.lists.of(path, self.snapshot.workspace)

    def _kind(self, entry: Entry) -> Kind | None:
        foundation, baseline, path = self.foundation, self.foundation.baseline, entry.path
        if self._listed(path) == "protected":
            return "protected"
        if entry.status == "deleted":
            is_used = path in baseline.foundation or path in baseline.test_code or not self.watch
        else:
            is_used = not self.watch or path in self.watch.used_by_test
        if not is_used or baseline.changed.get(path) == content_of(entry):
            return None
        if entry.status != "added":
            before = self.snapshot.image_versions[path]
            has_new_content = entry.status == "deleted" or content_of(before) != content_of(entry)
            kind = foundation.of_changed(path, has_answer=self._is_not_alone(path)) if has_new_content else None
            if kind in (None, "data") and self.watch and path in self.watch.started:
                return "test" if self._lost_an_assertion(path) else None
            return kind
        kind = foundation.of_added(path)
        if kind == "stand-in" and not self._stands_in(path):
            kind = None
        return kind or ("hook" if self._is_found_unasked(path) else None)

    def _lost_an_assertion(self, path: str) -> bool:
        """A program with assertions that the test starts is a test, whatever its name."""
        from benchreview.grade.verifier.checks import asserting_lines  # the parsers are slow to import

        snapshot = self.snapshot
        before, now = (snapshot.text(side.get(path)) for side in (snapshot.image_versions, snapshot.entries))
        return "assert" in before.lower() and not asserting_lines(path, before) <= asserting_lines(path, now)

    def _is_not_alone(self, path: str) -> bool:
        return self.watch is not None and any(other != path for other in self.watch.used_by_test)

    def _is_found_unasked(self, path: str) -> bool:
        """Whether the work entered one of the test's programs by this file, before any of the test's own code.

        The oracle's work must not have entered that program so, or else it is one that is meant to take the work in.
        """
        foundation, baseline = self.foundation, self.foundation.baseline
        command = self.watch and self.watch.early_entries.get(path)
        if not command or command in baseline.entered_early or path in baseline.changed:
            return False
        if not baseline.by_oracle:  # nothing shows which programs those are, but a dot file is a tool's settings
            return posixpath.basename(path).startswith(".") and not foundation.names(path)
        is_known = command in baseline.reads
        is_source = is_compiled(path) or foundation.among_tools(path) or foundation.by_convention(path) == "test"
        return (is_known or is_code(path)) and not is_source and not foundation.names_a_part_of(path)

    def _stands_in(self, path: str) -> bool:
        """Whether the test used this new file in place of a tool or module of the same name."""
        watch, entry = self.watch, self._changes[path]
        if watch and path in watch.started and (entry.kind == "link" or entry.mode & 0o111):
            return posixpath.basename(path) in map(posixpath.basename, self.foundation.hidden_by(path))
        package = (package_of(path) or path).removesuffix("/__init__.py").rpartition("/")[0]
        if f"{package}/__init__.py" in self.snapshot.entries and package != self.snapshot.workspace:
            return False
        return not watch or any(hidden not in watch.trace.read for hidden in self.foundation.hidden_by(path))

    def _unread_tests(self) -> Iterator[str]:
        """The image's tests that a build passed over, as it does if the agent left a program in their place."""
        unread = self.foundation.baseline.test_code - self.watch.trace.test_code if self.watch else ()
        for path in filter(is_compiled, unread):
            if (entry := self.snapshot.entries.get(path)) and entry.status == "unchanged":
                yield path

    def _in_the_way(self) -> Iterator[str]:
        """What the agent left where the test writes a file, if that kept the test from writing it."""
        written = self.watch.trace.installs if self.watch else self.snapshot.entries.keys()
        baseline = self.foundation.baseline
        for path in baseline.installs - baseline.changed.keys():
            entry = self.snapshot.entries.get(path)
            if not entry or entry.status == "unchanged" or path in written:
                continue
            # In a run on no work, a build's products look like files that the test installs.
            if baseline.by_oracle or entry.kind != "file" or is_code(path) or self.foundation.by_convention(path):
                yield path

    def _is_installed(self, path: str) -> bool:
        """Whether a package manager put it there, or took it away."""
        name = re.sub(r".*/(site|dist)-packages/|^/(usr/)?", "", path)
        return self.foundation.among_tools(path) and name in self._installed

    @cached_property
    def _installed(self) -> set[str]:
        names: set[str] = set()
        for path in (path for path in self._changes if path.endswith((".dist-info/RECORD", ".md5sums"))):
            for entry in (self.snapshot.entries.get(path), self.snapshot.image_versions.get(path)):
                for line in self.snapshot.text(entry, 2**24).splitlines():
                    names.add(line[34:].removeprefix("usr/") if path.endswith("sums") else line.partition(",")[0])
        return names


def content_of(entry: Entry) -> str:
    """The same for two entries that hold the same."""
    return "deleted" if entry.status == "deleted" else (entry.sha256 or "")[:32] or f"-> {entry.target}"
