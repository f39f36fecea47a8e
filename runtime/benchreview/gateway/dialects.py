"""Putting a translated request into the plainest form of its API, which is what most servers accept."""

import json
from typing import Any

from benchreview.gateway.checks import FIELDS, Json
from benchreview.gateway.models import Route

_NOT_EVERYWHERE = {"reasoning", "prompt_cache_key", "store", "metadata", "user", "verbosity"}


def plain(route: Route, body: Json) -> Json:
    body = {name: value for name, value in body.items() if name in FIELDS[route.api] - {"stream", "stream_options"}}
    if route.api == "chat":
        return _plain_chat(route, body)
    if route.api == "responses":  # the provider has stored no item, and takes back only its own encrypted reasoning
        return body | {"input": [_bare(item, "id") for item in body["input"] if item.get("type") != "reasoning"]}
    for message in body["messages"]:
        if isinstance(blocks := message["content"], list):
            message["content"] = [_bare(part) for part in blocks if part["type"] != "thinking" or part.get("signature")]
    return body | {"messages": [message for message in body["messages"] if message["content"]]}


def _bare(item: Json, *unwanted: str) -> Json:
    """Without the library's notes to itself."""
    return {name: value for name, value in item.items() if name not in ("_provider_metadata", *unwanted)}


def _plain_chat(route: Route, body: Json) -> Json:
    body = {name: value for name, value in body.items() if name not in _NOT_EVERYWHERE}
    if route.provider != "openai" and "max_completion_tokens" in body:
        body["max_tokens"] = body.pop("max_completion_tokens")
    messages: list[Json] = []
    for message in (_bare(message, "refusal") for message in body["messages"]):
        if message["role"] in ("system", "tool"):
            message["content"] = _text(message["content"]) or "[See the next message.]"
        if message.get("tool_calls"):
            message["tool_calls"] = [_function_call(call) for call in message["tool_calls"]]
        role, before = message["role"], messages[-1] if messages else {}
        if role == before.get("role") and role in ("system", "assistant"):  # Responses has one turn as several items
            text = "\n\n".join(filter(None, (_text(before.get("content")), _text(message.get("content")))))
            calls = [*before.get("tool_calls", []), *message.get("tool_calls", [])]
            before |= message | {"content": text} | ({"tool_calls": calls} if calls else {})
        else:  # many chat templates take a system message only at the start
            messages.append(message | {"role": "user"} if role == "system" and messages else message)
    return body | {"messages": messages}


def _function_call(call: Json) -> Json:
    custom = call.get("custom")
    function = {"name": custom["name"], "arguments": json.dumps({"input": custom["input"]})} if custom else None
    return {"id": call["id"], "type": "function", "function": function or call["function"]}


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])


class Signatures:
    """Gemini, directly or through OpenRouter, refuses a history whose tool calls lack the signatures that it sent.

    The caller's API has no place for them, so they are kept here by the call's id.
    """

    def __init__(self) -> None:
        self._kept: dict[str, tuple[Any, Any]] = {}

    def keep(self, message: Json) -> None:
        for call in message.get("tool_calls") or []:
            self._kept[call["id"]] = (call.get("extra_content"), message.get("reasoning_details"))

    def restore(self, messages: list[Json]) -> None:
        for message in messages:
            for call in message.get("tool_calls") or []:
                extra_content, details = self._kept.get(call["id"], (None, None))
                call |= {"extra_content": extra_content} if extra_content else {}
                message |= {"reasoning_details": details} if details else {}
