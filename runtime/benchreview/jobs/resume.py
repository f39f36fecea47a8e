"""What `bench resume` checks before it goes on with a job: trials of one job must all have run the same way."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs.plan import check_roles
from benchreview.jobs.run import is_complete
from benchreview.jobs.run_bits import restore_run_bits
from benchreview.jobs.task_versions import changed_files, content_digest, some
from benchreview.store import JobDir, ReviewJobDir, open_job
from benchreview.store.records import JobRecord
from benchreview.task.load import PARTS, is_task
from benchreview.task.options import AgentSpec, Options

ADJUSTABLE = frozenset(
    {"concurrency", "reviewer_concurrency", "reviewer_timeout_sec"}
    | {"max_cost_usd", "max_tokens", "prices", "allow_models"}
)
"""These decide whether a trial gets its score, and never which score."""


def plan_resume(path: Path, changes: Mapping[str, Any], *, as_stored: bool = False) -> tuple[JobDir, Options]:
    """The job, and its options with `changes`. With `as_stored`, only the job's own copies are checked."""
    job = _own_job(path)
    with job.lock():
        record = job.read()
        damaged = list(_damaged_copies(job, record))
    stored = record.options
    lists = {name: (*getattr(stored, name), *changes[name]) for name in ("allow_models", "prices") if name in changes}
    options = files.parse(Options, {**dict(stored), **changes, **lists}, "the flags")
    now = options.digests()
    if edited := [n for n in {*now, *record.option_digests} - ADJUSTABLE if now.get(n) != record.option_digests.get(n)]:
        raise Refusal(
            "config_changed",
            f"{path}: the configuration has changed since the job started: {', '.join(sorted(edited))}. "
            "Put it back, or start a new job. `bench review` takes another reviewer.",
        )
    if damaged:
        raise Refusal("task_changed", "\n".join([*damaged, "Put it back, or start a new job."]))
    if not as_stored and (changed := [*_changed_sources(job, record), *_changed_scripts(stored)]):
        advice = "Start a new job, or add --as-stored to finish this one from its own copies."
        raise Refusal("task_changed", "\n".join([*changed[:20], advice]))
    unfinished = [result for result in job.results() if not is_complete(result)]
    if unfinished:
        needs_agent = any(
            not (r.failure or r.agent_run) or (r.isolation.test == "shared" and not r.test_run) for r in unfinished
        )
        needed = options if needs_agent else options.model_copy(update={"agent": AgentSpec(name="nop")})
        check_roles(needed)
    return job, options


def _own_job(path: Path) -> JobDir:
    found = open_job(path)
    if found.peer:
        raise Refusal("no_job", f"{path}: made by {found.harness}, which alone can resume it. `bench review` reads it.")
    if found.is_review:
        again = f"bench review {ReviewJobDir(found.path).job()} --out-dir {found.path}"
        raise Refusal("no_job", f"{path}: holds reviews. To finish them, repeat their flags on: {again}")
    if found.one_trial:
        raise Refusal("no_job", f"{path}: one trial. Name the job that it belongs to.")
    return JobDir(path)


def _damaged_copies(job: JobDir, record: JobRecord) -> Iterator[str]:
    """A copy that has only lost its run bits gets them back."""
    for task in (task for task in record.tasks if not task.refused):
        copy, source = job.task(task.name), job.path / task.source
        if not copy.is_dir():
            yield f"{copy}: the job's copy of the task {task.name} is missing."
        elif files.folder_digest(copy, PARTS) == task.digest:
            continue
        elif content_digest(copy) != task.content_digest:
            intact = is_task(source) and content_digest(source) == task.content_digest
            where = f": {some(changed_files(source, copy))}" if intact else ""
            yield f"{copy}: the job's copy of the task {task.name} has changed since the job started{where}."
        elif not restore_run_bits(copy, task.digest):
            yield f"{copy}: the job's copy of the task {task.name} has lost an empty folder or run bits, as in a move."


def _changed_sources(job: JobDir, record: JobRecord) -> Iterator[str]:
    """A source that has gone, as after a move, has not changed."""
    for task in (task for task in record.tasks if not task.refused):
        source = (job.path / task.source).resolve()
        if is_task(source) and (changed := changed_files(job.task(task.name), source)):
            yield f"{source}: the task {task.name} has changed since the job started: {some(changed)}."


def _changed_scripts(options: Options) -> Iterator[str]:
    for spec in (options.agent, options.reviewer, *options.judges):
        if spec and spec.script is not None:
            path = Path(spec.name.partition(":")[2]).expanduser()
            if path.is_file() and files.read_text(path) != spec.script:
                yield f"{path}: the script has changed since the job started."
