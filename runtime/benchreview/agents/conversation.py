"""A conversation with a model, through pydantic-ai and the gateway. Slow to import."""

import json
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, cast

import httpx2
from pydantic_ai import messages as parts
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import AgentRunError
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from benchreview.common.errors import Fault
from benchreview.common.files import valid_text
from benchreview.gateway import Endpoint
from benchreview.gateway.failures import ProviderFault
from benchreview.gateway.models import reply_limit
from benchreview.task.trajectory import ToolCall

Picture = tuple[bytes, str]
"""An image's bytes and media type."""

DROPPED = "[This output was dropped to make room. Run the command again if you need it.]"
INVALID_JSON = "invalid_json"
"""The one argument of a call whose own could not be read."""
KEPT_TURNS = 4
"""These are never dropped."""
NUDGES = 2
_NUDGE = "Your last reply was empty, or its tool call was malformed. Go on, or say that you have finished."
_FORGOTTEN = parts.UserPromptPart("[Your earliest turns were dropped to make room. Their effects remain.]")
_PAUSES = ("pause_turn", "incomplete", "max_messages", "steered")
_ADDRESS = "http://gateway"
_importing = threading.Lock()


def load_client(api: str) -> None:
    with _importing:
        import_module(f"pydantic_ai.models.{'anthropic' if api == 'anthropic' else 'openai'}")


@dataclass
class ModelTurn:
    text: str
    reasoning: str | None
    calls: list[ToolCall]
    cut_short: bool
    """By the length limit, so its last call may lack its end."""
    paused: bool
    """The model means to go on."""
    metrics: dict[str, Any]


class _ThroughGateway(httpx2.AsyncBaseTransport):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        async with self._endpoint.request(
            request.method, request.url.path, request.headers, await request.aread()
        ) as reply:
            body = b"".join([chunk async for chunk in reply.body])
        return httpx2.Response(reply.status, headers={"content-type": reply.content_type}, content=body)


def _model(endpoint: Endpoint, effort: str | None) -> tuple[Model, dict[str, Any]]:
    """The SDKs get no key and do not retry: the gateway does both."""
    client = httpx2.AsyncClient(transport=_ThroughGateway(endpoint), trust_env=False, timeout=3600)
    route = endpoint.route
    settings: dict[str, Any] = {"thinking": False if effort == "none" else effort} if effort else {}
    if route.api == "anthropic":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AsyncAnthropic(api_key="none", base_url=_ADDRESS, http_client=client, max_retries=0)
        settings |= {"anthropic_cache_instructions": True, "anthropic_cache_messages": True}
        model = AnthropicModel(route.name, provider=AnthropicProvider(anthropic_client=anthropic))
        return model, settings | {"max_tokens": reply_limit(route.name)}
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai import OpenAIProvider

    openai = AsyncOpenAI(api_key="none", base_url=f"{_ADDRESS}/v1", http_client=client, max_retries=0)
    if route.provider == "openrouter":  # its own class sends reasoning back, and marks what is to be cached
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        settings |= {"openrouter_cache_instructions": True, "openrouter_cache_messages": True}
        return OpenRouterModel(route.name, provider=OpenRouterProvider(openai_client=openai)), settings
    settings = {"openai_reasoning_effort": effort} if effort else {}  # `thinking` is dropped for unknown models
    provider = OpenAIProvider(openai_client=openai)
    if route.api == "responses":
        return OpenAIResponsesModel(route.name, provider=provider), settings | {"openai_store": False}
    # OpenAI's own Chat Completions refuses tools with reasoning. Another server may not, and can speak for itself.
    profile = OpenAIModelProfile(openai_chat_function_tools_require_reasoning_off=False)
    return OpenAIChatModel(route.name, provider=provider, profile=profile), settings


