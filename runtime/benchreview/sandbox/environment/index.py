"""A list of every path in a sandbox, and how two such lists differ."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import LimitHit
from benchreview.sandbox.helper import FOLDER, Helper, Listed

RESERVED = ("/tests", "/verifier", "/logs/verifier", "/.bench", "/evidence")
"""We put files of our own at these paths, so what an agent leaves there is not kept."""
_LIBRARIES = ("/lib", "/lib32", "/lib64", "/libx32")
SYSTEM = ("/usr", "/bin", "/sbin", *_LIBRARIES, "/etc", "/boot", "/nix", "/var/lib", "/var/cache")
MAX_PATHS = 5_000_000

_NOT_LISTED = ("/proc", "/sys", "/dev", "/.sandbox", FOLDER, *RESERVED)
_ENGINES_OWN = {"/.dockerenv", "/run/.containerenv", "/etc/mtab", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"}
"""The engine writes these anew for each container, so only a change since the container's start counts."""


def lineage(path: str) -> list[str]:
    """The path's ancestors below /, from the top, and the path itself."""
    parts = path.strip("/").split("/")
    return ["/" + "/".join(parts[:count]) for count in range(1, len(parts) + 1)]


def outermost(paths: Iterable[str]) -> list[str]:
    unique = set(paths) - {"/"}
    return sorted(path for path in unique if unique.isdisjoint(lineage(path)[:-1]))


@dataclass(frozen=True)
class Difference:
    now: dict[str, Listed]
    """What is new or may have changed, each folder before its content."""
    before: dict[str, Listed]
    """The earlier state of those that are not new, and of all that is gone."""


class Index:
    """Lines stay unparsed until they are needed, since a trial changes few of an image's paths."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self.lines = dict.fromkeys(lines)
        self._under: dict[tuple[bytes, ...], list[Listed]] = {}

    @staticmethod
    def of(helper: Helper, image: "Index | None" = None) -> "Index":
        """With the index of the untouched `image`, the helper does not walk the folders in which nothing changed."""
        known, spans = (list(image.lines), image.spans) if image else ([], {})
        listed = helper.listing(skip=_NOT_LISTED, untouched=spans)
        lines = chain.from_iterable(known[spans[line]] if line in spans else (line,) for line in listed)
        index = Index(islice(lines, MAX_PATHS + 1))
        if len(index.lines) > MAX_PATHS:
            raise LimitHit("workspace_entries", f"the container passes the limit of {MAX_PATHS:,} paths")
        return index

    @cached_property
    def spans(self) -> dict[bytes, slice]:
        """For the line of each folder that has a stamp, where that line and those of the folder's content are."""
        spans = {}
        open_folders: list[tuple[bytes, bytes, int]] = []
        for number, line in enumerate([*self.lines, b"/"]):
            path = line[line.index(b"/") :]
            while open_folders and not path.startswith(open_folders[-1][0]):
                _, first_line, start = open_folders.pop()
                spans[first_line] = slice(start, number)
            if line.startswith(b"0 d") and Listed.parse(line).stamp:
                open_folders.append((path + b"/", line, number))
        return spans

    def difference_from(self, earlier: "Index") -> Difference:
        now, before = self._lacking_in(earlier), earlier._lacking_in(self)
        for path in now.keys() & before.keys():
            new, old = now[path], before[path]
            has_same_rights = (new.mode, new.uid, new.gid) == (old.mode, old.uid, old.gid)
            if not new.fresh and (path in _ENGINES_OWN or (new.kind == old.kind == "dir" and has_same_rights)):
                del now[path], before[path]
        return Difference(now, before)

    def _lacking_in(self, other: "Index") -> dict[str, Listed]:
        return {listed.path: listed for listed in map(Listed.parse, (x for x in self.lines if x not in other.lines))}

    def under(self, roots: Iterable[str]) -> Sequence[Listed]:
        """Remembered, since each trial asks the image's index the same."""
        folders = tuple(f"{root}/".encode(errors="surrogateescape") for root in roots)
        if folders not in self._under:
            inside = (line for line in self.lines if (line[line.index(b"/") :] + b"/").startswith(folders))
            self._under[folders] = list(map(Listed.parse, inside))
        return self._under[folders]

    def save(self, path: Path) -> None:
        files.write(path, b"\0".join(self.lines))

    @staticmethod
    def load(path: Path) -> "Index":
        return Index(path.read_bytes().split(b"\0"))
