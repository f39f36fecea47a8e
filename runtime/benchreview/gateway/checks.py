"""The check on each request. Only what is known to be harmless passes: no provider may fetch or run anything."""

from collections.abc import Collection
from typing import Any

MESSAGES_FIELDS = {
    *("model", "messages", "system", "max_tokens", "stream", "stop_sequences", "temperature", "top_k", "top_p"),
    *("tools", "tool_choice", "thinking", "output_config", "metadata", "cache_control", "context_management"),
}
CHAT_FIELDS = {
    *("model", "messages", "max_tokens", "max_completion_tokens", "stream", "stream_options", "stop", "seed", "n"),
    *("temperature", "top_p", "frequency_penalty", "presence_penalty", "logprobs", "top_logprobs", "user"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "reasoning_effort", "verbosity"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
}


class Forbidden(Exception):
    """Why a request may not pass."""


def check_messages(body: dict[str, Any]) -> None:
    _only("the field", body, MESSAGES_FIELDS)
    _only("the tool type", [tool.get("type") or "custom" for tool in body.get("tools") or []], {"custom"})
    _check_blocks(body.get("system"))
    for message in body["messages"]:
        _only("the message field", message, {"role", "content"})
        _check_blocks(message["content"])


def _check_blocks(content: Any) -> None:
    known = {"text", "image", "document", "tool_use", "tool_result", "thinking", "redacted_thinking"}
    for block in [] if content is None or isinstance(content, str) else content:
        _only("the content type", [block["type"]], known)
        if "source" in block:
            _only("the source type", [block["source"]["type"]], {"base64", "text"})
        _check_blocks(block.get("content"))


def check_chat(body: dict[str, Any]) -> None:
    _only("the field", body, CHAT_FIELDS)
    _only("the tool type", [tool["type"] for tool in body.get("tools") or []], {"function"})
    for message in body["messages"]:
        content = message.get("content")
        for part in [] if content is None or isinstance(content, str) else content:
            _only("the content type", [part["type"]], {"text", "image_url", "refusal"})
            if "image_url" in part and not part["image_url"]["url"].startswith("data:"):
                raise Forbidden("an image must be sent as data, not as a URL")


def _only(what: str, given: Collection[Any], known: Collection[str]) -> None:
    for item in given:
        if item not in known:
            raise Forbidden(f"{what} {str(item)[:100]!r} is not allowed")
