"""Putting a translated request into the plainest form of its API, which is what most servers accept."""

import json
from typing import Any

from benchreview.gateway.checks import FIELDS, Json
from benchreview.gateway.models import Route

_NOT_EVERYWHERE = {"reasoning", "prompt_cache_key", "store", "metadata", "user", "verbosity"}


def plain(route: Route, body: Json) -> Json:
    body = {name: value for name, value in body.items() if name in FIELDS[route.api]}
    if route.api == "chat":
        return _plain_chat(route, body)
    for item in body["input" if route.api == "responses" else "messages"]:
        if route.api == "responses":
            item.pop("id", None)  # the provider has stored nothing under it
        elif isinstance(item["content"], list):
            signed = [block for block in item["content"] if block["type"] != "thinking" or block.get("signature")]
            item["content"] = [{key: value for key, value in block.items() if key[0] != "_"} for block in signed]
    if route.api == "responses":  # reasoning comes back only in the provider's own encrypted form
        body["input"] = [item for item in body["input"] if item.get("type") != "reasoning"]
    return body


def _plain_chat(route: Route, body: Json) -> Json:
    body = {name: value for name, value in body.items() if name not in _NOT_EVERYWHERE}
    if route.provider != "openai" and "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    messages: list[Json] = []
    for message in body["messages"]:
        message.pop("refusal", None)
        if message["role"] in ("system", "tool"):
            message["content"] = _text(message["content"]) or "[See the next message.]"
        for call in message.get("tool_calls") or []:
            if custom := call.pop("custom", None):
                arguments = json.dumps({"input": custom["input"]})
                call |= {"type": "function", "function": {"name": custom["name"], "arguments": arguments}}
        if message["role"] != "system" or not messages:
            messages.append(message)
        elif messages[-1]["role"] == "system":  # many chat templates take one system message, and only at the start
            messages[-1]["content"] += "\n\n" + message["content"]
        else:
            messages.append(message | {"role": "user"})
    return body | {"messages": messages}


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])


class Signatures:
    """Gemini, directly or through OpenRouter, refuses a history whose tool calls lack the signatures that it sent.

    The caller's API has no place for them, so they are kept here by the call's id.
    """

    def __init__(self) -> None:
        self._extra_content: dict[str, Json] = {}
        self._reasoning: dict[str, list[Json]] = {}

    def keep(self, parts: list[Json]) -> None:
        """`parts` are one Chat Completions reply's message, or its deltas."""
        details = [detail for part in parts for detail in part.get("reasoning_details") or []]
        sealed = [detail for detail in details if detail.get("type") == "reasoning.encrypted"]
        for call in (call for part in parts for call in part.get("tool_calls") or [] if call.get("id")):
            if call.get("extra_content"):
                self._extra_content[call["id"]] = call["extra_content"]
            if sealed:
                self._reasoning[call["id"]] = sealed

    def restore(self, messages: list[Json]) -> None:
        for message in messages:
            for call in message.get("tool_calls") or []:
                if call["id"] in self._extra_content:
                    call["extra_content"] = self._extra_content[call["id"]]
                if call["id"] in self._reasoning:
                    message["reasoning_details"] = self._reasoning[call["id"]]
