"""The record that follows a reviewer from `bench validate` to `bench run`."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, Field

from benchreview.agents import make_agent
from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs import Plan
from benchreview.review import prompt_digest
from benchreview.store.records import Standing, now
from benchreview.store.validation import Planting
from benchreview.task import Task
from benchreview.task.options import AgentSpec, Options
from benchreview.validation.plan import label

log = logging.getLogger(__name__)

_PARTS = {
    "task": "the task",
    "rubric": "the rubric",
    "reviewer": "the reviewer",
    "version": "the reviewer's version",
    "model": "the model",
    "effort": "the reasoning effort",
    "prompt": "benchreview's prompt",
}


class Record(BaseModel):
    format: Literal[1] = 1
    key: dict[str, str | None]
    task_name: str
    reviewer_name: str
    standing: Literal["validated", "failed"]
    misjudged: bool
    """It gave a wrong verdict, and not merely none."""
    reasons: list[str]
    cases: str
    """Their digest."""
    repeats: int
    plant: Planting
    report: str
    created_at: str = Field(default_factory=now)

    def outweighs(self, later: "Record") -> bool:
        """A miss is not undone by trying the same cases less hard."""
        planting = get_args(Planting).index
        lighter = later.repeats < self.repeats or planting(later.plant) < planting(self.plant)
        return self.misjudged and self.cases == later.cases and lighter


def key_of(task: Task, spec: AgentSpec) -> dict[str, str | None]:
    return {
        "task": task.digest,
        "rubric": task.rubric.digest if task.rubric else None,
        "reviewer": spec.model_copy(update={"model": None, "effort": None}).digest,
        "version": make_agent(spec).version,
        "model": spec.model,
        "effort": spec.effort,
        "prompt": prompt_digest() if spec.model else None,
    }


def _path(key: dict[str, str | None]) -> Path:
    return files.cache_dir("validations") / f"{files.digest(key)}.json"


def _read(path: Path) -> Record | None:
    """A record that is missing or damaged vouches for nothing."""
    with suppress(Refusal):
        return files.read_model(Record, path)
    return None


def status_of(task: Task, options: Options) -> Standing:
    assert options.reviewer
    key = key_of(task, options.reviewer)
    records = [record for record in _records() if not _changed(record, key)]
    return Standing(validation=max(records, key=lambda record: record.created_at).standing if records else "unchecked")


def _records() -> list[Record]:
    """Even from a cache that cannot be written to."""
    return [record for path in (files.cache_home() / "validations").glob("*.json") if (record := _read(path))]


def store(record: Record) -> None:
    earlier = _read(_path(record.key))
    if not (earlier and earlier.outweighs(record)):
        files.write_json(_path(record.key), record)


def apply_status(plan: Plan, *, require: bool = False) -> None:
    """Note in a job's plan whether its reviewer is validated on each task, and say why where it is not."""
    doubts = list(_look_up(plan))
    if require and doubts:
        shown = [doubt for doubt, _ in doubts[:20]] + ([f"and {len(doubts) - 20} more"] if len(doubts) > 20 else [])
        raise Refusal("not_validated", "\n".join([*shown, "--require-validated needs a pass from `bench validate`."]))
    for doubt in [doubt for doubt, has_history in doubts if has_history][:20]:
        log.warning("%s", doubt)


def _look_up(plan: Plan) -> Iterator[tuple[str, bool]]:
    """For each task whose reviewer is not validated: why, and whether there has been a validation at all."""
    if not (spec := plan.options.reviewer):
        return
    records = _records()
    for entry in plan.records:
        if not (task := plan.tasks.get(entry.name)) or not task.rubric:
            continue
        key, who = key_of(task, spec), f"{entry.name}: the reviewer {label(spec)}"
        related = [
            record
            for record in records
            if record.key.get("task") == task.digest
            or (record.task_name == task.name and record.key.get("reviewer") == key["reviewer"])
        ]
        nearest = max(related, key=lambda record: (-len(_changed(record, key)), record.created_at), default=None)
        if not nearest:
            yield f"{who} is unchecked: it has never been validated on this task", False
        elif changed := _changed(nearest, key):
            stale = f"the record of {nearest.reviewer_name} from {nearest.created_at[:10]} is stale"
            yield f"{who} is unchecked: {stale}, since {' and '.join(changed)} changed", True
        else:
            entry.validation = nearest.standing
            if nearest.standing == "failed":
                yield f"{who} failed its validation: it {'; it '.join(nearest.reasons)} ({nearest.report})", True


def _changed(record: Record, key: dict[str, str | None]) -> list[str]:
    """Leaves out a change that only follows from another, as the task's does from its rubric's."""
    parts = [part for part in _PARTS if record.key.get(part) != key[part] and (part != "prompt" or key[part])]
    follows = {"task": "rubric", "version": "reviewer"}
    return [_PARTS[part] for part in parts if follows.get(part) not in parts]
