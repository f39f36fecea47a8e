"""The one runner: it grades a folder's trials side by side, for `run`, `resume`, `regrade`, `review` and the rest."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import side_by_side
from benchreview.common.errors import Refusal
from benchreview.grade.grading import new_result
from benchreview.grade.trial import Trial
from benchreview.jobs.own_job import JobTasks
from benchreview.sandbox.environment import Runtime
from benchreview.store import JobDir, StoredJob, facts, open_job
from benchreview.store.facts import Command
from benchreview.store.loader import DAMAGED
from benchreview.store.records import TrialResult
from benchreview.store.state import State
from benchreview.store.trial_log import TrialLog
from benchreview.work.agents.driven import ROLLOUT
from benchreview.work.sources import ByAgent


class ProgressListener:
    """Is told how a job is getting on. Subclass it to show that; the base class ignores it."""

    def start(self, total: int, folder: Path | None = None) -> None:
        """`folder` holds the trials' folders."""

    def phase(self, trial_name: str, phase: str) -> None: ...

    def finish(self, result: TrialResult) -> None: ...


@contextmanager
def working_in(folder: Path, runtime: Runtime) -> Iterator[None]:
    """Keep other controllers out of a folder of trials. What it has already cost counts towards the caps."""
    with JobDir(folder).lock():
        runtime.gateway.budget.include(
            chain(folder.glob("*/calls.jsonl"), folder.glob("*/reviews/*/runtime/calls.jsonl"))
        )
        yield


async def run_trials(folder: Path, trials: Iterable[Trial], watcher: ProgressListener | None) -> list[TrialResult]:
    """Call it while `working_in` the folder. Give it an iterator, so that each trial's memory is freed when it ends."""
    watcher, waiting = watcher or ProgressListener(), deque(trials)

    async def run(trial: Trial) -> TrialResult:
        trial.on_phase = partial(watcher.phase, trial.log.folder.path.name)
        result = await trial.grade()
        watcher.finish(result)
        return result

    watcher.start(len(waiting), folder)
    return await side_by_side(lambda _: run(waiting.popleft()), range(len(waiting)))


def resumable(job: JobDir, trials: Sequence[TrialResult]) -> list[TrialLog]:
    """The trials that `bench resume` has work to do on."""
    readable = (trial for trial in trials if not (trial.unscored and trial.unscored.code == DAMAGED))
    logs = (TrialLog(job.trial(trial.trial_name), trial) for trial in readable if not trial.is_complete)
    return [log for log in logs if not (_is_mid_regrade(log.state) or _needs_its_caller(log.state))]


def _needs_its_caller(state: State) -> bool:
    return state.known.agent == ROLLOUT and state.needs_agent


def _is_mid_regrade(state: State) -> bool:
    """The trial keeps its earlier score, and only `bench regrade` may finish the regrade that replaces it."""
    return len(state.rounds) > 1 and state.result().is_decided and not state.latest().is_decided


async def run_job(
    job: JobDir, runtime: Runtime, watcher: ProgressListener | None = None, command: Command = "run"
) -> StoredJob:
    """Run each phase that the job's trials are still missing."""
    with working_in(job.path, runtime):
        tasks, stored = JobTasks(job), open_job(job.path)
        _rebuild_results(job, stored.trials)
        prepared = (_prepared(log, tasks, stored, runtime, command) for log in resumable(job, stored.trials))
        results = await run_trials(job.path, filter(None, prepared), watcher)
    stored = open_job(job.path)
    unsaved = {result.trial_name: result for result in results if not result.finished_at}  # as when the disk is full
    return replace(stored, trials=[unsaved.get(trial.trial_name, trial) for trial in stored.trials])


def _prepared(log: TrialLog, tasks: JobTasks, stored: StoredJob, runtime: Runtime, command: Command) -> Trial | None:
    """None for a trial of a task that was refused, which only gets that result."""
    name = log.folder.path.name
    if refused := tasks.of_trial[name].refused:
        log.restart(log.state.known.model_copy(update={"unscored": refused}))
        if not log.folder.result.exists():
            log.add(facts.Ended(usage=log.folder.usage()))
        return None

    agent = runtime.options.agents[tasks.agent_of[name]]
    current = tasks.current_grading(name, stored)
    if log.is_new:
        log.restart(new_result(tasks.at(current.task or ""), runtime.options, agent, name), current)
    log.assume_grading(tasks.first_grading(name))
    grading = log.state.grading
    assert grading
    if log.state.needs_agent and not grading.same_as(current):
        log.assume(grading := current)
    return Trial(runtime, tasks.at(grading.task or ""), log, ByAgent(agent), command=command)


def _rebuild_results(job: JobDir, trials: Sequence[TrialResult]) -> None:
    """Rewrite each result.json that is missing, damaged or older than its facts."""
    for trial in (trial for trial in trials if trial.facts and trial.is_complete):
        folder = job.trial(trial.trial_name)
        with suppress(Refusal):
            if files.read_model(TrialResult, folder.result).facts == trial.facts:
                continue
        TrialLog(folder).publish()
