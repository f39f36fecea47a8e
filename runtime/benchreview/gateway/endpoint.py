"""A role's way to its model. An endpoint takes whichever API its caller speaks."""

import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from benchreview.common.errors import BenchError, Fault
from benchreview.common.files import valid_text
from benchreview.gateway import translate
from benchreview.gateway.budget import Budget
from benchreview.gateway.checks import Forbidden, Json, check, parse
from benchreview.gateway.dialects import Signatures
from benchreview.gateway.models import Api, Route, route
from benchreview.gateway.prices import Prices
from benchreview.gateway.provider import COUNT_TOKENS, Exchange, ProviderFault, new_client
from benchreview.gateway.replies import Event, rough_tokens
from benchreview.gateway.waits import Wait, Waits
from benchreview.store.usage import Call, Usage
from benchreview.task.options import Options

if TYPE_CHECKING:
    import httpx2

MAX_REFUSALS_RECORDED = 1000
APIS: dict[str, Api] = {
    "/v1/messages": "anthropic",
    COUNT_TOKENS: "anthropic",
    "/v1/responses": "responses",
    "/v1/chat/completions": "chat",
}
_EVENTS = "text/event-stream"


@dataclass
class Reply:
    status: int
    content_type: str
    body: AsyncIterator[bytes]


class ModelService(Protocol):
    """An endpoint, or something that leads to endpoints."""

    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes
    ) -> AbstractAsyncContextManager[Reply]: ...


def admit(model: str, options: Options, *, sealed: bool, speaks: Api | None = None) -> Route:
    """Raise `Refusal` for a model that a role cannot use. `speaks` is the API of a caller that knows only one."""
    found, prices = route(model, sealed=sealed, allow=options.allow_models), Prices(options.prices)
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

    def endpoint(self, role: str, model: str, ledger: Path, *, sealed: bool) -> "Endpoint":
        """Raises `Fault` once a cap is reached, so that no sandbox is started in vain."""
        self.budget.check()
        return Endpoint(self, role, admit(model, self.options, sealed=sealed), ledger)

    @cached_property
    def client(self) -> "httpx2.AsyncClient":
        return new_client()

    async def aclose(self) -> None:
        if "client" in vars(self):
            await self.client.aclose()


class Endpoint:
    """One role of one trial: one model, one ledger."""

    def __init__(self, gateway: Gateway, role: str, route: Route, ledger: Path) -> None:
        self.route = route
        self._gateway = gateway
        self._role = role
        self._ledger = ledger
        self._waits = Waits(route.id)
        self._signatures = Signatures()
        self._refusals = 0

    @property
    def fault(self) -> Fault | None:
        """The latest failure that the caller was given and has not recovered from."""
        return self._waits.fault

    @property
    def unanswered(self) -> Fault | None:
        """Why none of the requests got its answer, or why the last of them did not."""
        return self._waits.unanswered

    def fault_at_timeout(self, budget_sec: float) -> Fault | None:
        """For a role that ran out of time: why, if that was not its own doing."""
        return self._waits.after_timeout(budget_sec)

    def fault_at_exit(self, *, failed: bool) -> Fault | None:
        """For a role that ended by itself: why, if that was not its own doing."""
        return self._waits.after_exit(failed=failed)

    @asynccontextmanager
    async def request(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> AsyncIterator[Reply]:
        """Answer one HTTP request. `headers` have lower-case names.

        Every failure is a 400, on which callers stop: whatever was worth retrying has been retried.
        """
        path, wait = path.partition("?")[0], Wait()
        if method == "POST" and path in APIS and path != COUNT_TOKENS:  # no role depends on any other
            self._waits.add(wait)
        gateway, answered = self._gateway, partial(self._waits.answered, wait)
        exchange = Exchange(gateway.client, gateway.budget, self.route, wait, partial(self._record, path), answered)
        try:
            try:
                reply = await self._answer(exchange, path, headers, self._checked(method, path, body))
            except BenchError as error:
                reply = error_reply(self._fail(wait, path, error).message)
            yield reply
        finally:
            wait.ended = wait.ended or time.monotonic()
            await exchange.aclose()

    def _checked(self, method: str, path: str, body: bytes) -> Json:
        check_path(method, path)
        payload: Json = parse(body)
        check(APIS[path], payload, self.route.name)
        return payload

    async def _answer(self, exchange: Exchange, path: str, headers: Mapping[str, str], body: Json) -> Reply:
        api, streamed = APIS[path], bool(body.get("stream"))
        if path == COUNT_TOKENS:
            if self.route.provider == "anthropic":
                return _whole((await exchange.start(api, body, headers, counting=True)).raw)
            self._record(path, 200, Usage())  # few others have this path
            return _whole(json.dumps({"input_tokens": rough_tokens(body)}).encode())
        if api not in self.route.addresses:
            translation = translate.Translation(self.route, api, body, self._signatures)
            check(self.route.api, translation.request, self.route.name)
            given = await exchange.start(self.route.api, translation.request, {})
            return _whole(translation.reply(given.raw, streamed=streamed), streamed=streamed)
        first = await exchange.start(api, body, headers)
        return Reply(200, _EVENTS, self._relay(exchange, path, first)) if streamed else _whole(first.raw)

    async def _relay(self, exchange: Exchange, path: str, first: Event) -> AsyncIterator[bytes]:
        try:
            yield first.raw
            async for event in exchange.rest:
                yield event.raw
        except Fault as fault:
            yield _error_event(APIS[path], self._fail(exchange.wait, path, fault).message).raw

    def _fail(self, wait: Wait, path: str, error: BenchError) -> Fault:
        fault = error if isinstance(error, Fault) else Fault(error.code, error.message)
        if not isinstance(fault, ProviderFault) and self._refusals < MAX_REFUSALS_RECORDED:
            self._refusals += 1
            self._record(path, 400, Usage(), refused=fault.reason if isinstance(fault, Forbidden) else fault.message)
        earned = isinstance(fault, Forbidden) or (isinstance(fault, ProviderFault) and fault.about_request)
        self._waits.failed(wait, fault, earned=earned)
        return fault

    def _record(
        self, path: str, status: int, usage: Usage, error: str | None = None, refused: str | None = None
    ) -> None:
        call = Call(
            role=self._role,
            model=self.route.id,
            path=valid_text(path[:200]),
            status=status,
            usage=usage,
            refused=refused and valid_text(refused),
            error=error and valid_text(error),
        )
        self._gateway.budget.record(call, self._ledger)


def check_path(method: str, path: str) -> None:
    if method != "POST" or path.partition("?")[0] not in APIS:
        raise Forbidden(f"the path {method[:10]} {path[:100]!r} is not allowed")


def error_reply(message: str) -> Reply:
    """In a shape that every API's clients read."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return _whole(json.dumps(body).encode(), status=400)


def _error_event(api: Api, message: str) -> Event:
    error = {"type": "api_error", "code": "server_error", "message": message}
    if api == "responses":
        return Event.of({"type": "response.failed", "response": {"status": "failed", "error": error}})
    return Event.of({"type": "error", "error": error} if api == "anthropic" else {"error": error})


def _whole(content: bytes, *, status: int = 200, streamed: bool = False) -> Reply:
    async def once() -> AsyncIterator[bytes]:
        yield content

    return Reply(status, _EVENTS if streamed else "application/json", once())
