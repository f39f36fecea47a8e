"""Jobs on disk."""

from benchreview.store.later import ReviewJobDir, StabilityDir, later_reviews
from benchreview.store.layout import JobDir, ReviewDir, TrialDir

__all__ = ["JobDir", "ReviewDir", "ReviewJobDir", "StabilityDir", "TrialDir", "later_reviews"]
