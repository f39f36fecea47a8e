"""What the operator chose. A job stores these, so that it can be resumed."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.task import Level, Task

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class AgentSpec(BaseModel):
    """An agent, a reviewer or a judge."""

    model_config = ConfigDict(frozen=True)

    name: str
    """As typed: `builtin`, `script:fix.sh`."""
    model: str | None = None
    effort: str | None = None
    script: str | None = None
    """A script's text, so that a job does not depend on the file."""
    steps: tuple[str, ...] = ()
    """For the kind `steps`: commands that are run one by one and shown in the trajectory."""

    @classmethod
    def parse(cls, name: str, model: str | None = None, effort: str | None = None, base: Path = Path()) -> Self:
        kind, _, path = name.partition(":")
        if kind != "script":
            return cls(name=name, model=model, effort=effort)
        if not path:
            raise Refusal("bad_agent", "a script is named as script:PATH")
        return cls(name=name, model=model, effort=effort, script=files.read_text(base / Path(path).expanduser()))

    @classmethod
    def from_label(cls, text: str) -> Self:
        """`AGENT`, `AGENT=MODEL` or `script:PATH`."""
        name, _, model = (text, "", "") if text.startswith("script:") else text.partition("=")
        return cls.parse(name, model or None)

    @property
    def kind(self) -> str:
        return "script" if self.script is not None else self.name

    @property
    def label(self) -> str:
        return f"{self.name}={self.model}" if self.model else self.name

    @property
    def digest(self) -> str:
        """Changes with whatever changes its behaviour, and not with a script's path."""
        return files.digest(self.kind, self.model, self.effort, self.script, self.steps)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    agent: AgentSpec = AgentSpec(name="oracle")
    trials: int = Field(1, ge=1, le=10_000)
    concurrency: int = Field(4, ge=1, le=10_000)

    reviewer: AgentSpec | None = None
    """None means `--no-review`."""
    judges: tuple[AgentSpec, ...] = ()
    reviews: int = Field(1, ge=1, le=99)
    """The majority of so many reviews decides."""
    reviewer_timeout_sec: Positive = 1800
    reviewer_concurrency: int | None = Field(None, ge=1, le=10_000)
    reviewer_open_network: bool = False

    test_isolation: Level | None = None
    open_network: bool = False
    test_open_network: bool = False
    sealed: bool = False
    allow_hosts: tuple[str, ...] = ()
    test_allow_hosts: tuple[str, ...] = ()
    accept_task_hosts: bool = False
    pass_env: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    skills: bool = False

    allow_models: tuple[str, ...] = ()
    prices: tuple[str, ...] = ()
    max_cost_usd: Positive | None = None
    max_tokens: int | None = Field(None, ge=1)

    sandbox: Literal["docker", "kubernetes"] = "docker"
    sandbox_settings: dict[str, JsonValue] = {}
    """Settings that only one backend knows."""

    def reviewer_for(self, task: Task) -> AgentSpec | None:
        """A script applies a rubric. A model also reviews a task that has none, for tampering alone."""
        return self.reviewer if self.reviewer and (task.rubric or self.reviewer.model) else None

    def digests(self) -> dict[str, str]:
        """One for each option that is not at its default."""
        chosen = self.model_dump(mode="json", exclude_defaults=True)
        return {name: files.digest(value)[:16] for name, value in chosen.items()}
