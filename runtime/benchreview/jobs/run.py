"""Running a job's trials side by side."""

from functools import partial

import anyio

from benchreview.common import files
from benchreview.environment import Runtime
from benchreview.store import JobDir
from benchreview.store.records import PlannedTrial, TaskRecord, TrialResult
from benchreview.task import Task, load_task
from benchreview.trial import Trial


class Watcher:
    """Told of progress. This one does nothing with it."""

    def start(self, total: int) -> None: ...

    def phase(self, trial_name: str, phase: str) -> None: ...

    def finish(self, result: TrialResult) -> None: ...


def is_complete(result: TrialResult) -> bool:
    """Scored, with every verdict in."""
    return result.status != "unscored" and not result.review_errors


async def run_job(job: JobDir, runtime: Runtime, watcher: Watcher | None = None) -> list[TrialResult]:
    """Run whatever the job lacks, and give every trial's result."""
    watcher = watcher or Watcher()
    with job.lock():
        record = job.read()
        records = {task.name: task for task in record.tasks}
        results = {planned.name: job.result_of(record, planned) for planned in record.trials}
        runtime.gateway.budget.include(ledger for name in results for ledger in job.trial(name).ledgers())
        wanted = [planned for planned in record.trials if not is_complete(results[planned.name])]
        names = {planned.task for planned in wanted if not records[planned.task].refused}
        tasks: dict[str, Task] = {name: load_task(job.task(name)) for name in names}

        async def run(planned: PlannedTrial, task: TaskRecord) -> None:
            folder = job.trial(planned.name)
            if task.refused:
                results[planned.name].set_unscored(task.refused)
                files.write_json(folder.result, results[planned.name])
            else:
                on_phase = partial(watcher.phase, planned.name)
                trial = Trial(runtime, tasks[task.name], folder, runtime.options, task.validation, on_phase)
                results[planned.name] = await trial.run()
            watcher.finish(results[planned.name])

        watcher.start(len(wanted))
        async with anyio.create_task_group() as group:
            for planned in wanted:
                group.start_soon(run, planned, records[planned.task])
    return list(results.values())
