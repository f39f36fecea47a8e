"""What people have said: their scores and their sign-offs. Both are only ever added to, so the history is kept."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, TypeVar

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError

from benchreview.store.records import now
from benchreview.task.rubric import Value

Record = TypeVar("Record", bound=BaseModel)

Via = Literal["random", "disputed", "chosen", "import"]


class PersonScore(BaseModel):
    format: Literal[1] = 1
    trial: str
    criterion: str
    rater: str
    value: Value
    via: Via
    sampled: bool
    """The random sample drew this trial for this person."""
    at: str = Field(default_factory=now)


class SignOff(BaseModel):
    format: Literal[1] = 1
    name: str
    note: str = ""
    ranked_by: str
    models: list[str]
    """The best first."""
    scores: str
    """A digest of every score behind the ranking. The signature holds for as long as it matches."""
    at: str = Field(default_factory=now)


@dataclass(frozen=True)
class Journal(Generic[Record]):
    """A file of one record a line."""

    path: Path
    kind: type[Record]

    def read(self) -> tuple[list[Record], list[str]]:
        """The records, the oldest first, and a message for each line that is not one."""
        records, problems = [], []
        for number, line in enumerate(self.path.read_bytes().splitlines() if self.path.exists() else [], 1):
            try:
                records += [self.kind.model_validate_json(line)] if line.strip() else []
            except ValidationError:
                problems.append(f"{self.path}, line {number}: damaged, so it is left out")
        return records, problems

    def add(self, records: Sequence[Record]) -> None:
        """All of them are on the disk when this returns; if it fails, none is."""
        self.path.parent.mkdir(exist_ok=True)
        with FileLock(self.path.with_name(f".{self.path.name}.lock")), self.path.open("a+b", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            cut_short = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            rest = ("\n" * cut_short + "".join(record.model_dump_json() + "\n" for record in records)).encode()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise


def scores_of(job: Path) -> Journal[PersonScore]:
    return Journal(job / "people/scores.jsonl", PersonScore)


def sign_offs_of(folder: Path, *, job: bool) -> Journal[SignOff]:
    """For one job's ranking, or for that of all the jobs in a folder."""
    return Journal(folder / ("people/signoffs.jsonl" if job else "signoffs.jsonl"), SignOff)
