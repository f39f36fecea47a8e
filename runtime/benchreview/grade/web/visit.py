"""One fresh page in the browser. No call here can wait for ever, whatever the page does."""

import asyncio
import base64
import json
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Hashable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, cast

import anyio
from playwright.async_api import CDPSession, Error, Page
from pydantic import BaseModel, TypeAdapter, ValidationError

from benchreview.common import files
from benchreview.common.errors import Fault
from benchreview.grade.web.browser import MEMORY_MB, Browser
from benchreview.grade.web.observer import Observer, Stuck, Traffic

T = TypeVar("T")

WIDTH, HEIGHT = 1280, 800
HUNG_CPU_SEC, HUNG_SEC, VISIT_SEC = 10, 60, 180
CHOKED_FRAME_SEC = 0.1


class NeedsRealTime(Exception):
    """A stepped clock would misrepresent the page."""


@dataclass
class CaptureContext:
    """What all visits of one capture share."""

    browser: Browser
    traffic: Traffic
    choked: bool = False
    _next_tab: asyncio.Task[tuple[Page, CDPSession]] | None = None

    def prepare_tab(self) -> asyncio.Task[tuple[Page, CDPSession]]:
        """Start to open the next visit's tab, which takes a third of a short visit's time."""
        if not self._next_tab:
            self._next_tab = asyncio.create_task(self._open_tab())
            self._next_tab.add_done_callback(_mark_read)
        return self._next_tab

    def take_tab(self) -> Awaitable[tuple[Page, CDPSession]]:
        tab, self._next_tab = self.prepare_tab(), None
        return tab

    async def _open_tab(self) -> tuple[Page, CDPSession]:
        context = await self.browser.chromium.new_context(
            viewport={"width": WIDTH, "height": HEIGHT},
            locale="en-US",
            timezone_id="UTC",
            accept_downloads=False,
            service_workers="block",
            permissions=["clipboard-read", "clipboard-write"],
        )
        context.set_default_timeout(0)
        page = await context.new_page()
        return page, await context.new_cdp_session(page)


def _mark_read(task: asyncio.Future[Any]) -> None:
    """asyncio prints an exception that nobody has read."""
    if not task.cancelled():
        task.exception()


class _Answer(BaseModel):
    value: Any = None
    repeats: dict[str, int]
    events: dict[str, int]
    leaving: bool
    needs_real: str | None


@cache
def _script(stepped: bool) -> str:
    source = "\n".join(path.read_text() for path in sorted((files.DATA / "sandboxes/page").glob("*.js")))
    return f"((WIDTH, HEIGHT) => {{\n{source}\ninstall({json.dumps({'stepped': stepped})});\n}})({WIDTH}, {HEIGHT});"


@asynccontextmanager
async def fresh_page(stage: CaptureContext, observer: Observer, *, stepped: bool) -> AsyncIterator["Visit"]:
    """The site's page, loaded, with nothing left from any other visit."""
    visit, context = Visit(stage, observer, stepped), None
    try:
        visit.page, visit.session = await visit.ask(stage.take_tab())
        context = visit.page.context
        setup: list[Awaitable[object]] = [observer.watch(visit.page, visit.session)]
        setup.append(context.add_init_script(_script(stepped)))
        if stepped:
            setup.append(visit.session.send("Animation.enable"))
            setup.append(visit.session.send("Animation.setPlaybackRate", {"playbackRate": 0}))
        await visit.ask(asyncio.gather(*setup))
        await visit.load()
        if stepped:  # in real time, the extra work would slow the page
            stage.prepare_tab()
        yield visit
    except Error as error:
        if not visit.requested or not stage.browser.chromium.is_connected():
            raise Fault("browser_failed", f"the browser failed: {error.message}") from None
        raise Stuck("crashed", f"it could no longer be reached ({error.message.splitlines()[0]})") from None
    finally:
        with anyio.move_on_after(10), suppress(Error):
            if context:
                await context.close()


