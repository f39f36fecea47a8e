"""Finding tasks on disk and reading them."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from benchreview import files
from benchreview.errors import Refusal
from benchreview.rubric import Rubric, load_rubric
from benchreview.task.settings import Settings

Level = Literal["strict", "fresh", "shared"]
"""How far a test is kept from the agent."""

PARTS = ("task.md", "task.toml", "instruction.md", "environment", "oracle", "solution", "verifier", "tests")
"""What makes up a task. Anything else in its folder, such as notes or jobs, is not digested or copied."""


@dataclass(frozen=True)
class Task:
    name: str
    path: Path
    layout: Literal["benchflow", "harbor"]
    digest: str
    prompt: str
    settings: Settings
    rubric: Rubric | None
    oracle_dir: Path | None
    test_dir: Path | None

    def copy_to(self, destination: Path) -> "Task":
        files.copy_folder(self.path, destination, PARTS)
        return load_task(destination)

    @property
    def oracle_mount(self) -> str:
        return f"/{self.oracle_dir.name}" if self.oracle_dir else "/oracle"

    @property
    def test_mounts(self) -> tuple[str, ...]:
        """Where the test's files go. It is started from the first."""
        return ("/verifier", "/tests") if self.layout == "benchflow" else ("/tests",)

    @property
    def declares_public_network(self) -> bool:
        sandbox = self.settings.sandbox
        mode = self.settings.agent.network_mode or sandbox.network_mode
        return mode == "public" if mode else bool(sandbox.allow_internet)


def is_task(path: Path) -> bool:
    return (path / "task.md").is_file() or (path / "task.toml").is_file()


def find_tasks(path: Path) -> list[Path]:
    """The task at `path`, or all tasks below it."""
    if not path.is_dir():
        raise Refusal("no_task", f"{path}: not a folder" if path.exists() else f"{path}: no such folder")
    if not (found := _search(path, depth=4)):
        raise Refusal("no_task", f"{path}: holds no task. A task is a folder with a task.md or a task.toml.")
    return found


def _search(path: Path, depth: int) -> list[Path]:
    if is_task(path):
        return [path]
    if depth == 0 or (path / "job.json").exists():
        return []
    children = [child for child in sorted(path.iterdir()) if child.is_dir() and not child.name.startswith(".")]
    return [task for child in children for task in _search(child, depth - 1)]


def load_task(path: Path) -> Task:
    if not is_task(path):
        raise Refusal("no_task", f"{path}: not a task, since it has no task.md or task.toml")
    benchflow = (path / "task.md").is_file()
    source = path / ("task.md" if benchflow else "task.toml")
    try:
        raw, prompt = _read_markdown(source) if benchflow else _read_toml(source)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Refusal("bad_task", f"{source}: {' '.join(str(error).split())}") from None
    if not prompt.strip():
        raise Refusal("bad_task", f"{source if benchflow else path / 'instruction.md'}: the prompt is empty")
    test_names = ("verifier", "tests") if benchflow else ("tests", "verifier")
    rubric_dir = _folder_with(path, "rubric.json", test_names)
    task = Task(
        name=path.resolve().name,
        path=path,
        layout="benchflow" if benchflow else "harbor",
        digest=files.folder_digest(path, PARTS),
        prompt=prompt.strip(),
        settings=files.parse(Settings, raw, source),
        rubric=load_rubric(rubric_dir / "rubric.json") if rubric_dir else None,
        oracle_dir=_folder_with(path, "solve.sh", ("oracle", "solution")),
        test_dir=_folder_with(path, "test.sh", test_names),
    )
    if not task.test_dir and not task.rubric:
        raise Refusal("bad_task", f"{path}: has neither {test_names[0]}/test.sh nor {test_names[0]}/rubric.json")
    if not task.settings.sandbox.docker_image and not (path / "environment/Dockerfile").is_file():
        raise Refusal("bad_task", f"{path}: has neither environment/Dockerfile nor a docker_image setting")
    if compose := next((path / "environment").glob("*compose.y*ml"), None):
        raise Refusal("bad_task", f"{compose}: a compose file's services cannot be honoured")
    return task


def _folder_with(path: Path, name: str, folders: tuple[str, ...]) -> Path | None:
    return next((path / folder for folder in folders if (path / folder / name).is_file()), None)


def _read_toml(source: Path) -> tuple[Any, str]:
    settings = tomllib.loads(files.read_text(source))
    return settings, "-" if settings.get("steps") else files.read_text(source.with_name("instruction.md"))


def _read_markdown(source: Path) -> tuple[Any, str]:
    text = files.read_text(source).lstrip()
    header = re.match(r"---[ \t]*\n(.*?)^---[ \t]*$", text, re.DOTALL | re.MULTILINE)
    if not header and text.startswith("---"):
        raise ValueError("the header has no closing --- line")
    body = text[header.end() :] if header else text
    prompt = re.split(r"(?im)^##[ \t]+prompt[ \t]*$", body, maxsplit=1)[-1]
    return yaml.safe_load(header[1]) if header else {}, prompt
