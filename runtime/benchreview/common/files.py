"""Reading users' files, writing ours atomically, and where shipped and cached data live."""

import difflib
import fcntl
import hashlib
import json
import logging
import os
import re
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from benchreview.common.errors import Refusal

log = logging.getLogger(__name__)

DATA = Path(str(files("benchreview"))) / "data"
MAX_TEXT_BYTES = 4 * 2**20

Model = TypeVar("Model", bound=BaseModel)


def cache_home() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("BENCHREVIEW_CACHE") or home / "benchreview")


def cache_dir(*parts: str) -> Path:
    """A folder for what can be worked out again. If the cache cannot be written, it lasts for this command alone."""
    folder = cache_home().joinpath(*parts)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=folder).close()
    except OSError as error:
        folder = Path(_spare_cache(error.strerror).name, *parts)
        folder.mkdir(parents=True, exist_ok=True)
    return folder


@cache
def _spare_cache(reason: str | None) -> TemporaryDirectory[str]:
    log.warning("%s cannot be written (%s), so nothing is cached for later commands", cache_home(), reason)
    return TemporaryDirectory(prefix="benchreview-cache-", ignore_cleanup_errors=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder in the cache, which has room for snapshots where /tmp may not.

    It is locked while in use, so that a later command can remove those of a controller that was killed.
    """
    parent = cache_dir("scratch")
    with ExitStack() as stack:
        with locked(parent):
            _remove_abandoned(parent)
            folder = Path(stack.enter_context(TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)))
            stack.enter_context(locked(folder))
        yield folder


@cache
def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob("tmp*"):
        with suppress(OSError), locked(folder, wait=False):
            shutil.rmtree(folder)


@contextmanager
def locked(folder: Path, *, wait: bool = True) -> Iterator[None]:
    """Keep other processes out, and leave no lock file. Without `wait`, raises `BlockingIOError` if one is there."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """A file that a user wrote, without its byte order mark and with plain line ends."""
    try:
        if path.stat().st_size > limit:
            raise Refusal("too_large", f"{path}: larger than the limit of {limit // 2**20} MiB")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal("bad_file", f"{path}: not UTF-8 text (byte {error.start}). Save it as UTF-8.") from None
    except OSError as error:
        raise Refusal("bad_file", f"{path}: {error.strerror}") from None


def outside_json(text: str | bytes) -> Any:
    """JSON that another program wrote."""
    return without_surrogates(json.loads(text))


def without_surrogates(value: Any) -> Any:
    """A JSON escape can hold half of a character, which becomes U+FFFD."""
    whole, halves = re.subn("[\ud800-\udfff]", "\ufffd", json.dumps(value, ensure_ascii=False))
    return json.loads(whole) if halves else value


def read_json(path: Path, limit: int = MAX_TEXT_BYTES, loads: Callable[[str], Any] = outside_json) -> Any:
    try:
        return loads(read_text(path, limit))
    except ValueError as error:
        raise Refusal("bad_file", f"{path}: not valid JSON: {error}") from None
    except RecursionError:
        raise Refusal("bad_file", f"{path}: nested too deeply") from None


def parse(model: type[Model], data: Any, source: object, context: Any = None) -> Model:
    """`data` as a `model`, or a refusal that names the source and each field at fault."""
    try:
        return model.model_validate(data, context=context)
    except ValidationError as error:
        raise Refusal("bad_file", f"{source}: {'; '.join(problems(error, _keys(model))[:8])}") from None


def problems(error: ValidationError, keys: Collection[str] = ()) -> list[str]:
    """`keys` are offered in place of an unknown one."""

    def described(item: ErrorDetails) -> str:
        if item["type"] != "extra_forbidden":
            return "should be a set of keys and values" if item["type"] == "model_type" else item["msg"]
        meant = difflib.get_close_matches(typed := str(item["loc"][-1]), keys, 1, 0.8)
        return "not a known key" + (f". Is it {meant[0]}?" if meant and meant[0] != typed else "")

    found = error.errors()
    above = {item["loc"][:end] for item in found for end in range(len(item["loc"]))}
    found = [item for item in found if item["type"] != "too_short" or item["loc"] not in above]  # bad items count too
    lines = (": ".join(filter(None, [".".join(map(str, item["loc"])), described(item)])) for item in found)
    return [line.replace("Value error, ", "") for line in lines]


def _keys(model: type[BaseModel]) -> set[str]:
    """Its fields' names, and those of the models inside it."""
    keys, seen, waiting = set[str](), set[type](), list[Any]([model])
    while waiting:
        waiting += get_args(kind := waiting.pop())
        if isinstance(kind, type) and issubclass(kind, BaseModel) and kind not in seen:
            seen.add(kind)
            keys |= set(kind.model_fields)
            waiting += [field.annotation for field in kind.model_fields.values()]
    return keys


def read_model(model: type[Model], path: Path) -> Model:
    """One of our own stored records. Its lone surrogates are kept, since they stand for bytes in file names."""
    return parse(model, read_json(path, 2**29, json.loads), path)


def sync(file: IO[Any]) -> None:
    """Call before a rename. Without it, a power loss can keep the new name and lose the content."""
    file.flush()
    os.fsync(file.fileno())


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write a file that is either whole or absent, whatever stops us. Only a `durable` one outlasts a power loss."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                sync(file)
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def remove_partials(folder: Path) -> None:
    """Delete what a killed controller had begun to write, anywhere below a folder."""
    for partial in list(folder.rglob(".*.partial")):
        if partial.is_dir():
            shutil.rmtree(partial, ignore_errors=True)
        else:
            partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    with atomic(path, durable=durable) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any, *, durable: bool = True) -> None:
    text = value.model_dump_json(indent=2) if isinstance(value, BaseModel) else json.dumps(value, indent=2)
    write(path, text + "\n", durable=durable)