class Visit:
    page: Page
    session: CDPSession

    def __init__(self, stage: CaptureContext, observer: Observer, stepped: bool) -> None:
        self.stage, self.observer, self.stepped = stage, observer, stepped
        self._stepped_sec = 0.0
        self._loaded_at = time.monotonic()
        self._deadline = time.monotonic() + VISIT_SEC
        self._loads = 1
        self.requested = False
        """Until the page has been asked for, nothing can be its fault."""

    @property
    def elapsed(self) -> float:
        """Seconds since the page was loaded, by its own clock."""
        return self._stepped_sec if self.stepped else time.monotonic() - self._loaded_at

    async def load(self) -> None:
        self.requested = True
        with suppress(Error):  # the page went elsewhere before it had loaded
            await self.ask(self.page.goto(self.stage.traffic.site.url, wait_until="commit"))
        await self.call(int, "frames")  # like every command, it is answered once the page has loaded
        self._loaded_at = time.monotonic()

    async def reload(self) -> None:
        loads = self.observer.loads
        with suppress(Error):
            await self.ask(self.page.reload(wait_until="commit"))
        await self._next_document(loads)

    async def _next_document(self, loads: int) -> None:
        with anyio.move_on_after(3):  # unless the page thinks better of leaving
            while self.observer.loads == loads:
                await anyio.sleep(0.01)

    async def ask(self, call: Awaitable[T]) -> T:
        """Await a call to the browser. Raises `Stuck` if the page keeps it from being answered."""
        task, started, load, busy = asyncio.ensure_future(call), time.monotonic(), None, 0.0
        try:
            while not (await asyncio.wait([task], timeout=0.5))[0]:
                self._check()
                with anyio.move_on_after(5), suppress(Error):
                    load = load or await self.stage.browser.load()
                    if (busy := await self.stage.browser.busy_since(load)) > HUNG_CPU_SEC:
                        raise Stuck("hung", f"it kept the browser busy for {HUNG_CPU_SEC} s without answering")
                if time.monotonic() - started > HUNG_SEC and busy < 0.5:  # one that works may just be short of CPU
                    if not self.requested:
                        raise Fault("browser_failed", f"the browser did not answer for {HUNG_SEC} s")
                    raise Stuck("hung", f"it did not answer for {HUNG_SEC} s")
            if task.exception() and "crash" in str(task.exception()):
                self.observer.crashed()
            self._check()
            return task.result()
        finally:
            task.cancel()
            task.add_done_callback(_mark_read)

    def _check(self) -> None:
        if isinstance(ended := self.stage.browser.pipe.ended, Fault):
            raise ended
        if ended:
            raise Stuck("crashed", f"it brought the whole browser down, which has {MEMORY_MB} MB of memory")
        if self.observer.stuck:
            raise self.observer.stuck
        if time.monotonic() > self._deadline:
            if self.stepped:
                raise NeedsRealTime(f"stepping through it took more than {VISIT_SEC} s")
            if not self.requested:
                raise Fault("browser_failed", f"the browser opened no page in {VISIT_SEC} s")
            raise Stuck("hung", f"it was so slow that one visit took more than {VISIT_SEC} s")

    async def _send(self, method: str, **params: Any) -> dict[str, Any]:
        """A DevTools command, sent again if the page replaced its document meanwhile."""
        for _ in range(100):
            with suppress(Error):
                return await self.ask(self.session.send(method, params))
            await anyio.sleep(0.05)
        return await self.ask(self.session.send(method, params))

    async def call(self, kind: type[T], name: str, *args: object) -> T:
        """One of the commands in sandboxes/page. The page could tamper with them, so the answer is checked."""
        expression = f"__bench({json.dumps(name)}, {json.dumps(args)})"
        if (loads := self.observer.loads) > self._loads:
            self._loads = loads
            expression = f"__bench('resume', [{self.elapsed * 1000}]).then(() => {expression})"
        reply = await self._send("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        try:
            whole = json.dumps(reply["result"].get("value"), ensure_ascii=False)
            answer = _Answer.model_validate_json(whole.encode(errors="replace"))  # cut text can hold half a character
            value: T = _adapter(cast(Hashable, kind)).validate_python(answer.value)
        except ValidationError:
            problem = reply.get("exceptionDetails", {}).get("text", "a malformed answer").partition("\n")[0]
            if self.stepped:
                raise NeedsRealTime(f"it interferes with the stepped clock ({problem[:200]})") from None
            raise Stuck("crashed", f"it broke the scripts that record it ({problem[:200]})") from None
        for message, count in list(answer.repeats.items())[:200]:
            self.observer.error(message, max(count, 0))
        self.observer.events += Counter({event[:80]: count for event, count in list(answer.events.items())[:20]})
        if answer.needs_real:
            raise NeedsRealTime(answer.needs_real[:80])
        if answer.leaving:
            await self._next_document(loads)
        return value

    async def wait(self, seconds: float) -> None:
        """Let the page's time pass."""
        if seconds > 0:
            await (self._step(seconds) if self.stepped else self._sleep(seconds))

    async def _step(self, seconds: float) -> None:
        end, left, load = self._stepped_sec + seconds, seconds, None
        while left > 0:
            resumed = left < seconds and self._loads == self.observer.loads
            left = min(left, await self.call(float, "advance", left * 1000, resumed) / 1000)
            self._stepped_sec = end - left
            if left > 0 and not load:
                load, since = await self.ask(self.stage.browser.load()), self._stepped_sec
            elif load and await self.ask(self.stage.browser.busy_since(load)) > 0.5 + self._stepped_sec - since:
                raise NeedsRealTime("its frames take longer than they last")

    async def _sleep(self, seconds: float) -> None:
        self._deadline += seconds
        end = time.monotonic() + seconds
        load, first = await self.ask(self.stage.browser.load()), await self.call(int, "frames")
        await anyio.sleep(max(end - time.monotonic(), 0))
        frames = await self.call(int, "frames") - first
        if seconds > 0.5 and 0 <= frames < seconds / CHOKED_FRAME_SEC:
            busy = await self.ask(self.stage.browser.busy_since(load))
            self.stage.choked |= busy > max(frames, 3) * CHOKED_FRAME_SEC

    async def check_frames(self) -> None:
        """Stepping draws few of a page's frames, so it would hide a page that is slow to draw. Draw some in a row."""
        load, count = await self.ask(self.stage.browser.load()), 3
        for _ in range(count):
            await self.call(float, "advance", 17, True)
        self._stepped_sec += count * 0.017
        if await self.ask(self.stage.browser.busy_since(load)) > count * CHOKED_FRAME_SEC:
            raise NeedsRealTime("its frames take longer than they last")

    async def screenshot(self) -> bytes:
        return base64.b64decode((await self._send("Page.captureScreenshot", optimizeForSpeed=True))["data"])


_adapter = cache(TypeAdapter)
