"""Two small tools on top of anyio."""

import math
from collections.abc import Awaitable, Callable, Hashable
from functools import partial
from typing import Generic, ParamSpec, TypeVar

import anyio

P = ParamSpec("P")
T = TypeVar("T")


async def blocking(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call in a thread. There is no cap on threads, since a running command holds one and must starve no other."""
    return await anyio.to_thread.run_sync(
        partial(function, *args, **kwargs), abandon_on_cancel=True, limiter=anyio.CapacityLimiter(math.inf)
    )


class Once(Generic[T]):
    """Does the work for each key one time. All who ask get the same value, or the same failure."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, anyio.Lock] = {}
        self._outcomes: dict[Hashable, T | Exception] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        async with self._locks.setdefault(key, anyio.Lock()):
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = await make()
                except Exception as error:
                    self._outcomes[key] = error
        outcome = self._outcomes[key]
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
        return outcome
