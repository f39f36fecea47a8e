"""messages.jsonl: each model call of an agent, in the form of Chat Completions, as what it adds to an earlier call."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from benchreview.store.journal import Journal

MESSAGES = "messages.jsonl"
"""Beside trajectory.json."""

Message = dict[str, Any]
Tool = dict[str, Any]


class Line(BaseModel):
    follows: int | None = None
    """The number of an earlier line, from 0."""
    kept: int = 0
    """How many messages of that call this one begins with."""
    messages: list[Message]
    """The rest of the request, and then the reply."""
    tools: list[Tool] | None = None
    """None if they are those of that call."""


@dataclass
class Conversation:
    messages: list[Message]
    tools: list[Tool]

    def is_continued_by(self, line: Line) -> bool:
        """A caller often sends a reply back in a slightly different form, so the reply itself need not match."""
        return line.kept >= len(self.messages) - 1


def conversations(path: Path) -> list[Conversation]:
    """Each as its last call had it. A subagent, a side question or a shortened history makes another one."""
    calls: list[Conversation] = []
    continued = set()
    for line in Journal(path, Line).read(until_damage=True)[0]:
        earlier = Conversation([], []) if line.follows is None else calls[line.follows]
        if earlier.is_continued_by(line):
            continued.add(line.follows)
        tools = earlier.tools if line.tools is None else line.tools
        calls.append(Conversation(earlier.messages[: line.kept] + line.messages, tools))
    return [call for number, call in enumerate(calls) if number not in continued]
