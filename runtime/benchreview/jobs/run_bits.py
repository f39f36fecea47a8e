"""Giving a job's copy of a task back the run bits that a zip file or a CI artifact dropped.

They are part of the task: an image keeps them, and a test may turn on one. So they are set only where the task's
recorded digest proves them right.
"""

from collections.abc import Collection, Iterator
from itertools import combinations, islice
from pathlib import Path

from benchreview.common import files
from benchreview.store.peers.base import file_hash
from benchreview.task.load import PARTS

MAX_WORK = 2_000_000
"""Guesses times files, which is a few seconds' worth."""


def restore_run_bits(task: Path, digest: str | None) -> bool:
    """Whether the task now has this digest. If it cannot, nothing changes."""
    entries = [(path, path.relative_to(task).as_posix(), target) for path, target in files.walk(task, PARTS)]
    hashes = {path: file_hash(path).hex() for path, _, target in entries if not target and path.is_file()}

    def digest_with(runnable: Collection[Path]) -> str:
        """As `files.folder_digest` would give it."""
        contents = {path: f"{found} {0o100 * (path in runnable)}" for path, found in hashes.items()}
        return files.digest(
            [(name, f"link {target}" if target else contents.get(path, "folder")) for path, name, target in entries]
        )

    for runnable in islice(_guesses(hashes), MAX_WORK // (len(entries) + 1)):
        if digest_with(runnable) == digest:
            for path in hashes:
                mode = path.stat().st_mode
                path.chmod(mode | 0o111 if path in runnable else mode & ~0o111)
            return files.folder_digest(task, PARTS) == digest  # not every file system keeps them
    return False


def _guesses(paths: Collection[Path]) -> Iterator[set[Path]]:
    """Every file, as on a Windows drive. Then each choice of the programs, those nearest to all or none first."""
    yield set(paths)
    programs = set(filter(_is_program, paths))
    for count in range(len(programs) // 2 + 1):
        for chosen in map(set, combinations(sorted(programs), count)):
            yield from (programs - chosen, chosen)


def _is_program(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".sh" or file.read(4).startswith((b"#!", b"\x7fELF"))
