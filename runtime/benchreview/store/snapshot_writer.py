"""Streaming files into a new snapshot."""

import hashlib
import json
import os
import posixpath
import secrets
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Self

from benchreview.common import tar
from benchreview.common.errors import LimitHit
from benchreview.common.files import sync, valid_text
from benchreview.common.tar import Member
from benchreview.store.snapshot import FILES, MANIFEST, ORIGINALS, Entry, LeftOut, Snapshot, within

MAX_BYTES = 10 * 2**30
MAX_ENTRIES = 500_000
MAX_PATH_BYTES = 3500  # with a prefix such as /evidence/workspace, still within Linux's 4,096

_ZEROS = bytes(tar.CHUNK)


class Writer:
    """Use as a context manager: `add` members, then `finish`. The folder appears whole or not at all."""

    def __init__(
        self, folder: Path, workspace: str, roots: Sequence[str], baseline: Snapshot | None, ignore: Sequence[str] = ()
    ) -> None:
        self._final = folder
        self._baseline = baseline
        self._ignore = ignore
        self._parents_of_ignored = set(map(posixpath.dirname, ignore))
        self._bytes = 0
        self._partial = folder.with_name(f".{secrets.token_hex(6)}.partial")
        self._partial.mkdir(parents=True)
        self._archive = (self._partial / FILES).open("wb")
        self.snapshot = Snapshot(folder, workspace, list(roots), "", {}, {}, [])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._partial, ignore_errors=True)
        self._archive.close()

    def add(self, members: Iterable[Member]) -> None:
        entries, left_out = self.snapshot.entries, self.snapshot.left_out
        for member in members:
            if member.path in entries or within(member.path, self._ignore):
                continue
            self._count(member)
            if member.path in self._parents_of_ignored:
                member.mode, member.uid, member.gid = 0o755, 0, 0
            if member.path in self._parents_of_ignored and member.kind != "dir":
                left_out.append(LeftOut(member.path, "it replaces a folder that the test needs"))
            elif member.kind in ("pipe", "device"):
                left_out.append(LeftOut(member.path, f"a {member.kind}"))
            elif len(member.path.encode(errors="surrogateescape")) > MAX_PATH_BYTES:
                left_out.append(LeftOut(member.path[:300], f"its path is longer than {MAX_PATH_BYTES} bytes"))
            elif member.kind != "hardlink":
                entries[member.path] = self._compared(_store(self._archive, member))
            elif (first := entries.get(member.target)) and first.kind == "file":
                self._archive.write(member.header())
                entries[member.path] = self._compared(replace(first, path=member.path, target=first.path))
            else:
                left_out.append(LeftOut(member.path, "a hard link to something that is not kept"))

    def _count(self, member: Member) -> None:
        self._bytes += member.size
        where = valid_text(member.path[:200])
        if self._bytes > MAX_BYTES:
            raise LimitHit("workspace_size", f"the work passes the size limit of {MAX_BYTES // 2**30} GiB at {where}")
        if len(self.snapshot.entries) + len(self.snapshot.left_out) >= MAX_ENTRIES:
            raise LimitHit("workspace_entries", f"the work passes the limit of {MAX_ENTRIES:,} entries at {where}")

    def _compared(self, entry: Entry) -> Entry:
        if self._baseline:
            before = self._baseline.entries.get(entry.path)
            entry.status = "added" if not before else "unchanged" if _state(before) == _state(entry) else "changed"
        return entry

    def finish(self) -> Snapshot:
        snapshot = self.snapshot
        self._archive.write(tar.END)
        sync(self._archive)
        self._archive.close()
        with (self._partial / ORIGINALS).open("wb") as archive:
            for before in self._baseline.entries.values() if self._baseline else ():
                now = snapshot.entries.get(before.path)
                if self._baseline and (not now or now.status == "changed"):
                    snapshot.originals[before.path] = original = _store(archive, self._baseline.member(before))
                    original.status = "changed" if now else "deleted"
            archive.write(tar.END)
            sync(archive)
        digest = hashlib.sha256()
        for entry in snapshot.entries.values():
            digest.update(ascii((entry.path, *_state(entry))).encode())
        snapshot.digest = digest.hexdigest()
        manifest = {
            "format": 1,
            "workspace": snapshot.workspace,
            "roots": snapshot.roots,
            "digest": snapshot.digest,
            "entries": list(snapshot.entries.values()),
            "originals": list(snapshot.originals.values()),
            "left_out": snapshot.left_out,
        }
        with (self._partial / MANIFEST).open("w") as file:
            json.dump(manifest, file, default=lambda item: {name: getattr(item, name) for name in item.__slots__})
            sync(file)
        shutil.rmtree(self._final, ignore_errors=True)
        self._partial.rename(self._final)
        return snapshot


def _state(entry: Entry) -> tuple[object, ...]:
    return entry.kind, entry.sha256, entry.target if entry.kind == "link" else None, entry.mode


def _store(archive: IO[bytes], member: Member) -> Entry:
    assert member.kind in ("file", "dir", "link")
    entry = Entry(member.path, member.kind, "unknown", member.mode, member.uid, member.gid, member.mtime)
    archive.write(member.header())
    if member.kind == "link":
        entry.target = member.target
    elif member.kind == "file":
        entry.offset, entry.size, digest = archive.tell(), member.size, hashlib.sha256()
        for chunk in member.chunks():
            digest.update(chunk)
            if chunk == _ZEROS:
                archive.seek(len(chunk), os.SEEK_CUR)  # a sparse file takes no more disk here than it did there
            else:
                archive.write(chunk)
        archive.write(member.padding())
        entry.sha256 = digest.hexdigest()
    return entry
