"""Chat Completions messages: checking those that a caller gives, and making a trajectory of them."""

from typing import Any, Literal

from pydantic import BaseModel, RootModel

from benchreview.common import files
from benchreview.task.trajectory import AgentInfo, Content, Step, ToolCall, Trajectory, as_text

Message = dict[str, Any]

INVALID_JSON = "invalid_json"
"""A call whose arguments are not a JSON object gets this one argument, which holds their text."""


class _Function(BaseModel):
    name: str


class _Call(BaseModel):
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Content | None = None
    tool_calls: list[_Call] | None = None


def checked(given: Any, name: str) -> list[Message]:
    """A copy of a caller's messages, or a refusal that says what is wrong with the argument `name`."""
    files.parse(RootModel[list[_Message]], given, name)
    messages: list[Message] = files.without_surrogates(list(given))
    return messages


def trajectory_of(messages: list[Message], agent: AgentInfo) -> Trajectory:
    steps = ChatSteps(trajectory := Trajectory(agent=agent))
    for message in messages:
        steps.add(message)
    return trajectory


class ChatSteps:
    """Adds messages to a trajectory. System prompts are left out, since they would tell a reviewer who worked."""

    def __init__(self, trajectory: Trajectory, prompt: str = "") -> None:
        """A message that holds `prompt` is left out too, since the trajectory has that already."""
        self._trajectory, self._prompt = trajectory, prompt.strip()
        self._callers: dict[str, Step] = {}

    def add(self, message: Message) -> None:
        role, text, call_id = message.get("role"), as_text(message.get("content")), str(message.get("tool_call_id"))
        if role == "assistant":
            calls = [_tool_call(call) for call in message.get("tool_calls") or []]
            reasoning = message.get("reasoning_content") or message.get("reasoning")
            step = self._trajectory.add("agent", text, calls, reasoning and str(reasoning))
            self._callers |= {call.tool_call_id: step for call in calls}
        elif caller := self._callers.get(call_id if role == "tool" else ""):
            self._trajectory.observe(caller, call_id, text)
        elif role == "user" and not (self._prompt and self._prompt in text):
            self._trajectory.add("user", text)

    def add_call(self, new: list[Message]) -> None:
        """Takes a model call's new messages and its reply. What comes before an earlier reply was added with that."""
        *sent, reply = new
        since = max((n for n, message in enumerate(sent) if message.get("role") == "assistant"), default=-1)
        for message in [*sent[since + 1 :], reply]:
            self.add(message)


def _tool_call(call: Message) -> ToolCall:
    function = call.get("function") or {}
    return ToolCall(
        tool_call_id=str(call.get("id")),
        function_name=str(function.get("name")),
        arguments=arguments_of(function.get("arguments")),
    )


def arguments_of(given: object) -> dict[str, Any]:
    """A tool call's arguments as valid text, even where the model wrote broken JSON."""
    try:
        value = files.outside_json(given or "{}") if isinstance(given, str) else files.without_surrogates(given or {})
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {INVALID_JSON: files.valid_text(str(given))}
