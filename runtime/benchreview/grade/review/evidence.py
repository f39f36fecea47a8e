"""The content of /evidence. The controller checks citations against this, never against the container."""

import json
import posixpath
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from benchreview.common import files
from benchreview.grade.review import doubts, pdf
from benchreview.grade.review.blind import blind, pages
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.web import Recording
from benchreview.sandbox import Member, folder_members
from benchreview.store import TrialDir
from benchreview.store.decide import Grounds, decide
from benchreview.store.facts import Grading
from benchreview.store.records import Contested
from benchreview.store.snapshot import Entry, Snapshot, within
from benchreview.store.state import State
from benchreview.task import Task
from benchreview.task.rubric import TAMPERING, Criterion, Rubric
from benchreview.task.trajectory import Trajectory

MOUNT = "/evidence"
MANIFEST, CONTESTED = "workspace-manifest.json", "trial/contested.diff"
CONTESTED_TEST = "trial/contested-test.txt"
SERVICES = "trial/services"
BROWSED = "browse"
"""The steps and pictures of a judge's own play. They can be cited, but are no part of the mount."""
LARGE_FILES, LARGE_BYTES = 5000, 64 * 2**20


def is_large(snapshot: Snapshot) -> bool:
    """Whether the untouched files are too many to copy for each review."""
    base = snapshot.base.entries.values() if snapshot.base else ()
    return len(base) > LARGE_FILES or sum(entry.size for entry in base) > LARGE_BYTES


UNTESTED = Grounds(Grading(test="not run"))
BaselineOf = Callable[[], Awaitable[Baseline | None]]


async def no_baseline() -> Baseline:
    """The work then gets none of the test's rights."""
    return Baseline()


@dataclass(frozen=True)
class Subject:
    """The work under review. A path that does not exist is evidence that is missing."""

    trial_name: str
    task: Task
    snapshot: Path
    trajectory: Path
    verifier: Path
    web: Path
    grounds: Grounds = UNTESTED
    notes: Sequence[str] = ()
    """For the reviewer: what is missing, or unlike the run."""
    baseline: BaselineOf = no_baseline
    """The test's, so that `rerun` gives the work the same rights."""

    @staticmethod
    def of(task: Task, folder: TrialDir, state: State | None = None, **more: Any) -> "Subject":
        """With no `state`, it is the work alone."""
        places: dict[str, Any] = {"snapshot": folder.snapshot, "trajectory": folder.trajectory, "web": folder.web}
        if not state:
            return Subject(folder.path.name, task, verifier=folder.verifier, **places | more)
        result = state.latest()
        verifier = folder.test_output(result)
        return Subject(result.trial_name, task, verifier=verifier, grounds=state.grounds, **places | more)

    @property
    def tested(self) -> bool:
        """False where a test never gave its reward: a verdict alone must not pass such work."""
        return decide(self.grounds).missing != "test"

    @property
    def ran(self) -> Sequence[str]:
        """The agent's files and libraries that the test ran or imported."""
        return self.grounds.test.ran if self.grounds.test else ()

    @cached_property
    def contested(self) -> list[Contested]:
        """The doubts that are the reviewer's to rule on."""
        found = decide(replace(self.grounds, verdict={}, ruled={})).contested
        return [doubt for doubt in found if doubt.by != "task"]

    @property
    def folder(self) -> TrialDir:
        """Where its services' logs and its earlier steps' snapshots lie, if it has any."""
        return TrialDir(self.snapshot.parent)

    @property
    def is_page(self) -> bool:
        """A web task is judged from browser evidence alone."""
        return self.web.is_dir() and self.task.settings.web is not None

    def digests(self, snapshot: Snapshot | None = None) -> dict[str, str | None]:
        """Of the work as a reviewer is shown it."""
        return {
            "snapshot": None if self.is_page else (snapshot or Snapshot.load(self.snapshot)).digest,
            "web": files.folder_digest(self.web, run_bits=False) if self.web.is_dir() else None,
            "contested": files.digest([item.path for item in self.contested]) if self.contested else None,
        }


