"""How one sandbox's files differ from the untouched image's, with no help from the engine."""

import posixpath
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault
from benchreview.sandbox import ROOT, Sandbox
from benchreview.sandbox.base import shell_source
from benchreview.store.snapshot import Snapshot
from benchreview.store.snapshot_writer import Writer

KERNEL = ("/proc", "/sys", "/dev")
SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/boot",
    "/nix",
    "/var/lib",
    "/var/cache",
)
RUNNING = ("/run", "/var/run", "/var/lock", "/var/log", "/var/spool", "/var/backups")
"""Where services keep their state."""
MAX_PATHS = 20_000
_KEEP_BYTES = 2**26


def lineage(path: str) -> list[str]:
    """The path's ancestors below /, from the top, and the path itself."""
    parts = path.strip("/").split("/")
    return ["/" + "/".join(parts[:count]) for count in range(1, len(parts) + 1)]


def outermost(paths: Iterable[str]) -> list[str]:
    unique = set(paths) - {"/"}
    return sorted(path for path in unique if unique.isdisjoint(lineage(path)[:-1]))


def matching(paths: Iterable[str]) -> str:
    """A test for `find` that holds for exactly these paths."""
    patterns = ("".join(f"\\{char}" if char in "\\*?[" else char for char in path) for path in paths)
    return rf"\( {' -o '.join(f'-path {shlex.quote(pattern)}' for pattern in patterns)} \)"


def find_changed(marker: str, pruned: str) -> str:
    """Shell that prints what has changed since `marker` was written. BusyBox knows only the time of a write."""
    return (
        f"newer=-cnewer; find {marker} -cnewer {marker} >/dev/null 2>&1 || newer=-newer\n"
        f"find / \\( {pruned} \\) -prune -o $newer {marker} -print0 2>/dev/null\n"
    )


def paths_in(listing: str) -> list[str]:
    """A path that is not text cannot be asked for again, and a cut-off listing has its mark in one."""
    return [path for path in listing.split("\0")[:-1] if "\ufffd" not in path and "\n" not in path and path != "/"]


@dataclass
class Listing:
    files: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)
    children: set[str] = field(default_factory=set)
    repositories: set[str] = field(default_factory=set)

    def __contains__(self, path: str) -> bool:
        return path in self.files or path in self.folders

    def names_in(self, folder: str) -> list[str]:
        return sorted(posixpath.basename(path) for path in self.children if posixpath.dirname(path) == folder)


async def describe(sandbox: Sandbox, paths: Iterable[str]) -> Listing:
    """Which of these paths are there, and the children of those that are folders."""
    script = f"set -- {shlex.join(paths)}\n{shell_source('describe.sh')}"
    said = await sandbox.exec(script, user=ROOT, merge=False, keep=_KEEP_BYTES)
    if said.exit_code != 0:
        raise Fault("image_unusable", f"a sandbox's files could not be listed: {said.render()[-300:]}")
    listing = Listing()
    kinds = {"f": listing.files, "d": listing.folders, "c": listing.children, "r": listing.repositories}
    for line in paths_in(said.stdout):
        kinds[line[0]].add(line[1:])
    return listing


@dataclass
class Changes:
    added: list[str]
    """Only the outermost: a new folder stands for all in it."""
    altered: list[str]
    """The image's own files and folders that were changed or deleted."""
    before: Listing


async def compare(untouched: Sandbox, changed: Sandbox | None, paths: Collection[str]) -> Changes:
    """`paths` are what `find_changed` printed in the sandbox `changed`. Without one, nothing counts as deleted."""
    nearest = sorted(paths, key=lambda path: path.count("/"))[:MAX_PATHS]
    asked = {part for path in nearest for part in lineage(path)}
    before = await describe(untouched, sorted(asked))
    altered, shrunk = before.files.intersection(nearest), before.folders.intersection(nearest)
    if changed and shrunk:
        gone = before.children - (await describe(changed, sorted(shrunk))).children
        altered |= {path for path in gone if posixpath.dirname(path) in shrunk}
    return Changes(outermost(path for path in asked if path not in before), outermost(altered), before)


async def capture(sandbox: Sandbox, writer: Writer, skip: Sequence[str] = ()) -> Snapshot:
    """Fill and finish a writer with its roots as they are in a sandbox."""
    for root in writer.snapshot.roots:
        if root not in skip:
            await sandbox.download(root, writer.add)
    return await blocking(writer.finish)
