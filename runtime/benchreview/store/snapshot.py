"""A stored snapshot: files.tar, original.tar and manifest.json. It is never unpacked on the host."""

import json
import posixpath
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from benchreview.common.errors import Fault
from benchreview.common.tar import Member, file_chunks

FILES, ORIGINALS, MANIFEST = "files.tar", "original.tar", "manifest.json"

Status = Literal["added", "changed", "deleted", "unchanged", "unknown"]
"""Against the task's image; unknown where that image's files are not known."""


def within(path: str, roots: Iterable[str]) -> bool:
    return any(path == root or path.startswith(root.rstrip("/") + "/") for root in roots)


@dataclass(slots=True)
class Entry:
    path: str
    """Absolute in the sandbox. Bytes that are not UTF-8 are lone surrogates, as in Python's own file names."""
    kind: Literal["file", "dir", "link"]
    status: Status
    mode: int
    uid: int
    gid: int
    mtime: int
    size: int = 0
    sha256: str | None = None
    target: str | None = None
    """Of a link; for a file, the earlier path of which it is a hard link."""
    offset: int = 0
    """Where a file's content starts in its archive."""


@dataclass(slots=True)
class LeftOut:
    path: str
    reason: str


@dataclass
class Snapshot:
    folder: Path
    workspace: str
    roots: list[str]
    """The paths that were kept, the workspace among them."""
    digest: str
    entries: dict[str, Entry]
    """What is there, each folder before its content."""
    originals: dict[str, Entry]
    """The image's version of each changed or deleted entry."""
    left_out: list[LeftOut]

    @staticmethod
    def load(folder: Path) -> "Snapshot":
        def entry(fields: dict[str, object]) -> object:  # keeps 100,000 dicts from piling up
            return Entry(**fields) if "kind" in fields else fields  # type: ignore[arg-type]

        try:
            manifest = json.loads((folder / MANIFEST).read_bytes(), object_hook=entry)
            return Snapshot(
                folder=folder,
                workspace=manifest["workspace"],
                roots=manifest["roots"],
                digest=manifest["digest"],
                entries={entry.path: entry for entry in manifest["entries"]},
                originals={entry.path: entry for entry in manifest["originals"]},
                left_out=[LeftOut(**item) for item in manifest["left_out"]],
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Fault("no_snapshot", f"{folder / MANIFEST}: missing or damaged ({type(error).__name__})") from None

    def follow(self, path: str, *, original: bool = False) -> Entry | None:
        """The entry at a path, by way of links among the entries. A link that leads elsewhere stands for itself."""
        entries = self.originals if original else self.entries
        first = entries.get(path)
        for _ in range(40):
            prefix = path
            while prefix not in entries and prefix not in ("", "/", "//"):
                prefix = posixpath.dirname(prefix)
            entry = entries.get(prefix)
            if not entry or entry.kind != "link":
                return entry if entry and prefix == path else first
            path = posixpath.normpath(
                posixpath.join(posixpath.dirname(prefix), entry.target or "") + path[len(prefix) :]
            )
        return first

    def member(self, entry: Entry) -> Member:
        """An entry or an original, with its content. A hard link comes as a file of its own."""
        archive = self.folder / (ORIGINALS if self.originals.get(entry.path) is entry else FILES)
        target = (entry.target or "") if entry.kind == "link" else ""
        content = partial(file_chunks, archive, entry.offset, entry.size)
        return Member(
            entry.path, entry.kind, entry.mode, entry.uid, entry.gid, entry.mtime, entry.size, target, content
        )

    def members(self, entries: Iterable[Entry] | None = None, unlinked: Container[str] = ()) -> Iterator[Member]:
        """These entries, or all, as they were. Hard links stay hard links, but for those to the paths `unlinked`."""
        sent = set()
        for entry in self.entries.values() if entries is None else entries:
            member = self.member(entry)
            if entry.kind == "file" and entry.target and entry.target in sent:
                member.kind, member.target = "hardlink", entry.target
            if entry.path not in unlinked:
                sent.add(entry.path)
            yield member

    def changes(self) -> list[Entry]:
        """Files and links that the agent added, changed or deleted."""
        deleted = [entry for entry in self.originals.values() if entry.status == "deleted"]
        return [e for e in (*self.entries.values(), *deleted) if e.kind != "dir" and e.status != "unchanged"]
