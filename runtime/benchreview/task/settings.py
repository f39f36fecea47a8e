"""The settings of both layouts, as one schema. What we cannot honour is refused by name."""

import difflib
import posixpath
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationInfo,
    model_validator,
)

from benchreview.common.globs import longest_match


def unsupported(what: str) -> Any:
    def refuse(value: Any) -> None:
        if value:
            raise ValueError(f"{what} cannot be honoured")

    return BeforeValidator(refuse)


def only(accepted: str, what: str) -> Any:
    def check(value: Any) -> None:
        if value is not None and str(value).lower() != accepted:
            raise ValueError(f"{what} cannot be honoured")

    return BeforeValidator(check)


def megabytes(size: object) -> int:
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([KMG])I?B?", str(size).upper().strip())):
        raise ValueError("expected a size such as 512M or 2G")
    return int(float(match[1]) * {"K": 1 / 1024, "M": 1, "G": 1024}[match[2]])


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("must be an absolute path")
    return "/" + posixpath.normpath(path).lstrip("/")


def _network_mode(mode: Any) -> Any:
    if mode == "denylist":
        raise ValueError("a denylist cannot be honoured")
    return mode.strip().lower() if isinstance(mode, str) else mode


def _variables(env: Any) -> Any:
    """YAML reads `DEBUG: true` as no text."""
    if not isinstance(env, dict):
        return {} if env is None else env
    return {name: str(value).lower() if isinstance(value, bool) else value for name, value in env.items()}


Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Pause = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Absolute = Annotated[Text, AfterValidator(_absolute)]
Variables = Annotated[dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Text], BeforeValidator(_variables)]
GpuCount = Annotated[int, Field(ge=0, le=1024)] | Literal["all"]
NetworkMode = Literal["no-network", "public", "allowlist"]
ServiceName = Annotated[str | None, AfterValidator(lambda name: None if name == "main" else name)]
"""Of the compose file. None is `main`, where the agent works."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any, info: ValidationInfo) -> Any:
        """A YAML key may have nothing under it. A setting may not be given under both of its names.

        If the context is a list, each unknown key that is no slip is moved there, since Harbor ignores it.
        """
        if not isinstance(data, dict):
            return {} if data is None else data
        known = [*cls.model_fields, "memory", "storage"]
        for field in cls.model_fields.values():
            names = field.validation_alias.choices if isinstance(field.validation_alias, AliasChoices) else []
            known += map(str, names)
            if len(given := [str(name) for name in names if name in data]) > 1:
                raise ValueError(f"{' and '.join(given)} are the same setting: keep one")
        if info.context is None or cls.model_config["extra"] != "forbid":
            return data
        known += [*Phase.model_fields, *SandboxSettings.model_fields]  # one of these may be in the wrong section
        others = (key for key in data if key not in known)
        unknown = [key for key in others if not difflib.get_close_matches(key.lower(), known, 1, 0.8)]
        info.context.extend(unknown)
        return {key: data[key] for key in data if key not in unknown}


class Networked(Section):
    network_mode: Annotated[NetworkMode | None, BeforeValidator(_network_mode)] = None
    allowed_hosts: list[str] | None = None

    @model_validator(mode="after")
    def _hosts_need_their_mode(self) -> Self:
        if self.allowed_hosts and self.network_mode != "allowlist":
            raise ValueError('allowed_hosts needs network_mode "allowlist"')
        return self


class Healthcheck(Section):
    command: Text
    interval_sec: Pause = 5
    timeout_sec: Seconds = 30
    start_period_sec: Pause = 0
    start_interval_sec: Pause = 5
    retries: int = Field(3, ge=0)


class CollectHook(Section):
    command: Text
    timeout_sec: Seconds = 60
    user: str | None = None
    service: ServiceName = None


class SetupCommand(CollectHook):
    timeout_sec: Seconds = 600
    cwd: Absolute | None = None
    env: Variables = {}
    host_lock: Annotated[None, unsupported("a lock on the host")] = None
    capture_dir: Annotated[None, unsupported("writing to the host's environment")] = None


class McpServer(Section):
    name: Annotated[Text, Field(min_length=1)]
    transport: Literal["stdio", "sse", "streamable-http", "http"] = "sse"
    """`http` is short for `streamable-http`."""
    url: Text | None = None
    headers: dict[Annotated[str, Field(pattern=r"^[!-9;-~]+$")], Annotated[str, Field(pattern=r"^[\t -~]*$")]] = {}
    command: Text | None = None
    args: list[Text] = []
    cwd: Text | None = None
    env: Variables = {}
    tools: list[str] | None = None
    include_tags: list[str] | None = None
    exclude_tags: list[str] | None = None

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        if self.transport == "stdio":
            if not self.command:
                raise ValueError("the transport stdio needs a command")
            return self
        url = urlsplit(self.url or "")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            hint = '. For a command, set transport to "stdio"' if self.command else ""
            raise ValueError(f"the transport {self.transport} needs a url, such as http://localhost:8000/mcp{hint}")
        return self

    def offers(self, tool: str, tags: set[str]) -> bool:
        """Whether a tool passes the three filters."""
        wanted = tool in (self.tools or [tool]) and (not self.include_tags or not tags.isdisjoint(self.include_tags))
        return wanted and tags.isdisjoint(self.exclude_tags or ())


def _last_of_each_name(servers: list[McpServer]) -> list[McpServer]:
    """As in Harbor, a later server replaces an earlier one."""
    return list({server.name: server for server in servers}.values())


class SandboxSettings(Networked):
    docker_image: str | None = Field(None, validation_alias=AliasChoices("docker_image", "image"))
    build_timeout_sec: Seconds = 600
    workdir: Absolute | None = None
    cpus: float = Field(1, ge=0.01, allow_inf_nan=False)
    memory_mb: int = Field(2048, ge=16, le=2**30)
    storage_mb: int | None = None
    env: Variables = {}
    required_env: list[Annotated[str, Field(pattern=r"^\w+$")]] = []
    allow_internet: bool | None = None
    skills_dir: Absolute | None = None
    healthcheck: Healthcheck | None = None
    setup_commands: list[SetupCommand] = []
    bugswarm_image_tag: str | None = None
    """Only describes the image."""
    os: Annotated[None, only("linux", "a system other than Linux")] = None
    gpus: Annotated[GpuCount, BeforeValidator(lambda count: count or 0)] = 0
    gpu_types: list[str] | None = None
    tpu: Annotated[None, unsupported("TPUs")] = None
    mcp_servers: Annotated[list[McpServer], AfterValidator(_last_of_each_name)] = []
    blocked_urls: Annotated[None, unsupported("a denylist")] = None
    blocked_hosts: Annotated[None, unsupported("a denylist")] = None

    @model_validator(mode="before")
    @classmethod
    def _required_variables(cls, data: Any) -> Any:
        """Each name in `required_env` is short for `NAME = "${NAME}"` under `env`."""
        names = data.get("required_env") if isinstance(data, dict) else None
        if not isinstance(names, list) or not isinstance(env := data.get("env") or {}, dict):
            return data
        return data | {"env": {str(name): f"${{{name}}}" for name in names} | env}

    @model_validator(mode="before")
    @classmethod
    def _sizes_as_text(cls, data: Any) -> Any:
        """Older tasks say `memory = "2G"`."""
        if not isinstance(data, dict):
            return data
        data = dict(data)
        for key in {"memory", "storage"} & data.keys():
            try:
                size = megabytes(data.pop(key))
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from None
            if data.setdefault(f"{key}_mb", size) != size:
                raise ValueError(f"{key} and {key}_mb disagree")
        return data


class Phase(Networked):
    timeout_sec: Seconds = 600
    user: str | None = None
    env: Variables = {}


class AgentSettings(Phase):
    timeout_sec: Seconds = 3600
    prompt_prefix: str | None = None


Glob = Annotated[Text, Field(min_length=1, max_length=1000)]


class PathLists(BaseModel, frozen=True):
    """The author's or the operator's answers, ahead of time, to doubts about changed files."""

    protected: tuple[str, ...] = ()
    editable: tuple[str, ...] = ()

    def of(self, path: str, workspace: str) -> Literal["protected", "editable"] | None:
        """If both lists match, the longer glob decides."""
        protected = longest_match(path, self.protected, workspace)
        editable = longest_match(path, self.editable, workspace)
        if editable > protected:
            return "editable"
        return "protected" if protected else None


class VerifierSettings(Phase):
    mode: Literal["shared", "separate"] | None = Field(
        None, validation_alias=AliasChoices("environment_mode", "sandbox_mode")
    )
    sandbox: SandboxSettings | None = Field(None, validation_alias=AliasChoices("sandbox", "environment"))
    collect: list[CollectHook] = []
    reward_range: tuple[Annotated[float, Field(le=0, ge=-1e9)], Annotated[float, Field(ge=1, le=1e9)]] = (0, 1)
    aggregate_policy: dict[str, Any] = {}
    """From verifier.md."""
    type: Literal["test-script", "llm-judge"] = "test-script"
    judge: dict[str, Any] | None = None
    service: ServiceName = None
    """In which the test runs."""
    protected: list[Glob] = []
    editable: list[Glob] = []
    # These tune parts of BenchFlow that a test script's reward does not depend on here.
    pytest_plugins: list[str] = []
    hardening: dict[str, Any] | None = None
    memory: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.mode == "shared" and self.sandbox:
            raise ValueError("a test in the mode shared cannot have an environment of its own")
        if self.service and self.separate:
            raise ValueError(f"a separate test cannot run in the service {self.service}")
        return self

    @property
    def separate(self) -> bool:
        return self.mode == "separate" or self.sandbox is not None


class OracleSettings(Section):
    env: Variables = {}
    timeout_sec: Seconds | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_variables(cls, data: Any) -> Any:
        """Older tasks put variables straight into the section."""
        if not isinstance(data, dict) or not isinstance(data.get("env", {}), dict):
            return data
        bare = {key: value for key, value in data.items() if str(key).isupper()}
        return {key: data[key] for key in data if key not in bare} | {"env": bare | data.get("env", {})}


class Artifact(Section):
    source: Annotated[Text, Field(min_length=1)]
    destination: str | None = None
    exclude: list[str] = []
    service: ServiceName = None

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _whole_path_in_a_service(self) -> Self:
        if self.service and not self.source.startswith("/"):
            raise ValueError(f"the source in the service {self.service} must be an absolute path")
        return self


class StepSettings(Section):
    name: str = Field(pattern=r"^[^./\\\x00-\x1f][^/\\\x00-\x1f]{0,99}$")
    """Of its folder under steps/."""
    agent: AgentSettings = AgentSettings()
    verifier: VerifierSettings = VerifierSettings()
    min_reward: FiniteFloat | dict[str, FiniteFloat] | None = None
    healthcheck: Healthcheck | None = None
    artifacts: list[Artifact] = []


class Settings(Section):
    model_config = ConfigDict(extra="ignore")  # the other top-level keys only describe the task

    agent: AgentSettings = AgentSettings()
    verifier: VerifierSettings = VerifierSettings()
    sandbox: SandboxSettings = Field(SandboxSettings(), validation_alias=AliasChoices("sandbox", "environment"))
    oracle: OracleSettings = Field(OracleSettings(), validation_alias=AliasChoices("oracle", "solution"))
    artifacts: list[Artifact] = []
    web: dict[str, Any] | None = None
    """The page to judge from browser evidence. The `web` package reads it."""
    steps: list[StepSettings] | None = Field(None, max_length=200)
    multi_step_reward_strategy: Literal["mean", "final"] | None = None
    scenes: Annotated[None, unsupported("a task in scenes")] = None
    agents: Annotated[None, unsupported("several agents")] = None
    user: Annotated[None, unsupported("a simulated user")] = None
    profile: Annotated[None, only("harbor-compatible", "a preset of other settings")] = None
    profiles: Annotated[None, unsupported("presets of other settings")] = None

    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_section(cls, data: Any) -> Any:
        """Its settings would be ignored without a word."""
        known = [*cls.model_fields, "environment", "solution"]
        for key in data if isinstance(data, dict) else ():
            if key not in known and (meant := difflib.get_close_matches(str(key).lower(), known, 1, 0.8)):
                raise ValueError(f"{key}: not a known key. Is it {meant[0]}?")
            if key not in (*known, "os") and key in Phase.model_fields | SandboxSettings.model_fields:
                raise ValueError(f"{key}: belongs in a section, such as agent, verifier or sandbox")
        return data
