"""Running the author's test, as far from the agent as a level allows."""

from benchreview.verifier.run import NoReward, test_in_place, test_snapshot

__all__ = ["NoReward", "test_in_place", "test_snapshot"]
