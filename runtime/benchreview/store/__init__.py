"""Jobs on disk."""

from benchreview.store.later import ReviewJobDir, StabilityDir, later_reviews
from benchreview.store.layout import JobDir, ReviewDir, TrialDir
from benchreview.store.stored import StoredJob, find_jobs, locate, open_job

__all__ = [
    "JobDir",
    "ReviewDir",
    "ReviewJobDir",
    "StabilityDir",
    "StoredJob",
    "TrialDir",
    "find_jobs",
    "later_reviews",
    "locate",
    "open_job",
]
