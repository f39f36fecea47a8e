"""One request on its way to a provider and back: the key, the retries and the metering."""

import json
import random
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import anyio
import tenacity

from benchreview.gateway import ollama
from benchreview.gateway.apis import Json, ModelApi
from benchreview.gateway.budget import Ledger
from benchreview.gateway.failures import ATTEMPTS, ProviderFault, kind_of, retry_after
from benchreview.gateway.models import Route, variable
from benchreview.gateway.replies import BadReply, Event, ReplyReader, events
from benchreview.gateway.waits import Wait
from benchreview.store.usage import Usage

if TYPE_CHECKING:
    import httpx2

FIRST_PAUSE_SEC = 0.5
"""It doubles up to 120 times this, so a busy provider gets five minutes."""
MAX_RETRY_AFTER_SEC = 120
SILENCE_SEC = 900
"""How long a provider may send nothing."""
COUNT_TOKENS = "/v1/messages/count_tokens"
_PASSED_HEADERS = ("anthropic-beta", "x-openai-internal-codex-responses-lite", "session-id")
"""They tell the provider how to read the request, and which cache serves it."""
_PLAIN_VALUE = re.compile(r"[!-~]+( +[!-~]+)*")


def new_client() -> "httpx2.AsyncClient":
    import genai_prices.data  # noqa: F401 - slow, and needed with the first call
    import httpx2

    timeout = httpx2.Timeout(SILENCE_SEC, connect=20)
    return httpx2.AsyncClient(timeout=timeout, limits=httpx2.Limits(max_connections=None))


def _pause(fault: ProviderFault, attempt: int) -> float:
    """The longer of our pause and the provider's, since many requests may be waiting. `Retry-After: 0` means none."""
    ours = FIRST_PAUSE_SEC * min(2.0 ** (attempt - 1), 120)
    if fault.retry_after is None:
        return ours
    return min(max(fault.retry_after, ours), MAX_RETRY_AFTER_SEC) if fault.retry_after > 0 else 0


@dataclass
class Pace:
    """Shared by all calls to one provider. While it is busy for one, the others wait too."""

    until: float = 0
    cause: ProviderFault | None = None

    def slow(self, cause: ProviderFault, seconds: float) -> None:
        self.until, self.cause = max(self.until, time.monotonic() + seconds), cause

    async def turn(self, wait: Wait) -> None:
        while (left := self.until - time.monotonic()) > 0:
            wait.fault = wait.fault or self.cause
            await anyio.sleep(left * random.uniform(1, 1.2))  # so that they do not all return at once


