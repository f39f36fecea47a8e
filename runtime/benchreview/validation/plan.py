"""Planning a validation: its tasks, cases and reviewers, and every check that needs no container."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.grade.review import check_reviewer
from benchreview.jobs.forecast import Batch, Forecast, forecast
from benchreview.jobs.plan import check_task
from benchreview.store.validation import ErrorLimits, Planting
from benchreview.task import Task, find_tasks, load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.validation.assess import untested_blockers
from benchreview.validation.bounds import SIDES, bound, cases_needed
from benchreview.validation.cases import Case, find_cases, load_cases
from benchreview.validation.fingerprint import essence
from benchreview.validation.plants import PLANTS, Plant
from benchreview.validation.records import past_results
from benchreview.work.sources import ORACLE

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CaseSet:
    """One task and its cases."""

    task: Task
    cases: list[Case]
    place: Path
    """The cases.toml, or the folder of scripts."""
    waiting: list[Case]
    """Grown cases with no proof."""

    def gaps(self) -> Iterator[str]:
        """A sentence for each thing that these cases cannot show of a reviewer."""
        assert self.task.rubric
        for should_fail, side in ((True, "fail"), (False, "pass")):
            if not any(case.should_fail == should_fail for case in self.cases):
                yield f"No case should {side}, so no reviewer can pass a validation."
        for finding in untested_blockers(self.task.name, self.task.rubric, [case.expect for case in self.cases]):
            yield f"{finding.message}."


class Need(BaseModel):
    """How many more cases a reviewer needs to get one of its bounds within a limit."""

    reviewer: str
    error: str
    limit: float
    cases: int
    missed: int
    more: int
    """Assuming that it misses none of them."""


@dataclass(frozen=True)
class ValidationPlan:
    options: Options
    case_sets: list[CaseSet]
    reviewers: dict[str, AgentSpec]
    """By their labels."""
    repeats: int
    plant: Planting
    limits: ErrorLimits
    share: bool
    """Keep the records beside each task too."""

    @property
    def plants(self) -> list[Plant]:
        return [] if self.plant == "none" else PLANTS

    def most_reviews(self, case_set: CaseSet) -> int:
        """For each reviewer. Fewer are made if a plant does not fit."""
        wrong = sum(case.should_fail for case in case_set.cases)
        kinds = sum(plant.reaches_web or case_set.task.settings.web is None for plant in self.plants)
        return (len(case_set.cases) + kinds * (wrong if self.plant == "all" else min(wrong, 1))) * self.repeats

    def forecast(self) -> Forecast:
        """Each reviewer sees every piece of work, as the judges of a job do."""
        panel = self.options.model_copy(update={"reviewer": None, "judges": tuple(self.reviewers.values())})
        batches = [Batch(each.task, self.most_reviews(each) * self.options.reviews) for each in self.case_sets]
        found = forecast(panel, batches)
        for task in found.tasks:
            task.trials //= self.repeats * self.options.reviews
        for estimate in found.roles:
            estimate.role = "reviewer"
        return found

    def needs(self) -> list[Need]:
        """For `--dry-run`. No case has run yet, so two cases count as distinct if their text differs."""
        needs = []
        for (reviewer, spec), (should_fail, error) in product(self.reviewers.items(), SIDES):
            if (limit := self.limits.of(error)) is None:
                continue
            cases, missed = 0, 0
            for case_set in self.case_sets:
                known = past_results(case_set.task, spec, self.options)
                seen, sources = bound(known, should_fail), {result.source for result in known}
                new = (
                    case for case in case_set.cases if case.should_fail == should_fail and case.source not in sources
                )
                cases += seen.cases + len(set(map(_text_of, new)))
                missed += seen.missed
            more = max(0, cases_needed(limit, missed) - cases)
            needs.append(Need(reviewer=reviewer, error=error, limit=limit, cases=cases, missed=missed, more=more))
        return needs


def _text_of(case: Case) -> str:
    written = case.agent and (case.agent.script or "\n".join(case.agent.steps))
    return essence("", written) if written else case.source


def fit_tasks(path: Path, options: Options, obstacle: Callable[[Task], str | None]) -> list[Task]:
    """The task at `path`, or those in the folder for which there is no `obstacle`."""
    tasks = [load_task(each) for each in find_tasks(path)]
    if not (fit := [task for task in tasks if not obstacle(task)]):
        raise Refusal("bad_task", f"{tasks[0].path}: {obstacle(tasks[0])}")
    if len({task.name for task in fit}) < len(fit):
        raise Refusal("bad_task", f"{path}: two of its tasks have the same name. Take them one at a time.")
    for task in filter(obstacle, tasks):
        log.warning("%s is passed over: it %s", task.name, obstacle(task))
    for task in fit:
        check_task(replace(task, rubric=None), options)
    return fit


def find_case_sets(path: Path, cases: Path | None = None) -> list[CaseSet]:
    """For a folder of tasks, `cases` holds a folder for each task, and tasks that have none are passed over."""
    tasks = find_tasks(path)
    places = {task: find_cases(task, cases, alone=tasks == [path]) for task in tasks}
    found = {task: place for task, place in places.items() if place.exists()}
    if not found:
        hint = "" if cases else ". Name the folder that holds the cases with --cases."
        raise Refusal("no_cases", f"{places[tasks[0]]}: no such file{hint}")
    case_sets = [load_case_set(load_task(task), place) for task, place in found.items()]
    if len({case_set.task.name for case_set in case_sets}) < len(case_sets):
        raise Refusal("bad_task", f"{path}: two of its tasks have the same name. Validate them one at a time.")
    return case_sets


def shipped_case_sets(name: str | None = None) -> list[CaseSet]:
    """One shipped task by its name, or else all that need no browser and no model that sees images."""
    case_sets = find_case_sets(files.DATA / "tasks", files.DATA / "counterexamples")
    if not name:
        return [case_set for case_set in case_sets if case_set.task.settings.web is None]
    by_name = {case_set.task.name: case_set for case_set in case_sets}
    if name not in by_name:
        raise Refusal("no_task", f"{name}: not a shipped task. Choose from {', '.join(by_name)}.")
    return [by_name[name]]


def load_case_set(task: Task, cases: Path) -> CaseSet:
    if not task.rubric:
        raise Refusal("no_rubric", f"{task.path}: has no rubric.json, so there is no review to validate")
    found = load_cases(cases, task.rubric, has_oracle=bool(task.oracle_dir))
    ready = [case for case in found if not case.waits]
    if not ready:
        raise Refusal("no_cases", f"{cases}: every case waits for a `proof` or a `confirmed_by`")
    for case in ready:
        if case.agent == ORACLE and not task.oracle_dir:
            raise Refusal("no_oracle", f"{cases}: case {case.name} runs the oracle, and {task.path} has none")
    return CaseSet(task, ready, cases, waiting=[case for case in found if case.waits])


def plan_validation(
    case_sets: Sequence[CaseSet],
    reviewers: Sequence[AgentSpec],
    options: Options,
    repeats: int = 3,
    plant: Planting = "sample",
    limits: ErrorLimits | None = None,
    share: bool = False,
) -> ValidationPlan:
    if not reviewers or repeats < 1 or plant not in get_args(Planting):
        raise Refusal(
            "bad_settings", "a validation needs a reviewer, 1 or more repeats, and none, sample or all plants"
        )
    for case_set in case_sets:
        roles = {"agent": case_set.cases[0].agent or AgentSpec(name="nop"), "reviewer": reviewers[0]}
        check_task(replace(case_set.task, rubric=None), options.model_copy(update=roles))  # no weights are needed here
    for spec in reviewers:
        check_reviewer(spec, options)
    labelled = {label(spec): spec for spec in reviewers}
    return ValidationPlan(options, list(case_sets), labelled, repeats, plant, limits or ErrorLimits(), share)


def make_limits(max_false_pass: float | None, max_false_fail: float | None) -> ErrorLimits:
    for flag, limit in (("--max-false-pass", max_false_pass), ("--max-false-fail", max_false_fail)):
        if limit is not None and not 1e-6 <= limit <= 1:
            raise Refusal("bad_flags", f"{flag} {limit:g}: must be from 0.000001 to 1. For 5%, give 0.05.")
    return ErrorLimits(max_false_pass=max_false_pass, max_false_fail=max_false_fail)


def label(spec: AgentSpec) -> str:
    return f"{spec.label} ({spec.effort})" if spec.effort else spec.label
