"""A new task to start from."""

from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import Refusal

SCAFFOLD = Path(__file__).with_name("scaffold")


def init_task(folder: Path) -> list[Path]:
    """Write a working task with a rubric and cases, and give its files. Nothing is ever overwritten."""
    if folder.exists() and not folder.is_dir():
        raise Refusal("exists", f"{folder}: is a file. Name a folder for the new task.")
    for name in ("task.toml", *sorted(part.name for part in SCAFFOLD.iterdir())):
        if (folder / name).exists() or (folder / name).is_symlink():
            raise Refusal("exists", f"{folder / name}: exists already, so nothing was written. Name a new folder.")
    copies = {folder / path.relative_to(SCAFFOLD): path for path, _ in files.walk(SCAFFOLD) if path.is_file()}
    for copy, source in copies.items():
        files.write(copy, source.read_bytes())
        if copy.suffix == ".sh":
            copy.chmod(copy.stat().st_mode | 0o111)
    return list(copies)
