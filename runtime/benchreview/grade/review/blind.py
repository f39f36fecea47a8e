"""A trajectory as a reviewer may see it: what the agent did, without the names of the agent and its model."""

import re
from typing import Any

from benchreview.task.trajectory import AgentInfo, Observation, Step, ToolCall, ToolResult, Trajectory, as_text
from benchreview.work.agents.scripts import PROGRAM

PAGE_BYTES = 14_000
"""A page fits in one reply of the built-in reviewer's `bash`."""

_ORACLE = r"(?<![\w/])/?(oracle|solution)/solve\.sh"


def blind(trajectory: Trajectory) -> Trajectory:
    """Also removes call ids, times and token counts, since their form gives the provider away."""
    model = trajectory.agent.model_name or ""
    given = (model, model.rpartition("/")[2], trajectory.agent.name)
    names = [name for name in given if len(name) > 5 and re.search(r"[\d/-]", name)]
    # Hide the path of solve.sh only for the oracle. Another agent that uses it is cheating, which must show.
    program = re.escape(PROGRAM) + (f"|{_ORACLE}" if trajectory.agent.name == "oracle" else "")

    def scrub(text: str) -> str:
        text = re.sub(program, "./program", text)
        for name in names:
            text = text.replace(name, "[model]")
        return text

    def scrub_all(value: Any) -> Any:
        if isinstance(value, dict):
            return {scrub(key): scrub_all(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(scrub_all, value))
        return scrub(value) if isinstance(value, str) else value

    ids: dict[str | None, str] = {}

    def renumber(call_id: str | None) -> str:
        return ids.setdefault(call_id, f"call_{len(ids) + 1}")

    def blinded(step: Step) -> Step:
        calls = [
            ToolCall(
                tool_call_id=renumber(call.tool_call_id),
                function_name=call.function_name,
                arguments=scrub_all(call.arguments),
            )
            for call in step.tool_calls or []
        ]
        results = [
            ToolResult(
                source_call_id=result.source_call_id and renumber(result.source_call_id),
                content=scrub(as_text(result.content)),
            )
            for result in step.results
        ]
        return Step(
            step_id=step.step_id,
            source=step.source,
            message=scrub(as_text(step.message)),
            reasoning_content=scrub(step.reasoning_content) if step.reasoning_content else None,
            tool_calls=calls or None,
            observation=Observation(results=results) if results else None,
        )

    return Trajectory(session_id=None, agent=AgentInfo(name="agent"), steps=list(map(blinded, trajectory.steps)))


def pages(trajectory: Trajectory) -> list[str]:
    """The whole trajectory as text, cut between lines where it can be."""
    rest = memoryview("\n\n".join(step.render() for step in trajectory.steps).encode())
    found = []
    while rest:
        page = bytes(rest[:PAGE_BYTES]).decode(errors="ignore")  # a character cut in two starts the next page
        if len(rest) > PAGE_BYTES and (line_end := page.rfind("\n")) > len(page) // 2:
            page = page[: line_end + 1]
        found.append(page)
        rest = rest[len(page.encode()) :]
    return found
