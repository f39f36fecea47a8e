"""Jobs and trials as the viewer holds them: small enough to keep thousands in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path

from benchreview.analysis.agreement import Attempt, Scale
from benchreview.analysis.agreement.attempts import numbers, scales_of
from benchreview.store import StoredJob, TrialDir
from benchreview.store.people import PersonScore
from benchreview.store.records import JobRecord, TrialResult
from benchreview.store.stability import StabilityReport
from benchreview.store.validation import Validation
from benchreview.store.verdicts import Verdict
from benchreview.task import Task
from benchreview.task.rubric import Criterion, Rubric, Value


def key(*names: str) -> str:
    """Stands for a name in a URL. It gives nothing away, and is never used as a path."""
    return sha256("\0".join(names).encode(errors="backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Job:
    stored: StoredJob
    record: JobRecord | Validation
    """For a job of BenchFlow or Harbor it is made up from the trials."""
    stability: StabilityReport | None = None

    @property
    def path(self) -> Path:
        return self.stored.path

    @property
    def peer(self) -> StoredJob | None:
        return self.stored if self.stored.peer else None

    @property
    def later(self) -> list[str]:
        """The names of the folders that hold later reviews of it."""
        return [folder.name for folder in self.stored.review_jobs]

    @cached_property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def id(self) -> str:
        return key(self.name)


@dataclass(frozen=True, eq=False)
class Form:
    """What the trials of one task in one job are scored on."""

    task: Task | None
    rubric: Rubric | None
    judged: bool = False
    """Whether the judges have scored any trial of the job."""

    @cached_property
    def digest(self) -> str | None:
        return self.rubric.digest if self.rubric else None

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        return {criterion.name: criterion for criterion in self.rubric.criteria} if self.rubric else {}

    @cached_property
    def for_people(self) -> dict[str, Criterion]:
        return {name: criterion for name, criterion in self.criteria.items() if criterion.scored_by != "judges"}

    @cached_property
    def scales(self) -> dict[str, Scale]:
        return scales_of(self.rubric) if self.rubric else {}

    @cached_property
    def minimum(self) -> float | None:
        """For a trial that left nothing to judge, in a job whose other trials were judged."""
        worst = {c.name: self.scales[c.name].steps[0] for c in self.rubric.reviewed} if self.rubric else {}
        return Attempt("", "", "", self.scales, {}).score(worst) if self.judged else None


@dataclass(frozen=True, eq=False)
class TrialView:
    id: str
    name: str
    """Its folder's name, with its job's in front if another job has a trial of that name."""
    job: Job
    folder_name: str
    model: str
    """The row of the leaderboard that it counts for."""
    result: TrialResult
    form: Form
    verdicts: Sequence[tuple[str, Verdict]]
    """Every review with its rater's name, later ones included, the oldest first."""
    judges_score: float | None = None
    history: Sequence[PersonScore] = ()
    in_sample: bool = False
    """Whether its scores from the random sample count. See `queue.settled`."""

    @property
    def folder(self) -> TrialDir:
        return TrialDir(self.job.path / self.folder_name)

    @property
    def task(self) -> str:
        return self.result.task_name

    @property
    def scorable(self) -> bool:
        done = self.result.agent_run or self.result.failure or self.verdicts
        return bool(done and self.form.for_people) and isinstance(self.job.record, JobRecord)

    @cached_property
    def panel(self) -> dict[str, Verdict]:
        """Each judge's latest verdict on the form's rubric. The reviewer is one of the judges."""
        return {rater: v for rater, v in self.verdicts if v.values and v.digests.get("rubric") == self.form.digest}

    def given(self, rater: str, *, sampled_only: bool = False) -> dict[str, Value]:
        """A person's latest values."""
        asked = self.form.for_people
        return {
            score.criterion: score.value
            for score in self.history
            if score.rater == rater and (score.sampled or not sampled_only)
            if score.criterion in asked and score.value in asked[score.criterion].values
        }

    def scored_by(self, rater: str, *, sampled_only: bool = False) -> bool:
        return bool(self.history) and len(self.given(rater, sampled_only=sampled_only)) == len(self.form.for_people)

    @cached_property
    def people(self) -> list[str]:
        return list(dict.fromkeys(score.rater for score in self.history))

    @cached_property
    def samplers(self) -> frozenset[str]:
        return frozenset(rater for rater in self.people if self.scored_by(rater, sampled_only=True))

    @cached_property
    def attempt(self) -> Attempt:
        form = self.form
        given = {rater: v.values for rater, v in self.panel.items()} | {name: self.given(name) for name in self.people}
        ratings = {
            rater: numbers({name: value for name, value in values.items() if name in form.criteria})
            for rater, values in given.items()
        }
        sampled = self.samplers if self.in_sample else frozenset()
        forfeit = form.minimum if self.result.failure and not self.verdicts else None
        return Attempt(self.name, self.task, self.model, form.scales, ratings, sampled, forfeit)


@dataclass(frozen=True, eq=False)
class Catalog:
    """A jobs folder at one moment."""

    root: Path
    jobs: Sequence[Job]
    validations: Sequence[Job]
    trials: Sequence[TrialView]
    """The jobs' trials, in the order of the random sample."""
    cases: Sequence[TrialView]
    """The validations' planted cases, which are never ranked."""
    problems: Sequence[str]

    @cached_property
    def by_id(self) -> dict[str, TrialView]:
        return {trial.id: trial for trial in (*self.trials, *self.cases)}

    @cached_property
    def attempts(self) -> list[Attempt]:
        return [trial.attempt for trial in sorted(self.trials, key=lambda trial: trial.name)]

    def of(self, job: Job | None) -> Sequence[TrialView]:
        return [trial for trial in self.trials if trial.job is job] if job else self.trials
