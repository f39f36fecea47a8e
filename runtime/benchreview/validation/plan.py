"""Which tasks, cases and reviewers a validation covers. All that can be refused is refused here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs.forecast import Batch, Forecast, forecast
from benchreview.jobs.plan import check_task
from benchreview.review import check_reviewer
from benchreview.store.validation import Planting
from benchreview.task import Task, find_tasks, load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.validation.cases import FILE, Case, load_cases
from benchreview.validation.plants import PLANTS, Plant

OWN_CASES = "cases"
"""The folder in a task where its cases lie, unless another is named."""


@dataclass(frozen=True)
class Exam:
    """One task and its cases."""

    task: Task
    cases: list[Case]

    @property
    def digest(self) -> str:
        return files.digest(sorted(files.digest(case.agent.digest, case.expect) for case in self.cases))


@dataclass(frozen=True)
class ValidationPlan:
    options: Options
    exams: list[Exam]
    reviewers: dict[str, AgentSpec]
    """By their labels."""
    repeats: int
    plant: Planting

    @property
    def plants(self) -> list[Plant]:
        return [] if self.plant == "none" else PLANTS

    def most_reviews(self, exam: Exam) -> int:
        """For each reviewer. Fewer are made if a plant does not fit."""
        wrong = sum(case.should_fail for case in exam.cases)
        kinds = sum(plant.reaches_web or exam.task.settings.web is None for plant in self.plants)
        return (len(exam.cases) + kinds * (wrong if self.plant == "all" else min(wrong, 1))) * self.repeats

    def forecast(self) -> Forecast:
        """Each reviewer sees every piece of work, as the judges of a job do."""
        panel = self.options.model_copy(update={"reviewer": None, "judges": tuple(self.reviewers.values())})
        found = forecast(panel, [Batch(exam.task, self.most_reviews(exam)) for exam in self.exams])
        for task in found.tasks:
            task.trials //= self.repeats
        for estimate in found.roles:
            estimate.role = "reviewer"
        return found


def find_exams(path: Path, cases: Path | None = None) -> list[Exam]:
    """For a folder of tasks, `cases` holds a folder for each task, and tasks that have none are passed over."""
    tasks = find_tasks(path)
    places = {task: cases_file(task, cases, alone=tasks == [path]) for task in tasks}
    found = {task: place for task, place in places.items() if place.is_file()}
    if not found:
        hint = "" if cases else ". Name the folder that holds the cases with --cases."
        raise Refusal("no_cases", f"{places[tasks[0]]}: no such file{hint}")
    exams = [load_exam(load_task(task), place) for task, place in found.items()]
    if len({exam.task.name for exam in exams}) < len(exams):
        raise Refusal("bad_task", f"{path}: two of its tasks have the same name. Validate them one at a time.")
    return exams


def shipped_exams(name: str | None = None) -> list[Exam]:
    """One shipped task by its name, or else all that need no browser and no model that sees images."""
    exams = find_exams(files.DATA / "tasks", files.DATA / "counterexamples")
    chosen = [exam for exam in exams if (exam.task.name == name if name else exam.task.settings.web is None)]
    if not chosen:
        raise Refusal("no_task", f"{name}: not a shipped task. Choose from {', '.join(e.task.name for e in exams)}.")
    return chosen


def cases_file(task: Path, cases: Path | None, *, alone: bool) -> Path:
    if not cases:
        return task / OWN_CASES / FILE
    own = cases / task.resolve().name / FILE
    if own.is_file() or not alone:
        return own
    return cases if cases.is_file() else cases / FILE


def load_exam(task: Task, cases: Path) -> Exam:
    if not task.rubric:
        raise Refusal("no_rubric", f"{task.path}: has no rubric.json, so there is no review to validate")
    exam = Exam(task, load_cases(cases, task.rubric))
    if not task.oracle_dir and (case := next((case for case in exam.cases if case.agent.kind == "oracle"), None)):
        raise Refusal("no_oracle", f"{cases}: case {case.name} runs the oracle, and {task.path} has none")
    return exam


def plan_validation(
    exams: Sequence[Exam],
    reviewers: Sequence[AgentSpec],
    options: Options,
    repeats: int = 3,
    plant: Planting = "sample",
) -> ValidationPlan:
    if not reviewers or repeats < 1 or plant not in get_args(Planting):
        raise Refusal(
            "bad_settings", "a validation needs a reviewer, 1 or more repeats, and none, sample or all plants"
        )
    for exam in exams:
        roles = {"agent": exam.cases[0].agent, "reviewer": reviewers[0]}
        check_task(replace(exam.task, rubric=None), options.model_copy(update=roles))  # no weights are needed here
    for spec in reviewers:
        check_reviewer(spec, options)
    return ValidationPlan(options, list(exams), {label(spec): spec for spec in reviewers}, repeats, plant)


def label(spec: AgentSpec) -> str:
    return f"{spec.label} ({spec.effort})" if spec.effort else spec.label
