"""Reading token counts from replies, whole or streamed, and pricing them."""

import json
from typing import Any

from benchreview.gateway.models import Route
from benchreview.results import Usage

_PRICE_LISTS = {"gemini": "google", "xai": "x-ai", "moonshot": "moonshotai"}


class Meter:
    """Fed the bytes of one reply."""

    def __init__(self, route: Route, request_bytes: int, streamed: bool) -> None:
        self._route = route
        self._streamed = streamed
        self._request_bytes = request_bytes
        self._reply_bytes = 0
        self._pending = b""
        self._counts: dict[str, Any] = {}

    def feed(self, data: bytes) -> None:
        self._reply_bytes += len(data)
        *events, self._pending = (self._pending + data).split(b"\n") if self._streamed else (data, b"")
        for event in events:
            if b'"usage"' in event:
                try:
                    body = json.loads(event.removeprefix(b"data:"))
                    counts = body.get("usage") or body["message"]["usage"]
                    # A later event's counts are running totals, so they replace the earlier ones.
                    self._counts |= {key: value for key, value in counts.items() if value is not None}
                except (ValueError, AttributeError, KeyError, TypeError):
                    continue

    def usage(self) -> Usage:
        counts = self._counts
        if not counts:
            usage = Usage(input_tokens=self._request_bytes // 4, output_tokens=self._reply_bytes // 4, estimated=True)
        elif self._route.api == "anthropic":
            usage = Usage(
                input_tokens=counts.get("input_tokens", 0),
                output_tokens=counts.get("output_tokens", 0),
                cache_read_tokens=counts.get("cache_read_input_tokens", 0),
                cache_write_tokens=counts.get("cache_creation_input_tokens", 0),
            )
        else:
            details = counts.get("prompt_tokens_details") or {}
            read, written = details.get("cached_tokens") or 0, details.get("cache_write_tokens") or 0
            usage = Usage(
                input_tokens=max(0, counts.get("prompt_tokens", 0) - read - written),
                output_tokens=counts.get("completion_tokens", 0),
                cache_read_tokens=read,
                cache_write_tokens=written,
            )
        usage.cost_usd = price(self._route, usage)
        return usage


def price(route: Route, usage: Usage) -> float | None:
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.total_tokens - usage.output_tokens,  # its input count includes cached tokens
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )
    try:
        provider = _PRICE_LISTS.get(route.provider, route.provider)
        return float(genai_prices.calc_price(counts, route.name, provider_id=provider).total_price)
    except LookupError:
        return None
