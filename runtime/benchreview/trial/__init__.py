"""One trial: its phases, the agent's turn and the choice of isolation."""

from benchreview.trial.phases import Trial

__all__ = ["Trial"]
