"""A whole reply as the stream of events that a caller asked for."""

import json
from collections.abc import Iterator

from benchreview.gateway.checks import Json
from benchreview.gateway.models import Api
from benchreview.gateway.replies import DONE, Event


def as_stream(api: Api, reply: Json) -> bytes:
    bodies = {"anthropic": _messages, "responses": _responses, "chat": _chat}[api](reply)
    return b"".join(Event.of(body).raw for body in bodies) + (DONE.raw if api == "chat" else b"")


def _messages(reply: Json) -> Iterator[Json]:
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


def _responses(reply: Json) -> Iterator[Json]:
    bodies: list[Json] = [{"type": "response.created", "response": reply | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(reply["output"]):
        bodies.append({"type": "response.output_item.added", "output_index": index, "item": item})
        for number, part in enumerate(item["content"] if item["type"] == "message" else []):
            place = {"output_index": index, "content_index": number, "item_id": item.get("id")}
            bodies.append({"type": "response.output_text.delta", "delta": part.get("text", ""), **place})
        bodies.append({"type": "response.output_item.done", "output_index": index, "item": item})
    bodies.append({"type": f"response.{reply['status']}", "response": reply})
    return (body | {"sequence_number": number} for number, body in enumerate(bodies))


def _chat(reply: Json) -> Iterator[Json]:
    for choice in reply["choices"]:
        choice["delta"] = choice.pop("message")
        for index, call in enumerate(choice["delta"].get("tool_calls") or []):
            call["index"] = index
    yield reply | {"object": "chat.completion.chunk"}
