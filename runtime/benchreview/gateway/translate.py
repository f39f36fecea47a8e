"""Translation for a caller whose API the provider does not speak. llm-rosetta converts JSON and sends nothing."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from benchreview.common.errors import Fault, Refusal
from benchreview.gateway.apis import APIS, Json, ModelApi
from benchreview.gateway.checks import Forbidden
from benchreview.gateway.claude import reply_limit
from benchreview.gateway.failures import ProviderFault
from benchreview.gateway.models import Api, Route, variable
from benchreview.gateway.replies import as_stream

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


def require(route: Route, speaks: Api) -> None:
    """Refuse a pair that needs translation, if the library is not installed."""
    if speaks in route.addresses or find_spec("llm_rosetta"):
        return
    other_way = ""
    if speaks != "chat" and route.api == "chat":
        other_way = f" If the provider has such an address, set {variable(route.provider, speaks.upper())}_BASE_URL."
    raise Refusal(
        "no_translator",
        f"{route.id} is reached through {APIS[route.api].title}, and its caller speaks {APIS[speaks].title}. "
        "Translation needs the extra benchreview[translate]: "
        f"in the project's folder, run pip install '.[translate]'.{other_way}",
    )


@contextmanager
def _failing_as(kind: Callable[[str], Fault], message: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about settings that the other API lacks
            yield
    except Exception as error:
        raise kind(f"{message} could not be translated: {str(error)[:300]}") from None


class Translation:
    """Translates one request into the route's own API, and its reply back.

    The provider is asked for a whole reply, since the library's conversion of streams mixes up parallel tool calls.
    """

    def __init__(self, route: Route, speaks: ModelApi, body: Json, signatures: "Signatures") -> None:
        require(route, speaks.name)
        from llm_rosetta.pipeline import ConversionPipeline

        self._route = route
        self._speaks = speaks
        self._signatures = signatures
        theirs = APIS[route.api]
        names = speaks.translator_name, theirs.translator_name, theirs.translator_shim
        self._pipeline = ConversionPipeline(*names, supports_custom_tools=False, metadata_mode="strip")
        with _failing_as(Forbidden, "the request"):
            body, self._namespaces = speaks.for_translation(body)
            if theirs.needs_limit and not any(body.get(name) for name in _LIMITS):
                body = body | {speaks.limit_field: reply_limit(route.name)}
            converted = self._pipeline.convert_request(body)
            known = theirs.fields - {"stream", "stream_options"}
            self.request = theirs.plain(route, {name: value for name, value in converted.items() if name in known})
            signatures.restore(self.request.get("messages", []))

    def reply(self, content: bytes, *, streamed: bool) -> tuple[Json, bytes]:
        """In the caller's API, and as the caller is sent it."""
        with _failing_as(ProviderFault, f"the reply of {self._route.id}"):
            given = json.loads(content)
            for choice in given.get("choices", []):
                self._signatures.keep(choice["message"])
            body = self._pipeline.convert_response(given)
            self._speaks.mend_translated(body, self._namespaces)
            return body, as_stream(self._speaks, body) if streamed else json.dumps(body).encode()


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
                if extra_content:
                    call["extra_content"] = extra_content
                if details:
                    message["reasoning_details"] = details
