"""Jobs on disk: their records, each trial's facts and the outcome that follows from them, and the one loader."""

from benchreview.store.layout import JobDir, ReviewDir, ReviewJobDir, StabilityDir, TrialDir
from benchreview.store.loader import StoredJob, find_jobs, locate, open_job
