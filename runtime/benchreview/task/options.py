"""What the operator chose. A job stores these, so that it can be resumed."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from benchreview.common import files
from benchreview.common.agent_kinds import OWN
from benchreview.common.backends import BackendName
from benchreview.common.errors import Refusal
from benchreview.task import Level, Task
from benchreview.task.agent_folder import AgentFolder, read_agent_folder
from benchreview.task.scoring import Mode
from benchreview.task.settings import Glob, PathLists
from benchreview.task.skills import Skills

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class AgentSpec(BaseModel):
    """An agent, a reviewer or a judge."""

    model_config = ConfigDict(frozen=True)

    name: str
    """As typed: `builtin`, `script:fix.sh`, `dir:agents/mine`."""
    model: str | None = None
    effort: str | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    script: str | None = None
    """A script's text, so that a job does not depend on the file."""
    folder: AgentFolder | None = None
    steps: tuple[str, ...] = ()
    """For the kind `steps`: commands that are run one by one and shown in the trajectory."""

    @classmethod
    def parse(cls, name: str, model: str | None = None, effort: str | None = None, base: Path = Path()) -> Self:
        kind, _, path = name.partition(":")
        if kind not in OWN:
            return cls(name=name, model=model, effort=effort)
        if not path:
            raise Refusal("bad_agent", f"{name}: give its path, as {kind}:PATH")
        source = base / Path(path).expanduser()
        if kind == "dir":
            return cls(name=name, model=model, effort=effort, folder=read_agent_folder(source))
        if source.is_dir():
            raise Refusal("bad_agent", f"{name}: {path} is a folder. For an agent that is a folder, write dir:{path}.")
        return cls(name=name, model=model, effort=effort, script=files.read_text(source))

    @classmethod
    def from_label(cls, text: str, model: str | None = None, effort: str | None = None) -> Self:
        """`AGENT` or `AGENT=MODEL`. A path that has an equals sign of its own is taken whole."""
        kind, _, path = text.partition(":")
        if "=" not in text or (kind in OWN and Path(path).expanduser().exists()):
            return cls.parse(text, model, effort)
        name, _, own = text.rpartition("=") if kind in OWN else text.partition("=")
        if own and model and own != model:
            raise Refusal("bad_agent", f"{text} names its model, and {model} is given too. Leave one out.")
        return cls.parse(name, own or model, effort)

    @property
    def kind(self) -> str:
        if self.folder:
            return "dir"
        return self.name if self.script is None else "script"

    @property
    def title(self) -> str:
        """What results call it."""
        return (self.folder and self.folder.name) or self.name

    @property
    def label(self) -> str:
        return f"{self.name}={self.model}" if self.model else self.name

    @property
    def digest(self) -> str:
        """Changes with whatever changes its behaviour, and not with a script's path."""
        more = (self.folder and self.folder.digest, self.temperature)
        given = [value for value in more if value is not None]  # so that stored digests stay true
        return files.digest(self.kind, self.model, self.effort, self.script, self.steps, *given)

    def identity(self, network: str, prompt: str | None) -> dict[str, str | None]:
        """Two reviewers are the same if these are. `prompt` is the digest of what a model is told."""
        return {"reviewer": self.digest, "network": network, "prompt": prompt if self.model else None}


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    agent: AgentSpec = AgentSpec(name="oracle")
    other_agents: tuple[AgentSpec, ...] = ()
    """The rest of a sweep."""
    timeout_multiplier: float = Field(1, gt=0, le=1000)
    trials: int = Field(1, ge=1, le=10_000)
    concurrency: int = Field(4, ge=1, le=10_000)

    reviewer: AgentSpec | None = None
    """None means `--no-review`."""
    judges: tuple[AgentSpec, ...] = ()
    reviews: int = Field(1, ge=1, le=99)
    """The majority of so many reviews decides."""
    scoring: Mode = "default"
    reviewer_timeout_sec: Positive = 1800
    reviewer_concurrency: int | None = Field(None, ge=1, le=10_000)
    reviewer_open_network: bool = False

    test_isolation: Level | None = None
    protected: tuple[Glob, ...] = ()
    editable: tuple[Glob, ...] = ()
    contested: Literal["fail", "pass"] | None = None
    open_network: bool = False
    test_open_network: bool = False
    sealed: bool = False
    allow_hosts: tuple[str, ...] = ()
    test_allow_hosts: tuple[str, ...] = ()
    accept_task_hosts: bool = False
    pass_env: tuple[str, ...] = ()
    artifacts: tuple[str, ...] = ()
    sandbox_user: str | None = Field(None, pattern=r"^[a-z_][a-z0-9_-]{0,31}$")
    skills: bool = False
    skills_dir: Skills | None = None
    build_args: tuple[tuple[str, str], ...] = ()
    pull: bool = Field(False, exclude=True)
    """A job does not store this, so that `bench resume` fetches no newer image halfway through."""

    allow_models: tuple[str, ...] = ()
    prices: tuple[str, ...] = ()
    max_cost_usd: Positive | None = None
    max_tokens: int | None = Field(None, ge=1)

    sandbox: BackendName = "docker"
    sandbox_settings: dict[str, JsonValue] = {}
    """Settings that only one backend knows."""

    @property
    def agents(self) -> tuple[AgentSpec, ...]:
        return self.agent, *self.other_agents

    @property
    def roles(self) -> tuple[AgentSpec, ...]:
        """Every agent, reviewer and judge."""
        return *self.agents, *filter(None, [self.reviewer]), *self.judges

    @property
    def reviewer_network(self) -> str:
        return "open" if self.reviewer_open_network else "none"

    def with_agents(self, first: AgentSpec, *others: AgentSpec) -> Self:
        return self.model_copy(update={"agent": first, "other_agents": others})

    def lists_for(self, task: Task) -> PathLists:
        """The task's own, those of its steps, and the operator's."""
        tests = [each.settings.verifier for each in (task, *task.steps)]
        return PathLists(
            protected=tuple(sorted({*self.protected, *(glob for test in tests for glob in test.protected)})),
            editable=tuple(sorted({*self.editable, *(glob for test in tests for glob in test.editable)})),
        )

    def reviewer_for(self, task: Task) -> AgentSpec | None:
        """A script applies a rubric. A model also reviews a task that has none, for tampering alone."""
        return self.reviewer if self.reviewer and (task.rubric or self.reviewer.model) else None

    def digests(self) -> dict[str, str]:
        """One for each option that is not at its default."""
        chosen = self.model_dump(mode="json", exclude_defaults=True)
        return {name: files.digest(value)[:16] for name, value in chosen.items()}