def valid_text(text: str) -> str:
    """Text with no lone surrogates, which odd file names and JSON escapes can bring."""
    return text.encode(errors="backslashreplace").decode()


def digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def file_hash(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def walk(folder: Path, only: Collection[str] | None = None) -> Iterator[tuple[Path, str | None]]:
    """All below a folder, or below `only` these children, in a fixed order and without tools' caches.

    Each path comes with its target if it counts as a link. A relative link to something outside the folder, such as
    a helper that several tasks share, counts as what it leads to.
    """
    pending = [path for path in sorted(folder.iterdir(), reverse=True) if only is None or path.name in only]
    while pending:
        path = pending.pop()
        if path.name in ("__pycache__", ".DS_Store", ".pytest_cache"):
            continue
        target = None
        if path.is_symlink():
            within = folder.resolve() if only is None else folder.resolve() / path.relative_to(folder).parts[0]
            target = None if _is_followed(path, within) else os.readlink(path)
        yield path, target
        if not target and path.is_dir():
            pending += sorted(path.iterdir(), reverse=True)


def links_below(folder: Path | str) -> Iterator[Path]:
    """None is followed. A folder that cannot be listed has none."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                yield Path(entry)
            elif entry.is_dir():
                yield from links_below(entry.path)


def _is_followed(link: Path, within: Path) -> bool:
    if link.readlink().is_absolute() or not link.exists():
        return False
    leads_in_a_circle = link.parent.resolve().is_relative_to(link.resolve())
    return not (link.resolve().is_relative_to(within) or leads_in_a_circle)


def folder_digest(folder: Path, only: Collection[str] | None = None, *, run_bits: bool = True) -> str:
    """Changes with any name, content, run bit or link below the folder."""
    parts = []
    for path, target in walk(folder, only):
        content = f"link {target}" if target else "folder"
        if not target and path.is_file():
            content = f"{file_hash(path).hex()} {path.stat().st_mode & 0o100 * run_bits}"
        parts.append((path.relative_to(folder).as_posix(), content))
    return digest(parts)


def copy_folder(source: Path, destination: Path, only: Collection[str] | None = None) -> None:
    """A copy with the same `folder_digest`."""
    destination.mkdir(parents=True)
    for path, target in walk(source, only):
        copy = destination / path.relative_to(source)
        if target:
            copy.symlink_to(target)
        elif path.is_file():
            shutil.copy2(path, copy)
        else:
            copy.mkdir()


def require_folder(path: Path, code: str) -> None:
    if not path.is_dir():
        raise Refusal(code, f"{path}: not a folder" if path.exists() else f"{path}: no such folder")
