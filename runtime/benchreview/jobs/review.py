"""`bench review`: finished trials before a reviewer and judges. All that it writes goes to a folder of its own."""

import logging
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from benchreview import __version__
from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import LimitHit, explain
from benchreview.environment import Runtime
from benchreview.jobs.review_plan import Item, ReviewPlan, has_work
from benchreview.jobs.run import Watcher
from benchreview.jobs.subjects import CHANGED, NO_IMAGE, evidence_of, review_environment, subject_of
from benchreview.review import Subject, reviewer_info
from benchreview.review.panel import convene, failures
from benchreview.store import JobDir, ReviewJobDir, StoredJob, TrialDir
from benchreview.store.records import Cause, PlannedTrial, ReviewReport, TrialResult
from benchreview.store.snapshot import Snapshot
from benchreview.store.stability import ReviewRecord
from benchreview.task import scoring
from benchreview.web import capture_snapshot

log = logging.getLogger(__name__)


@contextmanager
def claimed(out: Path, runtime: Runtime) -> Iterator[Path]:
    """Lock a folder of reviews and count what it has cost so far. Gives scratch space, which is cleared."""
    scratch = out / ".scratch"
    with JobDir(out).lock():
        shutil.rmtree(scratch, ignore_errors=True)
        runtime.gateway.budget.include(out.glob("*/reviews/*/runtime/calls.jsonl"))
        try:
            yield scratch
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


async def run_review(
    plan: ReviewPlan, out: ReviewJobDir, runtime: Runtime, watcher: Watcher | None = None
) -> list[TrialResult]:
    """Obtain each verdict that `out` lacks, and give the trials as these reviews score them."""
    watcher, options = watcher or Watcher(), runtime.options
    slots = anyio.Semaphore(options.reviewer_concurrency or options.concurrency)
    results: dict[str, TrialResult] = {}

    async def run(item: Item, scratch: Path) -> None:
        name = item.trial.trial_name
        async with slots:
            watcher.phase(name, "review")
            results[name] = await _Review(runtime, plan.job, item, out.trial(name), scratch / name).run()
        watcher.finish(results[name])

    with claimed(out.path, runtime) as scratch:
        _write_record(plan, out)
        watcher.start(len(plan.items))
        async with anyio.create_task_group() as group:
            for item in plan.items:
                group.start_soon(run, item, scratch)
    return [results[item.trial.trial_name] for item in plan.items]


def _write_record(plan: ReviewPlan, out: ReviewJobDir) -> None:
    job = os.path.relpath(plan.job.path.resolve(), out.path.resolve())
    record = ReviewRecord(
        name=out.path.resolve().name, version=__version__, job=job, harness=plan.job.harness, trials=[]
    )
    record = out.read() if out.record.is_file() else record
    planned = [PlannedTrial(name=item.trial.trial_name, task=item.trial.task_name) for item in plan.items]
    record.job, record.trials = job, list({trial.name: trial for trial in (*record.trials, *planned)}.values())
    files.write_json(out.record, record)


@dataclass
class _Review:
    """One trial's reviews, and its result as they leave it."""

    runtime: Runtime
    job: StoredJob
    item: Item
    out: TrialDir
    scratch: Path

    async def run(self) -> TrialResult:
        trial, options = self.item.trial, self.runtime.options
        files.remove_partials(self.out.path)
        before = self.out.read()
        if before and before.review and not options.reviewer:  # more judges join an earlier review
            result = before
        else:
            result = trial.model_copy(update={"review": None, "reviewer": None})
        result.review_errors, result.notes = [], [self.item.remark] if self.item.remark else []
        if has_work(trial):
            try:
                await self._review(result)
            except Exception as error:
                log.debug("%s was not reviewed", trial.trial_name, exc_info=True)
                result.review_errors = [Cause.of("review", explain(error))]
                self._score_without_verdict(result, result.review_errors[0])
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)
        elif trial.failure and options.reviewer and self.item.rubric.weighted:  # it fails under this rubric too
            untested = self.item.task and not self.item.task.test_dir
            reward = trial.test_run.reward if trial.test_run else None if untested else 0.0
            result.set_score(scoring.score(self.item.rubric, reward, None))
        spent = self.out.usage()
        result.usage = trial.usage | {role: spent[role] for role in ("reviewer", "judges")}
        files.write_json(self.out.result, result)
        return result

    async def _review(self, result: TrialResult) -> None:
        item, options = self.item, self.runtime.options
        environment, notes = await review_environment(self.runtime, item.task)
        if item.task and NO_IMAGE in notes:
            result.notes.append(f"the image of {result.task_name} cannot be had, so the reviewer got a plain one")
        folder, gaps = await blocking(evidence_of, self.job, item.trial, self.scratch, environment.workspace)
        notes += [CHANGED] if item.changed else []
        subject = subject_of(item.trial, item.task, folder, notes + gaps)
        if item.task and not subject.web.is_dir():  # a peer's page, or one whose capture broke
            try:
                await capture_snapshot(replace(environment, task=item.task), subject.snapshot, self.out.web)
            except LimitHit as missing:
                if self.job.peer:  # it may have been there, and not been saved
                    raise
                result.failure = Cause.of("capture", missing)
                result.set_score(scoring.score(item.rubric, subject.verifier_reward, None))
                return
            subject = replace(subject, web=self.out.web)
        earlier = await blocking(self._earlier, subject)
        reports = await convene(environment, subject, item.rubric, self.out, options.reviewer, options.judges, earlier)
        result.review_errors = failures(reports)
        if options.reviewer:
            report, result.reviewer = reports[0], reviewer_info(options.reviewer, options)
            result.reviewer.validation = item.validation
            if report.error:
                self._score_without_verdict(result, report.error)
                return
            result.review = report.id
            if report.scoring:
                result.set_score(report.scoring)
            elif not item.rubric.weighted:
                result.notes.append("the rubric has no blockers or weights, so each status and reward is the run's own")

    def _earlier(self, subject: Subject) -> list[ReviewReport]:
        """The reports on this very work. A job that was resumed since may hold another snapshot, or a first reward."""
        reports = [report for report in self.out.reports() if not report.error]
        digest = Snapshot.load(subject.snapshot).digest if reports else None
        scored = subject.tested and self.item.rubric.weighted
        return [
            report
            for report in reports
            if report.digests.get("snapshot", digest) == digest
            and (not scored or (report.scoring and report.scoring.verifier_reward == subject.verifier_reward))
        ]

    def _score_without_verdict(self, result: TrialResult, cause: Cause) -> None:
        """As in a run: a failed test stays failed, and anything else waits for the verdict."""
        if not (self.runtime.options.reviewer and self.item.rubric.weighted) or result.failure:
            return
        if result.test_run and result.test_run.reward != 1:
            result.set_score(scoring.score(self.item.rubric, result.test_run.reward, None))
        else:
            result.set_unscored(cause)