class Conversation:
    def __init__(
        self, endpoint: Endpoint, instructions: str, tools: Mapping[str, tuple[str, dict[str, Any]]], effort: str | None
    ) -> None:
        self._endpoint = endpoint
        self._model, self._settings = _model(endpoint, effort)
        self._tools = ModelRequestParameters(
            function_tools=[
                ToolDefinition(name=name, description=text, parameters_json_schema=schema, strict=False)
                for name, (text, schema) in tools.items()
            ]
        )
        self._history: list[parts.ModelMessage] = []
        self._next: list[parts.ModelRequestPart] = [parts.SystemPromptPart(instructions)]
        self._results: list[parts.ToolReturnPart] = []

    def say(self, text: str) -> None:
        self._next.append(parts.UserPromptPart(valid_text(text)))

    def answer(self, call: ToolCall, text: str, picture: Picture | None = None) -> None:
        content = [text, parts.BinaryContent(picture[0], media_type=picture[1])] if picture else text
        self._results.append(result := parts.ToolReturnPart(call.function_name, content, call.tool_call_id))
        self._next.append(result)

    async def ask(self) -> ModelTurn:
        self._history.append(parts.ModelRequest(self._next))
        self._next = []
        response = await self._answer()
        self._history.append(response)
        calls = [
            ToolCall(
                tool_call_id=valid_text(call.tool_call_id),
                function_name=valid_text(call.tool_name),
                arguments=_arguments(call.args),
            )
            for call in response.tool_calls
        ]
        for given, call in zip(response.tool_calls, calls, strict=True):
            if INVALID_JSON in call.arguments:  # many servers refuse a history that holds it as written
                given.args = {}
        metrics = {
            "prompt_tokens": response.usage.input_tokens,
            "completion_tokens": response.usage.output_tokens,
            "cached_tokens": response.usage.cache_read_tokens,
        }
        details = response.provider_details or {}
        texts = [part for part in response.parts if isinstance(part, parts.TextPart)]
        paused = details.get("finish_reason") in _PAUSES or any(
            (part.provider_details or {}).get("phase") == "commentary" for part in texts[-1:]
        )
        cut_short = response.finish_reason == "length"
        return ModelTurn(_text(response), response.thinking, calls, cut_short, paused, metrics)

    async def _answer(self) -> parts.ModelResponse:
        """A reply with something in it. The gateway has already repeated the request where that could help."""
        for nudges_left in reversed(range(NUDGES + 1)):
            try:
                response = await self._request()
                reason = (response.provider_details or {}).get("finish_reason")
                if _text(response).strip() or response.tool_calls or response.finish_reason == "length":
                    return response
                if reason in _PAUSES and response.parts:
                    return response
            except ProviderFault as fault:
                if fault.kind != "blank" or not nudges_left:
                    raise
            asked = self._history[-1]
            assert isinstance(asked, parts.ModelRequest)
            asked.parts = [*asked.parts, parts.UserPromptPart(_NUDGE)]
        raise ProviderFault(f"{self._endpoint.route.id} sent an empty reply {NUDGES + 1} times running", "blank")

    async def _request(self) -> parts.ModelResponse:
        model = self._endpoint.route.id
        while True:
            try:
                response = await model_request(
                    self._model,
                    self._history,
                    model_settings=cast(ModelSettings, self._settings),
                    model_request_parameters=self._tools,
                )
            except AgentRunError as error:
                fault = self._endpoint.fault or Fault("provider_error", f"{model}: {str(error)[:500]}")
            else:
                if (response.provider_details or {}).get("finish_reason") != "model_context_window_exceeded":
                    return response
                fault = ProviderFault(f"{model} filled its context window", "context")
            if not (isinstance(fault, ProviderFault) and fault.kind == "context" and self._make_room()):
                raise fault

    def _make_room(self) -> bool:
        """Drop the older half of the long tool results or, with none left, of the turns. False if that is all done."""
        long = [result for result in self._results if not isinstance(result.content, str) or len(result.content) > 500]
        for result in long[: (len(long) + 1) // 2]:
            result.content = DROPPED
        turns = len(self._history) // 2  # after the opening request, each is a reply and the answer to it
        if long or turns < 2 * KEPT_TURNS:
            return bool(long)
        del self._history[1 : 1 + turns // 2 * 2]
        opening = self._history[0]
        assert isinstance(opening, parts.ModelRequest)
        opening.parts = [*(part for part in opening.parts if part is not _FORGOTTEN), _FORGOTTEN]
        return True


def _text(response: parts.ModelResponse) -> str:
    """A model that declines in its own words has answered."""
    return response.text or str((response.provider_details or {}).get("refusal") or "")


def _arguments(given: str | dict[str, Any] | None) -> dict[str, Any]:
    """A call's arguments as valid text, even where the model wrote broken JSON."""
    try:
        value = json.loads(given or "{}") if isinstance(given, str) else given or {}
        value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {INVALID_JSON: valid_text(str(given))}
