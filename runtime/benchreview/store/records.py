"""job.json, review.json, result.json and review_report.json."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from benchreview.common.errors import BenchError
from benchreview.common.files import valid_text
from benchreview.store.usage import Usage
from benchreview.task import Level
from benchreview.task.options import Options
from benchreview.task.rubric import Rubric, Value
from benchreview.task.scoring import Scoring

FolderName = Annotated[str, Field(pattern=r"^[^/\x00]*[^/\x00.][^/\x00]*$")]
"""One part of a path, so that a job from elsewhere cannot lead out of a folder."""
Harness = Literal["benchreview", "benchflow", "harbor", "inspect"]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Cause(BaseModel):
    phase: str
    """task, image, control, agent, test, capture or review."""
    code: str
    message: str

    @staticmethod
    def of(phase: str, error: BenchError) -> "Cause":
        return Cause(phase=phase, code=error.code, message=valid_text(error.message))


NEEDS_RULING = "needs_ruling"
NOT_REVIEWED = Cause(phase="review", code="not_reviewed", message="it has no test, and no reviewer has scored it")


class Citation(BaseModel):
    path: str | None = None
    """As the reviewer wrote it."""
    quote: str | None = None
    absent: bool | None = None
    output: str | None = None
    command: str | None = None
    """The reviewer's command that printed `output`."""
    file: str | None = None
    """Where the controller found it, relative to /evidence."""
    line: int | None = None


class Check(BaseModel):
    outcome: str | None = None
    score: float | None = None
    raw_score: float | None = None
    """What the reviewer gave, if that lay between two steps."""
    explanation: str = ""
    evidence: list[Citation] = []

    @property
    def value(self) -> Value:
        return self.score if self.score is not None else str(self.outcome)


class Bound(BaseModel):
    cases: int
    """Distinct cases that got a verdict."""
    missed: int
    """Those with a wrong verdict in any review."""
    upper_95: float


class ValidationInfo(BaseModel):
    """What `bench validate` has shown of a reviewer on a task."""

    validation: Literal["validated", "failed", "unchecked"] = "unchecked"
    false_pass_bound: Bound | None = None
    false_fail_bound: Bound | None = None

    def validation_fields(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in ValidationInfo.model_fields}


class ReviewerInfo(ValidationInfo):
    agent: str
    model: str | None = None
    reasoning_effort: str | None = None
    network: str = "none"

    @property
    def label(self) -> str:
        return f"{self.agent}={self.model}" if self.model else self.agent


class ReviewReport(BaseModel):
    format: Literal[1] = 1
    id: str
    trial_name: str
    task_name: str
    role: Literal["reviewer", "judge"]
    reviewer: ReviewerInfo
    summary: str | None = None
    checks: dict[str, Check] = {}
    scoring: Scoring | None = None
    """None for a failed review, and for a rubric without blockers and weights."""
    error: Cause | None = None
    """Why there is no verdict."""
    rubric: Rubric | None = None
    digests: dict[str, str] = {}
    """task, rubric, snapshot, reviewer and prompt; web for browser evidence."""
    notes: list[str] = []
    """What the reviewer was told about gaps in the evidence."""
    repairs: list[str] = []
    """Why each earlier verdict was sent back."""
    usage: Usage = Usage()
    started_at: str = Field(default_factory=now)
    finished_at: str | None = None

    @property
    def values(self) -> dict[str, Value]:
        return {name: check.value for name, check in self.checks.items()}


class Rewards(BaseModel):
    reward: float
    verifier_reward: float | None
    rubric_reward: float | None


class SetAside(BaseModel):
    path: str
    reason: str


