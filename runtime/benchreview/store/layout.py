"""Where each file of a job, a trial and a review lies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store.journal import Journal
from benchreview.store.records import JobRecord, PlannedTrial, ReviewRecord, ReviewReport, TrialResult
from benchreview.store.stability import StabilityReport
from benchreview.store.usage import Call, Usage, read_calls

TEST_OUTPUT = "test-stdout.txt"
"""What a test printed. It lies in the folder of each test run."""


@dataclass(frozen=True)
class _Folder:
    path: Path


@dataclass(frozen=True)
class _At:
    """A fixed place in a folder. On an instance, the attribute is its `Path`."""

    relative: str

    def __get__(self, folder: _Folder, owner: type) -> Path:
        return folder.path / self.relative


class ReviewDir(_Folder):
    report = _At("review_report.json")
    runtime_result = _At("runtime/result.json")
    trajectory = _At("runtime/trajectory.json")
    ledger = _At("runtime/calls.jsonl")
    browsed = _At("browse")


@dataclass(frozen=True)
class TrialDir(_Folder):
    charged_to: Path | None = None
    """For a control run, the ledger of the trial that asked for it."""

    facts = _At("facts.jsonl")
    result = _At("result.json")
    progress = _At("progress.json")
    """The result so far, while the trial is under way."""
    snapshot = _At("snapshot")
    trajectory = _At("trajectory/trajectory.json")
    verifier = _At("verifier")
    web = _At("web")
    services = _At("services")
    """Has the output of each compose service, as NAME.log."""

    def step_trajectory(self, number: int) -> Path:
        return self.path / f"trajectory/step-{number}/trajectory.json"

    def step_snapshot(self, number: int) -> Path:
        """Of any step but the last that was reached, whose snapshot is the trial's own."""
        return self.path / f"snapshot-{number}"

    def step_snapshots(self) -> list[Path]:
        return list(takewhile(Path.exists, map(self.step_snapshot, count(1))))

    def test_output(self, result: TrialResult) -> Path:
        """That of the test run behind this result."""
        return self.path / result.test_run.folder if result.test_run else self.test_outputs()[-1]

    def test_outputs(self) -> list[Path]:
        """The first run's folder, and those of later runs in order."""
        later = (self.path / f"verifier-{number}" for number in count(2))
        return [self.verifier, *takewhile(Path.exists, later)]

    def new_test_output(self) -> Path:
        return self.path / f"verifier-{len(self.test_outputs()) + 1}" if self.verifier.exists() else self.verifier

    @property
    def ledger(self) -> Path:
        return self.charged_to or self.path / "calls.jsonl"

    def review(self, review_id: str) -> ReviewDir:
        return ReviewDir(self.path / "reviews" / review_id)

    def reports(self) -> list[ReviewReport]:
        """Every finished review, failed ones included, the oldest first."""
        reports = [files.read_model(ReviewReport, path) for path in self.path.glob("reviews/*/review_report.json")]
        return sorted(reports, key=lambda report: report.started_at)

    def printed_by_test(self) -> str:
        """In its first run. Empty if no test ran."""
        path = self.verifier / TEST_OUTPUT
        return path.read_text(errors="replace") if path.exists() else ""

    def ledgers(self) -> list[Path]:
        return [self.ledger, *self.path.glob("reviews/*/runtime/calls.jsonl")]

    def calls(self) -> list[Call]:
        return [call for ledger in self.ledgers() for call in read_calls(ledger)]

    def usage(self) -> dict[str, Usage]:
        """By role, over every attempt."""
        calls = self.calls()
        roles = dict.fromkeys(["agent", "reviewer", "judges", *(call.role for call in calls)])
        return {role: Usage.sum(call.usage for call in calls if call.role == role) for role in roles}


def read_rollouts(path: Path | str) -> list[PlannedTrial]:
    return Journal(Path(path), PlannedTrial).read()[0]


class JobDir(_Folder):
    record = _At("job.json")
    rollouts = _At("rollouts.jsonl")
    """The graded rollouts of an open environment. They move into job.json when it closes."""
    unfinished = _At(".unfinished")
    """Is there while the job is being made."""

    @property
    def is_half_made(self) -> bool:
        return self.unfinished.exists() and not self.record.exists()

    def task(self, name: str) -> Path:
        return self.path / "tasks" / name

    def task_copies(self, name: str) -> list[Path]:
        """The one that the job started with, and each that `bench regrade` has added."""
        revisions = (folder / name for folder in sorted(self.path.glob("revisions/*")))
        return [copy for copy in (self.task(name), *revisions) if copy.is_dir()]

    def trial(self, name: str) -> TrialDir:
        return TrialDir(self.path / name)

    def read(self) -> JobRecord:
        rollouts = read_rollouts(self.rollouts)  # first, since it is removed once job.json has them
        return files.read_model(JobRecord, self.record).with_trials(rollouts)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keeps a second controller out. The system frees it when its holder dies."""
        try:
            held = FileLock(self.path / ".lock").acquire(timeout=0.5)  # a reader holds it for an instant
        except Timeout:
            raise Refusal("job_locked", f"{self.path}: locked, since another controller is running this job") from None
        with held:
            yield


class ReviewJobDir(_Folder):
    """The folder of a `bench review`, which lies beside the job and never inside it."""

    record = _At("review.json")

    def read(self) -> ReviewRecord:
        return files.read_model(ReviewRecord, self.record)

    def job(self) -> Path:
        """Where the reviewed job was. It may have gone since."""
        return Path(os.path.normpath(self.path.resolve() / self.read().job))

    def shown_task(self, digest: str | None) -> Path:
        """The prompt and the test that reviewers were shown of a peer's task, since its job holds no copy."""
        return self.path / "shown-tasks" / files.digest(digest)[:12]

    def trial(self, name: str) -> TrialDir:
        return TrialDir(self.path / name)


class StabilityDir(_Folder):
    report = _At("stability.json")

    @staticmethod
    def beside(job: Path) -> "StabilityDir":
        job = Path(os.path.abspath(job))
        return StabilityDir(job.with_name(f"stability-{job.name}"))

    def read(self) -> StabilityReport | None:
        return files.read_model(StabilityReport, self.report) if self.report.exists() else None
