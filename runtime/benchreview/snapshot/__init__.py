"""The record of what an agent left, from which every test and review works."""

from benchreview.snapshot.archive import Entry, LeftOut, Snapshot, within
from benchreview.snapshot.writer import Writer, capture

__all__ = ["Entry", "LeftOut", "Snapshot", "Writer", "capture", "within"]
