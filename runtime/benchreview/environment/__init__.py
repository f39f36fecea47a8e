"""A task made ready to run: its images, services and snapshots."""

from benchreview.environment.prepared import RESERVED, Environment, Runtime, start_runtime

__all__ = ["RESERVED", "Environment", "Runtime", "start_runtime"]