@dataclass
class Evidence:
    subject: Subject
    rubric: Rubric
    snapshot: Snapshot | None = None
    """None for a web task, which is judged from browser evidence alone."""
    trajectory: Trajectory | None = None
    own: dict[str, Member] = field(default_factory=dict)
    """All that does not come from the snapshot, by its path under /evidence."""
    pdf_texts: dict[str, str] = field(default_factory=dict)
    """Where in `own` the text of each PDF lies."""

    @staticmethod
    def gather(subject: Subject, rubric: Rubric) -> "Evidence":
        evidence, task = Evidence(subject, rubric), subject.task
        criteria = json.dumps({"criteria": rubric.for_reviewer()}, indent=1, ensure_ascii=False)
        evidence.add([Member.of("criteria.json", criteria), Member.of("task/prompt.md", task.prompt + "\n")])
        if subject.web.is_dir():
            evidence.add(folder_members(subject.web, "web"))
        if subject.is_page:
            return evidence
        evidence.snapshot = Snapshot.load(subject.snapshot)
        evidence.add([Member.of(MANIFEST, evidence._manifest(evidence.snapshot))])
        for number, (entry, text) in enumerate(pdf.texts(evidence.snapshot), 1):
            evidence.pdf_texts[evidence.place(entry.path)] = path = f"pdf-text/{number}.txt"
            evidence.add([Member.of(path, text)])
        for folder in task.test_dirs:
            test = folder_members(folder, f"task/{folder.relative_to(task.path).as_posix()}")
            evidence.add(member for member in test if not re.search(r"/rubrics?\.\w+$", member.path))
        if subject.contested:
            evidence._add_doubts(evidence.snapshot)
        if subject.verifier.is_dir():
            evidence.add(folder_members(subject.verifier, "trial/verifier"))
        if subject.folder.services.is_dir():
            evidence.add(folder_members(subject.folder.services, SERVICES))
        if subject.trajectory.is_file():
            evidence.trajectory = blind(files.read_model(Trajectory, subject.trajectory))
            evidence.add([Member.of("trial/trajectory/trajectory.json", evidence.trajectory.as_json())])
            numbered = enumerate(pages(evidence.trajectory), 1)
            evidence.add(Member.of(f"trial/trajectory/page-{number:03}.txt", page) for number, page in numbered)
        return evidence

    @cached_property
    def recording(self) -> Recording | None:
        return Recording.read(self.subject.web) if self.subject.web.is_dir() else None

    @property
    def optional(self) -> list[Criterion]:
        """What a reviewer may rule on beside the rubric."""
        is_taken = any(criterion.name == TAMPERING.name for criterion in self.rubric.criteria)
        return [TAMPERING] if self.snapshot and self.subject.tested and not is_taken else []

    def add(self, members: Iterable[Member]) -> None:
        self.own |= {member.path: member for member in members}

    def text(self, path: str) -> str:
        """Of a file in `own`."""
        return self.own[path].read().decode(errors="replace")

    def _add_doubts(self, snapshot: Snapshot) -> None:
        subject, test = self.subject, self.subject.grounds.test
        test_files = [one for path, one in self.own.items() if path.startswith("task/") and path != "task/prompt.md"]
        denied = test.run.denied if test and test.run else []
        texts = {
            CONTESTED: doubts.changes(subject.contested, subject.folder, snapshot),
            CONTESTED_TEST: doubts.context(subject.contested, denied, test_files),
        }
        self.add(Member.of(path, files.valid_text("\n".join([*lines, ""]))) for path, lines in texts.items())

    def place(self, path: str, *, original: bool = False) -> str:
        """Where a path of the agent's sandbox lies under /evidence."""
        assert self.snapshot
        if within(path, [self.snapshot.workspace]):
            return ("original" if original else "workspace") + path.removeprefix(self.snapshot.workspace)
        return ("outside-original" if original else "outside") + path

    def members(self) -> Iterator[Member]:
        """Everything, owned by root and readable by all."""
        yield from self.own.values()
        if not self.snapshot:
            return
        yield from (Member(name, "dir", 0o755) for name in ("workspace", "original"))
        snapshot = self.snapshot
        linked = _untouched(snapshot) if is_large(snapshot) else set()
        for original, entries in ((False, snapshot.entries), (True, snapshot.image_versions)):
            shown = [e for e in entries.values() if _is_shown(e, snapshot) and (original or e.path not in linked)]
            for member in snapshot.members(shown):
                if member.kind == "link":
                    member.target = self._link_target(member)
                elif member.kind == "hardlink":
                    member.target = self.place(member.target, original=original)
                member.path, member.uid, member.gid = self.place(member.path, original=original), 0, 0
                member.mode = 0o755 if member.kind == "dir" or member.mode & 0o111 else 0o644
                yield member
        tops = (path for path in linked if posixpath.dirname(path) not in linked)
        yield from (Member(self.place(path), "link", 0o777, target=path) for path in tops)

    def _link_target(self, link: Member) -> str:
        """A link that climbs out of the workspace would climb out of /evidence, so it gets its full path."""
        assert self.snapshot
        folder, workspace = posixpath.dirname(link.path), self.snapshot.workspace
        inside = folder.removeprefix(workspace) if within(folder, [workspace]) else folder
        climbs_out = posixpath.normpath(posixpath.join(inside.lstrip("/"), link.target)).startswith("..")
        return posixpath.normpath(posixpath.join(folder, link.target)) if climbs_out else link.target

    def find(self, path: str) -> Member | None:
        """What lies at a path under /evidence. A link is followed only to other evidence."""
        if path in self.own or not self.snapshot:
            return self.own.get(path) or self._implied_folder(path)
        top, slash, rest = re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda odd: chr(int(odd[1], 16)), path).partition("/")
        if top not in ("workspace", "original", "outside", "outside-original"):
            return self._implied_folder(path)
        root = "" if top.startswith("outside") else self.snapshot.workspace
        entry = self.snapshot.follow(root + slash + rest, original=top.endswith("original"))
        return self.snapshot.member(entry) if entry else None

    def _implied_folder(self, path: str) -> Member | None:
        return Member(path, "dir") if any(name.startswith(path + "/") for name in self.own) else None

    def _manifest(self, snapshot: Snapshot) -> str:
        """One entry a line, so that grep serves."""

        def row(path: str, **fields: object) -> str:
            shown = {"path": _from_workspace(self.place(path)), "original_path": path, **fields}
            texts = {key: files.valid_text(value) for key, value in shown.items() if isinstance(value, str)}
            return json.dumps(shown | texts)

        def entry_row(entry: Entry) -> str:
            link = {"target": entry.target} if entry.kind == "link" else {}
            return row(entry.path, kind=entry.kind, size=entry.size, sha256=entry.sha256, status=entry.status, **link)

        deleted = (entry for entry in snapshot.image_versions.values() if entry.status == "deleted")
        entries = ",\n".join(entry_row(e) for e in (*snapshot.entries.values(), *deleted) if e.kind != "dir")
        left_out = ",\n".join(row(item.path, reason=item.reason) for item in snapshot.left_out)
        workspace = json.dumps(snapshot.workspace)
        return f'{{"workspace": {workspace},\n"entries": [\n{entries}\n],\n"left_out": [\n{left_out}\n]}}\n'


def _from_workspace(place: str) -> str:
    if within(place, ["workspace"]):
        return place.partition("/")[2] or "."
    return f"../{place}"


def _is_shown(entry: Entry, snapshot: Snapshot) -> bool:
    if entry.kind == "dir" and not within(entry.path, [snapshot.workspace]):
        is_ours = entry.path.count("/") <= 2 and within(entry.path, ["/logs"])
        return not is_ours and (entry.status != "unchanged" or within(entry.path, snapshot.roots))
    return entry.kind != "pipe" and entry.stored != "nowhere"


def _untouched(snapshot: Snapshot) -> set[str]:
    """The workspace's files and folders in which nothing differs from the image."""
    touched = {snapshot.workspace}
    for path in (*snapshot.image_versions, *(e.path for e in snapshot.entries.values() if e.stored != "base")):
        while path not in touched and path != "/":
            touched.add(path)
            path = posixpath.dirname(path)
    return {path for path in snapshot.entries if path not in touched and path.startswith(f"{snapshot.workspace}/")}
