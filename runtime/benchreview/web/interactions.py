"""Whether a step has any effect.

The step is done on one fresh page, and a placebo on its twin: the same input, with the events kept from the page. What
then differs between the two is the step's doing, even if the page moves by itself or has hover and focus styles.
"""

import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import anyio
from pydantic import BaseModel, FiniteFloat

from benchreview import files
from benchreview.web.records import Effect
from benchreview.web.scenario import Step, Target
from benchreview.web.visit import NeedsRealTime, Stage, Visit, fresh_page
from benchreview.web.witness import Stuck, Witness

FIELD = Target(
    selector="input:is(:not([type]), [type=text], [type=search], [type=email], [type=number]), textarea, "
    "[contenteditable]"
)
PATIENCE_SEC = 5
"""For a target to appear, as behind a loading screen."""
SLOW_SEC = 2.3
"""For an effect that is not there at the first look."""


class State(BaseModel):
    parts: dict[str, str]
    lines: list[str]


class Spot(BaseModel):
    x: FiniteFloat
    y: FiniteFloat
    name: str


@dataclass
class Look:
    parts: dict[str, str]
    """Each thing that could differ: the pixels, each element, the storage."""
    lines: list[str]
    shot: bytes
    events: Counter[str]
    errors: Counter[str]
    """Both since the step began."""


@dataclass
class Run:
    """What one of the twins showed."""

    action: str = ""
    found: bool = True
    looks: list[Look] = field(default_factory=list)
    """Just before the step, and after it."""


@dataclass
class Outcome:
    action: str
    effect: Effect
    detail: str = ""
    shot: bytes | None = None
    errors: Counter[str] = field(default_factory=Counter)
    stuck: Stuck | None = None


@dataclass
class Experiment:
    """One step, after the steps that lead up to it."""

    stage: Stage
    start_sec: float
    earlier: Sequence[Step]
    step: Step
    stepped: bool

    def skipped(self, why: str) -> Outcome:
        return Outcome(f"did not try to {_wish(self.step)}", "undecidable", f"Not tried, since {why}.")

    async def outcome(self) -> Outcome:
        done, twin, witness = Run(action=f"tried to {_wish(self.step)}"), Run(), Witness(self.stage.traffic)
        try:
            await self._run(done, twin, witness)
        except Stuck as stuck:
            return Outcome(done.action, "undecidable", f"The page {stuck.status}: {stuck.reason}.", stuck=stuck)
        last = done.looks[-1]
        if not done.found:
            return Outcome(done.action, "not_found", shot=last.shot)
        effect, detail = self._compare(done.looks, twin.looks) if twin.looks else self._compare_in_time(*done.looks)
        errors = Counter({m: n for m, n in last.errors.items() if not twin.looks or m not in twin.looks[-1].errors})
        if errors:
            detail += f" Error: {next(iter(errors))[:200]}"
        return Outcome(done.action, effect, files.valid_text(detail.strip()), last.shot, errors)

    async def _run(self, done: Run, twin: Run, witness: Witness) -> None:
        play = partial(self._play, done, witness, twin)
        if self.step.wait or self.step.reload:
            await play(placebo=False)
            return
        play_twin = partial(self._play, twin, Witness(self.stage.traffic), done, placebo=True)
        if self.stepped:
            await _together(partial(play, placebo=False), play_twin)
        else:  # side by side, each would slow the other's animation
            await play(placebo=False)
            if done.found:
                await play_twin()

    async def _play(self, run: Run, witness: Witness, other: Run, *, placebo: bool) -> None:
        async with fresh_page(self.stage, witness, stepped=self.stepped) as visit:
            await visit.wait(self.start_sec)
            for step in self.earlier:
                if act := await _aim(visit, step, Run()):
                    await act()
            act = await _aim(visit, self.step, run)
            if not act and placebo:
                return
            witness.events.clear()
            witness.errors.clear()
            run.looks.append(await _look(visit))
            if not act:
                return
            await visit.call(None, "prepare", placebo)
            await act()
            run.looks.append(await _look(visit))
            if self.step.wait or self.step.reload:
                return
            if self.stepped:
                while len(other.looks) < 2 and other.found:
                    await anyio.sleep(0.005)
                if not other.found or self._compare(run.looks[:2], other.looks[:2], either=True)[0] == "changed":
                    return
            elif not placebo and run.looks[1].events:
                return
            await visit.wait(SLOW_SEC if self.stepped else 1.1)
            run.looks.append(await _look(visit))

    def _compare(self, done: list[Look], twin: list[Look], *, either: bool = False) -> tuple[Effect, str]:
        noise = _differences(done[0], twin[0])
        if not self.stepped:  # no two runs keep the same time, so whatever moves in the twin proves nothing
            noise |= _differences(twin[1], twin[-1]) | _differences(twin[0], twin[1]) - {"pixels"}
        for after, control in zip(done[1:], twin[1:], strict=False):
            changed = _differences(after, control) - noise
            if noise:
                changed &= control.parts.keys() & twin[0].parts.keys()
                changed -= {"pixels"}
            events = sorted(after.events - control.events)
            if changed or events or (either and control.events - after.events):
                return "changed", _detail(control, after, changed, events, text=not noise)
        if noise:
            return "undecidable", "The page never runs the same way twice, and nothing that holds still changed."
        return "none", "The page was the same as without this step."

    def _compare_in_time(self, before: Look, after: Look) -> tuple[Effect, str]:
        if self.step.reload:  # which always moves the focus and restarts animations
            if before.lines == after.lines:
                return "none", "The page shows the same text as before the reload."
            return "changed", _detail(before, after, set(), [])
        if changed := _differences(before, after):
            return "changed", _detail(before, after, changed, sorted(after.events))
        return "none", "Nothing moved."


