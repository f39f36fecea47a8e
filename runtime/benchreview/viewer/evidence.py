"""A trial's evidence, read from the very files that its reviewers saw."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import BenchError, explain
from benchreview.jobs.subjects import evidence_of, subject_of
from benchreview.review.blind import blind
from benchreview.review.citations import find_quote
from benchreview.review.evidence import Evidence
from benchreview.sandbox import Member, folder_members
from benchreview.store import ReviewDir
from benchreview.store.reader import check_inside, check_tree
from benchreview.store.records import Citation, ReviewReport
from benchreview.store.snapshot import Snapshot
from benchreview.task.rubric import Rubric, load_rubric
from benchreview.task.trajectory import Trajectory
from benchreview.viewer.catalog import TrialView, key
from benchreview.web import Recording

TRAJECTORY = "trial/trajectory.txt"

_MAKERS = (
    r"(anthropic|claude|openai|chatgpt|codex|gpt|gemini|gemma|llama|qwen|deepseek|mistral|grok|kimi)(-?\d[\w.-]*)?"
)
"""Hidden in every trial alike, since a model seldom calls itself by its full id."""


@dataclass(frozen=True)
class Review:
    rater: str
    report: ReviewReport
    folder: ReviewDir
    later: str | None
    """The name of the later review's folder."""
    counts: bool
    """Whether it is this judge's vote in the median."""

    @property
    def transcript(self) -> str:
        return f"reviews/{self.report.id}/transcript.txt"


@dataclass(frozen=True)
class Listed:
    path: str
    """Under /evidence."""
    status: str
    member: Member

    @property
    def original(self) -> str:
        """Where the image's version of a changed file lies."""
        return re.sub(
            r"^workspace|^(outside)(?=/)", lambda top: "outside-original" if top[1] else "original", self.path
        )


def as_text(trajectory: Trajectory) -> str:
    return files.valid_text("\n\n".join(step.render() for step in trajectory.steps))


def names_to_hide(trial: TrialView) -> list[str]:
    """Each way in which the work might name its maker, the longest first."""
    maker = trial.result.model or trial.result.agent
    names = {trial.model, maker, re.split(r"[/:]", maker)[-1], trial.folder_name} - {"oracle", "nop"}
    return sorted((name for name in names if len(name) > 2), key=len, reverse=True)


