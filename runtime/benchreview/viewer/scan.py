"""One pass over a jobs folder. A file that cannot be read is reported, and the rest is still loaded."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from benchreview.analysis.findings import judges_scores
from benchreview.common.grouping import grouped
from benchreview.jobs.stability import is_current
from benchreview.store import StabilityDir, StoredJob, audit
from benchreview.store.loader import Loader, noting
from benchreview.store.reader import check_tree
from benchreview.store.records import JobRecord, PlannedTrial, TrialResult
from benchreview.store.stability import StabilityReport
from benchreview.store.validation import FILE as VALIDATION
from benchreview.store.validation import Validation
from benchreview.store.verdicts import Verdict
from benchreview.task import Task, load_task
from benchreview.viewer import queue
from benchreview.viewer.catalog import Catalog, Form, Job, Stability, TrialView, key

Name = tuple[str, str]
"""A short name, and a longer one in case another has the same."""


def scan(loader: Loader, root: Path, only: str | None) -> Catalog:
    """`only` is the name of the one folder that is wanted."""
    loader.reader.start_pass()
    jobs, validations, audits = [], [], []
    for folder in map(root.joinpath, loader.reader.names(str(root))):
        with noting(loader.problems):
            if report := loader.reader.record(Validation, f"{folder}/{VALIDATION}"):
                cases = [PlannedTrial(name=case.trial, task=case.task) for case in report.cases]
                validations.append(Job(loader.load_trials(folder, cases), validation=report))
            elif only not in (None, folder.name) or (folder / "review.json").exists():
                continue
            elif asked := loader.reader.record(audit.AuditRecord, f"{folder}/{audit.RECORD}"):
                audits.append(_audit(loader, folder, asked))
            elif (stored := loader.load(folder)) and not stored.one_trial:
                jobs.append(Job(stored, list(_stability(loader, stored))))
    if only:
        tasks = {trial.task_name for job in jobs for trial in job.stored.trials}
        validations = [job for job in validations if job.name == only or job.tasks & tasks]
    else:
        loader.problems += _reviews_without_a_job(loader, root, jobs)
    for folders in (jobs, validations):
        folders.sort(key=lambda job: job.created_at, reverse=True)
    trials = queue.in_random_order(_views(loader, jobs))
    return Catalog(root, jobs, validations, trials, list(_views(loader, validations)), audits, loader.problems)


def _audit(loader: Loader, folder: Path, asked: audit.AuditRecord) -> audit.Audit:
    """As `open_audit`, but through the reader, which refuses links and notices new records."""
    found = audit.Audit(path=folder, tasks=[])
    for name in asked.tasks:
        with noting(loader.problems):
            record = audit.task_folder(folder, name) / audit.TASK_RECORD
            if task := loader.reader.record(audit.AuditedTask, str(record)):
                found.tasks.append(task)
            else:
                found.waiting.append(name)
    return found


def _reviews_without_a_job(loader: Loader, root: Path, jobs: Sequence[Job]) -> Iterator[str]:
    names = {trial.trial_name for job in jobs for trial in job.stored.trials}
    reviews = dict(found for by_trial in loader.reviews_in(root).values() for found in by_trial)
    for folder, review in reviews.items():
        if names.isdisjoint(planned.name for planned in review.trials):
            yield f"{folder}: reviews {review.job}, which is not in this jobs folder. Move or copy that job here."


def _stability(loader: Loader, job: StoredJob) -> Iterator[Stability]:
    for source in (job.path, *job.review_jobs):
        with noting(loader.problems):
            if report := loader.reader.record(StabilityReport, str(StabilityDir.beside(source).report)):
                scored = job if source == job.path else loader.load(source)
                yield Stability(report, source, bool(scored and is_current(report, scored)))


def _views(loader: Loader, jobs: Sequence[Job]) -> Iterator[TrialView]:
    entrants = {job: _entrants(job.stored) for job in jobs}
    verdicts = [verdict for job in jobs for given in job.stored.verdicts.values() for verdict in given]
    raters = _distinct(map(_rater, verdicts))
    models = _distinct(name for by_trial in entrants.values() for name in by_trial.values())
    jobs_with = Counter(name for by_trial in entrants.values() for name in by_trial)
    judged = {job for job in jobs if _with_rubrics(job.stored, job.stored.trials)}
    if judged:  # a job in which no trial left anything to judge is ranked too
        judged |= {job for job in jobs if all(trial.failure for trial in job.stored.trials)}

    for job in jobs:
        scores = judges_scores(job.stored)
        forms = _forms(loader, job, job in judged)
        for result in job.stored.trials:
            name = result.trial_name
            named = [(raters[_rater(verdict)], verdict) for verdict in job.stored.verdicts[name]]
            yield TrialView(
                id=key(job.name, name),
                name=name if jobs_with[name] == 1 else f"{job.name}/{name}",
                job=job,
                model=models[entrants[job][name]],
                result=result,
                form=forms[name],
                verdicts=_numbered(named) if job.validation else named,
                judges_score=scores.get(name),
            )


def _distinct(names: Iterable[Name]) -> Mapping[Name, str]:
    different = set(names)
    counts = Counter(short for short, _ in different)
    return {(short, long): short if counts[short] == 1 else long for short, long in different}


def _rater(verdict: Verdict) -> Name:
    info = verdict.reviewer
    kind, _, path = info.agent.partition(":")
    label = f"script:{os.path.basename(path)}" if kind == "script" else info.label.removeprefix("builtin=")
    if info.reasoning_effort:
        label += f" ({info.reasoning_effort})"
    return label, f"{label} #{verdict.digests.get('reviewer', '')[:6]}"


def _entrants(job: StoredJob) -> dict[str, Name]:
    """By trial, its model. A model is ranked once for each reasoning effort and set of skills."""
    efforts, skills = {}, None
    if isinstance(job.record, JobRecord):
        options = job.record.options
        by_agent = dict(enumerate(agent.effort for agent in options.agents))
        efforts = {trial.name: by_agent.get(trial.agent) for trial in job.record.trials}
        if options.skills_dir:
            skills = f"skills {options.skills_dir.name} #{options.skills_dir.digest[:6]}"
        elif options.skills:
            skills = "the task's skills"
    found = {}
    for trial in job.trials:
        name = trial.model or trial.agent
        if setup := ", ".join(filter(None, [efforts.get(trial.trial_name), skills])):
            name += f" ({setup})"
        found[trial.trial_name] = name, f"{name} with {trial.agent}"
    return found


def _numbered(named: list[tuple[str, Verdict]]) -> list[tuple[str, Verdict]]:
    """A judge's later verdict replaces its earlier one. A case's repeats all count, so they need names of their own."""
    names = [name for name, _ in named]
    return [
        (f"{name}, repeat {names[: place + 1].count(name)}" if names.count(name) > 1 else name, verdict)
        for place, (name, verdict) in enumerate(named)
    ]


def _with_rubrics(job: StoredJob, trials: Sequence[TrialResult]) -> list[Verdict]:
    return [verdict for t in trials for verdict in job.verdicts[t.trial_name] if verdict.values and verdict.rubric]


def _forms(loader: Loader, job: Job, judged: bool) -> dict[str, Form]:
    """By trial. Use the task's rubric if the run was reviewed with it, or else the last weighted one of any review."""

    def copy_of(trial: TrialResult) -> str:
        grading = job.stored.gradings.get(trial.trial_name)
        return (grading and grading.task) or f"tasks/{trial.task_name}"

    def load(path: str) -> Task:
        check_tree(job.path.parent, Path(path), skip=("environment", "oracle", "solution"))  # those are never shown
        return load_task(Path(path))

    forms: dict[str, Form] = {}
    for place, trials in grouped(job.stored.trials, copy_of).items():
        task = None
        with noting(loader.problems):
            task = loader.reader.load(str(job.path / place), load)
        latest_first = sorted(_with_rubrics(job.stored, trials), key=lambda verdict: verdict.started_at, reverse=True)
        in_the_run = {verdict.digests.get("rubric") for verdict in latest_first if not verdict.review_job}
        rubric = task.rubric if task else None
        if not (rubric and rubric.digest in in_the_run):
            applied = [verdict.rubric for verdict in latest_first if verdict.rubric]
            candidates = (*(each for each in applied if each.weighted), rubric, *applied)
            rubric = next(filter(None, candidates), None)
        forms |= dict.fromkeys((trial.trial_name for trial in trials), Form(task, rubric, judged))
    return forms
