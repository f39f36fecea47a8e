"""Tokens and cost, and the ledger that they are summed from."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, computed_field

from benchreview.store.journal import Journal

LATER_REVIEWS = "later_reviews"
"""The role under which a job's totals hold what `bench review` has spent on it."""
_ROOM_BYTES = 900


class Usage(BaseModel):
    input_tokens: int = 0
    """Leaves out cached tokens."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_usd: float | None = 0.0
    """None where a price is unknown."""
    estimated: bool = False
    """A server reported no usage, so some of these tokens are estimates."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens + self.cache_read_tokens + self.cache_write_tokens

    @staticmethod
    def sum(parts: Iterable["Usage"]) -> "Usage":
        parts = list(parts)
        costs = [part.cost_usd for part in parts if part.cost_usd is not None]
        return Usage(
            input_tokens=sum(part.input_tokens for part in parts),
            output_tokens=sum(part.output_tokens for part in parts),
            cache_read_tokens=sum(part.cache_read_tokens for part in parts),
            cache_write_tokens=sum(part.cache_write_tokens for part in parts),
            cost_usd=round(sum(costs), 10) if len(costs) == len(parts) else None,
            estimated=any(part.estimated for part in parts),
        )


class Call(BaseModel):
    """One line of a calls.jsonl: a request to the gateway."""

    format: Literal[1] = 1
    role: str
    """agent, test, reviewer or judges."""
    model: str
    path: str
    status: int
    """The provider's, 0 where none came, or 400 for a refusal."""
    usage: Usage = Usage()
    refused: str | None = None
    """Why the gateway did not send it on."""
    error: str | None = None
    """How the provider failed."""

    def append_to(self, ledger: Path) -> None:
        Journal(ledger, Call).add([self], sync=False)


@dataclass(frozen=True)
class PendingCall:
    """A call's line, written before the call is sent, so that neither a kill nor a full disk loses its cost.

    It has an estimate of the input at first, and is padded with room for the real figures.
    """

    journal: Journal[Call]
    offset: int
    size: int

    @staticmethod
    def enter(call: Call, ledger: Path) -> "PendingCall":
        journal = Journal(ledger, Call)
        room = len(call.model_dump_json().encode()) + _ROOM_BYTES
        return PendingCall(journal, journal.reserve(call, room), room)

    def settle(self, call: Call) -> None:
        while call.error and len(call.model_dump_json().encode()) > self.size:
            call = call.model_copy(update={"error": call.error[:-50]})
        self.journal.replace(self.offset, self.size, call)


def read_calls(ledger: Path) -> list[Call]:
    """A line that a full disk cut short is skipped."""
    return Journal(ledger, Call).read()[0]


def spent_in(ledgers: Iterable[Path]) -> Usage:
    return Usage.sum(call.usage for ledger in ledgers for call in read_calls(ledger))