@dataclass
class Exchange:
    """One request with its retries. An attempt is recorded before its reply ends, so the next request's caps see it."""

    client: "httpx2.AsyncClient"
    ledger: Ledger
    pace: Pace
    route: Route
    path: str
    """The one that the caller asked for."""
    wait: Wait
    on_answer: Callable[[], None]
    own_headers: Mapping[str, str]
    on_stream_end: Callable[[list[Json]], None] | None = None
    """Gets a finished stream's events before the last is sent on, since a caller may then exit at once."""
    _parts: AsyncGenerator[Event] | None = None
    _attempts: int = 0
    _gathers: bool = False
    """We stream a long reply and hand it on whole. After a stream fails we stop, since some proxies break streams."""

    async def start(self, api: ModelApi, body: Json, headers: Mapping[str, str], tokens: int) -> Event:
        """The whole reply, or the first event of a stream. Until then the caller has nothing, so we can try again."""
        counting = self.path == COUNT_TOKENS
        url = self.route.addresses[api.name] + (COUNT_TOKENS if counting else api.path)
        body = body | api.own_settings(body)
        self._gathers = not body.get("stream") and api.must_stream(body)

        async def attempt() -> Event:
            # Send the JSON that we checked. Another parser might read the caller's own bytes differently.
            content = json.dumps(body | {"stream": True} if self._gathers else body).encode()
            request = self.client.build_request("POST", url, headers=self._headers(api, headers), content=content)
            await self.pace.turn(self.wait)
            self.ledger.budget.check()
            self._attempts += 1
            self.wait.heard = time.monotonic()
            self.wait.lost_sec = self.wait.heard - self.wait.started
            self._parts = self._receive(request, None if counting else ReplyReader(api, body, tokens))
            return await anext(self._parts)

        def fault_of(state: tenacity.RetryCallState) -> ProviderFault:
            assert state.outcome
            return cast(ProviderFault, state.outcome.exception())

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(ProviderFault),
            stop=lambda state: state.attempt_number >= ATTEMPTS.get(fault_of(state).kind, 1),
            wait=lambda state: _pause(fault_of(state), state.attempt_number) * random.uniform(1, 1.2),
            reraise=True,
        )
        first: Event = await retrying(attempt)
        self.wait.fault = None
        return first

    @property
    def rest(self) -> AsyncGenerator[Event]:
        """Raises `ProviderFault` if the stream does not end as a reply does."""
        assert self._parts
        return self._parts

    async def aclose(self) -> None:
        if self._parts:
            await self._parts.aclose()

    def _headers(self, api: ModelApi, given: Mapping[str, str]) -> dict[str, str]:
        passed = {name: given[name] for name in _PASSED_HEADERS if _PLAIN_VALUE.fullmatch(given.get(name, ""))}
        ours = {**self.own_headers, "content-type": "application/json"}
        return passed | ours | api.headers(self.route) | self.route.headers

    async def _receive(self, request: "httpx2.Request", reader: ReplyReader | None) -> AsyncGenerator[Event]:
        """There is no `reader` for a request that only counts tokens."""
        import httpx2

        response, fault = None, None
        held: list[Event] = []
        record = self.ledger.announce(self.path, self._priced(reader) if reader else Usage())
        try:
            response = await self.client.send(request, stream=True)
            if not response.is_success:
                await response.aread()
                raise BadReply(f"answered HTTP {response.status_code}: {response.text}")
            gathers = self._gathers and "json" not in response.headers.get("content-type", "")
            if reader and (gathers or reader.request.get("stream")):
                async with aclosing(events(response.aiter_bytes())) as stream:
                    async for event in stream:
                        reader.event(event)
                        if event.data and b'"ping"' not in event.data[:20]:
                            self.wait.hear()
                        if reader.finished or gathers:
                            held.append(event)
                        elif reader.started and not reader.closed:
                            yield event
                        if reader.closed:
                            break
                if not reader.finished:
                    raise BadReply("cut its reply short")
                if gathers:
                    held = [reader.as_whole()]
            else:
                held.append(await self._whole(response.aiter_bytes(), reader))
            if reader:
                await self._require_answer(reader)
        except (BadReply, httpx2.HTTPError) as error:
            self.wait.fault = fault = self._fault(error, response)
            self._gathers &= not (response and response.is_success)
            if fault.kind == "busy":
                self.pace.slow(fault, _pause(fault, self._attempts))
            raise fault from None
        finally:
            # A request that its caller abandons is billed all the same.
            usage = self._priced(reader) if reader and (reader.started or not fault) else Usage()
            record(response.status_code if response else 0, usage, fault.message if fault else None)
            if response:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
        if reader:
            self.on_answer()
        if reader and self.on_stream_end:
            self.on_stream_end(reader.bodies)
        for event in held:
            yield event

    async def _whole(self, chunks: AsyncIterator[bytes], reader: ReplyReader | None) -> Event:
        content = bytearray()
        try:
            async for chunk in chunks:
                content += chunk
            self.wait.hear()
            if reader:
                reader.whole(bytes(content))
        finally:
            if reader:
                reader.arrived(bytes(content))
        return Event(bytes(content), bytes(content))

    async def _require_answer(self, reader: ReplyReader) -> None:
        if ollama.serves(self.route):
            usage = reader.usage()
            read = 0 if usage.estimated else usage.total_tokens - usage.output_tokens
            await ollama.require_whole_prompt(self.client, self.route, reader.request, read)
        reader.require_answer()

    def _priced(self, reader: ReplyReader) -> Usage:
        usage = reader.usage()
        charged = reader.charged if self.route.provider == "openrouter" else None  # others may mean another currency
        usage.cost_usd = self.ledger.budget.prices.cost(self.route.id, usage, reader.hour_writes, charged)
        return usage

    def _fault(self, error: Exception, response: "httpx2.Response | None") -> ProviderFault:
        if isinstance(error, BadReply):
            text, kind = str(error), error.kind
        else:
            what = "cut its reply short" if response else "could not be reached"
            text, kind = f"{what}: {type(error).__name__} {error}", "broken"
        status, headers = (response.status_code, response.headers) if response else (0, {})
        message = f"{self.route.id} {' '.join(self.route.redacted(text).split())[:600]}"
        kind = kind or kind_of(status, text)
        key, address = (variable(self.route.provider, name) for name in ("API_KEY", "BASE_URL"))
        if not response:
            message += f". Check {address}"
        elif kind == "account":
            message += f". Check the model's name, {key} and {address if status == 404 else 'its credit'}"
        return ProviderFault(message, kind, status, retry_after(headers, text))
