"""Jobs on disk."""

from benchreview.store.layout import JobDir, ReviewDir, TrialDir
from benchreview.store.loader import StoredJob, find_jobs, locate, open_job
from benchreview.store.review_jobs import ReviewJobDir, StabilityDir, review_jobs_in

__all__ = [
    "JobDir",
    "ReviewDir",
    "ReviewJobDir",
    "StabilityDir",
    "StoredJob",
    "TrialDir",
    "find_jobs",
    "locate",
    "open_job",
    "review_jobs_in",
]
