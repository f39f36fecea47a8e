"""Drafting a rubric for a task that has none."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchreview.authoring.rubrics import Author, place_of_rubric, save
from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import BenchError, Fault, Refusal, explain
from benchreview.grade.review.evidence import MOUNT, Evidence
from benchreview.grade.review.seat import Seat
from benchreview.sandbox import folder_members
from benchreview.sandbox.environment import Runtime
from benchreview.task import Task
from benchreview.task.options import AgentSpec
from benchreview.task.rubric import INTEGRITY, Rubric
from benchreview.validation.assess import objections
from benchreview.validation.cases import floor_of
from benchreview.validation.work import passing_oracle

KEYS = {"name": "string", "description": "string", "guidance": "string", "blocker": "integer", "weight": "number"}


class Drafted(BaseModel):
    task: str
    file: Path | None = None
    rubric: Rubric | None = None
    error: str | None = None


def obstacle(task: Task) -> str | None:
    if task.rubric:
        return "has a rubric already. To improve it, use bench validate and bench rubric refine"
    return None if task.oracle_dir else "has no oracle, so nothing could show that a draft approves right work"


async def draft(runtime: Runtime, task: Task, model: AgentSpec, out: Path) -> Drafted:
    """One task's fault, or a cap, loses no other task's rubric."""
    try:
        rubric = await _approving_the_oracle(runtime, task, model, out)
        place = place_of_rubric(task)
        if place.exists():
            raise Fault("has_rubric", f"{place} was made in the meantime, and is left as it is")
        save(rubric, model, place)
    except (BenchError, ExceptionGroup, OSError) as error:
        return Drafted(task=task.name, error=explain(error).message)
    return Drafted(task=task.name, file=place, rubric=rubric)


async def _approving_the_oracle(runtime: Runtime, task: Task, model: AgentSpec, out: Path) -> Rubric:
    assert task.oracle_dir
    runtime.gateway.check(model.model)
    oracle = await passing_oracle(runtime, task, out)

    async def accept(given: Any) -> Rubric:
        rubric = Rubric(criteria=files.parse(Rubric, given, "the draft").criteria)
        if not rubric.weighted:
            raise Refusal("bad_rubric", "the draft has no blocker and no weight")
        report, _ = await oracle.trial.ask(Seat("reviewer", model, rubric))
        if report.error:
            raise Fault(report.error.code, f"the draft could not be tried: {report.error.message}")
        if missed := objections(rubric, floor_of(rubric, []), report.values):
            said = " ".join(f"{name}: {report.checks[name].explanation}" for name in missed)
            raise Refusal("bad_rubric", f"with this draft, a reviewer marked the oracle's work down. {said}")
        return rubric

    evidence = await blocking(Evidence.gather, oracle.subject, INTEGRITY)
    evidence.add(folder_members(task.oracle_dir, "oracle"))
    environment = await runtime.environment(task)
    return await Author(model, KEYS, accept).write(
        environment, {MOUNT: evidence}, oracle.folder.review("draft"), "draft.md"
    )
