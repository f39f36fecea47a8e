"""Opening whatever folder a user names: a job or one trial, ours or a peer's, or the folder of a later review."""

import os
from dataclasses import dataclass
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store.layout import JobDir, TrialDir
from benchreview.store.peers import PeerTrial, peer_of
from benchreview.store.records import ReviewReport, TrialResult
from benchreview.store.review_jobs import ReviewJobDir
from benchreview.store.stability import Harness


@dataclass(frozen=True)
class StoredJob:
    path: Path
    """The folder that holds the trials' folders."""
    trials: list[TrialResult]
    peer: type[PeerTrial] | None = None
    one_trial: bool = False
    """The user named a trial, so `trials` has that one alone."""

    @property
    def name(self) -> str:
        return files.valid_text(Path(os.path.abspath(self.path)).name)

    @property
    def harness(self) -> Harness:
        return self.peer.harness if self.peer else "benchreview"

    @property
    def is_review(self) -> bool:
        return ReviewJobDir(self.path).record.is_file()

    def reports(self, trial: TrialResult) -> list[ReviewReport]:
        """The oldest first, failed ones included."""
        folder = self.path / trial.trial_name
        return self.peer(folder).reports() if self.peer else TrialDir(folder).reports()

    def verdicts(self, trial: TrialResult) -> list[ReviewReport]:
        """Those that stand: the reviewer's first, and then each judge's latest."""
        latest = {
            (report.role, report.digests.get("reviewer") if report.role == "judge" else None): report
            for report in self.reports(trial)
            if not report.error and (report.role == "judge" or report.id == trial.review)
        }
        return sorted(latest.values(), key=lambda report: (report.role == "judge", report.reviewer.label))


def locate(path: Path, jobs_dir: Path) -> Path:
    """A job may be given by its name alone."""
    return jobs_dir / path if not path.exists() and (jobs_dir / path).is_dir() else path


def open_job(path: Path) -> StoredJob:
    if job := recognise(path):
        return job
    if not path.is_dir():
        raise Refusal("no_job", f"{path}: not a folder" if path.exists() else f"{path}: no such folder")
    inside = next((child for child in _folders(path) if is_job(child)), None)
    hint = f" It holds jobs: name one, such as {inside}." if inside else ""
    raise Refusal("no_job", f"{path}: not a job or a trial of benchreview, BenchFlow or Harbor.{hint}")


def recognise(path: Path) -> StoredJob | None:
    if not path.is_dir():
        return None
    if ours := _ours(path):
        return StoredJob(path, ours.results())
    trial = path.resolve() if path.is_symlink() or path.name in ("", "..") else path
    if peer := peer_of(path):
        return StoredJob(trial.parent, [peer(trial).read()], peer, one_trial=True)
    ours = _ours(trial.parent)
    if found := [result for result in (ours.results() if ours else []) if result.trial_name == trial.name]:
        return StoredJob(trial.parent, found, one_trial=True)
    if (trial / "snapshot").is_dir() and (result := TrialDir(trial).read()):  # taken out of its job
        return StoredJob(trial.parent, [result.model_copy(update={"trial_name": trial.name})], one_trial=True)
    peers = {peer for child in _folders(path) if (peer := peer_of(child))}
    if len(peers) > 1:
        raise Refusal("no_job", f"{path}: holds trials of both BenchFlow and Harbor. Name one trial, or part them.")
    if not peers:
        return None
    (peer,) = peers
    folders = [child for child in _folders(path) if any((child / name).is_file() for name in peer.marks)]
    return StoredJob(path, peer.count(path, _named_alike([peer(folder).read() for folder in folders])), peer)


def _named_alike(trials: list[TrialResult]) -> list[TrialResult]:
    """A trial with no result knows its task only by its folder's name, which its finished siblings can translate."""
    names = {trial.trial_name.rpartition("__")[0]: trial.task_name for trial in trials if trial.task_digest}
    return [
        t if t.task_digest else t.model_copy(update={"task_name": names.get(t.task_name, t.task_name)}) for t in trials
    ]


def is_job(path: Path) -> bool:
    return bool(_ours(path)) or any(map(peer_of, _folders(path)))


def find_jobs(jobs_dir: Path) -> list[Path]:
    return [child for child in _folders(jobs_dir) if is_job(child)]


def _ours(path: Path) -> JobDir | ReviewJobDir | None:
    kinds: list[JobDir | ReviewJobDir] = [JobDir(path), ReviewJobDir(path)]
    return next((folder for folder in kinds if folder.record.is_file()), None)


def _folders(path: Path) -> list[Path]:
    readable = path.is_dir() and os.access(path, os.R_OK | os.X_OK)
    children = sorted(path.iterdir()) if readable else []
    return [child for child in children if child.is_dir() and os.access(child, os.X_OK) and child.name[0] != "."]
