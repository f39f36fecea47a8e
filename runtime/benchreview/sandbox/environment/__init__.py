"""A task made ready to run: its images, services and snapshots."""

from benchreview.sandbox.environment.prepared import Environment, Runtime, start_runtime
