"""Where each file of a job, a trial and a review lies."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store.records import Cause, JobRecord, PlannedTrial, ReviewReport, TrialResult
from benchreview.store.usage import Call, Usage, read_calls


@dataclass(frozen=True)
class ReviewDir:
    path: Path

    @property
    def report(self) -> Path:
        return self.path / "review_report.json"

    @property
    def runtime_result(self) -> Path:
        return self.path / "runtime/result.json"

    @property
    def trajectory(self) -> Path:
        return self.path / "runtime/trajectory.json"

    @property
    def ledger(self) -> Path:
        return self.path / "runtime/calls.jsonl"


@dataclass(frozen=True)
class TrialDir:
    path: Path

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def progress(self) -> Path:
        """The result so far, while the trial is under way."""
        return self.path / "progress.json"

    @property
    def snapshot(self) -> Path:
        return self.path / "snapshot"

    @property
    def trajectory(self) -> Path:
        return self.path / "trajectory/trajectory.json"

    @property
    def verifier(self) -> Path:
        return self.path / "verifier"

    @property
    def web(self) -> Path:
        return self.path / "web"

    @property
    def ledger(self) -> Path:
        return self.path / "calls.jsonl"

    def review(self, review_id: str) -> ReviewDir:
        return ReviewDir(self.path / "reviews" / review_id)

    def reports(self) -> list[ReviewReport]:
        """Every finished review, failed ones included, the oldest first."""
        reports = [files.read_model(ReviewReport, path) for path in self.path.glob("reviews/*/review_report.json")]
        return sorted(reports, key=lambda report: report.started_at)

    def ledgers(self) -> list[Path]:
        return [self.ledger, *self.path.glob("reviews/*/runtime/calls.jsonl")]

    def calls(self) -> list[Call]:
        return [call for ledger in self.ledgers() for call in read_calls(ledger)]

    def usage(self) -> dict[str, Usage]:
        """By role, over every attempt."""
        calls = self.calls()
        roles = dict.fromkeys(["agent", "reviewer", "judges", *(call.role for call in calls)])
        return {role: Usage.sum(call.usage for call in calls if call.role == role) for role in roles}

    def read(self) -> TrialResult | None:
        """The latest state: that of an unfinished attempt, else the result."""
        for path in (self.progress, self.result):
            if path.exists():
                return files.read_model(TrialResult, path)
        return None


@dataclass(frozen=True)
class JobDir:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "job.json"

    def task(self, name: str) -> Path:
        return self.path / "tasks" / name

    def trial(self, name: str) -> TrialDir:
        return TrialDir(self.path / name)

    def read(self) -> JobRecord:
        return files.read_model(JobRecord, self.record)

    def results(self) -> list[TrialResult]:
        """One for each planned trial. A trial that has not finished is unscored."""
        job = self.read()
        return [self.result_of(job, planned) for planned in job.trials]

    def result_of(self, job: JobRecord, planned: PlannedTrial) -> TrialResult:
        folder, agent = self.trial(planned.name), job.options.agent
        if result := folder.read():
            if folder.progress.exists():
                result.usage = folder.usage()
            return result
        cause = Cause(phase="task", code="unfinished", message="the trial has not started")
        return TrialResult(
            task_name=planned.task, trial_name=planned.name, agent=agent.name, model=agent.model, unscored=cause
        )

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps a second controller out. The system frees it when its holder dies."""
        try:
            held = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise Refusal("job_locked", f"{self.path}: locked, since another controller is running this job") from None
        with held:
            yield
