"""The folders of `bench review` and `bench stability`, which lie beside a job and never inside it."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store.layout import TrialDir
from benchreview.store.records import Cause, PlannedTrial, TrialResult
from benchreview.store.stability import ReviewRecord, StabilityReport

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReviewJobDir:
    """review.json, and for each trial a folder with its reviews and a result.json that is scored by them."""

    path: Path

    @property
    def record(self) -> Path:
        return self.path / "review.json"

    def read(self) -> ReviewRecord:
        return files.read_model(ReviewRecord, self.record)

    def job(self) -> Path:
        """Where the reviewed job was. It may have gone since."""
        return Path(os.path.normpath(self.path.resolve() / self.read().job))

    def trial(self, name: str) -> TrialDir:
        return TrialDir(self.path / name)

    def results(self) -> list[TrialResult]:
        return [self._result_of(planned) for planned in self.read().trials]

    def _result_of(self, planned: PlannedTrial) -> TrialResult:
        folder = self.trial(planned.name)
        cause = Cause(phase="review", code="unfinished", message="the review has not finished")
        result = folder.read() or TrialResult(
            task_name=planned.task, trial_name=planned.name, agent="unknown", unscored=cause
        )
        if result.unscored:  # an interrupted review has cost something too
            result.usage |= {role: usage for role, usage in folder.usage().items() if role in ("reviewer", "judges")}
        return result


def review_jobs_in(jobs_dir: Path) -> list[ReviewJobDir]:
    """Every review folder there, the oldest first.

    Trials have unique names, so `folder.trial(name).reports()` finds a trial's reviews even after its job is renamed.
    """
    created = {}
    for folder in (ReviewJobDir(path.parent) for path in jobs_dir.glob("*/review.json")):
        try:
            created[folder] = folder.read().created_at
        except Refusal as refusal:  # it may have nothing to do with the job at hand
            log.warning("passed over: %s", refusal.message)
    return sorted(created, key=created.__getitem__)


@dataclass(frozen=True)
class StabilityDir:
    path: Path

    @staticmethod
    def beside(job: Path) -> "StabilityDir":
        job = Path(os.path.abspath(job))
        return StabilityDir(job.with_name(f"stability-{job.name}"))

    @property
    def report(self) -> Path:
        return self.path / "stability.json"

    def read(self) -> StabilityReport | None:
        return files.read_model(StabilityReport, self.report) if self.report.exists() else None
