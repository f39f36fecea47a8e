"""A conversation with a model, through the gateway, which holds the key and does the retries."""

import re
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchreview.common.errors import Fault
from benchreview.common.files import valid_text
from benchreview.gateway import Endpoint
from benchreview.gateway.apis import APIS, Json, ModelApi
from benchreview.gateway.apis.parts import ConversationTurn, Picture, Result, Tools
from benchreview.gateway.failures import ProviderFault
from benchreview.gateway.replies import ReplyReader
from benchreview.task.chat import INVALID_JSON, arguments_of
from benchreview.task.trajectory import ToolCall

DROPPED = "[This output was dropped to make room. Run the command again if you need it.]"
KEPT_TURNS = 4
"""The latest turns, which are never dropped."""
NUDGES = 2
_NUDGE = "Your last reply was empty, or its tool call was malformed. Go on, or say that you have finished."
_FORGOTTEN = "[Your earliest turns were dropped to make room. Their effects remain.]"
_PAUSES = ("pause_turn", "incomplete", "max_messages", "steered")
_LIMITS = ("length", "max_tokens", "max_output_tokens")
_STALE_THINKING = "bound to a different conversation"
"""Newer Claude models refuse their own thinking once a message before it has changed."""
_THOUGHT = re.compile(r"\s*<think>(.*?)(?:</think>\s*|$)", re.DOTALL)


@dataclass
class ModelTurn:
    text: str
    reasoning: str | None
    calls: list[ToolCall]
    cut_short: bool
    """The length limit ended the reply, so its last call may be incomplete."""
    paused: bool
    """The model means to go on."""
    metrics: dict[str, Any]


class Conversation:
    def __init__(self, endpoint: Endpoint, instructions: str, tools: Tools, effort: str | None) -> None:
        self._endpoint = endpoint
        self._api = APIS[endpoint.route.api]
        self._request = partial(self._api.request, endpoint.route, instructions, tools, effort=effort)
        self._turns = [ConversationTurn()]
        self._earlier: list[Json] = []
        """The items of every turn but the last."""

    def say(self, text: str) -> None:
        self._turns[-1].texts.append(valid_text(text))

    def show(self, picture: Picture | None) -> None:
        self._turns[-1].picture = picture

    def answer(self, call: ToolCall, text: str, picture: Picture | None = None) -> None:
        self._turns[-1].results.append(Result(call.tool_call_id, valid_text(text), picture))

    async def ask(self) -> ModelTurn:
        """Get a reply that is not empty. The gateway has already repeated the request where that could help."""
        for nudges_left in reversed(range(NUDGES + 1)):
            try:
                said, items = await self._fitted_reply()
                has_more_to_say = said.cut_short or (said.paused and items)
                if said.text.strip() or said.calls or has_more_to_say:
                    self._earlier += self._api.items_of(self._turns[-1])
                    self._turns.append(ConversationTurn(items))
                    return said
            except ProviderFault as fault:
                if fault.kind != "blank" or not nudges_left:
                    raise
            self.say(_NUDGE)
        raise ProviderFault(f"{self._endpoint.route.id} sent an empty reply {NUDGES + 1} times running", "blank")

    async def _fitted_reply(self) -> tuple[ModelTurn, list[Json]]:
        """Shorten the history until the model takes it."""
        while True:
            try:
                return await self._reply()
            except ProviderFault as fault:
                is_shorter = self._make_room() if fault.kind == "context" else self._drop_stale_thinking(fault)
                if not is_shorter:
                    raise
            self._earlier = [item for turn in self._turns[:-1] for item in self._api.items_of(turn)]

    async def _reply(self) -> tuple[ModelTurn, list[Json]]:
        route, api = self._endpoint.route, self._api
        body = {"model": route.name} | self._request([*self._earlier, *api.items_of(self._turns[-1])])
        async with self._endpoint.request("POST", api.own_path, {}, body) as reply:
            content = b"".join([chunk async for chunk in reply.body])
        shown = content[:500].decode(errors="replace")
        if reply.status != 200:
            raise self._endpoint.waits.fault or Fault("provider_error", f"{route.id}: {shown}")
        reader = ReplyReader(api, body)
        reader.whole(content)
        (whole,) = reader.bodies
        if reader.ending == "model_context_window_exceeded":
            raise ProviderFault(f"{route.id} filled its context window", "context")
        try:
            said = _model_turn(api, whole, reader)
            unreadable = {call.tool_call_id for call in said.calls if INVALID_JSON in call.arguments}
            return said, api.to_send_back(whole, unreadable)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise ProviderFault(f"{route.id} sent a reply that cannot be read: {shown}") from None

    def _make_room(self) -> bool:
        """Drop the older half of the long tool results or, with none left, of the turns. False if neither is left."""
        long = [result for turn in self._turns for result in turn.results if result.picture or len(result.text) > 500]
        for result in long[: (len(long) + 1) // 2]:
            result.text, result.picture = DROPPED, None
        opening, *later = self._turns
        if long or len(later) < 2 * KEPT_TURNS:
            return bool(long)
        texts = [*(text for text in opening.texts if text != _FORGOTTEN), _FORGOTTEN]
        self._turns = [replace(opening, texts=texts), *later[len(later) // 2 :]]
        return True

    def _drop_stale_thinking(self, fault: ProviderFault) -> bool:
        if _STALE_THINKING not in fault.message:
            return False
        before = sum(len(turn.reply) for turn in self._turns)
        for turn in self._turns:
            turn.reply = [part for part in turn.reply if "thinking" not in part.get("type", "")]
        return sum(len(turn.reply) for turn in self._turns) < before


def _model_turn(api: ModelApi, whole: Json, reader: ReplyReader) -> ModelTurn:
    message = api.reply_of(whole)
    text = message.get("content") or message.get("refusal") or ""  # a model that declines in words has answered
    if not isinstance(text, str):
        text = "\n\n".join(filter(None, (part.get("text") or part.get("refusal") for part in text)))
    reasoning = message.get("reasoning_content") or message.get("reasoning")
    if thought := _THOUGHT.match(text):  # a server with no parser for reasoning leaves it in the text
        text, reasoning = text[thought.end() :], reasoning or thought[1].strip()
    calls = []
    for call in message.get("tool_calls") or []:
        name, arguments = call["function"]["name"], arguments_of(call["function"].get("arguments"))
        calls.append(ToolCall(tool_call_id=call["id"], function_name=name, arguments=arguments))
    phases = [item.get("phase") for item in whole.get("output") or [] if item["type"] == "message"]
    paused = reader.ending in _PAUSES or phases[-1:] == ["commentary"]
    usage = reader.usage()
    metrics = {
        "prompt_tokens": usage.total_tokens - usage.output_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cache_read_tokens,
    }
    return ModelTurn(text, reasoning and str(reasoning), calls, reader.ending in _LIMITS, paused, metrics)