async def _together(*plays: Callable[[], Awaitable[None]]) -> None:
    try:
        async with anyio.create_task_group() as group:
            for play in plays:
                group.start_soon(play)
    except* (Stuck, NeedsRealTime) as raised:
        first = raised.exceptions[0]
    else:
        return
    raise first


async def _aim(visit: Visit, step: Step, run: Run) -> Callable[[], Awaitable[None]] | None:
    """Get ready for a step and name it in `run`. Gives what does it, or None if its target is not there."""
    mouse, keyboard, spot = visit.page.mouse, visit.page.keyboard, None
    if target := step.click or (step.type and (step.into or FIELD)):
        if not (spot := await _find(visit, target)):
            run.action, run.found = f"found nothing to {_wish(step)}", False
            return None
        await visit.ask(mouse.move(spot.x, spot.y))
        if step.type:
            await visit.ask(mouse.click(spot.x, spot.y))
            await visit.ask(keyboard.press("Control+a"))
    name = spot and files.valid_text(spot.name[:100])
    run.action = (
        (step.click and f"clicked {name}")
        or (step.type and f'typed "{step.type}" into {name}')
        or (step.keys and f"pressed {', '.join(step.keys)}")
        or (f"waited {step.wait:g} s" if step.wait else "reloaded the page")
    )

    async def act() -> None:
        if step.click:
            await visit.ask(mouse.down())
            await visit.ask(mouse.up())
        if step.type:
            await visit.ask(keyboard.type(step.type))
        for index, chord in enumerate(step.keys):
            await visit.wait(0.15 if index else 0)
            keys = chord.split("+") if len(chord) > 1 and not chord.endswith("+") else [chord]
            for key in keys:
                await visit.ask(keyboard.down(key))
            await visit.wait(0.1)  # games read which keys are down once a frame
            for key in reversed(keys):
                await visit.ask(keyboard.up(key))
        if step.reload:
            await visit.reload()
        await visit.wait(step.wait or step.watch)

    return act


async def _find(visit: Visit, target: Target) -> Spot | None:
    if target.near:  # a row's buttons may show only under the pointer
        if not (row := await _find(visit, Target(text=(target.near,)))):
            return None
        await visit.ask(visit.page.mouse.move(row.x, row.y))
        await visit.wait(0.4)
    for waited in range(1 if target.near else PATIENCE_SEC + 1):
        await visit.wait(min(waited, 1))
        if spot := await visit.call(Spot | None, "locate", target.model_dump()):
            return spot
        if target.nth > 1 and await visit.call(Spot | None, "locate", target.model_dump() | {"nth": 1}):
            break
    return None


def _wish(step: Step) -> str:
    if step.click:
        return f"click {step.click}"
    if step.type:
        return f'type "{step.type}" into' + (f" {step.into}" if step.into else "")
    return f"press {', '.join(step.keys)}" if step.keys else "wait" if step.wait else "reload the page"


async def _look(visit: Visit) -> Look:
    state, shot = await visit.call(State, "state"), await visit.screenshot()
    parts = state.parts | {"pixels": hashlib.sha256(shot).hexdigest()}
    return Look(parts, state.lines, shot, visit.witness.events.copy(), visit.witness.errors.copy())


def _differences(one: Look, other: Look) -> set[str]:
    return {key for key, _ in one.parts.items() ^ other.parts.items()}


def _detail(before: Look, after: Look, changed: set[str], events: list[str], *, text: bool = True) -> str:
    def quoted(lines: Counter[str]) -> str:
        more = f" and {len(lines) - 4} more lines" * (len(lines) > 4)
        return ", ".join(f'"{line[:80]}"' for line in list(lines)[:4]) + more

    sentences = [f"The page {event}." for event in events[:5]]
    old, new = Counter(before.lines), Counter(after.lines)
    for verb, lines in (("appeared", new - old), ("vanished", old - new)) if text else ():
        sentences += [f"Text {verb}: {quoted(lines)}."] if lines else []
    if not sentences and changed - {"stored"}:
        sentences.append("The picture changed." if "pixels" in changed else "Something on the page changed.")
    if "stored" in changed:
        sentences.append("The stored data changed.")
    return " ".join(sentences)
