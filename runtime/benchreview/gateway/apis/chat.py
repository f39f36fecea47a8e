"""OpenAI's Chat Completions API, which most other servers speak too."""

import json
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

from benchreview.gateway.apis.base import OPENAI_FIELDS, Count, ModelApi, Progress, openai_usage
from benchreview.gateway.apis.parts import (
    ConversationTurn,
    Json,
    Tools,
    bare,
    chat_call,
    chat_content,
    data_url,
    extend,
    fill,
    functions,
    marked_for_cache,
    new_id,
    only,
    text_part,
    unmarked,
)
from benchreview.gateway.models import Route
from benchreview.store.transcript import Message, Tokens, Tool
from benchreview.store.usage import Usage

_NOT_EVERYWHERE = {"reasoning", "prompt_cache_key", "store", "metadata", "user", "verbosity"}
_FINISHES = ("stop", "length", "tool_calls")
_CHAT_REASONING = ("reasoning", "reasoning_content", "reasoning_details", "extra_content")
"""Where compatible servers put what they want back on the next turn."""


class Chat(ModelApi):
    name = "chat"
    title = "Chat Completions"
    path, own_path = "/chat/completions", "/v1/chat/completions"
    translator_name = "openai_chat"
    fields = OPENAI_FIELDS | {
        *("messages", "max_tokens", "max_completion_tokens", "stop", "seed", "n", "logprobs", "logit_bias"),
        *("frequency_penalty", "presence_penalty", "response_format", "reasoning_effort", "reasoning", "verbosity"),
        *("return_token_ids", "return_tokens_as_token_ids"),
    }
    block_types = frozenset({"message", "text", "image_url", "file", "refusal"})
    tool_types = frozenset({"function"})
    # Compatible servers add fields of their own, some of which take URLs.
    message_fields = frozenset(_CHAT_REASONING) | {
        *("role", "content", "name", "tool_calls", "tool_call_id", "refusal", "annotations", "cache_control")
    }

    def own_settings(self, body: Json) -> Json:
        return {"stream_options": {"include_usage": True}} if body.get("stream") else {}

    def plain(self, route: Route, body: Json) -> Json:
        body = {name: value for name, value in body.items() if name not in _NOT_EVERYWHERE}
        if route.provider != "openai" and "max_completion_tokens" in body:
            body["max_tokens"] = body.pop("max_completion_tokens")
        messages: list[Json] = []
        for message in (bare(message, "refusal") for message in body["messages"]):
            if message["role"] in ("system", "tool"):
                message["content"] = _text(message["content"]) or "[See the next message.]"
            if message.get("tool_calls"):
                message["tool_calls"] = [_function_call(call) for call in message["tool_calls"]]
            role, before = message["role"], messages[-1] if messages else {}
            continues_turn = role == before.get("role") and role in ("system", "assistant")
            if continues_turn:  # Responses has one turn as several items
                text = "\n\n".join(filter(None, (_text(before.get("content")), _text(message.get("content")))))
                calls = [*before.get("tool_calls", []), *message.get("tool_calls", [])]
                before |= message | {"content": text} | ({"tool_calls": calls} if calls else {})
            else:  # many chat templates take a system message only at the start
                messages.append(message | {"role": "user"} if role == "system" and messages else message)
        _mark_for_cache(route, messages)
        return body | {"messages": messages}

    def is_reply(self, body: Json) -> bool:
        return any(isinstance(choice.get("message"), dict) for choice in body.get("choices") or [])

    def progress(self, event: Json) -> Progress:
        """The usage may still follow once the model has finished."""
        choices = event.get("choices") or []
        return Progress(bool(choices), any(choice.get("finish_reason") for choice in choices), False)

    def usage(self, count: Count) -> Usage:
        return openai_usage(count, "prompt", "completion")

    def whole_of(self, events: list[Json]) -> Json:
        message: Json = {"content": None}
        calls: list[Json] = []
        by_index: dict[object, Json] = {}
        for choice in (choice for event in events for choice in event.get("choices") or [] if not choice.get("index")):
            extend(message, delta := choice.get("delta") or {}, "content", "reasoning_content", "reasoning")
            for piece in delta.get("tool_calls") or []:
                index, function = piece.get("index", piece.get("id")), piece.get("function") or {}
                call = by_index.get(index)
                # Some servers give every call the same index, so that only a new id and name show where one begins.
                if not call or (function.get("name") and piece.get("id") and piece["id"] != call["id"]):
                    calls.append(call := chat_call(piece.get("id") or "", "", ""))
                    by_index[index] = call
                extend(call["function"], function, "name", "arguments")
        return {"choices": [{"message": message | ({"tool_calls": calls} if calls else {})}]}

    def mend(self, reply: Json) -> None:
        self._fill_counts(reply, "prompt_tokens", "completion_tokens", "total_tokens")
        fill(reply, created=1)
        reply["object"] = "chat.completion"
        for index, choice in enumerate(reply["choices"]):
            fill(choice, index=index, message={})
            fill(message := choice["message"], role="assistant")
            calls = message.get("tool_calls")
            for call in calls if isinstance(calls, list) else ():
                fill(call, id=new_id(), type="function")
            if choice.get("finish_reason") not in _FINISHES:
                cut = "length" in str(choice.get("finish_reason"))
                whole = "tool_calls" if calls else "stop"
                choice["finish_reason"] = "length" if cut else whole

    def as_events(self, reply: Json) -> Iterator[Json]:
        chunk = deepcopy(reply)
        for choice in chunk["choices"]:
            choice["delta"] = choice.pop("message")
            for index, call in enumerate(choice["delta"].get("tool_calls") or []):
                call["index"] = index
        yield chunk | {"object": "chat.completion.chunk"}

    def error_event(self, error: Mapping[str, str]) -> Json:
        return {"error": error}

    def messages_of(self, part: Json) -> Iterator[Message]:
        yield unmarked(part) | {"content": chat_content(part.get("content"))}

    def tools_of(self, body: Json) -> list[Tool]:
        return list(map(unmarked, body.get("tools") or []))

    def reply_of(self, whole: Json) -> Message:
        return unmarked(whole["choices"][0]["message"]) | {"role": "assistant"}

    def tokens_of(self, pieces: list[Json]) -> Tokens | None:
        """The ids are where vLLM puts them."""
        choices = [choice for piece in pieces for choice in piece.get("choices") or [] if not choice.get("index")]
        prompt = next(filter(None, (each.get("prompt_token_ids") for each in (*pieces, *choices))), None)
        ids = [token for choice in choices for token in choice.get("token_ids") or []]
        logprobs = [entry for choice in choices for entry in (choice.get("logprobs") or {}).get("content") or []]
        found = Tokens(prompt_token_ids=prompt, token_ids=ids or None, logprobs=logprobs or None)
        return found if prompt or ids or logprobs else None

    def items_of(self, turn: ConversationTurn) -> Iterator[Json]:
        yield from turn.reply
        for result in turn.results:
            yield {"role": "tool", "tool_call_id": result.call_id, "content": result.text}
        for result in turn.results:
            if result.picture:  # a tool's message can hold only text
                image = {"type": "image_url", "image_url": {"url": data_url(result.picture)}}
                yield {"role": "user", "content": [text_part(f"From the call {result.call_id}:"), image]}
        for text in turn.texts:
            yield {"role": "user", "content": text}
        if turn.picture:
            yield {"role": "user", "content": [{"type": "image_url", "image_url": {"url": data_url(turn.picture)}}]}

    def request(self, route: Route, instructions: str, tools: Tools, items: list[Json], effort: str | None) -> Json:
        messages = [{"role": "system", "content": instructions}, *items]
        _mark_for_cache(route, messages)
        body: Json = {"messages": messages, "tools": [{"type": "function", "function": f} for f in functions(tools)]}
        if effort and route.provider == "openrouter":
            body["reasoning"] = {"effort": effort, "enabled": effort != "none"}
        elif effort:
            body["reasoning_effort"] = effort
        return body

    def to_send_back(self, reply: Json, unreadable: set[str]) -> list[Json]:
        given = reply["choices"][0]["message"]
        calls = [only(call, ("id", "type", "function", "extra_content")) for call in given.get("tool_calls") or []]
        for call in calls:
            arguments = None if call["id"] in unreadable else call["function"].get("arguments")
            text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
            call["function"] = {"name": call["function"]["name"], "arguments": text or "{}"}
        content = given.get("content") or given.get("refusal") or (None if calls else "")
        content = [part for part in content if part["type"] == "text"] if isinstance(content, list) else content
        message = {"role": "assistant", "content": content} | only(given, _CHAT_REASONING)
        return [message | ({"tool_calls": calls} if calls else {})]


def _mark_for_cache(route: Route, messages: list[Json]) -> None:
    """Claude at OpenRouter caches only up to a mark. Mark the first and the last of these Chat Completions messages."""
    if route.provider != "openrouter" or not route.name.startswith("anthropic/"):
        return
    messages[0] = marked_for_cache(messages[0], "text")
    messages[-1] = marked_for_cache(messages[-1], "text")


def _function_call(call: Json) -> Json:
    if custom := call.get("custom"):
        return chat_call(call["id"], custom["name"], json.dumps({"input": custom["input"]}))
    return {"id": call["id"], "type": "function", "function": call["function"]}


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content or [])
