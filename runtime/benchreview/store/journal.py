"""An append-only file with one JSON record on each line."""

import fcntl
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

Record = TypeVar("Record", bound=BaseModel)


@dataclass(frozen=True)
class Journal(Generic[Record]):
    path: Path
    kind: type[Record]

    def read(self, *, until_damage: bool = False) -> tuple[list[Record], list[str]]:
        """The records, the oldest first, and a message for each line that is not one."""
        records, problems = [], []
        for number, line in enumerate(self.path.read_bytes().splitlines() if self.path.exists() else [], 1):
            try:
                records += [self.kind.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                problems.append(f"{self.path}, line {number}: damaged, so it is left out")
                if until_damage:
                    break
        return records, problems

    def add(self, records: Sequence[Record], *, sync: bool = True) -> None:
        """All of them are added, or none. With `sync`, they are on the disk when this returns."""
        self._append("".join(record.model_dump_json() + "\n" for record in records).encode(), sync=sync)

    def reserve(self, record: Record, size: int) -> int:
        """Add a record on a line of `size` bytes. Gives its offset, for `replace`."""
        return self._append(record.model_dump_json().encode().ljust(size) + b"\n", sync=False)

    def replace(self, offset: int, size: int, record: Record) -> None:
        """Write over a reserved line, which takes no new space. The last line also gives back its padding."""
        line = record.model_dump_json().encode()
        with self.path.open("r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if file.seek(0, os.SEEK_END) == offset + size + 1:
                os.pwrite(file.fileno(), (line + b"\n").ljust(size + 1), offset)
                file.truncate(offset + len(line) + 1)
            else:
                os.pwrite(file.fileno(), line.ljust(size), offset)

    def _append(self, lines: bytes, *, sync: bool) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = file.seek(0, os.SEEK_END)
            cut_short = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            rest = b"\n" + lines if cut_short else lines
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                if sync:
                    os.fsync(file.fileno())
            except OSError as error:
                file.truncate(size)
                error.filename = str(self.path)
                raise
        return size + cut_short
