"""Preparing a finished trial for review, whichever harness made it. Its job is only read."""

import logging
from dataclasses import replace
from functools import cache
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import Fault, Refusal
from benchreview.sandbox.environment import Environment, Runtime
from benchreview.store import ReviewJobDir, StoredJob, TrialDir, open_job
from benchreview.store.records import TrialResult
from benchreview.task import Stage, Task
from benchreview.task.compose import Service
from benchreview.task.settings import Settings
from benchreview.task.trajectory import Trajectory, as_text

log = logging.getLogger(__name__)

CHANGED = "The task has changed since this run. Nothing of its new version is in the evidence."
NO_TASK = "The task's files, as they were in this run, are not available: its test is not in the evidence."
NO_IMAGE = (
    "The task's own image is not available. This sandbox is plain Debian with Python 3, so the work may fail to run "
    "here for want of a tool or a file: do not hold that against it."
)


@cache
def stand_in() -> Task:
    """A plain task that is used when a trial's own is not available."""
    folder, settings = files.DATA / "sandboxes/review", Settings()
    return Task(
        name="review",
        path=folder,
        layout="benchflow",
        digest="unknown",
        prompt="(The task's prompt was not saved.)",
        settings=settings,
        rubric=None,
        oracle_dir=None,
        test_dir=None,
        stage=Stage(folder / "environment", settings.sandbox, Service()),
        test_stage=None,
    )


async def review_environment(runtime: Runtime, task: Task | None) -> tuple[Environment, list[str]]:
    """The task's environment, or a plain one if its image cannot be built or pulled. Also notes for the reviewer."""
    if task:
        try:
            return await runtime.environment(task), []
        except Fault as fault:
            if not fault.code.startswith("image_"):
                raise
            log.debug("%s", fault.message)
    return await runtime.environment(stand_in()), [NO_IMAGE]


def evidence_of(job: StoredJob, trial: TrialResult, scratch: Path, workspace: str) -> tuple[TrialDir, list[str]]:
    """The trial's folder, and notes on what is missing from it. A peer's trial is first converted into `scratch`."""
    folder = job.path / trial.trial_name
    if job.peer:
        return TrialDir(scratch), job.peer(folder).stage(TrialDir(scratch), workspace)
    require_no_link(folder)
    return TrialDir(folder), []


def require_no_link(trial: Path) -> None:
    """We write no link into a trial's folder, so one in a job from elsewhere could only serve to read our files."""
    if link := next(files.links_below(trial), None):
        raise Refusal("bad_job", f"{link}: a link, which a trial's folder never holds. It is not followed.")


def job_with_work(job: StoredJob) -> StoredJob:
    """The job that holds the trials' files. For a folder of reviews, that is the job that was reviewed."""
    return open_job(ReviewJobDir(job.path).job()) if job.is_review else job


def as_prompted(folder: TrialDir) -> Task:
    """A stand-in task with the prompt that the trajectory shows."""
    steps = files.read_model(Trajectory, folder.trajectory).steps if folder.trajectory.is_file() else []
    prompt = next((as_text(step.message) for step in steps if step.source == "user"), "")
    return replace(stand_in(), prompt=prompt) if prompt.strip() else stand_in()
