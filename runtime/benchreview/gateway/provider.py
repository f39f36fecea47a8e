"""One request on its way to a provider and back: the key, the retries and the metering."""

import json
import re
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING

import anyio
import tenacity

from benchreview.common.errors import Fault
from benchreview.gateway.budget import Budget
from benchreview.gateway.checks import Json
from benchreview.gateway.models import Api, Route
from benchreview.gateway.replies import BadReply, Event, Reader, events
from benchreview.gateway.waits import Wait
from benchreview.store.usage import Usage

if TYPE_CHECKING:
    import httpx2

ATTEMPTS = 6
FIRST_PAUSE_SEC = 0.5
MAX_RETRY_AFTER_SEC = 120
SILENCE_SEC = 900
"""How long a provider may send nothing."""
MAX_REPLY_TOKENS = 20_000
"""For Messages, which needs a limit, where nobody has set one."""

COUNT_TOKENS = "/v1/messages/count_tokens"
PATHS: dict[Api, str] = {"anthropic": "/v1/messages", "responses": "/responses", "chat": "/chat/completions"}
_PASSED_HEADERS = ("anthropic-beta", "x-openai-internal-codex-responses-lite", "session-id")
"""They tell the provider how to read the request, and which cache serves it."""


class ProviderFault(Fault):
    """`provider_refused` where asking again would not help, else `provider_error`."""

    def __init__(self, message: str, status: int = 0, retry_after: float | None = None) -> None:
        self.passing = status in (0, 200, 408, 409, 429) or status >= 500
        super().__init__("provider_error" if self.passing else "provider_refused", message)
        self.about_request = status in (400, 413, 422)
        self.retry_after = retry_after


def new_client() -> "httpx2.AsyncClient":
    import httpx2

    timeout = httpx2.Timeout(SILENCE_SEC, connect=20)
    return httpx2.AsyncClient(timeout=timeout, limits=httpx2.Limits(max_connections=None))


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from milliseconds, seconds or an HTTP date."""
    with suppress(KeyError, ValueError):
        return int(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        text = headers["retry-after"]
        return float(text) if text[:1].isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    return None


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, ProviderFault) and error.retry_after is not None:
        return min(max(error.retry_after, 0), MAX_RETRY_AFTER_SEC)
    return tenacity.wait_exponential_jitter(multiplier=FIRST_PAUSE_SEC, max=30, jitter=FIRST_PAUSE_SEC)(state)


@dataclass
class Exchange:
    """Each attempt is recorded once, and before the caller has the end of the reply, so the next request sees it."""

    client: "httpx2.AsyncClient"
    budget: Budget
    route: Route
    wait: Wait
    record: Callable[[int, Usage, str | None], None]
    """Takes an attempt's status, usage and error."""
    on_answer: Callable[[], None]
    _parts: AsyncGenerator[Event] | None = None

    async def start(self, api: Api, body: Json, headers: Mapping[str, str], *, counting: bool = False) -> Event:
        """The whole reply, or the first event of a stream. Until then the caller has nothing, so we can try again."""
        url = self.route.addresses[api] + (COUNT_TOKENS if counting else PATHS[api])
        if api == "chat" and body.get("stream"):
            body["stream_options"] = {"include_usage": True}
        if api == "responses":
            body["store"] = False
        content = json.dumps(body).encode()  # what was checked, not bytes that another parser might read otherwise
        request = self.client.build_request("POST", url, headers=self._headers(api, headers), content=content)

        async def attempt() -> Event:
            self.budget.check()
            self.wait.heard = time.monotonic()
            self.wait.lost_sec = self.wait.heard - self.wait.started
            self._parts = self._receive(request, None if counting else Reader(api, body), bool(body.get("stream")))
            return await anext(self._parts)

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda error: isinstance(error, ProviderFault) and error.passing),
            stop=tenacity.stop_after_attempt(ATTEMPTS),
            wait=_pause,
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

    def _headers(self, api: Api, given: Mapping[str, str]) -> dict[str, str]:
        headers = {
            name: given[name] for name in _PASSED_HEADERS if re.fullmatch(r"[!-~]+( +[!-~]+)*", given.get(name, ""))
        }
        headers["content-type"], key = "application/json", self.route.key
        if api == "anthropic":
            headers |= {"anthropic-version": "2023-06-01", "x-api-key": key or "none"}
        if key and self.route.provider != "anthropic":
            headers["authorization"] = f"Bearer {key}"
        return headers

    async def _receive(self, request: "httpx2.Request", reader: Reader | None, streamed: bool) -> AsyncGenerator[Event]:
        import httpx2

        response, fault = None, None
        held: list[Event] = []
        try:
            response = await self.client.send(request, stream=True)
            if not response.is_success:
                await response.aread()
                raise BadReply(f"answered HTTP {response.status_code}: {response.text}")
            if reader and streamed:
                async with aclosing(events(response.aiter_bytes())) as stream:
                    async for event in stream:
                        reader.event(event)
                        if event.data and b'"ping"' not in event.data[:20]:
                            self.wait.hear()
                        if reader.finished:
                            held.append(event)
                        elif reader.started and not reader.closed:
                            yield event
                        if reader.closed:
                            break
                if not reader.finished:
                    raise BadReply("cut its reply short")
            else:
                held.append(Event(content := await response.aread(), content))
                self.wait.hear()
                if reader:
                    reader.whole(content)
        except (BadReply, httpx2.HTTPError) as error:
            self.wait.fault = fault = self._fault(error, response)
            raise fault from None
        finally:
            # A request that its caller abandons is billed all the same.
            usage = self._priced(reader) if reader and (reader.started or not fault) else Usage()
            self.record(response.status_code if response else 0, usage, fault.message if fault else None)
            if response:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
        if reader:
            self.on_answer()
        for event in held:
            yield event

    def _priced(self, reader: Reader) -> Usage:
        usage = reader.usage()
        usage.cost_usd = self.budget.prices.cost(self.route.id, usage, reader.hour_writes)
        return usage

    def _fault(self, error: Exception, response: "httpx2.Response | None") -> ProviderFault:
        text = str(error)
        if not isinstance(error, BadReply):
            text = f"{'cut its reply short' if response else 'could not be reached'}: {type(error).__name__} {text}"
        text = text.replace(self.route.key, "[key]") if self.route.key else text
        message = f"{self.route.id} {text[:600].strip()}"
        if not response:
            return ProviderFault(message)
        return ProviderFault(message, response.status_code, retry_after(response.headers))
