"""Validation records, which `bench validate` writes and `bench run` reads. They are in the cache or in the task."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.grade.review import prompt_digest
from benchreview.store.records import now
from benchreview.store.validation import CaseResult, ErrorLimits, ValidationStatus
from benchreview.task import Task
from benchreview.task.options import AgentSpec, Options
from benchreview.validation.bounds import merge, shortfalls
from benchreview.work.agents import make_agent

FOLDER = "validations"

Key = dict[str, str | None]
_PARTS = {
    "task": "the task",
    "rubric": "the rubric",
    "reviewer": "the reviewer",
    "version": "the reviewer's version",
    "model": "the model",
    "effort": "the reasoning effort",
    "reviews": "the number of reviews",
    "prompt": "benchreview's prompt",
    "network": "the reviewer's network",
}


class ValidationRecord(BaseModel):
    format: Literal[1, 2] = 2
    key: Key
    task_name: str
    reviewer_name: str
    standing: ValidationStatus
    reasons: list[str]
    limits: ErrorLimits = ErrorLimits()
    results: list[CaseResult] = []
    """Of every validation so far. Format 1 has none."""
    places: list[str] = []
    """Where the cases were read from, relative to the task."""
    cases: str | None = None
    """In format 1, their digest."""
    report: str
    created_at: str = Field(default_factory=now)


def key_of(task: Task, spec: AgentSpec, options: Options) -> Key:
    """The reviewer's identity is split further, so that a message can name what changed. Defaults are None."""
    identity, reviews = spec.identity(options.reviewer_network, prompt_digest()), options.reviews
    return {
        "task": task.digest,
        "rubric": task.rubric.digest if task.rubric else None,
        "reviewer": spec.model_copy(update={"model": None, "effort": None}).digest,
        "version": make_agent(spec).version if spec.model else None,
        "model": spec.model,
        "effort": spec.effort,
        "reviews": str(reviews) if reviews > 1 else None,
        "prompt": identity["prompt"],
        "network": None if identity["network"] == "none" else identity["network"],
    }


def changed_parts(record: ValidationRecord, key: Key) -> list[str]:
    """What differs between a record's key and this one. A new rubric also changes the task, and is named alone."""
    for_models = ("prompt", "version")
    compared = [part for part in _PARTS if key[part] or part not in for_models]
    parts = [part for part in compared if record.key.get(part) != key[part]]
    follows = {"task": "rubric", "version": "reviewer"}
    return [_PARTS[part] for part in parts if follows.get(part) not in parts]


def read_records(folder: Path) -> list[ValidationRecord]:
    """A damaged record is skipped, which leaves its reviewer unchecked."""
    found = []
    for path in (folder / FOLDER).glob("*.json"):
        with suppress(Refusal):
            found.append(files.read_model(ValidationRecord, path))
    return found


def records_for(task: Task, cached: list[ValidationRecord] | None = None) -> list[ValidationRecord]:
    """The oldest first."""
    cached = read_records(files.cache_home()) if cached is None else cached
    return sorted([*cached, *read_records(task.path)], key=lambda record: record.created_at)


def on_record(records: list[ValidationRecord], task: Task, key: Key) -> list[CaseResult]:
    """The results under this key, and the misses from earlier versions of the task that had the same rubric."""
    results: list[CaseResult] = []
    for record in records:
        parts = changed_parts(record, key)
        if not parts or (parts == [_PARTS["task"]] and record.task_name == task.name):
            kept = (result for result in record.results if not parts or result.missed)
            results = merge(results, [result.model_copy(update={"task": task.name}) for result in kept])
    return results


def past_results(task: Task, spec: AgentSpec, options: Options) -> list[CaseResult]:
    return on_record(records_for(task), task, key_of(task, spec, options))


def status_from(results: list[CaseResult], limits: ErrorLimits) -> tuple[ValidationStatus, list[str]]:
    """The status and its reasons. A reviewer fails only by its own errors: too few cases leave it unchecked."""
    reasons = [finding.message for finding in shortfalls(results, limits)]
    erred = any(result.missed or result.no_verdict for result in results)
    if results and not reasons:
        return "validated", []
    return "failed" if erred else "unchecked", reasons


def store(record: ValidationRecord, task: Task, *, share: bool = False) -> None:
    """Write it to the cache. With `share`, or if the task already has a folder of records, write it there too."""
    name = f"{files.digest(record.key)}.json"
    files.write_json(files.cache_dir(FOLDER) / name, record)
    if share or (task.path / FOLDER).is_dir():
        report = Path(*Path(record.report).parts[-2:]).as_posix()
        files.write_json(task.path / FOLDER / name, record.model_copy(update={"report": report}))
