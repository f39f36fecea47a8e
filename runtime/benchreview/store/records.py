"""job.json, result.json and review_report.json."""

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


NOT_REVIEWED = Cause(phase="review", code="not_reviewed", message="it has no test, and no reviewer has scored it")


class Citation(BaseModel):
    path: str | None = None
    """As the reviewer wrote it."""
    quote: str | None = None
    absent: bool | None = None
    output: str | None = None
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


class ReviewerInfo(BaseModel):
    agent: str
    model: str | None = None
    reasoning_effort: str | None = None
    network: str = "none"
    validation: Literal["validated", "failed", "unchecked"] = "unchecked"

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


class Isolation(BaseModel):
    network: str = "none"
    """The agent's: none, allowlist or open."""
    test: Level | None = None
    test_network: str = "none"
    reviewer_network: str = "none"
    allowed_hosts: list[str] = []
    test_allowed_hosts: list[str] = []
    set_aside: list[SetAside] = []
    """What the test was kept from seeing."""


class AgentRun(BaseModel):
    timed_out: bool = False
    exit_code: int | None = None
    seconds: float = 0


class TestRun(BaseModel):
    __test__ = False  # not a class for pytest to collect

    reward: float
    rewards: dict[str, float] = {}
    """Every key of a reward.json."""
    exit_code: int | None = None
    seconds: float = 0
    set_aside: list[SetAside] = Field([], exclude=True)
    """Stored under `isolation`."""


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
    review_errors: list[Cause] = []
    """Reviews and judges that gave no verdict."""
    notes: list[str] = []
    started_at: str | None = None
    finished_at: str | None = None

    def set_score(self, scoring: Scoring) -> None:
        self.scoring, self.unscored = scoring, None
        self.status = "passed" if scoring.passed else "failed"
        self.rewards = Rewards(
            reward=scoring.reward, verifier_reward=scoring.verifier_reward, rubric_reward=scoring.rubric_reward
        )

    def set_unscored(self, cause: Cause) -> None:
        self.status, self.unscored, self.scoring, self.rewards = "unscored", cause, None, None


class TaskRecord(BaseModel):
    name: FolderName
    source: str
    """Where the task was read from, relative to the job's folder. The job's own copy is tasks/<name>."""
    digest: str | None = None
    content_digest: str | None = None
    """Of its files' names and bytes alone, by which a review knows the copy after a move that lost run bits."""
    refused: Cause | None = None
    validation: Literal["validated", "failed", "unchecked"] = "unchecked"


class PlannedTrial(BaseModel):
    name: FolderName
    task: str


class JobRecord(BaseModel):
    format: Literal[1] = 1
    name: str
    version: str
    created_at: str = Field(default_factory=now)
    options: Options
    option_digests: dict[str, str] = {}
    """As the job started with them, so that `bench resume` can name one that has been edited."""
    tasks: list[TaskRecord]
    trials: list[PlannedTrial]
