"""Whether a step has any effect.

The step is done on one fresh page, and a placebo on its twin: the same input, with the events kept from the page. What
then differs between the two is the step's doing, even if the page moves by itself or has hover and focus styles. A
page that was at rest needs no twin if its text then changes, or if nothing changes at all.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio
from pydantic import BaseModel

from benchreview.grade.web.actions import aim, describe, perform, wish
from benchreview.grade.web.observer import Observer, Stuck
from benchreview.grade.web.records import Effect
from benchreview.grade.web.scenario import ScenarioStep
from benchreview.grade.web.screen import Screen, read_screen
from benchreview.grade.web.visit import CaptureContext, NeedsRealTime, Visit, fresh_page

SLOW_SEC = 2.3
"""The wait before a second look, if the first shows no effect."""
NOISE_SEC = 1.1
"""That wait in real time. It is long enough to see what ticks once a second."""


class PageState(BaseModel):
    parts: dict[str, str]
    lines: list[str]


@dataclass
class Look:
    parts: dict[str, str]
    """Each thing that could differ: the pixels, each element, the storage."""
    lines: list[str]
    shot: bytes
    screen: Screen
    events: Counter[str]
    errors: Counter[str]
    """The events and errors since the step began."""


@dataclass
class Run:
    """What one of the twins showed."""

    action: str = ""
    found: bool = True
    place: str = ""
    obstacle: str = ""
    """What keeps a click from a target that is there."""
    looks: list[Look] = field(default_factory=list)
    """Just before the step, and after it."""
    looked: anyio.Event = field(default_factory=anyio.Event)


@dataclass
class Outcome:
    action: str
    effect: Effect
    detail: str = ""
    shot: bytes | None = None
    errors: Counter[str] = field(default_factory=Counter)
    stuck: Stuck | None = None
    last_look: Look | None = None
    """If the page got stuck, how it looked last."""
    screen: Screen = field(default_factory=Screen)
    lines: list[str] = field(default_factory=list)
    """The page's text at the time of the shot."""
    path: tuple[ScenarioStep, ...] = ()
    """The steps that lead from a fresh page to the shot."""
    place: str = ""
    """The target's place in the page's tree."""
    redrew: bool = False
    """Whether a canvas differs because of the step."""

    @property
    def changed(self) -> bool:
        return self.effect == "changed"

    @property
    def missed(self) -> bool:
        """The step could not be done."""
        return self.effect in ("not_found", "not_reached")

    def showing(self, look: Look) -> "Outcome":
        return replace(self, shot=look.shot, screen=look.screen, lines=look.lines)

    def shows(self, text: str) -> bool:
        return any(text.casefold() in line.casefold() for line in self.lines)


