"""Jobs on disk."""

from benchreview.store.layout import JobDir, ReviewDir, TrialDir

__all__ = ["JobDir", "ReviewDir", "TrialDir"]
