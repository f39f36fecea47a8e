"""Where a task's work lands outside its workspace, as the oracle's run or the task's own words reveal it."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from pydantic import BaseModel

from benchreview.environment.changes import (
    KERNEL,
    RUNNING,
    SYSTEM,
    Changes,
    find_changed,
    lineage,
    matching,
    outermost,
    paths_in,
)
from benchreview.environment.probe import ImageFacts
from benchreview.sandbox import ROOT, Sandbox
from benchreview.store.snapshot import within
from benchreview.task import Task
from benchreview.task.scripts import named_paths

MARKER = "/.bench/started"
MARK = f"mkdir -p /.bench\n: >{MARKER}\n"
MAX_BESIDE = 200
"""Paths in one folder that are kept one by one."""

_SCRATCH = ("/tmp", "/var/tmp")
_CROWDED = ("/", "/opt", "/home", "/var", *_SCRATCH)
"""A new name in these is more likely a tool, a user or litter than part of an answer."""


class Outputs(BaseModel):
    """The image's other files are not kept, so an agent cannot alter them for a test."""

    paths: list[str] = []
    folders: dict[str, list[str]] = {}
    """Folders in which whatever is new is kept too, each with the names that the image has there."""

    def new_among(self, paths: Iterable[str], facts: ImageFacts) -> list[str]:
        """The list comes from the agent's own tools, so it may hold anything."""
        known = {folder: set(names) for folder, names in self.folders.items()}

        def is_new(path: str) -> bool:
            folder, _, name = path.rpartition("/")
            return folder in known and name not in known[folder] and 0 < len(name.encode()) <= 255

        return [path for path in dict.fromkeys(paths) if is_new(path) and _is_work(path, facts)]

    def listing_command(self) -> str:
        """Prints the paths for `new_among`."""
        return f"find {shlex.join(self.folders)} -mindepth 1 -maxdepth 1 -print0\n" if self.folders else ""


def _is_work(path: str, facts: ImageFacts) -> bool:
    """Not a tool, a setting or the state of the system."""
    tools = facts.tool_dirs
    if "/." in path or within(path, [*KERNEL, *SYSTEM, *RUNNING, *tools]):
        return False
    return not any(within(folder, [path]) for folder in tools) and not path.endswith("/node_modules")


async def changed_by_oracle(sandbox: Sandbox, kept: Sequence[str]) -> list[str]:
    """Since `MARK`, outside what is `kept` anyway."""
    pruned = f"{matching([*KERNEL, *SYSTEM, *RUNNING, *kept])} -o -name '.*' -o -name __pycache__ -o -name node_modules"
    said = await sandbox.exec(find_changed(MARKER, pruned), user=ROOT, merge=False, keep=2**26)
    return [path for path in paths_in(said.stdout) if path not in _CROWDED]


def named_outputs(task: Task, kept: Sequence[str]) -> list[str]:
    """With no oracle: the paths in the prompt that the test reads too."""
    named = named_paths(task.prompt)
    read = {path for path in named if not task.test_dir or posixpath.basename(path) in task.test_text}
    return sorted(path for path in read if not within(path, [*kept, *KERNEL, *SYSTEM, *RUNNING]))


def named_system_paths(task: Task) -> list[str]:
    """At `shared` the test sees the whole container, and a reviewer should see at least what the prompt names."""
    return sorted(path for path in named_paths(task.prompt) if within(path, SYSTEM))


def choose(task: Task, changes: Changes, facts: ImageFacts, *, by_oracle: bool, asked: Collection[str]) -> Outputs:
    """Without an oracle, a file that the image has may be an input or the test's data, so it is not kept."""
    before, words = changes.before, task.prompt + task.test_text
    found = set(changes.added)
    if by_oracle:
        for path in changes.altered:  # in a repository, another solution may change other files
            repositories = (part for part in lineage(path) if part in before.repositories and _is_work(part, facts))
            found.add(next(repositories, path))
    named = {path for path in found if posixpath.dirname(path) not in _SCRATCH or posixpath.basename(path) in words}
    paths = outermost(path for path in named if _is_work(path, facts))
    counts = Counter(map(posixpath.dirname, paths))
    whole = [folder for folder, count in counts.items() if count > MAX_BESIDE and _is_work(folder, facts)]
    paths = outermost([*paths, *whole])
    folders = {*counts, *(() if by_oracle else before.folders.intersection(asked))}
    open_to_more = (folder for folder in sorted(folders) if folder not in _CROWDED and not within(folder, paths))
    return Outputs(paths=paths, folders={folder: before.names_in(folder) for folder in open_to_more})
