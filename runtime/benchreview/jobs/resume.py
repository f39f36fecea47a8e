"""What `bench resume` checks before it goes on with a job: trials of one job must all have run the same way."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs.plan import check_roles, plan_trials
from benchreview.jobs.run import resumable
from benchreview.jobs.task_versions import changed_files, content_digest, some
from benchreview.store import JobDir, ReviewJobDir, StoredJob, open_job
from benchreview.store.records import JobRecord
from benchreview.task.agent_folder import SETTINGS, read_agent_folder, restore_copies
from benchreview.task.load import PARTS, is_task, restore_modes
from benchreview.task.options import AgentSpec, Options

ADJUSTABLE = frozenset(
    {"concurrency", "reviewer_concurrency", "reviewer_timeout_sec"}
    | {"max_cost_usd", "max_tokens", "prices", "allow_models"}
)
"""These decide whether a trial gets its score, and never which score."""


def plan_resume(
    path: Path, changes: Mapping[str, Any], *, as_stored: bool = False, trials: int | None = None
) -> tuple[JobDir, Options]:
    """The job, and its options with `changes`. With `as_stored`, only the job's own copies are checked.

    `trials` is what `add_attempts` will be given.
    """
    found = open_job(path)
    job = own_job(found, "resume")
    if found.one_trial:
        raise Refusal("no_job", f"{path}: one trial. Name the job that it belongs to.")
    with job.lock():
        record = job.read()
    stored = record.options
    options = adjusted(stored, changes)
    now = options.digests()
    if edited := [n for n in {*now, *record.option_digests} - ADJUSTABLE if now.get(n) != record.option_digests.get(n)]:
        raise Refusal(
            "config_changed",
            f"{path}: the configuration has changed since the job started: {', '.join(sorted(edited))}. "
            "Put it back, or start a new job. `bench review` takes another reviewer.",
        )
    check_copies(job, record)
    if not as_stored and (changed := [*_changed_sources(job, record), *_changed_scripts(stored)]):
        advice = "Start a new job, or add --as-stored to finish this one from its own copies."
        advice += " `bench regrade` applies a mended test or rubric."
        raise Refusal("task_changed", "\n".join([*changed[:20], advice]))
    if trials and stored.agent.name == "import":
        raise Refusal("bad_flags", f"--trials: {path} was imported, so it has no agent to make more attempts")
    if trials and trials < stored.trials:
        raise Refusal(
            "bad_flags", f"--trials {trials}: {path} has {stored.trials} of each already. Give the total that you want."
        )
    grows = (trials or 0) > stored.trials
    if (unfinished := resumable(job, found.trials)) or grows:
        needs_agent = grows or any(log.state.needs_agent for log in unfinished)
        check_roles(options if needs_agent else options.with_agents(AgentSpec(name="nop")))
    return job, options


def add_attempts(job: JobDir, total: int | None) -> JobDir:
    """Plan more trials, until each agent has `total` of each task."""
    with job.lock():
        record = job.read()
        if total and total > record.options.trials:
            record.trials += plan_trials(record.tasks, record.options, total - record.options.trials)
            record.options = adjusted(record.options, {"trials": total})
            record.option_digests["trials"] = record.options.digests()["trials"]
            files.write_json(job.record, record)
    return job


def adjusted(stored: Options, changes: Mapping[str, Any]) -> Options:
    lists = {name: (*getattr(stored, name), *changes[name]) for name in ("allow_models", "prices") if name in changes}
    return files.parse(Options, {**dict(stored), **changes, **lists}, "the flags")


def own_job(found: StoredJob, verb: str) -> JobDir:
    """Refuses what is not a job of ours, or a trial of one."""
    path = found.path
    if found.peer:
        raise Refusal("no_job", f"{path}: made by {found.harness}, so bench cannot {verb} it. `bench review` reads it.")
    if found.is_review:
        again = f"bench review {ReviewJobDir(path).job()} --out-dir {path}"
        raise Refusal("no_job", f"{path}: holds reviews. To finish them, repeat their flags on: {again}")
    if not found.record:
        raise Refusal("no_job", f"{path}: has no job.json, so bench cannot {verb} a trial in it")
    return JobDir(path)


def check_copies(job: JobDir, record: JobRecord) -> None:
    """Refuses a job whose copy of a task has changed. One that has only lost its run bits gets them back."""
    restore_copies(job.path)
    if damaged := list(_damaged_copies(job, record)):
        raise Refusal("task_changed", "\n".join([*damaged, "Put it back, or start a new job."]))


def _damaged_copies(job: JobDir, record: JobRecord) -> Iterator[str]:
    for task in (task for task in record.tasks if not task.refused):
        copy, source = job.task(task.name), job.path / task.source
        for each in job.task_copies(task.name):
            restore_modes(each)
        if not copy.is_dir():
            yield f"{copy}: the job's copy of the task {task.name} is missing."
        elif files.folder_digest(copy, PARTS) != task.digest and content_digest(copy) != task.content_digest:
            intact = is_task(source) and content_digest(source) == task.content_digest
            where = f": {some(changed_files(source, copy))}" if intact else ""
            yield f"{copy}: the job's copy of the task {task.name} has changed since the job started{where}."


def _changed_sources(job: JobDir, record: JobRecord) -> Iterator[str]:
    """A source that has gone, as after a move, has not changed."""
    for task in (task for task in record.tasks if not task.refused):
        source = (job.path / task.source).resolve()
        changes = [changed_files(copy, source) for copy in job.task_copies(task.name)] if is_task(source) else []
        if changes and all(changes):
            yield f"{source}: the task {task.name} has changed since the job started: {some(changes[0])}."


def _changed_scripts(options: Options) -> Iterator[str]:
    for spec in {spec.name: spec for spec in options.roles}.values():
        path = Path(spec.name.partition(":")[2]).expanduser()
        if spec.script is not None and path.is_file() and files.read_text(path) != spec.script:
            yield f"{path}: the script has changed since the job started."
        if spec.folder and (path / SETTINGS).is_file() and read_agent_folder(path).digest != spec.folder.digest:
            yield f"{path}: the agent's folder has changed since the job started."
