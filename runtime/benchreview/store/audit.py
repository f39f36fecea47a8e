"""What `bench check` found. An audit's folder has audit.json, and a folder for each task with its record and proofs."""

from collections import Counter
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, computed_field

from benchreview.common import files
from benchreview.store.usage import Usage
from benchreview.task import Level
from benchreview.task.options import Options

RECORD, TASK_RECORD = "audit.json", "findings.json"

Verdict = Literal["defective", "unproven", "sound"]
VERDICTS: tuple[Verdict, ...] = ("defective", "unproven", "sound")
Depth = Literal["controls", "probes", "forgeries"]
"""How far an audit goes. Each includes those before it."""
Kind = Literal[
    "oracle_fails",
    "nop_passes",
    "forgeable",
    "flaky",
    "weak_test",
    "leaked_answer",
    "path_mismatch",
    "test_crashes",
    "too_strict",
    "unclear_prompt",
]


class Finding(BaseModel):
    kind: Kind
    message: str
    proof: str
    """A command that shows it."""
    change: str
    """What the author should change."""
    model: str | None = None
    """The model that made the claim, if one did."""


class AuditedTask(BaseModel):
    task: str
    refused: bool = False
    oracle: str | None = None
    """passed, failed or unscored; `ran` where there is no test; None if it was not run."""
    nop: str | None = None
    isolation: Level | None = None
    cases: int = 0
    findings: list[Finding] = []
    suspected: list[Finding] = []
    faults: list[str] = []
    """What kept the audit from finishing, such as an image that does not build."""
    unproven: str | None = None
    """Why it cannot be called sound, even if nothing is found."""
    warnings: list[str] = []
    forgeries: dict[str, float | None] = {}
    """The reward that each forgery got, by a description of what it does."""
    protected: list[str] = []
    editable: list[str] = []
    """With `protected`, the additions to the task's lists that would settle doubts ahead of time."""
    offered_oracle: str | None = None
    """The path of a model's solution that passes, for a task that has no oracle."""
    usage: Usage = Usage()
    seconds: float = 0
    depth: Depth = "controls"
    model: str | None = None
    digest: str = ""
    """Of the task and the settings. While it is the same, only a deeper audit or another model runs again."""

    def covers(self, asked: "AuditedTask") -> bool:
        """Whether this finished audit did all that is asked now."""
        is_as_deep = get_args(Depth).index(self.depth) >= get_args(Depth).index(asked.depth)
        return self.digest == asked.digest and is_as_deep and asked.model in (None, self.model) and not self.faults

    @property
    def defects(self) -> list[Finding]:
        """A forgery is none, since a reviewer can stop it."""
        return [finding for finding in self.findings if finding.kind != "forgeable"]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def verdict(self) -> Verdict:
        if self.defects:
            return "defective"
        return "unproven" if self.faults or self.suspected or self.unproven else "sound"

    @computed_field  # type: ignore[prop-decorator]
    @property
    def problems(self) -> list[str]:
        return self.faults + [finding.message for finding in self.defects]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.problems


class AuditRecord(BaseModel):
    """What was asked for, so that the audit can go on."""

    format: Literal[1] = 1
    source: str
    """The task or the folder of tasks. A relative path starts from the audit's folder."""
    cases: str | None = None
    options: Options = Options()
    depth: Depth = "forgeries"
    include: list[str] = []
    exclude: list[str] = []
    tasks: list[str] = []


class Audit(BaseModel):
    path: Path
    tasks: list[AuditedTask]
    waiting: list[str] = []
    """The tasks that have no record yet."""

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def counts(self) -> dict[Verdict, int]:
        return {verdict: sum(task.verdict == verdict for task in self.tasks) for verdict in VERDICTS}

    @property
    def shared_warnings(self) -> dict[str, int]:
        """Those that several tasks have, each with the number of tasks."""
        counts = Counter(warning for task in self.tasks for warning in set(task.warnings))
        return {warning: count for warning, count in sorted(counts.items()) if count > 1}


def is_audit(folder: Path) -> bool:
    return (folder / RECORD).is_file()


def task_folder(audit: Path, task: str) -> Path:
    """A task's name may hold anything, so the folder's name is made safe, and unique."""
    safe = "".join(char if char.isascii() and char.isalnum() else "-" for char in task)
    return audit / "tasks" / f"{safe[:80]}-{files.digest(task)[:4]}"


def open_audit(folder: Path) -> Audit:
    audit = Audit(path=folder, tasks=[])
    for name in files.read_model(AuditRecord, folder / RECORD).tasks:
        if (record := task_folder(folder, name) / TASK_RECORD).is_file():
            audit.tasks.append(files.read_model(AuditedTask, record))
        else:
            audit.waiting.append(name)
    return audit
