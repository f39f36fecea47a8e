"""Anthropic's Messages API."""

import base64
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress

from benchreview.gateway import claude
from benchreview.gateway.apis.base import COMMON_FIELDS, Count, ModelApi
from benchreview.gateway.apis.parts import (
    CACHED,
    ConversationTurn,
    Json,
    Picture,
    Result,
    Tools,
    bare,
    chat_call,
    chat_content,
    chat_message,
    extend,
    marked_for_cache,
    only,
    text_part,
)
from benchreview.gateway.models import Route
from benchreview.store.transcript import Message
from benchreview.store.usage import Usage

MAX_WHOLE_TOKENS = 20_000
"""Anthropic wants a reply that may be longer to be streamed, since an idle connection gets dropped."""
_BLOCK_FIELDS = {
    "text": ("type", "text"),
    "thinking": ("type", "thinking", "signature"),
    "redacted_thinking": ("type", "data"),
    "tool_use": ("type", "id", "name", "input"),
}


class Messages(ModelApi):
    name = "anthropic"
    translator_name = "anthropic"
    title = "Anthropic Messages"
    path = own_path = "/v1/messages"
    translator_shim = "anthropic"  # marks what is to be cached
    needs_limit = True
    last_events = ("message_stop",)
    fields = COMMON_FIELDS | {
        *("messages", "system", "max_tokens", "stop_sequences", "top_k", "thinking"),
        *("output_config", "output_format", "cache_control", "context_management"),
    }
    block_types = frozenset(
        {
            *("message", "text", "image", "document", "thinking", "redacted_thinking"),
            *("tool_use", "tool_result", "tool_reference"),
        }
    )
    tool_types = frozenset({"custom"})

    def headers(self, route: Route) -> dict[str, str]:
        return {"anthropic-version": "2023-06-01", "x-api-key": route.key or "none"} | super().headers(route)

    def must_stream(self, body: Json) -> bool:
        limit = body.get("max_tokens")
        return isinstance(limit, int) and limit > MAX_WHOLE_TOKENS

    def plain(self, route: Route, body: Json) -> Json:
        for message in body["messages"]:
            if isinstance(blocks := message["content"], list):
                acceptable = (part for part in blocks if part["type"] != "thinking" or part.get("signature"))
                message["content"] = list(map(bare, acceptable))
        return body | {"messages": [message for message in body["messages"] if message["content"]]}

    def is_reply(self, body: Json) -> bool:
        return isinstance(body.get("content"), list)

    def usage(self, count: Count) -> Usage:
        return Usage(
            input_tokens=count("input_tokens"),
            output_tokens=count("output_tokens"),
            cache_read_tokens=count("cache_read_input_tokens"),
            cache_write_tokens=count("cache_creation_input_tokens"),
        )

    def whole_of(self, events: list[Json]) -> Json:
        reply: Json = {}
        blocks: dict[int, Json] = {}
        for event in events:
            match event.get("type"):
                case "message_start":
                    reply = dict(event["message"])
                case "content_block_start":
                    blocks[event["index"]] = dict(event["content_block"])
                case "content_block_delta":
                    extend(blocks[event["index"]], event["delta"], "text", "thinking", "signature", "partial_json")
                case "message_delta":
                    counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                    reply |= event["delta"] | {"usage": (reply.get("usage") or {}) | counts}
        for block in blocks.values():
            with suppress(KeyError, ValueError):  # a call that the length limit cut off keeps its empty input
                block["input"] = json.loads(block.pop("partial_json"))
        return reply | {"content": list(blocks.values())}

    def mend_translated(self, reply: Json, namespaces: Mapping[str, tuple[str, str]]) -> None:
        reply["content"] = [block for block in reply["content"] if block.get("text") != ""]
        reply.setdefault("usage", {"input_tokens": 0, "output_tokens": 0})
        if reply["stop_reason"] == "end_turn" and any(block["type"] == "tool_use" for block in reply["content"]):
            reply["stop_reason"] = "tool_use"

    def as_events(self, reply: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": reply | {"content": [], "stop_reason": None}}
        empty: Json
        for index, block in enumerate(reply["content"]):
            if (kind := block["type"]) == "tool_use":
                empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            else:
                empty, delta = {kind: ""}, {"type": f"{kind}_delta", kind: block[kind]}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": reply["usage"]}
        yield {"type": "message_stop"}

    def error_event(self, error: Mapping[str, str]) -> Json:
        return {"type": "error", "error": error}

    def parts_of(self, body: Json) -> list[Json]:
        system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
        return system + self.history(body)

    def messages_of(self, part: Json) -> Iterator[Message]:
        """One message of Anthropic's, which may hold tool results too."""
        given = part["content"]
        parts, calls, reasoning = [], [], ""
        for block in [text_part(given)] if isinstance(given, str) else given:
            if block["type"] == "tool_result":
                content = chat_content(block.get("content"))
                yield {"role": "tool", "tool_call_id": block["tool_use_id"], "content": content}
            elif block["type"] == "tool_use":
                calls.append(chat_call(block["id"], block["name"], block["input"]))
            elif block["type"] in ("thinking", "redacted_thinking"):
                reasoning += block.get("thinking", "")
            else:
                parts.append(block)
        if parts or calls or reasoning:
            yield chat_message(part["role"], parts, calls, reasoning)

    def reply_of(self, whole: Json) -> Message:
        return next(self.messages_of(whole | {"role": "assistant"}), {"role": "assistant", "content": None})

    def items_of(self, turn: ConversationTurn) -> Iterator[Json]:
        if turn.reply:
            yield {"role": "assistant", "content": turn.reply}
        answer = [*map(_result_block, turn.results), *map(text_part, turn.texts)]
        if turn.picture:
            answer.append(_image_block(turn.picture))
        if answer:
            yield {"role": "user", "content": answer}

    def request(self, route: Route, instructions: str, tools: Tools, items: list[Json], effort: str | None) -> Json:
        declared = [{"name": name, "description": text, "input_schema": form} for name, (text, form) in tools.items()]
        return {
            "max_tokens": claude.reply_limit(route.name),
            "system": [text_part(instructions) | CACHED],
            "messages": [*items[:-1], marked_for_cache(items[-1], "text", "image", "tool_result")],
            "tools": declared,
        } | (claude.thinking(route.name, effort) if effort else {})

    def to_send_back(self, reply: Json, unreadable: set[str]) -> list[Json]:
        blocks = [only(block, _BLOCK_FIELDS.get(block["type"], ())) for block in reply["content"]]
        blocks = [block for block in blocks if block and block.get("text", "no text").strip()]
        return [block | {"input": {}} if block.get("id") in unreadable else block for block in blocks]


def _image_block(picture: Picture) -> Json:
    data, media_type = picture
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(data).decode()}
    return {"type": "image", "source": source}


def _result_block(result: Result) -> Json:
    content = [text_part(result.text)] if result.text.strip() else []
    if result.picture:
        content.append(_image_block(result.picture))
    return {"type": "tool_result", "tool_use_id": result.call_id, "content": content or ""}