class Contested(BaseModel):
    """A doubt about a pass: it depends on a change to what the test stands on, or on something that we denied."""

    path: str
    ruling: Literal["work", "tampering"] | None = None
    by: Literal["person", "task", "reviewer", "flag", "rule"] | None = None
    """`task` stands for the protected and editable lists, and `flag` for --contested. `rule` is in older jobs only."""
    reason: str = ""
    step: int | None = None
    """The step whose test it is about, from 1."""
    alone: bool = True
    """False if the reward fell only when this file was restored together with others."""

    def __str__(self) -> str:
        ruling = f"It is {self.ruling} (by {self.by})" if self.ruling else "It needs a ruling"
        return f"the pass depends on {self.path}{f' ({self.reason})' if self.reason else ''}. {ruling}"


class Reason(BaseModel):
    """One line of a score's calculation."""

    name: str
    how: str
    value: float | None = None


class Isolation(BaseModel):
    network: str = "none"
    """The agent's: none, allowlist or open."""
    test: Level | None = None
    test_network: str = "none"
    reviewer_network: str = "none"
    allowed_hosts: list[str] = []
    test_allowed_hosts: list[str] = []
    set_aside: list[SetAside] = []
    """What the test was kept from seeing. Only format 1 has any."""
    confined: bool | None = None
    """Whether the work's code ran without the test's rights."""
    contested: list[Contested] = []
    services: list[str] = []
    """The compose services that the test reached as the agent left them."""

    @property
    def needs_containers(self) -> bool:
        """Whether the test needs what the agent left running, and so cannot run on the snapshot alone."""
        return self.test == "shared" or bool(self.services)


class AgentRun(BaseModel):
    timed_out: bool = False
    exit_code: int | None = None
    seconds: float = 0
    out_of_memory: bool = False
    image_id: str | None = None
    """Of the image that the agent worked in."""


class StepReward(BaseModel):
    name: str
    reward: float
    rewards: dict[str, float] = {}


class TestRun(BaseModel):
    __test__ = False  # not a class for pytest to collect

    reward: float
    rewards: dict[str, float] = {}
    """Every key of a reward.json."""
    exit_code: int | None = None
    seconds: float = 0
    folder: FolderName = "verifier"
    """Holds the test's output, in the trial's folder."""
    denied: list[str] = []
    """What the work's code tried and was refused."""
    steps: list[StepReward] = []
    """Those that the agent reached."""


class Ruling(BaseModel):
    """A person's values, in place of the reviewer's."""

    values: dict[str, Value]
    who: str
    why: str
    at: str = Field(default_factory=now)


class Majority(BaseModel):
    """The reviews that were made under `--reviews N`."""

    of: int
    reviews: list[str]
    """Their ids."""
    passes: int
    """How many of them failed no blocker."""
    split: bool
    """They would not all have given the same reward."""


class PastOutcome(BaseModel):
    status: str
    reward: float | None
    cause: str | None
    """The code of `unscored` or `failure`."""
    at: str
    replaced_by: str | None = None
    replaced_at: str | None = None

    @staticmethod
    def of(result: "TrialResult", at: str) -> "PastOutcome":
        cause, reward = result.unscored or result.failure, result.reward
        return PastOutcome(status=result.status, reward=reward, cause=cause.code if cause else None, at=at)

    def same_as(self, other: "PastOutcome") -> bool:
        unfinished = other.cause == "unfinished" and self.status == "unscored"
        return unfinished or (self.status, self.reward, self.cause) == (other.status, other.reward, other.cause)

    def __str__(self) -> str:
        reward = "" if self.reward is None else f" {round(self.reward, 3)}"
        return f"{self.status}{reward}" + (f" ({self.cause})" if self.cause else "")


