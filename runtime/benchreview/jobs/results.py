"""The list of jobs that `bench results` prints."""

from pathlib import Path

from pydantic import BaseModel

from benchreview.analysis.summary import Totals, summarize
from benchreview.common.errors import Refusal
from benchreview.common.files import valid_text
from benchreview.store import ReviewJobDir, find_jobs, open_job
from benchreview.store.loader import Loader
from benchreview.store.reader import CachingReader
from benchreview.store.records import Harness


class JobListing(BaseModel):
    job: str
    harness: Harness | None = None
    review_of: str | None = None
    agents: list[str] = []
    totals: Totals | None = None
    error: str | None = None
    """Why it cannot be read."""


def list_jobs(jobs_dir: Path) -> list[JobListing]:
    loader = Loader(CachingReader())  # one for all, so that the folders of reviews are read once
    return [_listed(path, loader) for path in find_jobs(jobs_dir)]


def _listed(path: Path, loader: Loader) -> JobListing:
    try:
        job = loader.load(path) or open_job(path)
    except Refusal as refusal:
        return JobListing(job=valid_text(path.name), error=valid_text(refusal.message))
    return JobListing(
        job=job.name,
        harness=job.harness,
        review_of=valid_text(ReviewJobDir(path).job().name) if job.is_review else None,
        agents=sorted({trial.label for trial in job.trials}),
        totals=summarize(job.name, job.trials),
    )
