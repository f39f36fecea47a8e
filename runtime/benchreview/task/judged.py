"""BenchFlow's llm-judge verifier, read as a rubric for the reviewer."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.task.documents import read_toml
from benchreview.task.rubric import TAMPERING, Finite, Rubric
from benchreview.task.settings import Absolute


class JudgeSettings(BaseModel):
    """The section `verifier.judge`. Its `model` is ignored: the operator chooses the reviewer's."""

    rubric_path: str = "tests/rubric.toml"
    input_dir: Absolute = "/app"
    input_type: Literal["deliverables"] = "deliverables"
    context: str = ""
    context_file: str | None = None


class _Criterion(BaseModel, coerce_numbers_to_str=True):
    text: str = Field(min_length=1, validation_alias=AliasChoices("match_criteria", "description", "title"))
    name: str | None = Field(None, validation_alias=AliasChoices("id", "name"))
    """Never taken from its text or title, which may hold the answer: an export publishes the names."""
    type: Literal["binary", "likert", "numeric"] = "binary"
    points: int = Field(5, ge=2, le=101)
    min: float = 0
    max: float = 100
    weight: Finite = 1
    files: list[str] = []

    def scale(self) -> tuple[list[int], str]:
        """The values, and how to choose one. They start at 0, so that value / top is BenchFlow's normalised score."""
        if self.type == "binary":
            return [0, 1], "Give 1 if this is met, and 0 if not."
        if self.type == "likert":
            return list(range(self.points)), f"Rate this from 1 to {self.points}, and give your rating less 1."
        how = f"Rate this from {self.min:g} to {self.max:g}, and give your rating as a percentage of that range."
        return list(range(101)), how


class _Scoring(BaseModel):
    aggregation: Annotated[
        Literal["weighted_mean", "all_pass", "any_pass", "threshold"],
        BeforeValidator(lambda name: "weighted_mean" if name == "mean" else name),
    ] = Field("weighted_mean", validation_alias=AliasChoices("aggregation", "method"))
    threshold: float = Field(0.7, ge=0, le=1)


class _Defaults(BaseModel):
    files: list[str] = []


class _Document(BaseModel):
    criteria: list[_Criterion] = Field(min_length=1, validation_alias=AliasChoices("criterion", "criteria"))
    scoring: _Scoring = _Scoring()
    judge: _Defaults = _Defaults()


def judged_rubric(task: Path, judge: JudgeSettings) -> Rubric:
    source = _in_test_folder(task, judge.rubric_path)
    data = files.read_json(source) if source.suffix.lower() == ".json" else read_toml(source)
    document = files.parse(_Document, data, source)
    context = files.read_text(_in_test_folder(task, judge.context_file)) if judge.context_file else judge.context
    rubric: dict[str, Any] = {"criteria": list(_criteria(document, judge.input_dir, context))}
    if document.scoring.aggregation != "all_pass":  # there, every criterion is a blocker, and that is the whole rule
        rubric["llm_judge"] = {"method": document.scoring.aggregation, "threshold": document.scoring.threshold}
    return files.parse(Rubric, rubric, source)


def _in_test_folder(task: Path, name: str) -> Path:
    """A file anywhere else would be missing from the job's copy of the task, or visible to the agent."""
    if (name := posixpath.normpath(name)).split("/")[0] not in ("verifier", "tests"):
        raise Refusal("bad_task", f"{task}: the judge's file {name} must be in verifier/ or tests/")
    return task / name


def _criteria(document: _Document, folder: str, context: str) -> Iterator[dict[str, Any]]:
    taken = {TAMPERING.name}
    for number, each in enumerate(document.criteria, 1):
        name = re.sub(r"[^\w.-]+", "-", each.name or "")[:90].strip(".-") or f"criterion-{number}"
        if name in taken:
            name = f"{name}-{number}"
        taken.add(name)
        steps, how = each.scale()
        weight = 1 if document.scoring.aggregation == "any_pass" else each.weight
        kind: dict[str, Any] = {"weight": weight / steps[-1], "scale": steps}
        if document.scoring.aggregation == "all_pass":
            kind, how = {"blocker": True}, "" if each.type == "binary" else "Pass if this is at least half met."
        elif not weight:
            continue
        where = f"Judge {', '.join(each.files or document.judge.files) or 'the files'} in the agent's {folder}."
        parts = each.text, f"{where} {how}".strip(), context.strip() and f"Context: {context.strip()}"
        yield {"name": name, "guidance": "\n\n".join(filter(None, parts)), **kind}
