"""The one reader of jobs: ours, a peer's, a later review's folder, or one trial of any of these."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import BenchError, Refusal, explain
from benchreview.store import verdicts
from benchreview.store.audit import is_audit
from benchreview.store.facts import Grading
from benchreview.store.layout import JobDir, ReviewJobDir, TrialDir, read_rollouts
from benchreview.store.peers import PeerTrial, inspect, peer_of
from benchreview.store.reader import CachingReader
from benchreview.store.records import Cause, Harness, JobRecord, PlannedTrial, ReviewRecord, TrialResult
from benchreview.store.state import State
from benchreview.store.trial_log import read_facts
from benchreview.store.usage import LATER_REVIEWS, Usage
from benchreview.store.verdicts import Verdict
from benchreview.task.options import AgentSpec
from benchreview.task.rubric import Rubric

DAMAGED = "damaged"
"""The code of a trial whose files cannot be read."""


@dataclass(frozen=True)
class StoredJob:
    path: Path
    """The folder that holds the trials' folders."""
    trials: list[TrialResult]
    verdicts: Mapping[str, list[Verdict]] = field(default_factory=dict)
    """By trial: every review of it, failed and later ones included, the oldest first."""
    record: JobRecord | ReviewRecord | None = None
    peer: type[PeerTrial] | None = None
    one_trial: bool = False
    """The user named a trial, so `trials` has that one alone."""
    review_jobs: Sequence[Path] = ()
    """The folders in which `bench review` has looked at its trials."""
    gradings: Mapping[str, Grading] = field(default_factory=dict)
    """By trial: the one that gave it its score. Trials of format 1 and of peers have none."""
    problems: Sequence[str] = ()
    """Files that could not be read."""

    @property
    def name(self) -> str:
        return files.valid_text(Path(os.path.abspath(self.path)).name)

    @property
    def harness(self) -> Harness:
        return self.peer.harness if self.peer else "benchreview"

    @property
    def is_review(self) -> bool:
        return isinstance(self.record, ReviewRecord)

    @cached_property
    def votes(self) -> dict[str, list[Verdict]]:
        return verdicts.votes(self.trials, self.verdicts)

    def only(self, names: Collection[str]) -> "StoredJob":
        return replace(self, trials=[trial for trial in self.trials if trial.trial_name in names])


def open_job(path: Path, jobs_dir: Path | None = None) -> StoredJob:
    """Later reviews are looked for beside the job and in `jobs_dir`."""
    if job := Loader(CachingReader(), jobs_dir).load(path):
        return job
    files.require_folder(path, "no_job")
    if is_audit(path):
        raise Refusal("no_job", f"{path}: is an audit, and has no trials. To see it: bench results {path}")
    for report in ("validation", "stability"):
        if (path / f"{report}.json").is_file():
            raise Refusal("no_job", f"{path}: is a {report} report, and not a job. `bench view` shows it.")
    if JobDir(path).is_half_made:
        raise Refusal("no_job", f"{path}: the command that made it has not finished copying. If it died, run it again.")
    inside = next(iter(find_jobs(path)), None)
    hint = f" It holds jobs: name one, such as {inside}." if inside else ""
    raise Refusal("no_job", f"{path}: not a job or a trial of benchreview, BenchFlow or Harbor.{hint}")


@contextmanager
def noting(problems: list[str]) -> Iterator[None]:
    """If the block cannot read something, add the cause to `problems` and go on."""
    try:
        yield
    except (BenchError, OSError) as error:
        problems.append(explain(error).message)


