"""Running a job's trials side by side."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import anyio

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.environment import Runtime
from benchreview.jobs.task_versions import changed_files
from benchreview.store import JobDir, StoredJob, facts, open_job
from benchreview.store.facts import Command, Grading
from benchreview.store.loader import DAMAGED
from benchreview.store.records import JobRecord, TrialResult
from benchreview.store.trial_log import TrialLog
from benchreview.task import Task, load_task
from benchreview.trial import Trial
from benchreview.trial.grading import grading_of


class Watcher:
    """Told of progress. This one does nothing with it."""

    def start(self, total: int, folder: Path | None = None) -> None:
        """`folder` holds the trials' folders."""

    def phase(self, trial_name: str, phase: str) -> None: ...

    def finish(self, result: TrialResult) -> None: ...


class JobTasks:
    """A job's own copies of its tasks, and what each trial was first graded by."""

    def __init__(self, job: JobDir, record: JobRecord) -> None:
        self.job, self.record = job, record
        tasks = {task.name: task for task in record.tasks}
        self.of_trial = {planned.name: tasks[planned.task] for planned in record.trials if planned.task in tasks}
        self.at, self.changed = cache(self._load), cache(changed_files)

    def _load(self, place: str) -> Task:
        return load_task(self.job.path / place)

    def first_grading(self, trial_name: str) -> Grading:
        entry, options = self.of_trial[trial_name], self.record.options
        task = self.at(place := f"tasks/{entry.name}")
        if self.record.format == 1 and not task.rubric:  # such a job was started with no review of these
            options = options.model_copy(update={"reviewer": None})
        return grading_of(task, options, place, entry)


def resumable(job: JobDir, trials: Sequence[TrialResult]) -> list[TrialLog]:
    """Those that lack something. A score stands until `bench regrade` finishes the regrade that it began."""
    readable = (trial for trial in trials if not (trial.unscored and trial.unscored.code == DAMAGED))
    logs = (TrialLog(job.trial(trial.trial_name), trial) for trial in readable if not trial.is_complete)
    return [
        log
        for log in logs
        if not (len(log.state.rounds) > 1 and log.state.result().scoring and not log.state.latest().scoring)
    ]


async def run_job(job: JobDir, runtime: Runtime, watcher: Watcher | None = None, command: Command = "run") -> StoredJob:
    """Run whatever the job lacks."""
    with job.lock():
        tasks, stored, trials = JobTasks(job, job.read()), open_job(job.path), []
        agent_of = {planned.name: planned.agent for planned in tasks.record.trials}
        _rebuild_results(job, stored.trials)
        for log in resumable(job, stored.trials):
            name = log.folder.path.name
            if refused := tasks.of_trial[name].refused:
                log.restart(log.state.known.model_copy(update={"unscored": refused}))
                if not log.folder.result.exists():
                    log.add(facts.Ended(usage=log.folder.usage()))
                continue
            first = tasks.first_grading(name)
            task = tasks.at((log.state.grading or first).task or "")
            options = runtime.options.with_agents(runtime.options.agents[agent_of[name]])
            trials.append(Trial(runtime, task, log.folder, options, first, command=command))
        results = await run_trials(job, trials, runtime, watcher)
    stored = open_job(job.path)
    unsaved = {result.trial_name: result for result in results if not result.finished_at}
    return replace(stored, trials=[unsaved.get(trial.trial_name, trial) for trial in stored.trials])


async def run_trials(
    job: JobDir, trials: Sequence[Trial], runtime: Runtime, watcher: Watcher | None
) -> list[TrialResult]:
    """Hold the job's lock. The caps count all that the job has spent before."""
    told, results = watcher or Watcher(), []
    runtime.gateway.budget.include(ledger for each in job.read().trials for ledger in job.trial(each.name).ledgers())

    async def run(trial: Trial) -> None:
        trial.on_phase = partial(told.phase, trial.folder.path.name)
        results.append(result := await trial.run())
        told.finish(result)

    told.start(len(trials), job.path)
    async with anyio.create_task_group() as group:
        for trial in trials:
            group.start_soon(run, trial)
    return results


def _rebuild_results(job: JobDir, trials: Sequence[TrialResult]) -> None:
    """Write each result.json again that is lost, damaged or behind its facts."""
    for folder, trial in (
        (job.trial(trial.trial_name), trial) for trial in trials if trial.facts and trial.is_complete
    ):
        with suppress(Refusal):
            if files.read_model(TrialResult, folder.result).facts == trial.facts:
                continue
        TrialLog(folder).publish()
