"""Proposing new guidance from some of a validation's misses, and measuring it on the other cases."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchreview.authoring.rubrics import Author, place_of_rubric, save
from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Refusal
from benchreview.grade.review.evidence import Evidence, Subject
from benchreview.sandbox.environment import Runtime
from benchreview.store import JobDir, TrialDir
from benchreview.store.validation import FILE, ReviewRow, Validation
from benchreview.task import load_task
from benchreview.task.load import copy_task
from benchreview.task.options import AgentSpec
from benchreview.task.rubric import Rubric
from benchreview.validation.plan import CaseSet, ValidationPlan
from benchreview.validation.resume import plan_resumed
from benchreview.validation.run import run_validation

MAX_SHOWN = 6


class Refined(BaseModel):
    task: str
    file: Path
    shown: list[str]
    held_out: list[str]
    old: dict[str, int]
    new: dict[str, int]


def plan_refining(job: Path, changes: Mapping[str, Any]) -> tuple[ValidationPlan, Validation]:
    """The validation in the folder `job`, and its plan for just the tasks whose guidance can be refined."""
    if not (job / FILE).is_file():
        raise Refusal("bad_job", f"{job}: has no {FILE}. Name the folder of a finished `bench validate`.")
    plan, old = plan_resumed(job, changes), files.read_model(Validation, job / FILE)
    missed = [
        each for each in plan.case_sets if all(split(old, each.task.name)) and place_of_rubric(each.task).exists()
    ]
    if not missed:
        raise Refusal("no_cases", f"{job}: no task has a rubric.json, a missed case, and another case to measure on")
    return replace(plan, case_sets=missed), old


def split(validation: Validation, task: str) -> tuple[list[ReviewRow], list[str]]:
    """A miss on every second missed case, and the cases that are neither those nor copies of them."""
    missed = {row.case: row for row in validation.rows if row.task == task and row.misses and not row.plant}
    work = {case.case: case.work for case in validation.cases if case.task == task and case.counts and not case.plant}
    shown = [row for name, row in missed.items() if name in work][::2][:MAX_SHOWN]
    seen = {work[row.case] for row in shown}
    return shown, [name for name, digest in work.items() if digest not in seen]


async def refine(
    runtime: Runtime, plan: ValidationPlan, case_set: CaseSet, old: Validation, model: AgentSpec, job: Path, out: Path
) -> Refined:
    """`old` is the validation in the folder `job`."""
    task, rubric = case_set.task, case_set.task.rubric
    assert rubric
    shown, held_out = split(old, task.name)

    async def accept(given: Any) -> Rubric:
        guidance = {each.name: each.guidance for each in files.parse(Rubric, given, "the proposal").criteria}
        if unknown := guidance.keys() - {each.name for each in rubric.reviewed}:
            raise Refusal("bad_rubric", f"the rubric has no criterion {min(unknown)}")
        criteria = (c.model_copy(update={"guidance": guidance.get(c.name, c.guidance)}) for c in rubric.criteria)
        return rubric.model_copy(update={"criteria": tuple(criteria)})

    misses = {f"/case-{number}": row for number, row in enumerate(shown, 1)}
    subjects = {folder: Subject.of(task, TrialDir(job / row.trial)) for folder, row in misses.items()}
    evidence = {folder: await blocking(Evidence.gather, subject, rubric) for folder, subject in subjects.items()}
    why = {case.name: case.why for case in case_set.cases}
    author = Author(model, {"name": "string", "guidance": "string"}, accept)
    record = TrialDir(out / "proposals").review(task.name)
    proposal = await author.write(
        await runtime.environment(task), evidence, record, "refine.md", misses=misses, why=why
    )

    copy = JobDir(out / task.name).task(task.name)
    copy_task(task, copy)
    save(proposal, model, file := place_of_rubric(load_task(copy)))
    unseen = [case for case in case_set.cases if case.name in held_out]
    proposed = CaseSet(replace(task, rubric=proposal), unseen, case_set.place, [])
    new = await run_validation(replace(plan, case_sets=[proposed], plant="none", share=False), runtime, out / task.name)
    before = [row for row in old.rows if row.task == task.name and row.case in held_out and not row.plant]
    tallies = {"old": _tally(before), "new": _tally(new.rows)}
    return Refined(task=task.name, file=file, shown=[row.case for row in shown], held_out=held_out, **tallies)


def _tally(rows: list[ReviewRow]) -> dict[str, int]:
    return {
        "reviews": len(rows),
        "false_passes": sum(row.has("false_pass") for row in rows),
        "false_fails": sum(row.has("false_fail") for row in rows),
        "unscored": sum(bool(row.unscored) for row in rows),
    }