@dataclass
class Loader:
    """What cannot be read is named, and costs only itself."""

    reader: CachingReader
    jobs_dir: Path | None = None
    problems: list[str] = field(default_factory=list)
    _rubrics: dict[str, Rubric | None] = field(default_factory=dict)
    _reviews: dict[Path, dict[str, list[tuple[Path, ReviewRecord]]]] = field(default_factory=dict)

    def load(self, path: Path) -> StoredJob | None:
        """None for a folder that is neither a job nor a trial."""
        if not path.is_dir():
            return None
        if record := self._record(path):
            return self.load_trials(path, record.trials, record)
        trial = path.resolve() if path.is_symlink() or path.name in ("", "..") else path
        if peer := peer_of(path):
            return self._with_reviews(StoredJob(trial.parent, [peer(trial).read()], peer=peer, one_trial=True))
        record = self._record(trial.parent)
        planned = [each for each in (record.trials if record else []) if each.name == trial.name]
        if not planned and _is_our_trial(trial):  # taken out of its job
            planned = [PlannedTrial(name=trial.name, task=trial.name)]
        if planned:
            return replace(self.load_trials(trial.parent, planned, record), one_trial=True)
        return self._peer_job(path)

    def load_trials(
        self, path: Path, planned: Sequence[PlannedTrial], record: JobRecord | ReviewRecord | None = None
    ) -> StoredJob:
        agents = dict(enumerate(record.options.agents)) if isinstance(record, JobRecord) else {}
        is_running = self.reader.is_locked(f"{path}/.lock")
        earlier_problems = len(self.problems)
        trials, gradings = [], {}
        for each in planned:
            agent = agents.get(each.agent) or AgentSpec(name="unknown")
            result, grading = self._trial(f"{path}/{each.name}", each, agent)
            trials.append(_under_way(result) if is_running else result)
            if grading:
                gradings[each.name] = grading
        job = self._with_reviews(StoredJob(path, trials, record=record, gradings=gradings))
        return replace(job, problems=self.problems[earlier_problems:])

    def reviews_in(self, place: Path) -> dict[str, list[tuple[Path, ReviewRecord]]]:
        """By trial, the folders of `bench review` in `place` that have looked at it."""
        if place not in self._reviews:
            by_trial = self._reviews[place] = {}
            for name in self.reader.names(str(place)) if os.access(place, os.R_OK) else ():
                with noting(self.problems):
                    if record := self.reader.record(ReviewRecord, f"{place}/{name}/review.json"):
                        for trial in record.trials:
                            by_trial.setdefault(trial.name, []).append((place / name, record))
        return self._reviews[place]

    def _record(self, path: Path) -> JobRecord | ReviewRecord | None:
        job = JobDir(path)
        rollouts = self.reader.load(str(job.rollouts), read_rollouts)
        if record := self.reader.record(JobRecord, str(job.record)):
            return record.with_trials(rollouts) if rollouts else record
        return self.reader.record(ReviewRecord, str(ReviewJobDir(path).record))

    def _trial(self, folder: str, planned: PlannedTrial, agent: AgentSpec) -> tuple[TrialResult, Grading | None]:
        cause = Cause(phase="task", code="unfinished", message="the trial has not started")
        try:
            for name in ("facts.jsonl", "progress.json", "result.json"):
                if found := self.reader.load(f"{folder}/{name}", _derive):
                    result, grading = found
                    return _with_cost_so_far(result, folder), grading
        except (Refusal, OSError) as error:
            self.problems.append(message := files.valid_text(explain(error).message))
            cause = Cause(phase="task", code=DAMAGED, message=message)
        result = TrialResult(task_name=planned.task, trial_name=planned.name, agent=agent.title, model=agent.model)
        result.set_unscored(cause)
        return result, None

    def _peer_job(self, path: Path) -> StoredJob | None:
        for child in (children := _folders(path)):
            self.reader.check(child)
            self.reader.watch(f"{child}/result.json")
        self.reader.watch(str(path))
        peers = {peer for child in children if (peer := peer_of(child))}
        if len(peers) > 1:
            raise Refusal("no_job", f"{path}: holds trials of both BenchFlow and Harbor. Name one trial, or part them.")
        if not peers:
            return None
        (peer,) = peers
        trials = [peer(child).read() for child in children if any((child / name).is_file() for name in peer.marks)]
        return self._with_reviews(StoredJob(path, peer.count(path, _named_alike(trials)), peer=peer))

    def _with_reviews(self, job: StoredJob) -> StoredJob:
        """With each trial's verdicts, and with what its later reviews cost."""
        trials, found, review_jobs = [], {}, list[Path]()
        places = [] if job.is_review else self._places_of_reviews(job)
        for trial in job.trials:
            name = trial.trial_name
            given = self._peer_verdicts(job, name) if job.peer else self._verdicts(f"{job.path}/{name}", None)
            calls = []
            for folder in self._later_reviews(job, name, places):
                review_jobs.append(folder)
                given += self._verdicts(f"{folder}/{name}", folder.name)
                calls += TrialDir(folder / name).calls()
            if calls:
                spent = Usage.sum(call.usage for call in calls)
                trial = trial.model_copy(update={"usage": trial.usage | {LATER_REVIEWS: spent}})
            trials.append(trial)
            found[name] = sorted(given, key=lambda verdict: verdict.started_at)
        return replace(job, trials=trials, verdicts=found, review_jobs=list(dict.fromkeys(review_jobs)))

    def _places_of_reviews(self, job: StoredJob) -> list[Path]:
        beside = Path(os.path.abspath(job.path)).parent
        return list(dict.fromkeys([beside, Path(os.path.abspath(self.jobs_dir or beside))]))

    def _later_reviews(self, job: StoredJob, trial: str, places: Sequence[Path]) -> Iterator[Path]:
        """Trials have unique names, so their reviews are found even after their job is renamed."""
        reviews = [found for place in places for found in self.reviews_in(place).get(trial, ())]
        for folder, record in sorted(reviews, key=lambda found: found[1].created_at):
            reviewed = os.path.basename(record.job)
            is_of_a_copy = reviewed != job.name and (places[0] / reviewed / trial).is_dir()
            if not is_of_a_copy:
                yield folder

    def _verdicts(self, folder: str, review_job: str | None) -> list[Verdict]:
        found = []
        read = partial(verdicts.read, review_job=review_job, rubrics=self._rubrics)
        with noting(self.problems):
            for name in self.reader.names(f"{folder}/reviews"):
                with noting(self.problems):
                    found.append(self.reader.load(f"{folder}/reviews/{name}/review_report.json", read))
        return list(filter(None, found))

    def _peer_verdicts(self, job: StoredJob, name: str) -> list[Verdict]:
        assert job.peer
        with noting(self.problems):
            return [Verdict.of_peer(report) for report in job.peer(job.path / name).reports()]
        return []


