"""Reading files on the host into a snapshot. An agent may have made them, so no link is followed."""

import os
import stat
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from benchreview.common.tar import Member, file_chunks


def host_members(source: Path, destination: str) -> Iterator[Member]:
    """A file, or a folder and all below it, each folder before its content."""
    pending = [(source, destination)]
    while pending:
        path, name = pending.pop()
        found = path.lstat()
        if stat.S_ISDIR(found.st_mode):
            yield Member(name, "dir", 0o755)
            pending += [(child, f"{name}/{child.name}") for child in sorted(path.iterdir(), reverse=True)]
        elif stat.S_ISREG(found.st_mode):
            mode = 0o755 if found.st_mode & 0o100 else 0o644
            content = partial(file_chunks, path, 0, found.st_size)
            yield Member(name, mode=mode, mtime=int(found.st_mtime), size=found.st_size, chunks=content)
        elif stat.S_ISLNK(found.st_mode):
            yield Member(name, "link", 0o777, target=os.readlink(path))
        else:
            yield Member(name, "pipe" if stat.S_ISFIFO(found.st_mode) else "device")


def folders_to(path: str, root: str) -> list[Member]:
    """The folders from `root` down to the one that holds `path`."""
    above = reversed(PurePosixPath(path).parents)
    return [Member(str(folder), "dir", 0o755) for folder in above if folder.is_relative_to(root)]
