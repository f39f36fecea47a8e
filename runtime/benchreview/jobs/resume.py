"""What `bench resume` checks before it goes on with a job: trials of one job must all have run the same way."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.common.text import first_few
from benchreview.jobs.own_job import JobTasks, own_job, require_whole_job, with_changes
from benchreview.jobs.plan import check_roles, plan_trials
from benchreview.jobs.run import resumable
from benchreview.jobs.task_versions import changed_files
from benchreview.store import JobDir, StoredJob, open_job
from benchreview.store.records import JobRecord
from benchreview.task.agent_folder import SETTINGS, read_agent_folder
from benchreview.task.load import is_task
from benchreview.task.options import AgentSpec, Options
from benchreview.work.agents.driven import ROLLOUT

ADJUSTABLE = frozenset(
    {"concurrency", "reviewer_concurrency", "reviewer_timeout_sec"}
    | {"max_cost_usd", "max_tokens", "prices", "allow_models"}
)
"""The options that `bench resume` may change. They can leave a trial unscored, but cannot change a score."""


def plan_resume(
    path: Path, changes: Mapping[str, Any], *, as_stored: bool = False, trials: int | None = None
) -> tuple[JobDir, Options]:
    """Return the job and the options to go on with, or refuse.

    With `as_stored`, tasks and scripts may have changed at their source. `trials` is the total for `add_attempts`.
    """
    found = open_job(path)
    job = own_job(found, "resume")
    require_whole_job(found)
    with job.lock():
        tasks = JobTasks(job)
    record = tasks.record
    stored, options = record.options, with_changes(record.options, changes)
    now, at_start = options.digests(), record.option_digests
    if edited := [name for name in {*now, *at_start} - ADJUSTABLE if now.get(name) != at_start.get(name)]:
        raise Refusal(
            "config_changed",
            f"{path}: the configuration has changed since the job started: {', '.join(sorted(edited))}. "
            "Put it back, or start a new job. `bench review` takes another reviewer.",
        )
    tasks.require_intact()
    if not as_stored and (changed := [*changed_sources(job, record), *_changed_scripts(stored)]):
        advice = "Start a new job, or add --as-stored to finish this one from its own copies."
        advice += " `bench regrade` applies a mended test or rubric."
        raise Refusal("task_changed", "\n".join([*changed[:20], advice]))
    if trials:
        _check_total(tasks, found, trials)
    grows = (trials or 0) > stored.trials
    if (unfinished := resumable(job, found.trials)) or grows:
        needs_agent = grows or any(log.state.needs_agent for log in unfinished)
        roles = options if needs_agent else options.with_agents(AgentSpec(name="nop"))
        runnable = [name for name, task in tasks.of_trial.items() if not task.refused]
        gradings = (tasks.current_grading(name, found) for name in runnable)
        for reviewer, judges in {(grading.reviewer, grading.judges) for grading in gradings}:
            check_roles(roles.model_copy(update={"reviewer": reviewer, "judges": judges}))
    return job, options


def _check_total(tasks: JobTasks, found: StoredJob, total: int) -> None:
    path, stored = found.path, tasks.record.options
    if stored.agent.name in ("import", ROLLOUT):
        raise Refusal("bad_flags", f"--trials: {path} holds imported work or rollouts, so no agent can add attempts")
    if total < stored.trials:
        advice = "Give the total that you want."
        raise Refusal("bad_flags", f"--trials {total}: {path} has {stored.trials} of each already. {advice}")
    for trial in (trial for trial in found.trials if trial.agent_run and total > stored.trials):
        own = found.gradings.get(trial.trial_name) or tasks.first_grading(trial.trial_name)
        if not own.same_as(tasks.current_grading(trial.trial_name, found)):
            why = f"{trial.trial_name} is graded differently from other trials of {trial.task_name}"
            raise Refusal("mixed_gradings", f"--trials: {why}. Regrade the whole job, or start a new one.")


def add_attempts(job: JobDir, total: int | None) -> JobDir:
    """Plan more trials, until each agent has `total` of each task."""
    with job.lock():
        record = job.read()
        if total and total > record.options.trials:
            record.trials += plan_trials(record.tasks, record.options, total - record.options.trials)
            record.options = with_changes(record.options, {"trials": total})
            record.option_digests["trials"] = record.options.digests()["trials"]
            files.write_json(job.record, record)
    return job


def changed_sources(job: JobDir, record: JobRecord) -> Iterator[str]:
    """Tasks that now differ from every copy that the job holds. A source that no longer exists is not reported."""
    for task in (task for task in record.tasks if not task.refused):
        source = (job.path / task.source).resolve()
        changes = [changed_files(copy, source) for copy in job.task_copies(task.name)] if is_task(source) else []
        if changes and all(changes):
            yield f"{source}: the task {task.name} has changed since the job started: {first_few(changes[0])}."


def _changed_scripts(options: Options) -> Iterator[str]:
    for spec in {spec.name: spec for spec in options.roles}.values():
        path = Path(spec.name.partition(":")[2]).expanduser()
        if spec.script is not None and path.is_file() and files.read_text(path) != spec.script:
            yield f"{path}: the script has changed since the job started."
        if spec.folder and (path / SETTINGS).is_file() and read_agent_folder(path).digest != spec.folder.digest:
            yield f"{path}: the agent's folder has changed since the job started."
