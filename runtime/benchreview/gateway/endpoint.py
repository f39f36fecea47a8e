"""An endpoint gives one role access to one model, in whichever API the caller speaks."""

import json
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol
from urllib.parse import quote

from benchreview.common.errors import Fault, Refusal
from benchreview.common.files import valid_text
from benchreview.gateway import translate
from benchreview.gateway.adapting import Adapter
from benchreview.gateway.apis import APIS, Json, ModelApi
from benchreview.gateway.budget import Budget, Ledger
from benchreview.gateway.checks import Checked, Checker, Forbidden, parse
from benchreview.gateway.exchange import COUNT_TOKENS, Exchange, Pace, new_client
from benchreview.gateway.failures import ProviderFault
from benchreview.gateway.models import Api, Route, route
from benchreview.gateway.prices import Prices
from benchreview.gateway.replies import Event, mended
from benchreview.gateway.waits import Wait, Waits
from benchreview.task.options import Options

if TYPE_CHECKING:
    import httpx2

MAX_REFUSALS_RECORDED = 1000
FIRST_REFUSALS = 2
"""We stop using a model if this many calls fail for a bad key, an unknown name or no credit, and none succeeds."""
BY_PATH = {api.own_path: api for api in APIS.values()} | {COUNT_TOKENS: APIS["anthropic"]}
_EVENTS = "text/event-stream"


@dataclass
class Reply:
    status: int
    content_type: str
    body: AsyncIterator[bytes]


class ModelService(Protocol):
    """An endpoint, or a router that passes each request to one of several."""

    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> AbstractAsyncContextManager[Reply]: ...


def admit(model: str, options: Options, *, sealed: bool, speaks: Api | None = None) -> Route:
    """Raise `Refusal` for a model that a role cannot use. `speaks` is the API of a caller that knows only one."""
    found = route(model, sealed=sealed, allow=options.allow_models)
    prices = Prices(options.prices)
    if options.max_cost_usd:
        prices.require(model)
    if speaks:
        translate.require(found, speaks)
    return found


