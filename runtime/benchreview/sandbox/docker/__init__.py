"""Sandboxes as containers of a Docker engine."""

from benchreview.sandbox.docker.backend import connect