@dataclass
class Experiment:
    """One step, after the steps that lead up to it."""

    stage: CaptureContext
    start_sec: float
    earlier: Sequence[ScenarioStep]
    step: ScenarioStep
    stepped: bool
    items: Sequence[str] = ()
    """Texts whose rows matter, as in a list."""
    _seen_at: int = 1
    """The look that showed the effect."""
    _has_twin: bool = False
    _real: Run = field(default_factory=Run)
    _twin: Run = field(default_factory=Run)

    def skipped(self, why: str) -> Outcome:
        return Outcome(f"did not try to {wish(self.step)}", "undecidable", f"Not tried, since {why}.")

    async def outcome(self) -> Outcome:
        real, twin = self._real, self._twin
        real.action = f"tried to {wish(self.step)}"
        try:
            if self.stepped and self.step.is_input:
                await self._play_side_by_side()
            else:  # side by side, each would slow the other's animation
                await self._play(real)
                if real.found and self.step.is_input:
                    self._has_twin = True
                    await self._play(twin)
        except Stuck as stuck:
            why, last = f"The page {stuck.status}: {stuck.reason}.", real.looks[-1] if real.looks else None
            return Outcome(real.action, "undecidable", why, stuck=stuck, last_look=last)
        if not real.found:
            if real.obstacle:
                missed = Outcome(real.action, "not_reached", f"It is there, but {real.obstacle[:200]}.")
            else:
                missed = Outcome(f"{real.action}, and found none", "not_found")
            return replace(missed, path=tuple(self.earlier)).showing(real.looks[0])
        effect, detail = self._compare() if self.step.is_input else self._compare_in_time(*real.looks)
        anyway = twin.looks[-1].errors if twin.looks else ()
        if errors := Counter({text: count for text, count in real.looks[-1].errors.items() if text not in anyway}):
            detail += f" Error: {next(iter(errors))[:200]}"
        look, delay = real.looks[self._seen_at], [ScenarioStep(wait=self._second_look_sec)] * (self._seen_at - 1)
        without = self._without_step[self._seen_at] if twin.found else real.looks[0]
        path = (*self.earlier, self.step, *delay)
        redrew = look.screen.canvas != without.screen.canvas
        outcome = Outcome(real.action, effect, detail, errors=errors, path=path, place=real.place, redrew=redrew)
        return outcome.showing(look)

    @property
    def _second_look_sec(self) -> float:
        return SLOW_SEC if self.stepped else NOISE_SEC

    @property
    def _without_step(self) -> list[Look]:
        """The twin's looks. Where no twin was needed, the page would have stayed as it was."""
        return self._twin.looks if self._has_twin else self._real.looks[:1] * 3

    async def _play_side_by_side(self) -> None:
        """The twin starts only once the real run finds that it needs one."""

        def start_twin() -> None:
            if not self._has_twin:
                self._has_twin = True
                group.start_soon(self._play, self._twin)

        try:
            async with anyio.create_task_group() as group:
                await self._play(self._real, start_twin)
        except* (Stuck, NeedsRealTime) as raised:
            first = raised.exceptions[0]
        else:
            return
        raise first

    async def _play(self, run: Run, start_twin: Callable[[], None] = lambda: None) -> None:
        observer = Observer(self.stage.traffic)

        async def look() -> None:
            run.looks.append(await _look(visit, self.items))
            if run.found and not self._is_plain(run.looks[0], run.looks[-1]):
                start_twin()

        async with fresh_page(self.stage, observer, stepped=self.stepped) as visit:
            await visit.wait(self.start_sec)
            for step in self.earlier:
                await visit.call(object, "prepare", False)
                await perform(visit, step, await aim(visit, step))
            spot = await aim(visit, self.step)
            run.found = bool(spot or not self.step.target)
            run.action, run.place = describe(self.step, spot), spot.place if spot else ""
            if self.step.target and not spot:
                run.obstacle = await visit.call(str, "obstacle", self.step.target.model_dump())
            observer.events.clear()
            observer.errors.clear()
            await look()
            if run.found:
                await visit.call(object, "prepare", run is self._twin)
                await perform(visit, self.step, spot)
                await look()
            run.looked.set()
            if run.found and self.step.is_input and not await self._settled():
                await visit.wait(self._second_look_sec)
                await look()

    def _is_plain(self, before: Look, after: Look) -> bool:
        """Whether a page at rest stayed the same, or changed in a way that no hover or focus style explains."""
        changed = _differences(before, after)
        typed = self.step.type and any(self.step.type in after.parts.get(key, "") for key in changed)
        is_clear = typed or before.lines != after.lines or after.events or changed & {"stored", "scrolled"}
        return before.screen.at_rest and bool(is_clear or not changed)

    async def _settled(self) -> bool:
        """Whether the first look after the step is enough."""
        if not self.stepped:
            return False
        await self._real.looked.wait()
        if self._has_twin:
            await self._twin.looked.wait()
        return not self._twin.found or self._compare()[0] == "changed"

    def _compare(self) -> tuple[Effect, str]:
        real, twin = self._real.looks, self._without_step
        noise = _differences(real[0], twin[0])
        if not self.stepped and self._twin.found:  # no two runs keep the same time, so what moves proves nothing
            noise |= _differences(twin[1], twin[2]) | _differences(twin[0], twin[1]) - {"pixels"}
        for number, (after, control) in enumerate(zip(real[1:], twin[1:], strict=False), 1):
            changed = _differences(after, control) - noise
            if noise:
                changed &= control.parts.keys() & twin[0].parts.keys()
            if (events := sorted(after.events - control.events)) or changed:
                self._seen_at = number
                return "changed", _detail(control, after, changed, events, text="pixels" not in noise)
        if "pixels" in noise or not self._twin.found:
            return "undecidable", "The page never runs the same way twice, and nothing that holds still changed."
        return "none", "The page was the same as without this step."

    def _compare_in_time(self, before: Look, after: Look) -> tuple[Effect, str]:
        if self.step.reload:  # which always moves the focus and restarts animations
            if before.lines == after.lines:
                return "none", "The page shows the same text as before the reload."
            return "changed", _detail(before, after, set(), [])
        if changed := _differences(before, after):
            still = before.screen.canvas and before.screen.canvas == after.screen.canvas
            detail = _detail(before, after, changed, sorted(after.events))
            return "changed", f"{detail} No canvas changed." if still else detail
        return "none", "Nothing moved."


async def _look(visit: Visit, items: Sequence[str]) -> Look:
    state = await visit.call(PageState, "state")
    screen = await read_screen(visit, items)
    shot = await visit.screenshot()
    lines = [*state.lines, *dict.fromkeys(text.words for text in screen.texts)]
    parts = state.parts | {"pixels": hashlib.sha256(shot).hexdigest()}
    return Look(parts, lines, shot, screen, visit.observer.events.copy(), visit.observer.errors.copy())


def _differences(one: Look, other: Look) -> set[str]:
    return {key for key, _ in one.parts.items() ^ other.parts.items()}


def _detail(before: Look, after: Look, changed: set[str], events: list[str], *, text: bool = True) -> str:
    def quoted(lines: Counter[str]) -> str:
        more = f" and {len(lines) - 4} more lines" * (len(lines) > 4)
        return ", ".join(f'"{line[:80]}"' for line in list(lines)[:4]) + more

    sentences = []
    old, new = Counter(before.lines), Counter(after.lines)
    for verb, lines in (("appeared", new - old), ("vanished", old - new)):
        if text and lines:
            sentences.append(f"Text {verb}: {quoted(lines)}.")
    if "scrolled" in changed:
        sentences.append("The page scrolled.")
    if not sentences and changed - {"stored"}:
        sentences.append("The picture changed." if "pixels" in changed else "Something on the page changed.")
    if "stored" in changed:
        sentences.append("The stored data changed.")
    return " ".join([*(f"The page {event}." for event in events[:5]), *sentences])