class Gateway:
    """Shared by all roles of a job."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.budget = Budget(options)
        self.paces: dict[str, Pace] = defaultdict(Pace)
        self.answering: set[str] = set()
        self.account_faults: dict[str, list[Fault]] = defaultdict(list)

    def check(self, *models: str | None) -> None:
        """Raise `Fault` if a cap is reached, or if one of these models cannot be used with our account."""
        self.budget.check()
        for model in set(filter(None, models)) - self.answering:
            if len(faults := self.account_faults[model]) >= FIRST_REFUSALS:
                raise Fault(faults[0].code, f"not started, since {faults[0].message}")

    def endpoint(self, role: str, model: str, ledger: Path, *, sealed: bool) -> "Endpoint":
        """Raises as `check` does, so call it before starting a sandbox."""
        self.check(model)
        self.preload()
        return Endpoint(self, role, admit(model, self.options, sealed=sealed), ledger)

    def preload(self) -> None:
        """Begin to load the client. Call it just before a wait, such as for a sandbox."""
        _ = self._client

    @cached_property
    def _client(self) -> "Future[httpx2.AsyncClient]":
        """It takes a tenth of a second to load the certificates and the prices, so that is done in a thread."""
        return ThreadPoolExecutor(1).submit(new_client)

    @property
    def client(self) -> "httpx2.AsyncClient":
        return self._client.result()

    async def aclose(self) -> None:
        if "_client" in vars(self) and not self._client.exception():
            await self.client.aclose()


class Endpoint:
    """One role of one trial: one model, one ledger."""

    def __init__(self, gateway: Gateway, role: str, route: Route, ledger: Path) -> None:
        self.route = route
        self.settings: Json = {}
        """Fields that replace the caller's own in each request, such as a temperature."""
        self.listener: Callable[[ModelApi, Json, list[Json], bool], None] = lambda *_: None
        """Gets each request that the model answers in full, then its reply or its events, and whether it streamed."""
        self.waits = Waits(route.id)
        self._gateway = gateway
        self._ledger = Ledger(gateway.budget, ledger, role, route.id)
        self._headers = {"x-bench-trial": quote(valid_text(ledger.parent.name))} if role == "agent" else {}
        self._checkers = {api: Checker(api, route.name) for api in APIS.values()}
        self._signatures = translate.Signatures()
        self._adapter = None if role in ("test", "control") else Adapter(route.id)  # a test's calls stay as they are
        self._refusals = 0

    @asynccontextmanager
    async def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes | Json
    ) -> AsyncIterator[Reply]:
        """Answer one HTTP request. `headers` have lower-case names.

        Every failure is a 400, so that the caller stops. The gateway has already retried where that could help.
        """
        path = path.partition("?")[0]
        gateway, wait = self._gateway, Wait()
        asks_the_model = method == "POST" and path in BY_PATH and path != COUNT_TOKENS
        if asks_the_model:  # a failure of another request excuses no role
            self.waits.add(wait)
        pace = gateway.paces[self.route.provider]
        answered = partial(self._answered, wait)
        exchange = Exchange(gateway.client, self._ledger, pace, self.route, path, wait, answered, self._headers)
        try:
            try:
                check_path(method, path)
                request = self._checkers[BY_PATH[path]].check(parse(body) if isinstance(body, bytes) else body)
                answer = self._answer if asks_the_model else self._count
                reply = await answer(exchange, headers, request)
            except (Fault, Refusal) as error:
                reply = _failure(path, body, self._fail(exchange, error))
            yield reply
        finally:
            wait.ended = wait.ended or time.monotonic()
            await exchange.aclose()

    async def _count(self, exchange: Exchange, headers: Mapping[str, str], request: Checked) -> Reply:
        if self.route.provider == "anthropic":
            return _whole((await exchange.start(APIS["anthropic"], request.body, headers, 0)).raw)
        self._ledger.record(COUNT_TOKENS, 200)  # few other providers can count tokens
        return _whole(json.dumps({"input_tokens": request.tokens}).encode())

    async def _answer(self, exchange: Exchange, headers: Mapping[str, str], request: Checked) -> Reply:
        api = BY_PATH[exchange.path]
        request = replace(request, body=request.body | self.settings)
        streamed = bool(request.body.get("stream"))
        tell = partial(self.listener, api, request.body)
        if api.name not in self.route.addresses:
            translation = translate.Translation(self.route, api, request.body, self._signatures)
            theirs = APIS[self.route.api]
            first = await self._start(exchange, theirs, self._checkers[theirs].check(translation.request), {})
            reply, content = translation.reply(first.raw, streamed=streamed)
            tell([reply], False)
            return _whole(content, streamed=streamed)
        if streamed:
            exchange.on_stream_end = lambda events: tell(events, True)
            return Reply(200, _EVENTS, self._relay(exchange, await self._start(exchange, api, request, headers)))
        first = await self._start(exchange, api, request, headers)
        tell([json.loads(first.raw)], False)
        return _whole(first.raw)

    async def _start(self, exchange: Exchange, api: ModelApi, request: Checked, headers: Mapping[str, str]) -> Event:
        start = partial(exchange.start, api, headers=headers, tokens=request.tokens)
        if self._adapter:
            translated = api is not BY_PATH[exchange.path]
            first = await self._adapter.send(start, request.body, request.images, translated=translated)
        else:
            first = await start(request.body)
        return first if request.body.get("stream") else mended(api, self.route.name, first.raw)

    async def _relay(self, exchange: Exchange, first: Event) -> AsyncIterator[bytes]:
        try:
            yield first.raw
            async for event in exchange.rest:
                yield event.raw
        except Fault as fault:
            yield _error_event(BY_PATH[exchange.path], self._fail(exchange, fault)).raw

    def _answered(self, wait: Wait) -> None:
        self.waits.answered(wait)
        self._gateway.answering.add(self.route.id)

    def _fail(self, exchange: Exchange, error: Fault | Refusal) -> Fault:
        fault = error if isinstance(error, Fault) else Fault(error.code, error.message)
        if isinstance(fault, ProviderFault):
            self.waits.failed(exchange.wait, fault, self_made=fault.about_request)
            if fault.kind == "account" and exchange.path != COUNT_TOKENS:
                self._gateway.account_faults[self.route.id].append(fault)
            return fault
        if self._refusals < MAX_REFUSALS_RECORDED:
            self._refusals += 1
            self._ledger.record(exchange.path, 400, fault.reason if isinstance(fault, Forbidden) else fault.message)
        self.waits.failed(exchange.wait, fault, self_made=isinstance(fault, Forbidden))
        return fault


def check_path(method: str, path: str) -> None:
    if method != "POST" or path.partition("?")[0] not in BY_PATH:
        raise Forbidden(f"the path {method[:10]} {path[:100]!r} is not allowed")


def error_reply(message: str, code: str | None = None) -> Reply:
    """In a shape that every API's clients read."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "code": code, "message": message}}
    return _whole(json.dumps(body).encode(), status=400)


def _failure(path: str, request: bytes | Json, fault: Fault) -> Reply:
    if not (isinstance(fault, ProviderFault) and fault.kind == "context"):
        return error_reply(fault.message)
    if BY_PATH[path].streams_refusals and isinstance(request, bytes) and json.loads(request).get("stream"):
        return _whole(_error_event(BY_PATH[path], fault).raw, streamed=True)
    error = _error(fault)
    return error_reply(error["message"], error["code"])


def _error(fault: Fault) -> dict[str, str]:
    """With the type that Anthropic's clients act on, the code that OpenAI's do, and the words that they look for."""
    kind, delay = (fault.kind, fault.retry_after) if isinstance(fault, ProviderFault) else ("broken", None)
    if kind == "busy":
        message = f"Try again in {delay:.3f}s. {fault.message}" if delay else fault.message
        return {"type": "overloaded_error", "code": "rate_limit_exceeded", "message": message}
    if kind == "context":
        message = f"prompt is too long: {fault.message}"
        return {"type": "invalid_request_error", "code": "context_length_exceeded", "message": message}
    if kind in ("broken", "blank"):
        return {"type": "api_error", "code": "server_error", "message": fault.message}
    return {"type": "invalid_request_error", "code": "invalid_prompt", "message": fault.message}


def _error_event(api: ModelApi, fault: Fault) -> Event:
    return Event.of(api.error_event(_error(fault)))


def _whole(content: bytes, *, status: int = 200, streamed: bool = False) -> Reply:
    async def once() -> AsyncIterator[bytes]:
        yield content

    return Reply(status, _EVENTS if streamed else "application/json", once())
