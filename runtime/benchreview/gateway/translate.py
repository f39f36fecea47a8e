"""Between APIs, for a caller whose own the provider does not speak. llm-rosetta converts JSON and sends nothing."""

import json
from importlib.util import find_spec

from benchreview.errors import Refusal
from benchreview.gateway.checks import FIELDS, Json
from benchreview.gateway.models import Api, Route, variable
from benchreview.gateway.replies import DONE, Event

_FORMATS: dict[Api, str] = {"anthropic": "anthropic", "responses": "openai_responses", "chat": "openai_chat"}
_NAMES: dict[Api, str] = {"anthropic": "Anthropic Messages", "responses": "Responses", "chat": "Chat Completions"}


def require(route: Route, speaks: Api) -> None:
    """Refuse a pair that needs translation, if the library is not installed."""
    if speaks in route.addresses or find_spec("llm_rosetta"):
        return
    other_way = ""
    if speaks != "chat" and route.api == "chat":
        other_way = f" If the provider has such an address, set {variable(route.provider, speaks.upper())}_BASE_URL."
    raise Refusal(
        "no_translator",
        f"{route.id} is reached through {_NAMES[route.api]}, and its caller speaks {_NAMES[speaks]}. Translation needs "
        f"the extra benchreview[translate]: in the project's folder, run pip install '.[translate]'.{other_way}",
    )


class Translation:
    """Of one request and its reply."""

    def __init__(self, route: Route, speaks: Api) -> None:
        require(route, speaks)
        from llm_rosetta.pipeline import ConversionPipeline

        self._route = route
        self._speaks = speaks
        shim = "anthropic" if route.api == "anthropic" else None
        self._pipeline = ConversionPipeline(
            _FORMATS[speaks], _FORMATS[route.api], shim, supports_custom_tools=False, metadata_mode="strip"
        )

    def request(self, body: Json) -> Json:
        sent = self._pipeline.convert_request(body)
        self._stream = self._pipeline.create_stream_processor()
        return {name: value for name, value in sent.items() if name in FIELDS[self._route.api]}

    def whole(self, content: bytes) -> bytes:
        return json.dumps(self._pipeline.convert_response(json.loads(content))).encode()

    def event(self, event: Event) -> list[Event]:
        if event.data in (b"", DONE.data):
            return []
        return [Event.of(body) for body in self._stream.process_chunk(json.loads(event.data))]

    def end(self) -> list[Event]:
        return [DONE] if self._speaks == "chat" else []