def _derive(file: str) -> tuple[TrialResult, Grading | None] | None:
    """The trial whose folder holds this file. It goes by its folder's name."""
    folder = TrialDir(Path(file).parent)
    if not (history := read_facts(folder)[0]):
        return None
    state = State.of(history)
    result = state.result()
    result.trial_name = folder.path.name
    return result, state.deciding


def _with_cost_so_far(result: TrialResult, folder: str) -> TrialResult:
    if result.finished_at or not (ledgers := TrialDir(Path(folder))).calls():
        return result
    spent = {role: usage for role, usage in ledgers.usage().items() if usage != Usage()}
    return result.model_copy(update={"usage": result.usage | spent})


def _under_way(result: TrialResult) -> TrialResult:
    """While a controller holds the job, an unfinished trial is running."""
    if not (result.unscored and result.unscored.code == "unfinished"):
        return result
    phase = result.unscored.phase
    doing = f"it is in its {phase} phase" if result.started_at else "it is waiting for its turn"
    return result.model_copy(update={"unscored": Cause(phase=phase, code="running", message=doing)})


def _named_alike(trials: list[TrialResult]) -> list[TrialResult]:
    """A trial with no result knows its task only by its folder's name, which its finished siblings can translate."""
    names = {trial.trial_name.rpartition("__")[0]: trial.task_name for trial in trials if trial.task_digest}
    for trial in trials:
        if not trial.task_digest:
            trial.task_name = names.get(trial.task_name, trial.task_name)
    return trials


def locate(path: Path, jobs_dir: Path) -> Path:
    """A job may be given by its name alone, even if a folder that is no job has that name too."""
    if path.suffix == inspect.SUFFIX and path.is_file():
        return inspect.unpacked(path)
    named = jobs_dir / path
    itself = path.is_file() or is_job(path) or is_trial(path) or bool(find_jobs(path))
    return named if named.is_dir() and not itself else path


def is_job(path: Path) -> bool:
    ours = JobDir(path).record.is_file() or ReviewJobDir(path).record.is_file()
    return ours or any(map(peer_of, _folders(path)))


def is_trial(path: Path) -> bool:
    return _is_our_trial(path) or bool(path.is_dir() and peer_of(path))


def _is_our_trial(path: Path) -> bool:
    folder = TrialDir(path)
    return folder.facts.is_file() or (folder.snapshot.is_dir() and (folder.result.exists() or folder.progress.exists()))


def find_jobs(jobs_dir: Path) -> list[Path]:
    return [child for child in _folders(jobs_dir) if is_job(child)]


def _folders(path: Path) -> list[Path]:
    readable = path.is_dir() and os.access(path, os.R_OK | os.X_OK)
    children = sorted(path.iterdir()) if readable else []
    return [child for child in children if child.is_dir() and os.access(child, os.X_OK) and child.name[0] != "."]
