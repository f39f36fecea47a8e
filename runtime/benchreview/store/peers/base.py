"""What we need of another harness's trial, and its conversion to our layout."""

import os
import posixpath
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from pydantic import AliasChoices, BaseModel, Field

from benchreview.common import files
from benchreview.common.errors import BenchError, Refusal
from benchreview.common.tar import Member
from benchreview.store.host import folders_to, host_members
from benchreview.store.layout import TrialDir
from benchreview.store.records import Cause, Harness, ReviewReport, TrialResult
from benchreview.store.snapshot import LeftOut, within
from benchreview.store.snapshot_writer import Writer
from benchreview.store.usage import Usage
from benchreview.task.trajectory import Trajectory

WHOLE_RUN = {"command": "./program"}
"""The one call in a trajectory that we make from a plain log."""
MAX_RECORD_BYTES = 256 * 2**20
MAX_TEST_OUTPUT_BYTES = 256 * 2**20


@dataclass
class Saved:
    """The part of an agent's sandbox that a harness kept."""

    places: dict[str, Path] = field(default_factory=dict)
    """Each kept path of the sandbox, and where it lies now."""
    workspace: str | None = None
    """None if the harness does not say."""
    left_out: list[LeftOut] = field(default_factory=list)


@dataclass
class PeerTrial(ABC):
    harness: ClassVar[Harness]
    marks: ClassVar[dict[str, set[str]]]
    """The keys that show a config.json or a result.json to be this harness's."""

    path: Path

    @staticmethod
    def count(job: Path, trials: list[TrialResult]) -> list[TrialResult]:
        """The trials that make up a job, given those that have a folder."""
        return trials

    @staticmethod
    def task_digest(task: Path, without: Path | None = None) -> str:
        """A task's digest as this harness computes it. `without` is a file to leave out."""
        return "unknown"

    @abstractmethod
    def _read(self, path: Path) -> TrialResult: ...

    @abstractmethod
    def trajectory(self) -> Trajectory | None: ...

    def _saved(self) -> Saved:
        return Saved()

    def test_output(self) -> Path | None:
        return self._inside("verifier")

    def reports(self) -> list[ReviewReport]:
        """The harness's own reviews."""
        return []

    def task_copies(self) -> list[Path]:
        return []

    def read(self) -> TrialResult:
        name = self.path.name
        try:
            path = self._inside("result.json")
            return self._read(path) if path else unfinished(name)
        except Refusal as refusal:
            return unfinished(name, Cause.of("task", refusal))

    def shows_work(self) -> bool:
        """Whether any of the agent's files or steps were saved. What its program printed is not enough."""
        try:
            saved = (member for path in self._saved().places.values() for member in host_members(path, ""))
            if any(member.kind != "dir" for member in saved):
                return True
            found = self.trajectory()
        except (BenchError, ValueError):  # the review will say what is damaged
            return True
        steps = found.steps if found else []
        has_called = any(call.arguments != WHOLE_RUN for step in steps for call in step.tool_calls or [])
        return has_called or any(step.source == "agent" and step.message for step in steps)

    def stage(self, into: TrialDir, workspace: str) -> list[str]:
        """Copy the evidence into our layout. Return notes for the reviewer on what is missing."""
        return [
            *self._stage_files(into.snapshot, workspace),
            *self._stage_trajectory(into.trajectory),
            *self._stage_test_output(into.verifier),
        ]

    def _stage_files(self, folder: Path, workspace: str) -> list[str]:
        saved = self._saved()
        workspace = _sandbox_path(saved.workspace or workspace) or workspace
        places = {clean: source for path, source in saved.places.items() if (clean := _sandbox_path(path))}
        kept = {workspace, *places}
        roots = sorted(path for path in kept if not within(path, kept - {path}))
        with Writer(folder, workspace, roots, None) as writer:
            entries = writer.snapshot.entries
            writer.snapshot.left_out += saved.left_out
            for path in sorted(kept):
                above = folders_to(path, next(root for root in roots if within(path, [root])))
                if all(entries[item.path].kind == "dir" for item in above if item.path in entries):
                    writer.add(above)
                    writer.add(host_members(places[path], path) if path in places else [Member(path, "dir", 0o755)])
            count = sum(entry.kind != "dir" for entry in writer.finish().entries.values())
        if within(workspace, places):
            return ["The starting files were not recorded, so it is not known which files were added or changed."]
        rest = f"only {count:,} file(s) that were asked for as artifacts" if count else "nor was any artifact"
        advice = "A file that is missing from the evidence may well have existed: do not hold that against the work."
        return [f"The workspace, {workspace}, was not saved, {rest}. {advice}"]

    def _stage_trajectory(self, path: Path) -> list[str]:
        try:
            trajectory = self.trajectory()
            if trajectory:
                trajectory.save(path)
        except (BenchError, ValueError):  # an agent must not escape its review by damaging its own log
            return ["The saved trajectory is damaged or too large, so what was done is not known."]
        return [] if trajectory else ["No trajectory was saved, so what was done is not known."]

    def _stage_test_output(self, folder: Path) -> list[str]:
        source, room, skipped = self.test_output(), MAX_TEST_OUTPUT_BYTES, 0
        found = host_members(source, str(folder)) if source and source.is_dir() else ()
        for member in (member for member in found if member.kind == "file"):
            if member.size > room:
                skipped += 1
                continue
            room -= member.size
            with files.atomic(Path(member.path)) as file:
                file.writelines(member.chunks())
        if skipped:
            return [f"{skipped:,} file(s) of the test's output were too large to include."]
        return [] if folder.exists() else ["The test's output was not saved."]

    def _inside(self, relative: str) -> Path | None:
        """A file or folder of the trial. None if it is missing, or if a link or `..` leads to it."""
        root = self.path.resolve()
        path = root / relative
        direct = "\0" not in relative and Path(os.path.realpath(path)) == path and path.is_relative_to(root)
        return path if direct and (path.is_file() or path.is_dir()) else None


def read_theirs(model: type[files.Model], path: Path, limit: int = MAX_RECORD_BYTES) -> files.Model:
    """A JSON file that the other harness, or its agent, wrote."""
    return files.parse(model, files.read_json(path, limit), path)


def _sandbox_path(path: str) -> str:
    """Absolute and normal; empty for the root."""
    return posixpath.normpath("/" + path.lstrip("/")).rstrip("/")


def unfinished(name: str, cause: Cause | None = None) -> TrialResult:
    cause = cause or Cause(phase="task", code="unfinished", message="the trial has no result.json")
    return TrialResult(task_name=name.rpartition("__")[0] or name, trial_name=name, agent="unknown", unscored=cause)


class Tokens(BaseModel):
    """As Harbor and BenchFlow record them. Both count cached tokens as input too."""

    n_input_tokens: int | None = None
    n_output_tokens: int | None = None
    cache_read: int | None = Field(None, validation_alias=AliasChoices("n_cache_read_tokens", "n_cache_tokens"))
    n_cache_creation_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def usage(self) -> Usage:
        read, written = self.cache_read or 0, self.n_cache_creation_tokens or 0
        return Usage(
            input_tokens=max(0, (self.n_input_tokens or 0) - read - written),
            output_tokens=self.n_output_tokens or 0,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cost_usd=self.cost_usd,
        )
