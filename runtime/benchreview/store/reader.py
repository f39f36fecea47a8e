"""A cache of the parsed files in a jobs folder, and checks that no link leads out of that folder."""

import fcntl
import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from benchreview.common import files
from benchreview.common.errors import Refusal

Parsed = TypeVar("Parsed")
Stamp = tuple[int, int, int] | None


def _stamp(path: str) -> Stamp:
    try:
        stat = os.stat(path)
    except (OSError, ValueError):
        return None
    return stat.st_ino, stat.st_mtime_ns, stat.st_size


def _is_locked(path: str) -> bool:
    """Whether a controller holds this lock. Asking writes nothing."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def inside(root: Path, path: Path | str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(root, ""))


def check_inside(root: Path, path: Path | str) -> None:
    if not inside(root, path):
        raise Refusal("outside", f"{path}: leads outside the jobs folder")


def check_tree(root: Path, folder: Path, skip: Collection[str] = ()) -> None:
    """Refuses a folder from which any link leads outside. A link to a folder could hide one, so it is refused too."""
    check_inside(root, folder)
    for link in files.links_below(folder):
        if link.relative_to(folder).parts[0] not in skip:
            check_inside(folder.resolve() if link.is_dir() else root, link)


class CachingReader:
    """Parses a file again only if it has changed. It remembers which files a pass read, so `changed` is quick."""

    def __init__(self, root: Path | None = None) -> None:
        """With a `root`, a file that lies outside it is refused."""
        self.root = root
        self._locks: dict[str, bool] = {}
        self._seen: dict[str, Stamp] = {}
        self._plain: set[str] = set()
        self._parsed: dict[str, tuple[Stamp, Any]] = {}

    def changed(self) -> bool:
        freed = any(_is_locked(path) != locked for path, locked in self._locks.items())
        return not self._seen or freed or any(_stamp(path) != stamp for path, stamp in self._seen.items())

    def is_locked(self, path: str) -> bool:
        self._locks[path] = locked = _is_locked(path)
        return locked

    def check(self, path: Path | str) -> None:
        if self.root and not self._is_plain(str(path)):
            check_inside(self.root, path)

    def start_pass(self) -> None:
        self._parsed = {path: parsed for path, parsed in self._parsed.items() if path in self._seen}
        self._seen, self._locks, self._plain = {}, {}, {str(self.root)}

    def watch(self, path: str) -> Stamp:
        self._seen[path] = stamp = _stamp(path)
        return stamp

    def names(self, folder: str) -> list[str]:
        return self.load(folder, lambda path: sorted(os.listdir(path))) or []

    def load(self, path: str, parse: Callable[[str], Parsed]) -> Parsed | None:
        """None if there is no such file. Paths are strings here, since a pass makes tens of thousands."""
        if (stamp := self.watch(path)) is None:
            return None
        if self._parsed.get(path, (None, None))[0] != stamp:
            self.check(path)
            self._parsed[path] = stamp, parse(path)
        parsed: Parsed = self._parsed[path][1]
        return parsed

    def _is_plain(self, path: str) -> bool:
        """Whether the path is under the root with no link or `..` on the way. This is quicker than resolving it."""
        if path in self._plain:
            return True
        parent, _, name = path.rpartition("/")
        if not parent or name == ".." or os.path.islink(path) or not self._is_plain(parent):
            return False
        self._plain.add(path)
        return True

    def record(self, kind: type[files.Model], path: str) -> files.Model | None:
        return self.load(path, lambda path: read_record(kind, path))


def read_record(kind: type[files.Model], path: str) -> files.Model:
    try:
        with open(path, "rb") as file:
            return kind.model_validate_json(file.read())
    except (ValidationError, OSError):  # the slower way names the cause
        return files.read_model(kind, Path(path))
