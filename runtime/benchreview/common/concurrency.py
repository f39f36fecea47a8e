"""Small tools on top of anyio."""

import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager
from functools import partial
from typing import Generic, ParamSpec, TypeVar

import anyio
from anyio.abc import TaskGroup

from benchreview.common.errors import Disrupted, explain

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

RETRY_PAUSES_SEC = (1, 5, 25)

side_by_side = anyio.amap


async def blocking(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call in a thread. There is no cap on threads, since a running command holds one and must starve no other."""
    return await anyio.to_thread.run_sync(
        partial(function, *args, **kwargs), abandon_on_cancel=True, limiter=anyio.CapacityLimiter(math.inf)
    )


@asynccontextmanager
async def background() -> AsyncIterator[TaskGroup]:
    """For tasks that are cancelled when the block ends. A failure comes out as itself, and not in a group."""
    try:
        async with anyio.create_task_group() as group:
            yield group
            group.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise explain(errors) from errors


async def despite_disruption(work: Callable[[], Awaitable[T]]) -> T:
    """Start `work` again, a few times, if one of its sandboxes is taken away."""
    for pause in RETRY_PAUSES_SEC:
        try:
            return await work()
        except Exception as error:
            if not isinstance(cause := explain(error), Disrupted):
                raise
            log.warning("%s; trying again", cause.message)
        await anyio.sleep(pause)
    return await work()


class Once(Generic[T]):
    """Does the work for each key one time. All who ask get the same value, or the same failure.

    If a sandbox is taken away, the work is retried, and that failure is never remembered. With `most`, only the
    outcomes that were last asked for are kept, and the work for an older key is done again.
    """

    def __init__(self, most: float = math.inf) -> None:
        self._most = most
        self._locks: dict[Hashable, anyio.Lock] = {}
        self._outcomes: dict[Hashable, T | Exception] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        async with self._locks.setdefault(key, anyio.Lock()):
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = await despite_disruption(make)
                except Exception as error:
                    if isinstance(explain(error), Disrupted):
                        raise
                    self._outcomes[key] = error
            outcome = self._outcomes[key] = self._outcomes.pop(key)  # which moves it to the end
            if len(self._outcomes) > self._most:
                del self._outcomes[next(iter(self._outcomes))]
        if isinstance(outcome, Exception):
            raise outcome.with_traceback(None)
        return outcome
