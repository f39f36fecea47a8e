"""An agent that is a folder with an agent.toml. Commands work from a copy of it, which later edits cannot reach."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from benchreview.common import files
from benchreview.common.agent_kinds import OWN, REVIEWERS, WORKERS
from benchreview.common.errors import Refusal
from benchreview.common.private import is_private
from benchreview.task.documents import read_toml
from benchreview.task.load import is_task

SETTINGS = "agent.toml"
MAX_BYTES = 2 * 2**30
_JOB_RECORDS = ("job.json", "review.json", "validation.json", "audit.json", "facts.jsonl")

Shell = Annotated[str, Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")]


class KeptFolder(BaseModel):
    """A folder that an agent is given, by the digest that names its copy."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    digest: str = Field(pattern=r"^[0-9a-f]{64}$")

    @property
    def copy_path(self) -> Path:
        return files.cache_dir("agents") / self.digest

    def save_in(self, job: Path) -> None:
        _copy_once(self.copy_path, job / "agents" / self.digest[:16])


class AgentFolder(KeptFolder):
    """The keys of agent.toml."""

    command: Shell
    name: str | None = Field(None, pattern=r"^\w[\w .+@-]*$", max_length=100)
    install: Shell | None = None
    env: tuple[tuple[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], str], ...] = ()
    needs_model: bool = False

    @field_validator("name")
    @classmethod
    def _not_one_of_ours(cls, name: str | None) -> str | None:
        if name in {*WORKERS, *REVIEWERS, "import"}.difference(OWN):
            raise ValueError(f"{name} is the name of a built-in agent")
        return name


def restore_copies(job: Path) -> None:
    """Put a job's agent folders back in the cache, which a move or `bench clean` may have left without them."""
    for saved in (folder for folder in job.glob("agents/*") if folder.is_dir()):
        _copy_once(saved, files.cache_dir("agents") / files.folder_digest(saved, run_bits=False))


def read_agent_folder(folder: Path) -> AgentFolder:
    files.require_folder(folder, "bad_agent")
    source = folder / SETTINGS
    if not source.is_file():
        raise Refusal("bad_agent", f"{folder}: has no {SETTINGS}, which gives an agent's `command`")
    given = read_toml(source)
    if "digest" in given:
        raise Refusal("bad_agent", f"{source}: digest: not a known key")
    env = given.get("env", {})
    if not isinstance(env, dict) or any(isinstance(v, dict | list) for v in env.values()):
        raise Refusal("bad_agent", f'{source}: env: should be a table of lines such as NAME = "value"')
    given["env"] = [(name, str(v).lower() if isinstance(v, bool) else str(v)) for name, v in env.items()]
    settings = files.parse(AgentFolder, given | {"digest": "0" * 64}, source)
    return settings.model_copy(update={"digest": keep_folder(folder)})


def keep_folder(folder: Path) -> str:
    """Gives the digest of its copy."""
    with files.scratch_folder() as scratch:
        _copy_for_sandbox(folder, copy := scratch / "agent")
        found = KeptFolder(digest=files.folder_digest(copy, run_bits=False))
        _copy_once(copy, found.copy_path)
    return found.digest


def _copy_for_sandbox(folder: Path, copy: Path) -> None:
    copy.mkdir()
    size = 0
    for path in _wanted(folder):
        size += path.lstat().st_size
        if size > MAX_BYTES:
            raise Refusal("too_large", f"{folder}: larger than the limit of {MAX_BYTES // 2**30} GiB")
        if path.is_symlink() and not path.resolve().is_relative_to(folder.resolve()):
            raise Refusal("bad_agent", f"{path}: a link that leads out of the agent's folder. Put a copy there.")
        if path.is_symlink() or path.is_file():
            shutil.copyfile(path, copy / path.relative_to(folder), follow_symlinks=False)
        elif path.is_dir():
            (copy / path.relative_to(folder)).mkdir()


def _wanted(folder: Path) -> Iterator[Path]:
    """Without keys, the host's virtual environment, and tasks and jobs, whose answers the agent could read."""
    for path in sorted(folder.iterdir()):
        has_answers = is_task(path) or any((path / name).exists() for name in _JOB_RECORDS)
        is_local = path.name in ("__pycache__", ".DS_Store") or (path / "pyvenv.cfg").exists()
        if is_private(path.name) or is_local or has_answers:
            continue
        if path.is_symlink() or not path.is_dir():
            yield path
        elif inner := list(_wanted(path)):
            yield from [path, *inner]


def _copy_once(source: Path, destination: Path) -> None:
    """The copy appears whole or not at all."""
    if destination.is_dir():
        return
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=destination.parent) as scratch:
        copy = shutil.copytree(source, Path(scratch, "copy"), symlinks=True)
        with suppress(OSError):  # another command was quicker
            copy.rename(destination)
