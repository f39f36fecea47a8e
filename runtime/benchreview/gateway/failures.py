"""What a provider's failure means, and what is done about it."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Literal

from benchreview.common.errors import Fault

Kind = Literal["busy", "broken", "blank", "context", "image", "filtered", "request", "account"]

ATTEMPTS: dict[Kind, int] = {"busy": 12, "broken": 6, "blank": 3}
"""The other kinds are tried once, since the same request would get the same answer."""

_SPENT = r"insufficient_quota|credit balance is too low|usage limits|PerDay|limit: 0\b"
_BAD_ACCESS = r"API_KEY_INVALID|valid API key|API key not valid|not a valid model|model_not_found|workspace-id"
_FULL = (
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum (model|prompt|allowed input) length"
    r"|input token count|exceeded model token limit|reduce the length of the messages|request_too_large"
)
_WORDING: list[tuple[str, tuple[int, ...], Kind]] = [
    (_SPENT, (200, 400, 429), "account"),
    (_BAD_ACCESS, (400,), "account"),
    (r"Request too large for", (429,), "request"),  # more than a whole minute's tokens
    (r"rate_limit|overloaded|slow_down|RESOURCE_EXHAUSTED|\"code\": (429|503|529)", (200,), "busy"),
    (_FULL, (200, 400, 422, 500), "context"),
    (r"image input|multimodal", (404, 500), "image"),
    (r"content_filter|content_policy|invalid_prompt|flagged", (200, 400, 403), "filtered"),
]
"""Providers share no error codes, so the text decides where the status cannot. 200 is for an error inside a reply."""


def kind_of(status: int, text: str) -> Kind:
    """`status` is 0 where no answer came."""
    for pattern, statuses, kind in _WORDING:
        if status in statuses and re.search(pattern, text, re.IGNORECASE):
            return kind
    if status in (429, 503, 529):
        return "busy"
    if status in (0, 200, 408, 409) or status >= 500:
        return "broken"
    if status == 413:
        return "context"
    return "request" if status in (400, 422) else "account"


class ProviderFault(Fault):
    def __init__(self, message: str, kind: Kind = "broken", status: int = 0, retry_after: float | None = None) -> None:
        refusal = "provider_filtered" if kind == "filtered" else "provider_refused"
        super().__init__("provider_error" if kind in ATTEMPTS else refusal, message)
        self.kind = kind
        self.retry_after = retry_after
        self.about_request = kind not in ("busy", "broken", "account") or status == 400
        """True if the request's content may be the cause, so that an agent could cause it on purpose."""


def retry_after(headers: Mapping[str, str], text: str = "") -> float | None:
    """Seconds to wait, from a header or else from the error's text, where Gemini and OpenAI's streams give them."""
    with suppress(KeyError, ValueError):
        return int(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        given = headers["retry-after"]
        return float(given) if given[:1].isdigit() else parsedate_to_datetime(given).timestamp() - time.time()
    found = re.search(r"(?i)(?:retryDelay|retry in|try again in)\W+(?:(\d+)m)?(\d+(?:\.\d+)?) ?(m?)s", text)
    return 60 * int(found[1] or 0) + float(found[2]) / (1000 if found[3] else 1) if found else None