class TrialEvidence:
    def __init__(self, root: Path, trial: TrialView, *, blinded: bool = False) -> None:
        """A blinded one holds no review, and `hide` takes the model's name out of its text."""
        self.root, self.trial, self.blinded = root, trial, blinded
        self.problems: list[str] = []
        self.notes: list[str] = []
        """What another harness did not save."""
        self.evidence: Evidence | None = None
        self.trajectory: Trajectory | None = None
        self.recording: Recording | None = None
        self.own: dict[str, Member] = {}
        with self._noting_problems():
            check_tree(root, trial.folder.path)
            self._gather()

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except (BenchError, OSError) as error:
            self.problems.append("Some evidence cannot be read." if self.blinded else explain(error).message)

    def _gather(self) -> None:
        trial, folder = self.trial, self.trial.folder
        if trial.job.peer:
            self._scratch = tempfile.TemporaryDirectory(prefix="bench-view-")  # goes when this object does
            folder, notes = evidence_of(trial.job.peer, trial.result, Path(self._scratch.name), "/app")
            self.notes += notes
        for name, path in (("web", folder.web), ("trial/verifier", folder.test_output(trial.result))):
            self.own |= {member.path: member for member in folder_members(path, name)} if path.is_dir() else {}
        if folder.trajectory.is_file():
            found = files.read_model(Trajectory, folder.trajectory)
            self.trajectory = blind(found) if self.blinded else found
            self.own[TRAJECTORY] = Member.of(TRAJECTORY, as_text(self.trajectory))
        if folder.snapshot.is_dir():
            # A web task's judges get no workspace and no trajectory. A person does.
            subject = replace(subject_of(trial.result, trial.form.task, folder, []), web=folder.web / "left out")
            self.evidence = Evidence.gather(subject, trial.form.rubric or _default_rubric())
            self.own |= self.evidence.own
        if folder.web.is_dir():
            self.recording = Recording.read(folder.web)

    @property
    def snapshot(self) -> Snapshot | None:
        return self.evidence.snapshot if self.evidence else None

    def hide(self, text: object) -> str:
        return self._names.sub("[model]", str(text)) if self.blinded else str(text)

    @cached_property
    def _names(self) -> re.Pattern[str]:
        names = "|".join([*map(re.escape, names_to_hide(self.trial)), _MAKERS])
        return re.compile(rf"(?<![a-z0-9])(?:{names})(?![a-z0-9])", re.IGNORECASE)

    @cached_property
    def reviews(self) -> list[Review]:
        found = []
        for rater, verdict in [] if self.blinded else self.trial.verdicts:
            folder, later = ReviewDir(Path(str(verdict.source)).parent), verdict.review_job
            with self._noting_problems():
                check_inside(self.root, folder.report)
                report = files.read_model(ReviewReport, folder.report)
                found.append(Review(rater, report, folder, later, self.trial.panel.get(rater) is verdict))
        return found

    @cached_property
    def listing(self) -> list[Listed]:
        """The workspace's files: first what the agent added, changed or deleted, from the top folder down."""
        if not (self.evidence and (snapshot := self.snapshot)):
            return []
        unchanged = (
            entry for entry in snapshot.entries.values() if entry.kind != "dir" and entry.status == "unchanged"
        )
        return [
            Listed(self.evidence.place(e.path, original=e.status == "deleted"), e.status, snapshot.member(e))
            for e in (*sorted(snapshot.changes(), key=lambda entry: entry.path.count("/")), *unchanged)
        ]

    def under(self, folder: str) -> list[Listed]:
        own = self.own.items()
        return [Listed(path, "", member) for path, member in own if path.startswith(folder) and member.kind == "file"]

    def find(self, path: str) -> Member | None:
        own = self._transcripts if path.startswith("reviews/") else self.own
        member = own.get(path) or (self.evidence.find(path) if self.evidence else None)
        if member and member.kind != "dir":
            return member
        return next((item.member for item in self.listing if item.path == path), None)  # such as a link to a folder

    @cached_property
    def _transcripts(self) -> dict[str, Member]:
        found = {}
        for review in self.reviews:
            with self._noting_problems():
                check_inside(self.root, review.folder.trajectory)
                if review.folder.trajectory.is_file():
                    text = as_text(files.read_model(Trajectory, review.folder.trajectory))
                    found[review.transcript] = Member.of(review.transcript, text)
        return found

    @cached_property
    def paths(self) -> dict[str, str]:
        """By the key that stands for each in a URL."""
        return {key(path): path for path in self._all_paths()}

    def _all_paths(self) -> Iterator[str]:
        yield from self.own
        yield from (item.path for item in self.listing)
        if self.evidence and self.snapshot:
            yield from (self.evidence.place(path, original=True) for path in self.snapshot.originals)
        yield from (review.transcript for review in self.reviews)
        yield from self.cited

    @cached_property
    def cited(self) -> set[str]:
        checks = (check for review in self.reviews for check in review.report.checks.values())
        return {citation.file for check in checks for citation in check.evidence if citation.file}

    def locate(self, review: Review, citation: Citation) -> tuple[str, int | None] | None:
        """The file and line that a citation leads to. A command's output is in the reviewer's own transcript."""
        if citation.output is not None:
            transcript = self.find(review.transcript)
            return (review.transcript, find_quote(citation.output, transcript.chunks())) if transcript else None
        return (citation.file, citation.line) if citation.file and self.find(citation.file) else None

    def shots(self, prefix: str) -> list[Listed]:
        found = [item for item in self.under(f"web/{prefix}") if item.path.endswith(".png")]
        return sorted(found, key=lambda item: [part.zfill(6) for part in re.split(r"[-.]", item.path)])


def _default_rubric() -> Rubric:
    return load_rubric(files.DATA / "rubrics/default.json")