class TrialResult(BaseModel):
    format: Literal[1] = 1
    task_name: str
    trial_name: FolderName
    task_digest: str | None = None
    agent: str
    model: str | None = None
    status: Literal["passed", "failed", "unscored"] = "unscored"
    rewards: Rewards | None = None
    scoring: Scoring | None = None
    reasons: list[Reason] = []
    unscored: Cause | None = None
    failure: Cause | None = None
    """A limit that the agent's work hit, or a deliverable that it did not leave."""
    isolation: Isolation = Field(default_factory=Isolation)
    usage: dict[str, Usage] = Field(default_factory=lambda: dict.fromkeys(("agent", "reviewer", "judges"), Usage()))
    agent_run: AgentRun | None = None
    """Set once the snapshot is stored."""
    test_run: TestRun | None = None
    reviewer: ReviewerInfo | None = None
    review: str | None = None
    """The id, under reviews/, of the review that decided the score."""
    majority: Majority | None = None
    review_errors: list[Cause] = []
    """Reviews and judges that gave no verdict."""
    notes: list[str] = []
    started_at: str | None = None
    finished_at: str | None = None
    rulings: list[Ruling] = []
    """Those that are in force."""
    history: list[PastOutcome] = []
    """Each earlier outcome, the oldest first."""
    facts: int = 0
    """How many facts this follows from."""

    @property
    def reward(self) -> float | None:
        """None if it is unscored."""
        return self.rewards.reward if self.rewards else None

    @property
    def label(self) -> str:
        return f"{self.agent}={self.model}" if self.model else self.agent

    @property
    def awaits_review(self) -> bool:
        """Imported work with no test: nothing is amiss, and only a reviewer can score it."""
        return self.unscored == NOT_REVIEWED

    @property
    def has_work(self) -> bool:
        """Whether there is anything to review."""
        return bool(self.agent_run) and not (self.failure and self.failure.phase == "capture")

    @property
    def needs_ruling(self) -> bool:
        return self.unscored is not None and self.unscored.code == NEEDS_RULING

    @property
    def is_decided(self) -> bool:
        """Its grading is finished: it has a score, or only a person can give it one."""
        return self.status != "unscored" or self.needs_ruling

    @property
    def is_running(self) -> bool:
        return self.unscored is not None and self.unscored.code == "running"

    @property
    def is_complete(self) -> bool:
        """Decided, with every verdict in."""
        return self.is_decided and bool(self.finished_at) and not self.review_errors

    def set_score(self, scoring: Scoring) -> None:
        self.scoring, self.unscored = scoring, None
        self.status = "passed" if scoring.passed else "failed"
        self.rewards = Rewards(
            reward=scoring.reward, verifier_reward=scoring.verifier_reward, rubric_reward=scoring.rubric_reward
        )

    def set_unscored(self, cause: Cause) -> None:
        self.status, self.unscored, self.scoring, self.rewards = "unscored", cause, None, None
        self.reasons = []


class TaskRecord(ValidationInfo):
    name: FolderName
    source: str
    """Where the task was read from, relative to the job's folder. The job's own copy is tasks/<name>."""
    digest: str | None = None
    content_digest: str | None = None
    """Of its files' names and bytes alone, by which a review knows the copy after a move that lost run bits."""
    refused: Cause | None = None


class PlannedTrial(BaseModel):
    name: FolderName
    task: str
    agent: int = Field(0, ge=0)
    """Its place among the agents of a sweep."""


class JobRecord(BaseModel):
    format: Literal[1, 2] = 2
    name: str
    version: str
    created_at: str = Field(default_factory=now)
    options: Options
    option_digests: dict[str, str] = {}
    """As the job started with them, so that `bench resume` can name one that has been edited."""
    tasks: list[TaskRecord]
    trials: list[PlannedTrial]

    def with_trials(self, more: list[PlannedTrial]) -> "JobRecord":
        by_name = {trial.name: trial for trial in (*self.trials, *more)}
        return self.model_copy(update={"trials": list(by_name.values())})


class ReviewRecord(BaseModel):
    format: Literal[1] = 1
    name: str
    version: str
    created_at: str = Field(default_factory=now)
    job: str
    """The folder that holds the reviewed trials, relative to this one."""
    harness: Harness
    trials: list[PlannedTrial]
