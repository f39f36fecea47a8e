"""What an agent did, in the Agent Trajectory Interchange Format (ATIF)."""

import json
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, PrivateAttr

from benchreview.common import files
from benchreview.common.errors import LimitHit

MAX_BYTES = 64 * 2**20

Content = str | list[dict[str, Any]]
Source = Literal["system", "user", "agent"]


def as_text(content: Content | None) -> str:
    """ATIF allows a list of text and image parts wherever it allows text."""
    if isinstance(content, list):
        return "\n".join(str(part.get("text") or f"[{part.get('type')}]") for part in content)
    return content or ""


class ToolCall(BaseModel):
    tool_call_id: str
    function_name: str
    arguments: dict[str, Any]


class ToolResult(BaseModel):
    source_call_id: str | None = None
    content: Content | None = None


class Observation(BaseModel):
    results: list[ToolResult] = []


class Step(BaseModel):
    step_id: int
    timestamp: str | None = None
    source: Source
    message: Content = ""
    reasoning_content: str | None = None
    tool_calls: list[ToolCall] | None = None
    observation: Observation | None = None
    metrics: dict[str, Any] | None = None

    @property
    def results(self) -> list[ToolResult]:
        return self.observation.results if self.observation else []

    @property
    def outputs(self) -> list[str]:
        return [as_text(result.content) for result in self.results]

    def render(self) -> str:
        """The step as plain text."""
        parts = [f"## step {self.step_id}: {self.source}", as_text(self.message)]
        for call in self.tool_calls or []:
            command = call.arguments.get("command")
            shown = command if isinstance(command, str) else json.dumps(call.arguments, ensure_ascii=False)
            parts.append(f"[{call.function_name}] {shown}")
        parts += [f"[result]\n{output}" for output in self.outputs]
        return "\n".join(filter(None, parts))


class AgentInfo(BaseModel):
    name: str
    version: str = "unknown"
    model_name: str | None = None


class Trajectory(BaseModel):
    schema_version: str = "ATIF-v1.7"
    session_id: str | None = Field(default_factory=lambda: secrets.token_hex(8))
    agent: AgentInfo
    steps: list[Step] = []
    final_metrics: dict[str, Any] | None = None
    _size: int = PrivateAttr(0)

    def add(
        self, source: Source, message: str = "", calls: list[ToolCall] | None = None, reasoning: str | None = None
    ) -> Step:
        step = Step(
            step_id=len(self.steps) + 1,
            timestamp=datetime.now(UTC).isoformat(),
            source=source,
            message=files.valid_text(message),
            reasoning_content=files.valid_text(reasoning) if reasoning else None,
            tool_calls=calls or None,
        )
        self._grow(len(step.model_dump_json()))
        self.steps.append(step)
        return step

    def observe(self, step: Step, call_id: str | None, content: str) -> None:
        self._grow(len(content) + 1)
        step.observation = step.observation or Observation()
        step.observation.results.append(ToolResult(source_call_id=call_id, content=files.valid_text(content)))

    @property
    def size(self) -> int:
        """About how many bytes have been added. It grows with every change."""
        return self._size

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > MAX_BYTES:
            raise LimitHit("trajectory_size", f"the trajectory grew past the limit of {MAX_BYTES // 2**20} MiB")

    def as_json(self) -> str:
        return self.model_dump_json(indent=1, exclude_none=True)

    def save(self, path: Path, *, durable: bool = True) -> None:
        files.write(path, self.as_json(), durable=durable)
