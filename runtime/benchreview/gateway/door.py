"""Carrying one role's requests to its provider."""

import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tenacity

from benchreview.errors import Fault
from benchreview.gateway import checks
from benchreview.gateway.metering import Meter
from benchreview.gateway.models import Route, route
from benchreview.options import Options
from benchreview.results import Call, Usage

if TYPE_CHECKING:
    import httpx2

ATTEMPTS = 6
MAX_RETRY_AFTER_SEC = 120
SILENCE_SEC = 600
"""How long a provider may send nothing."""

_PATHS = {
    "anthropic": {"/v1/messages": "/v1/messages", "/v1/messages/count_tokens": "/v1/messages/count_tokens"},
    "chat": {"/v1/chat/completions": "/chat/completions"},
}
_CHECKS = {"anthropic": checks.check_messages, "chat": checks.check_chat}


@dataclass
class Reply:
    status: int
    content_type: str
    body: AsyncIterator[bytes]


class Gateway:
    """Shared by all roles of a job."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._client: httpx2.AsyncClient | None = None

    def door(self, role: str, model: str, ledger: Path, *, sealed: bool) -> "Door":
        return Door(self, role, route(model, sealed=sealed, allow=self.options.allow_models), ledger)

    @property
    def client(self) -> "httpx2.AsyncClient":
        import httpx2

        if self._client is None:
            timeout = httpx2.Timeout(SILENCE_SEC, connect=20)
            self._client = httpx2.AsyncClient(timeout=timeout, limits=httpx2.Limits(max_connections=None))
        return self._client

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()


class _Retry(Exception):
    def __init__(self, message: str, after: float | None = None) -> None:
        super().__init__(message)
        self.after = after


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, _Retry) and error.after is not None:
        return min(max(error.after, 0), MAX_RETRY_AFTER_SEC)
    return tenacity.wait_exponential_jitter(0.5, 30, jitter=0.5)(state)


def _retry_after(header: str) -> float | None:
    """Seconds, or an HTTP date."""
    with suppress(ValueError):
        return float(header) if header[:1].isdigit() else parsedate_to_datetime(header).timestamp() - time.time()
    return None


class Door:
    """One role of one trial: one model, one ledger."""

    def __init__(self, gateway: Gateway, role: str, route: Route, ledger: Path) -> None:
        self.route = route
        self.fault: Fault | None = None
        """The provider's failure of the latest request, retried or not. A later success clears it."""
        self._gateway = gateway
        self._role = role
        self._ledger = ledger
        self._lost_sec = 0.0
        self._waiting_since: dict[object, float] = {}

    def blame(self, budget_sec: float) -> Fault | None:
        """For a role that ran out of time: the provider's fault, if that is why."""
        waiting = time.monotonic() - min(self._waiting_since.values()) if self._waiting_since else 0
        if not self.fault and self._lost_sec + waiting > budget_sec / 2:
            return Fault("provider_stalled", f"{self.route.id} gave no answer for most of the {budget_sec:g} s allowed")
        return self.fault

    @asynccontextmanager
    async def request(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> AsyncIterator[Reply]:
        """Answer one HTTP request. `headers` have lower-case names. What may not pass gets a 400, and is recorded."""
        path = path.partition("?")[0]
        try:
            payload = self._check(method, path, body)
        except checks.Forbidden as reason:
            self._record(path, 400, refused=str(reason))
            yield _error(400, f"refused by the gateway: {reason}")
            return
        streamed = bool(payload.get("stream"))
        if streamed and self.route.api == "chat":
            payload["stream_options"] = {"include_usage": True}
        content = json.dumps(payload).encode()  # what was checked, not bytes that another parser might read otherwise
        try:
            response = await self._send(path, headers, content, streamed)
        except _Retry:
            assert self.fault
            yield _error(400, self.fault.message)  # not a 5xx, which the caller would retry in its turn
            return
        if not response.is_success:
            self.fault = Fault("provider_refused", self._describe(response))
            yield _error(response.status_code, self.fault.message)
            return
        self.fault = None
        meter = Meter(self.route, len(content), streamed)
        if not streamed:
            meter.feed(response.content)
        try:
            reply = self._relay(response, meter) if streamed else _once(response.content)
            yield Reply(200, response.headers.get("content-type", "application/json"), reply)
        finally:
            self._record(path, 200, usage=Usage() if path.endswith("count_tokens") else meter.usage())
            await response.aclose()

    def _check(self, method: str, path: str, body: bytes) -> dict[str, Any]:
        if method != "POST" or path not in _PATHS[self.route.api]:
            raise checks.Forbidden(f"the path {method} {path[:100]!r} is not allowed")
        try:
            payload: dict[str, Any] = json.loads(body)
            if payload["model"] != self.route.name:
                raise checks.Forbidden(f"this role's model is {self.route.name}, not {str(payload['model'])[:100]!r}")
            _CHECKS[self.route.api](payload)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise checks.Forbidden("the request is malformed") from None
        return payload

    async def _send(self, path: str, given: Mapping[str, str], content: bytes, streamed: bool) -> "httpx2.Response":
        import httpx2

        headers = {"content-type": "application/json"}
        if self.route.api == "anthropic":
            headers |= {"x-api-key": self.route.key, "anthropic-version": "2023-06-01"}
            headers |= {"anthropic-beta": given["anthropic-beta"]} if "anthropic-beta" in given else {}
        elif self.route.key:
            headers["authorization"] = f"Bearer {self.route.key}"
        client, url = self._gateway.client, self.route.base_url + _PATHS[self.route.api][path]
        first = latest = time.monotonic()
        self._waiting_since[ticket := object()] = first  # stays if we are cancelled, for `blame`

        async def attempt() -> httpx2.Response:
            nonlocal latest
            latest = time.monotonic()
            try:
                response = await client.send(
                    client.build_request("POST", url, headers=headers, content=content), stream=True
                )
                if not streamed or not response.is_success:
                    await response.aread()
            except httpx2.HTTPError as error:
                self._record(path, 0)
                problem = _Retry(f"{self.route.id} could not be reached: {type(error).__name__} {error}")
            else:
                if not response.is_success:
                    self._record(path, response.status_code)
                if response.status_code not in (408, 409, 429) and response.status_code < 500:
                    return response
                problem = _Retry(self._describe(response), _retry_after(response.headers.get("retry-after", "")))
            self.fault = Fault("provider_error", str(problem))
            raise problem

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_Retry),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_pause,
            reraise=True,
        )
        response: httpx2.Response = await retrying(attempt)
        del self._waiting_since[ticket]
        self._lost_sec += latest - first
        return response

    async def _relay(self, response: "httpx2.Response", meter: Meter) -> AsyncIterator[bytes]:
        import httpx2

        try:
            async for chunk in response.aiter_bytes():
                meter.feed(chunk)
                yield chunk
        except httpx2.HTTPError as error:
            self.fault = Fault("provider_error", f"{self.route.id} cut its reply short: {type(error).__name__}")

    def _describe(self, response: "httpx2.Response") -> str:
        text = response.text.replace(self.route.key, "[key]") if self.route.key else response.text
        return f"{self.route.id} answered HTTP {response.status_code}: {text[:500]}"

    def _record(self, path: str, status: int, usage: Usage | None = None, refused: str | None = None) -> None:
        call = Call(role=self._role, model=self.route.id, path=path[:200], status=status, refused=refused)
        call.usage = usage or Usage()
        call.append_to(self._ledger)


async def _once(content: bytes) -> AsyncIterator[bytes]:
    yield content


def _error(status: int, message: str) -> Reply:
    """In a shape that both APIs' clients read."""
    body = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    return Reply(status, "application/json", _once(json.dumps(body).encode()))
