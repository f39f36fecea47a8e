"""A validation from start to end: run the cases, plant, review, assess and record."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.environment import Runtime
from benchreview.jobs.plan import new_folder
from benchreview.review import new_review_id, review
from benchreview.store.usage import Usage
from benchreview.store.validation import FILE, Assessment, CaseRow, ReviewRow, SkippedPlant, Validation
from benchreview.validation import status
from benchreview.validation.assess import approves, assess, find_misses, weak_spots
from benchreview.validation.cases import Case
from benchreview.validation.plan import Exam, ValidationPlan
from benchreview.validation.plants import PLANTS, Plant, Unfit
from benchreview.validation.work import CaseTrial, plant_on, run_case

OWN_FAULTS = ("no_verdict", "invalid_verdict", "reviewer_failed", "reviewer_timeout")
"""Causes of an unscored review that lie with the reviewer, and not with us or a provider."""


async def run_validation(
    plan: ValidationPlan,
    runtime: Runtime,
    jobs_dir: Path,
    name: str | None = None,
    on_review: Callable[[ReviewRow], None] = lambda row: None,
) -> Validation:
    """Write validation.json in a new folder under `jobs_dir`, and a record for each task and reviewer."""
    out = new_folder(jobs_dir, name, "validate-")
    exams = [replace(exam, task=exam.task.copy_to(out / "tasks" / exam.task.name)) for exam in plan.exams]
    if [exam.task.digest for exam in exams] != [exam.task.digest for exam in plan.exams]:
        raise Refusal("task_changed", "a task changed while it was being copied")
    running = _ValidationRun(replace(plan, exams=exams), runtime, out, on_review)
    async with anyio.create_task_group() as group:
        for exam in exams:
            group.start_soon(running.examine, exam, group)
    validation = running.conclude()
    files.write_json(out / FILE, validation)
    return validation


@dataclass
class _ValidationRun:
    plan: ValidationPlan
    runtime: Runtime
    out: Path
    on_review: Callable[[ReviewRow], None]
    cases: list[CaseRow] = field(default_factory=list)
    rows: list[ReviewRow] = field(default_factory=list)
    skipped: list[SkippedPlant] = field(default_factory=list)

    async def examine(self, exam: Exam, group: TaskGroup) -> None:
        """Each piece of work goes to its reviewers as soon as it is ready."""
        done: dict[str, CaseTrial] = {}

        async def run(case: Case) -> None:
            done[case.name] = await run_case(self.runtime, exam.task, case, self.out)
            self._hand_over(done[case.name], group)

        async with anyio.create_task_group() as cases:
            for case in exam.cases:
                cases.start_soon(run, case)
        wrong = [done[case.name] for case in exam.cases if case.should_fail]
        hosts = [work for work in wrong if not work.row.error and not work.result.failure]
        for number, plant in enumerate(self.plan.plants):
            for candidates in [[host] for host in hosts] if self.plan.plant == "all" else [_in_turn(hosts, number)]:
                group.start_soon(self._plant, plant, candidates, group)

    async def _plant(self, plant: Plant, candidates: list[CaseTrial], group: TaskGroup) -> None:
        """On the first of these cases that it fits."""
        refusals = []
        for host in candidates:
            try:
                self._hand_over(await plant_on(self.runtime, host, plant), group)
                return
            except Unfit as unfit:
                refusals.append(
                    SkippedPlant(task=host.task.name, case=host.case.name, plant=plant.kind, reason=str(unfit))
                )
        self.skipped += refusals

    def _hand_over(self, work: CaseTrial, group: TaskGroup) -> None:
        self.cases.append(work.row)
        for reviewer, repeat in product(self.plan.reviewers, range(1, self.plan.repeats + 1)):
            group.start_soon(self._review, work, reviewer, repeat)

    async def _review(self, work: CaseTrial, reviewer: str, repeat: int) -> None:
        case, rubric = work.row, work.task.rubric
        assert rubric
        where = case.model_dump(include={"task", "case", "plant", "trial"})
        row = ReviewRow(reviewer=reviewer, repeat=repeat, unscored=case.error, **where)
        if not case.error:
            environment, out = await self.runtime.environment(work.task), work.folder.review(new_review_id())
            report = await review(environment, work.subject, rubric, self.plan.reviewers[reviewer], out)
            row.review, row.unscored, row.usage = report.id, report.error, report.usage
            if not report.error:
                row.given, row.approved = report.values, approves(rubric, report.values)
                row.misses = find_misses(rubric, case, report.checks)
        self.rows.append(row)
        self.on_review(row)

    def conclude(self) -> Validation:
        plan = self.plan
        names = [(exam.task.name, case.name) for exam in plan.exams for case in exam.cases]
        place = {name: number for number, name in enumerate(names)}
        kinds = [None, *(plant.kind for plant in PLANTS)]

        def order(item: CaseRow | ReviewRow | SkippedPlant) -> tuple[int, int]:
            return kinds.index(item.plant), place[item.task, item.case]

        self.cases.sort(key=order)
        self.rows.sort(key=lambda row: (list(plan.reviewers).index(row.reviewer), order(row), row.repeat))
        reviewers = [self._assess(reviewer) for reviewer in plan.reviewers]
        counts = ("reviews", "false_passes", "false_fails", "flips", "unscored")
        return Validation(
            name=self.out.name,
            repeats=plan.repeats,
            plant=plan.plant,
            trusted=all(assessment.trusted for assessment in reviewers),
            **{count: sum(getattr(assessment, count) for assessment in reviewers) for count in counts},
            usage=Usage.sum(assessment.usage for assessment in reviewers),
            reviewers=reviewers,
            warnings=[
                finding
                for exam in plan.exams
                if exam.task.rubric
                for finding in weak_spots(exam.task.name, exam.task.rubric, self._cases_of(exam))
            ],
            cases=self.cases,
            skipped_plants=sorted(self.skipped, key=order),
            rows=self.rows,
        )

    def _cases_of(self, exam: Exam) -> list[CaseRow]:
        return [case for case in self.cases if case.task == exam.task.name and not case.plant]

    def _assess(self, reviewer: str) -> Assessment:
        """A validation that an outage or a lack of cases left undecided does not touch the record."""
        spec, rows = self.plan.reviewers[reviewer], [row for row in self.rows if row.reviewer == reviewer]
        overall = assess(reviewer, self.cases, rows)
        for exam in self.plan.exams:
            own = [row for row in rows if row.task == exam.task.name]
            found = assess(reviewer, self._cases_of(exam), own)
            misjudged = bool(found.false_passes or found.false_fails)
            if found.trusted or misjudged or any(row.unscored and row.unscored.code in OWN_FAULTS for row in own):
                record = status.Record(
                    key=status.key_of(exam.task, spec),
                    task_name=exam.task.name,
                    reviewer_name=reviewer,
                    standing="validated" if found.trusted else "failed",
                    misjudged=misjudged,
                    reasons=[fault.message for fault in found.faults],
                    cases=exam.digest,
                    repeats=self.plan.repeats,
                    plant=self.plan.plant,
                    report=str((self.out / FILE).resolve()),
                )
                status.store(record)
            overall.standing[exam.task.name] = status.status_of(
                exam.task, self.plan.options.model_copy(update={"reviewer": spec})
            ).validation
        return overall


def _in_turn(hosts: list[CaseTrial], number: int) -> list[CaseTrial]:
    """Spread the kinds over the cases where a plant would pay most: the test passes, and a blocker should fail."""

    def worth(work: CaseTrial) -> tuple[bool, bool]:
        return work.subject.verifier_reward in (None, 1), ["fail"] in work.case.expect.values()

    top = max(map(worth, hosts), default=None)
    best = [work for work in hosts if worth(work) == top]
    start = number % len(best) if best else 0
    return best[start:] + best[:start] + [work for work in hosts if worth(work) != top]
