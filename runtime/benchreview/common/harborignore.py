"""`.harborignore`: git's patterns for what Harbor leaves out of a task's test and solution."""

from collections.abc import Iterator
from pathlib import Path

from benchreview.common import files

NAME = ".harborignore"


def included(folder: Path) -> Iterator[tuple[Path, str | None]]:
    """As `files.walk`, without what the lists leave out."""
    found = dict(files.walk(folder))
    lists = [path for path in found if path.name == NAME]
    if not (lists and _may_leave_out(folder)):
        return iter(found.items())
    from pathspec import GitIgnoreSpec

    is_ignored: dict[Path, bool] = {}
    for source in sorted(lists, key=lambda path: len(path.parts)):  # a deeper list overrides those above it
        rules = GitIgnoreSpec.from_lines(files.read_text(source).splitlines())
        for path in (path for path in found if source.parent in path.parents):
            name = path.relative_to(source.parent)
            verdict = rules.check_file(f"{name}/" if path.is_dir() else name).include
            if verdict is not None:
                is_ignored[path] = verdict
    left_out = {*lists, *filter(is_ignored.get, found)}
    return ((path, target) for path, target in found.items() if left_out.isdisjoint([path, *path.parents]))


def _may_leave_out(folder: Path) -> bool:
    """Only the tests/ and solution/ of a Harbor task, or of one of its steps, may."""
    homes = [folder.parent, folder.parents[2]] if folder.parent.parent.name == "steps" else [folder.parent]
    is_harbor = any((home / "task.toml").is_file() and not (home / "task.md").is_file() for home in homes)
    return is_harbor and folder.name in ("tests", "solution")
