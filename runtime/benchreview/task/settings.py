"""The settings of both layouts, as one schema. What we cannot honour is refused by name."""

import posixpath
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NetworkMode = Literal["no-network", "public", "allowlist"]


def _unsupported(what: str) -> Any:
    def refuse(value: Any) -> None:
        if value:
            raise ValueError(f"{what} cannot be honoured")

    return BeforeValidator(refuse)


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("must be an absolute path")
    return "/" + posixpath.normpath(path).lstrip("/")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _empty(cls, data: Any) -> Any:
        """A YAML key with nothing under it."""
        return {} if data is None else data


class Phase(Section):
    timeout_sec: Seconds = 600
    user: str | None = None
    env: dict[str, str] = {}
    network_mode: NetworkMode | None = None
    allowed_hosts: list[str] | None = None


class AgentSettings(Phase):
    timeout_sec: Seconds = 3600


class VerifierSettings(Phase):
    mode: Literal["shared", "separate"] | None = Field(
        None, validation_alias=AliasChoices("environment_mode", "sandbox_mode")
    )


class OracleSettings(Section):
    env: dict[str, str] = {}
    timeout_sec: Seconds | None = None


class SandboxSettings(Section):
    docker_image: str | None = Field(None, validation_alias=AliasChoices("docker_image", "image"))
    build_timeout_sec: Seconds = 600
    workdir: Annotated[str, AfterValidator(_absolute)] | None = None
    cpus: float = Field(1, ge=0.01, allow_inf_nan=False)
    memory_mb: int = Field(2048, ge=16)
    storage_mb: int | None = None
    env: dict[str, str] = {}
    network_mode: NetworkMode | None = None
    allowed_hosts: list[str] | None = None
    allow_internet: bool | None = None
    os: Literal["linux"] = "linux"
    gpus: Annotated[None, _unsupported("GPUs")] = None
    gpu_types: Annotated[None, _unsupported("GPUs")] = None
    tpu: Annotated[None, _unsupported("TPUs")] = None
    mcp_servers: Annotated[None, _unsupported("MCP servers")] = None

    @model_validator(mode="before")
    @classmethod
    def _sizes_as_text(cls, data: Any) -> Any:
        """Older tasks say `memory = "2G"`."""
        if not isinstance(data, dict):
            return data
        data = dict(data)
        for key in {"memory", "storage"} & data.keys():
            if not (size := re.fullmatch(r"([\d.]+) *([KMG])I?B?", str(data.pop(key)).upper().strip())):
                raise ValueError(f"{key}: expected a size such as 512M or 2G")
            data.setdefault(f"{key}_mb", int(float(size[1]) * {"K": 1 / 1024, "M": 1, "G": 1024}[size[2]]))
        return data


class Artifact(Section):
    source: str
    destination: str | None = None
    exclude: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, data: Any) -> Any:
        return {"source": data} if isinstance(data, str) else data


class Settings(Section):
    model_config = ConfigDict(extra="ignore")  # the other top-level keys only describe the task

    agent: AgentSettings = AgentSettings()
    verifier: VerifierSettings = VerifierSettings()
    sandbox: SandboxSettings = Field(SandboxSettings(), validation_alias=AliasChoices("sandbox", "environment"))
    oracle: OracleSettings = Field(OracleSettings(), validation_alias=AliasChoices("oracle", "solution"))
    artifacts: list[Artifact] = []
    web: dict[str, Any] | None = None
    """The page to judge from browser evidence. The `web` package reads it."""
    steps: Annotated[None, _unsupported("a task in several steps")] = None
