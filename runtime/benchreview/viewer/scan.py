"""One pass over a jobs folder. What cannot be read is named, and costs only itself."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from benchreview.analysis.summary import awaits_review
from benchreview.common import files
from benchreview.common.errors import BenchError, Refusal, explain
from benchreview.store import JobDir, StabilityDir
from benchreview.store.loader import recognise
from benchreview.store.reader import Reader, check_inside, check_tree, read_record
from benchreview.store.records import Cause, JobRecord, PlannedTrial, ReviewerInfo, ReviewReport, TrialResult
from benchreview.store.stability import ReviewRecord, StabilityReport
from benchreview.store.validation import FILE as VALIDATION
from benchreview.store.validation import Validation
from benchreview.task import Task, load_task
from benchreview.task.options import Options
from benchreview.task.rubric import Rubric
from benchreview.viewer import queue
from benchreview.viewer.catalog import Catalog, Form, Job, TrialView, Verdict, key

Key = TypeVar("Key", bound=Hashable)


class _Value(BaseModel):
    outcome: str | None = None
    score: float | None = None


class _Report(BaseModel):
    """The part of a `ReviewReport` that a `Verdict` needs. The rest would take most of the time."""

    reviewer: ReviewerInfo
    checks: dict[str, _Value] = {}
    digests: dict[str, str] = {}
    started_at: str = ""


def _verdict(path: str, later: bool) -> Verdict:
    report = read_record(_Report, path)
    values = {name: str(check.outcome) if check.score is None else check.score for name, check in report.checks.items()}
    rater = _rater_label(report.reviewer), report.digests.get("reviewer", "")
    return Verdict(path, rater, report.digests.get("rubric", ""), values, report.started_at, later)


def _rater_label(info: ReviewerInfo) -> str:
    label = f"script:{os.path.basename(info.agent[7:])}" if info.agent.startswith("script:") else info.label
    label = label.removeprefix("builtin=")
    return f"{label} ({info.reasoning_effort})" if info.reasoning_effort else label


def _distinct(keys: Iterable[Key], short: Callable[[Key], str], long: Callable[[Key], str]) -> dict[Key, str]:
    """A name for each key: the short one, unless another key has it too."""
    names = {key: short(key) for key in set(keys)}
    counts = Counter(names.values())
    return {key: name if counts[name] == 1 else long(key) for key, name in names.items()}


@dataclass(slots=True)
class _Found:
    job: Job
    name: str
    result: TrialResult
    verdicts: list[Verdict]

    @property
    def entrant(self) -> tuple[str, str]:
        """The model, with its effort if one was set, and the agent."""
        record, result = self.job.record, self.result
        effort = record.options.agent.effort if isinstance(record, JobRecord) else None
        return (result.model or result.agent) + (f" ({effort})" if effort else ""), result.agent


@dataclass
class Scan:
    disk: Reader
    only: str | None
    """The name of the one job that is wanted."""
    problems: list[str] = field(default_factory=list)
    _peer_results: dict[str, TrialResult] = field(default_factory=dict)
    _rubrics: dict[str, Rubric | None] = field(default_factory=dict)

    def run(self) -> Catalog:
        self.disk.start_pass()
        jobs, validations, later = self._folders()
        found = [self._trial(job, planned, later.get(planned.name, [])) for job in jobs for planned in _planned(job)]
        cases = [self._trial(job, planned, []) for job in validations for planned in _planned(job)]
        trials = queue.in_random_order(self._name(found))
        return Catalog(self.disk.root, jobs, validations, trials, self._name(cases), self.problems)

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except (BenchError, OSError) as error:
            self.problems.append(explain(error).message)

    def _folders(self) -> tuple[list[Job], list[Job], dict[str, list[tuple[str, str]]]]:
        """Jobs and validations, the newest first; and by trial name, each later review's folder and job."""
        disk, jobs, validations, reviews = self.disk, [], [], []
        for name in disk.names(str(disk.root)):
            folder = disk.root / name
            with self._noting_problems():
                if self.only in (None, name) and (record := disk.record(JobRecord, f"{folder}/job.json")):
                    stability = None
                    with self._noting_problems():
                        stability = disk.record(StabilityReport, str(StabilityDir.beside(folder).report))
                    jobs.append(Job(folder, record, stability))
                elif review := disk.record(ReviewRecord, f"{folder}/review.json"):
                    reviews.append((review, folder))
                elif validation := disk.record(Validation, f"{folder}/{VALIDATION}"):
                    validations.append(Job(folder, validation))
                elif self.only in (None, name) and (job := self._peer_job(folder)):
                    jobs.append(job)
        later: dict[str, list[tuple[str, str]]] = {}
        for review, folder in sorted(reviews, key=lambda item: item[0].created_at):
            for planned in review.trials:
                later.setdefault(planned.name, []).append((str(folder), os.path.basename(review.job)))
        if self.only:
            tasks = {planned.task for job in jobs for planned in _planned(job)}
            validations = [job for job in validations if any(case.task in tasks for case in _planned(job))]
        else:
            known = {planned.name for job in jobs for planned in _planned(job)}
            self.problems += [
                f"{folder}: reviews {review.job}, which is not in this jobs folder. Move or copy that job here."
                for review, folder in reviews
                if known.isdisjoint(planned.name for planned in review.trials)
            ]
        for folders in (jobs, validations):
            folders.sort(key=lambda job: job.record.created_at, reverse=True)
        return jobs, validations, later

    def _peer_job(self, folder: Path) -> Job | None:
        if not folder.is_dir():
            return None
        for name in self.disk.names(str(folder)):
            check_inside(self.disk.root, folder / name)
            self.disk.watch(f"{folder}/{name}/result.json")
        if not (stored := recognise(folder)) or not stored.peer or stored.one_trial:
            return None
        record = JobRecord(
            name=stored.name,
            version=stored.harness,
            created_at=min((trial.started_at for trial in stored.trials if trial.started_at), default=""),
            options=Options(),
            tasks=[],
            trials=[PlannedTrial(name=trial.trial_name, task=trial.task_name) for trial in stored.trials],
        )
        self._peer_results |= {f"{folder}/{trial.trial_name}": trial for trial in stored.trials}
        return Job(folder, record, peer=stored)

    def _trial(self, job: Job, planned: PlannedTrial, later: list[tuple[str, str]]) -> _Found:
        folder = f"{job.path}/{planned.name}"
        try:
            result = self._peer_results.get(folder) or self._result(folder)
            cause = Cause(phase="task", code="unfinished", message="the trial has not started")
        except Refusal as refusal:
            self.problems.append(refusal.message)
            result, cause = None, Cause(phase="task", code=refusal.code, message="its result cannot be read")
        if not result:
            spec = job.record.options.agent if isinstance(job.record, JobRecord) else None
            agent, model = (spec.name, spec.model) if spec else ("unknown", None)
            result = TrialResult(
                task_name=planned.task, trial_name=planned.name, agent=agent, model=model, unscored=cause
            )
        verdicts = [] if job.peer else self._verdicts(folder)
        waiting = awaits_review(result) or (result.failure and not result.reviewer)  # an import, or its missing page
        for review, reviewed_job in later:
            if reviewed_job != job.name and (self.disk.root / reviewed_job / planned.name).is_dir():
                continue  # it is of another job's trial of the same name
            verdicts += self._verdicts(f"{review}/{planned.name}", later=True)
            if os.path.basename(review) not in job.later:
                job.later.append(os.path.basename(review))
            if waiting:
                with self._noting_problems():
                    reviewed = self._result(f"{review}/{planned.name}")
                    if reviewed and reviewed.scoring and reviewed.scoring.tests_pass is None:
                        result = result.model_copy()
                        result.set_score(reviewed.scoring)
        return _Found(job, planned.name, result, sorted(verdicts, key=lambda verdict: verdict.started_at))

    def _result(self, folder: str) -> TrialResult | None:
        record = self.disk.record
        return record(TrialResult, f"{folder}/progress.json") or record(TrialResult, f"{folder}/result.json")

    def _verdicts(self, folder: str, *, later: bool = False) -> list[Verdict]:
        verdicts, names, parse = [], [], partial(_verdict, later=later)
        with self._noting_problems():
            names = self.disk.names(f"{folder}/reviews")
        for name in names:
            with self._noting_problems():
                if verdict := self.disk.load(f"{folder}/reviews/{name}/review_report.json", parse):
                    verdicts.append(verdict)
        return verdicts

    def _name(self, found: list[_Found]) -> list[TrialView]:
        raters = (verdict.rater for item in found for verdict in item.verdicts)
        rater_names = _distinct(raters, lambda rater: rater[0], lambda rater: f"{rater[0]} #{rater[1][:6]}")
        models = _distinct((item.entrant for item in found), lambda entrant: entrant[0], " with ".join)
        names = _distinct(((item.job.name, item.name) for item in found), lambda pair: pair[1], "/".join)
        applied: dict[tuple[Job, str], dict[tuple[str, bool], Verdict]] = {}
        for item in found:
            own = applied.setdefault((item.job, item.result.task_name), {})
            own |= {(verdict.rubric, verdict.later): verdict for verdict in item.verdicts if verdict.values}
        judged = {job for (job, _), verdicts in applied.items() if verdicts}
        if judged:  # a job in which no trial left anything to judge is ranked too
            judged |= {item.job for item in found} - {item.job for item in found if not item.result.failure}
        forms = {(job, task): self._form(job, task, own, job in judged) for (job, task), own in applied.items()}
        return [
            TrialView(
                id=key(item.job.name, item.name),
                name=names[item.job.name, item.name],
                job=item.job,
                folder_name=item.name,
                model=models[item.entrant],
                result=item.result,
                form=forms[item.job, item.result.task_name],
                verdicts=[(rater_names[verdict.rater], verdict) for verdict in item.verdicts],
            )
            for item in found
        ]

    def _form(self, job: Job, name: str, applied: Mapping[tuple[str, bool], Verdict], judged: bool) -> Form:
        """The task's rubric, if it was applied during the run. Else the last one with weights that was applied."""
        task = None
        with self._noting_problems():
            task = self.disk.load(str(JobDir(job.path).task(name)), self._task)
        own = task.rubric if task else None
        if own and (own.digest, False) in applied:
            return Form(task, own, judged)
        latest_first = sorted(applied.values(), key=lambda verdict: verdict.started_at, reverse=True)
        others = list(filter(None, map(self._rubric, latest_first)))
        candidates = (*(rubric for rubric in others if rubric.weighted), own, *others)
        return Form(task, next(filter(None, candidates), None), judged)

    def _task(self, path: str) -> Task:
        check_tree(self.disk.root, Path(path), skip=("environment", "oracle", "solution"))  # those are never shown
        return load_task(Path(path))

    def _rubric(self, verdict: Verdict) -> Rubric | None:
        if verdict.rubric not in self._rubrics:
            with self._noting_problems():
                self._rubrics[verdict.rubric] = files.read_model(ReviewReport, Path(verdict.report)).rubric
        return self._rubrics.get(verdict.rubric)


def _planned(job: Job) -> list[PlannedTrial]:
    if isinstance(job.record, JobRecord):
        return job.record.trials
    return [PlannedTrial(name=case.trial, task=case.task) for case in job.record.cases]
