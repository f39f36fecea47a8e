"""Watching and steering a game, and starting one that no control starts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from benchreview.grade.web.interactions import Outcome
from benchreview.grade.web.keys import STEERING_KEYS, advertised
from benchreview.grade.web.records import Interaction
from benchreview.grade.web.scenario import GameKeys, Point, ScenarioStep, Target
from benchreview.grade.web.screen import Screen
from benchreview.grade.web.walk import Scene, Walk, remark

QUICK_SEC = 0.3
"""Between the inputs to a game: a snake meets the wall within a second."""
WATCH = ScenarioStep(wait=0.6)
# Whichever way a piece is heading, one key of each pair turns it.
ARROWS, LETTERS = (ScenarioStep(keys=keys, watch=QUICK_SEC) for keys in (("ArrowRight", "ArrowUp"), ("d", "w")))
COUNTDOWNS_SEC = (2.9, 3.9)
TICK = ScenarioStep(wait=1.1)
"""Long enough to see a countdown tick."""
READY = "those keys"
ENDING_SEC = 10
MAX_CANVAS_TEXTS, MAX_RESTARTS = 6, 3


@dataclass
class Games:
    walk: Walk
    played: list[Scene] = field(default_factory=list)
    """The games that could be steered, each as it began."""
    stalled: dict[tuple[ScenarioStep, ...], list[Interaction]] = field(default_factory=dict)
    """The rows of each game that could not be steered, by the steps that started and watched it."""
    with_letters: Scene | None = None
    """The first of those that D or W steers, such as one for two players."""
    way_in: tuple[ScenarioStep, str] | None = None
    """The key or canvas click that started a game when no control did, and its name."""

    async def follow(self, before: Scene, outcome: Outcome, row: Interaction, word: str) -> Scene:
        """The scene that an input led to, after playing it if it is a game."""
        scene = before.then(outcome, word)
        passed = (at.screen for at in self.walk.scenes if at.path == before.path[: len(at.path)])
        if scene.screen.controls and scene.screen != before.screen and scene.screen in passed:
            return scene  # the way back
        watched = await self.walk.attempt(scene, WATCH)
        later = before.then(watched, word) if watched.shot else scene
        came_or_went = before.screen.places ^ later.screen.places
        came_or_went -= {item.place for item in before.screen.controls if item.is_cell}
        if not (outcome.redrew or came_or_went or (watched.changed and await self._is_still(before))):
            return later  # such as a setting, or a move on a board
        may_be_menu = later.new and not (outcome.redrew and later.screen.canvas)
        return await self.play(scene, watched, row if may_be_menu else None) or later

    async def _is_still(self, scene: Scene) -> bool:
        return not (await self.walk.attempt(scene, WATCH)).changed

    async def play(self, scene: Scene, watched: Outcome, menu: Interaction | None = None) -> Scene | None:
        """Steer the game, and return its scene if that works. If the screen may be a menu, `menu` is its row."""
        walk, first_row = self.walk, len(self.walk.log.rows)
        arrows = await walk.attempt(scene, ARROWS)
        is_idle_menu = menu and not scene.screen.canvas and arrows.effect == "none"
        letters = arrows if is_idle_menu else await walk.attempt(scene, LETTERS)
        steered = next((outcome for outcome in (arrows, letters) if outcome.changed), None)
        others = [letters] if letters.changed else []
        if arrows.effect == letters.effect == "none":
            if not watched.screen.at_rest and (late := await self._after_a_countdown(scene)):
                return await self.play(late, await walk.attempt(late, WATCH))
            if menu and not watched.changed and not watched.shows("space"):
                remark(menu, "Nothing moves on this screen, and the arrow keys do nothing on it.")
                return None
            for step, word in _other_inputs(scene.screen):
                others.append(outcome := await walk.attempt(scene, step))
                if outcome.changed and step.move:  # on a still screen, it may only light up a menu's entry
                    steered = outcome if watched.changed else None
                elif outcome.changed:  # it may start the game, pause it, or be its only input
                    begun = scene.then(outcome, word)
                    goes_on = await walk.attempt(begun, WATCH)
                    if (await walk.attempt(begun, ARROWS)).changed:
                        walk.record(scene, outcome)
                        return await self.play(begun, goes_on)
                    if goes_on.changed:
                        steered = outcome
                        break
        shown = walk.record(scene, watched)
        for outcome in (arrows, *others):
            row = walk.record(scene, outcome)
            shown = row if outcome is steered else shown
            if outcome is arrows and letters is not arrows and letters.effect == "none":
                remark(row, "D and W had no effect.")
        if not steered and arrows.effect != "undecidable":
            self.stalled[watched.path] = walk.log.rows[first_row:]
            return None
        keys = [outcome for outcome in (arrows, letters) if outcome.changed and outcome.lines != watched.lines]
        may_be_lobby = keys and not watched.changed and READY not in scene.trail
        if may_be_lobby and (match := await self._leave_lobby(scene, keys)):
            return match
        walk.log.show_in_use(shown)
        steering = steered.path[len(scene.path)] if steered else None
        self.played.append(scene := replace(scene, in_use=True, steering=steering))
        if letters.changed:
            self.with_letters = self.with_letters or scene
        if steered:  # where a control such as Pause has a reason to act
            moved = walk.reach(scene.then(steered, "steering"))
            if not watched.changed:  # it may wait for the first key
                await walk.do(moved, WATCH)
        return scene

    async def check_on(self, scene: Scene, outcome: Outcome, row: Interaction) -> None:
        """Say whether the game goes on after an input during play. Pausing, restarting and freezing all "change" it."""
        if not scene.steering:
            return
        after = scene.then(outcome)
        steered = await self.walk.attempt(after, scene.steering)
        if steered.changed:
            remark(row, "The game can be steered after it.")
        elif steered.effect == "none" and (await self.walk.attempt(after, TICK)).effect == "none":
            remark(row, "After it, the game stands still and cannot be steered.")
            if after.screen.places - scene.screen.places:
                remark(row, "It may be waiting for one of the controls that appeared, as at a menu.")

    async def _leave_lobby(self, lobby: Scene, keys: list[Outcome]) -> Scene | None:
        """Keys that change a still screen's text may only make a player ready. Play what runs once all are pressed."""
        pressed = await self.walk.attempt(lobby.then(keys[0]), LETTERS) if len(keys) > 1 else keys[0]
        ready = lobby.then(pressed, READY)
        watched = await self.walk.attempt(ready, WATCH)
        runs = watched.changed
        if not runs and not watched.screen.at_rest:
            runs = (await self.walk.attempt(ready, ScenarioStep(wait=COUNTDOWNS_SEC[-1]))).changed
        return await self.play(ready, watched) if runs else None

    async def _after_a_countdown(self, scene: Scene) -> Scene | None:
        if scene.path and scene.path[-1].wait in COUNTDOWNS_SEC:
            return None
        for seconds in COUNTDOWNS_SEC:
            path = (*scene.path, ScenarioStep(wait=seconds))
            late = replace(scene, path=path, trail=(*scene.trail, f"{seconds:g} s"))
            if (await self.walk.attempt(late, ARROWS)).changed:
                return late
        return None

    async def start_without_controls(self, opening: Scene) -> list[Scene]:
        """Click the canvas, see whether the game runs by itself, and then press keys. Gives the scenes reached."""
        walk, loaded = self.walk, replace(opening, trail=("loading",))
        watched, idle = await walk.attempt(opening, WATCH), list[Outcome]()
        scenes = await self._try_ways(opening, _clicks(opening), idle)
        idle_clicks = list(idle)
        if not self.played and not (await walk.attempt(opening, ARROWS)).changed:
            scenes += await self._try_ways(opening, _keys(watched), idle)
        if not self.played:
            scenes += filter(None, [await self.play(loaded, watched)])
        # Where something else started the game, a click that did not may show a dead entry of a menu.
        if self.played:
            idle = idle_clicks if self.way_in else []
        for outcome in idle:
            walk.record(opening, outcome, "This was a guess at how to start.")
        return scenes

    async def _try_ways(self, opening: Scene, ways: list[tuple[ScenarioStep, str]], idle: list[Outcome]) -> list[Scene]:
        walk, scenes, pictures = self.walk, [], set[bytes | None]()
        for step, word in ways:
            is_mode = isinstance(step.click, Point) or "".join(step.keys).isdigit()
            if walk.hindrance or (self.played and not is_mode):
                continue
            if (outcome := await walk.attempt(opening, step)).effect not in ("changed", "undecidable"):
                idle.append(outcome)
            elif outcome.shot not in pictures:
                pictures.add(outcome.shot)
                why = "Keys were tried since no visible control had started a game." if step.keys else ""
                scenes.append(await self.follow(opening, outcome, walk.record(opening, outcome, why), word))
                self.way_in = self.way_in or ((step, word) if scenes[-1].in_use else None)
        return scenes

    def excuse_unstarted(self, untried: list[Scene]) -> None:
        """A board that stands still before its Start button is clicked is not frozen."""
        for path, rows in self.stalled.items():
            if start := next((at for at in self.played if at.path[: len(path)] == path), None):
                why = f"The game had not begun yet. It begins after {', '.join(start.trail)}."
            elif any(at.path == path for at in untried):
                why = "The game may not have begun, since this screen has controls that were not tried."
            else:
                continue
            for row in (row for row in rows if row.effect == "none"):
                row.effect, row.detail = "not_reached", why

    def under_way(self, game: Scene) -> Scene:
        """The game once it has been steered."""
        return next((at for at in self.walk.scenes if at.trail == (*game.trail, "steering")), game)

    async def ending(self) -> Scene | None:
        """Leave the first game to itself, to see how it ends and whether another can begin."""
        if not self.played or self.walk.hindrance or not self.walk.player.stepped:
            return None
        game = self.under_way(self.played[0])
        outcome = await self.walk.attempt(game, ScenarioStep(wait=ENDING_SEC))
        row = self.walk.record(game, outcome)
        ended = game.then(outcome, f"{ENDING_SEC} s")
        if outcome.shot and ended.steering and (await self.walk.attempt(ended, ended.steering)).effect == "none":
            remark(row, "The game can no longer be steered, so it seems to be over.")
            await self._restart(game, ended, outcome.lines)
        return ended

    async def _restart(self, game: Scene, ended: Scene, text: list[str]) -> None:
        """Record the first input that begins a new game or, if none does, each that was tried."""
        assert ended.steering
        walk, tried = self.walk, []
        for step in _ways_to_restart(game, ended, text):
            outcome = await walk.attempt(ended, step)
            if outcome.changed and (await walk.attempt(ended.then(outcome), ended.steering)).changed:
                tried = [outcome]
                break
            tried.append(outcome)
        for outcome in tried:
            row = walk.record(ended, outcome, "This was tried as a way to begin a new game.")
            if outcome.changed:
                await self.check_on(ended, outcome, row)
        used = {outcome.place for outcome in tried} - game.screen.places  # the others have work to do during play too
        walk.log.tried |= {control.key: control for control in ended.screen.controls if control.place in used}


def _ways_to_restart(game: Scene, ended: Scene, text: list[str]) -> list[ScenarioStep]:
    """The buttons, first those that came with the end. Then the keys that the page names, and the usual inputs."""
    buttons = [control for control in ended.screen.controls if control.kind == "button" and control.hit]
    buttons.sort(key=lambda control: control.place in game.screen.places)
    named = [key for key in advertised(text) if key not in STEERING_KEYS]
    ways = [ScenarioStep(click=button.target, watch=QUICK_SEC) for button in buttons[:MAX_RESTARTS]]
    ways += map(press, dict.fromkeys([*named[:MAX_RESTARTS], "Space", "Enter"]))
    if (mouse := ended.screen.mouse) and mouse.clicks:
        ways.append(ScenarioStep(click=mouse.target, watch=QUICK_SEC))
    return ways


def press(key: str) -> GameKeys:
    return GameKeys(keys=(key,), watch=QUICK_SEC)


def _other_inputs(screen: Screen) -> Iterator[tuple[ScenarioStep, str]]:
    """For a game that ignores the arrow keys, each with its name. The mouse is used only if the page listens for it."""
    if screen.mouse and screen.mouse.moves:
        yield ScenarioStep(move=screen.mouse.target, watch=QUICK_SEC), "moving the mouse"
    yield press("Space"), "the key Space"
    if screen.mouse and screen.mouse.clicks:
        yield ScenarioStep(click=screen.mouse.target, watch=QUICK_SEC), "a click on the canvas"


def _clicks(opening: Scene) -> list[tuple[ScenarioStep, str]]:
    """On each text that a canvas shows, which may be a menu, and on the canvas itself."""
    ways: list[tuple[Target, str]] = []
    for text in list({text.words: text for text in opening.screen.texts}.values())[:MAX_CANVAS_TEXTS]:
        label = f'"{text.words[:60]}"'
        ways.append((Point(x=text.x, y=text.y, name=f"the text {label} on the canvas"), label))
    if opening.screen.canvas:
        mouse = opening.screen.mouse
        ways.append((mouse.target if mouse and mouse.covered else Target(selector="canvas"), "a click on the canvas"))
    return [(ScenarioStep(click=target, watch=QUICK_SEC), word) for target, word in ways]


def _keys(seen: Outcome) -> list[tuple[ScenarioStep, str]]:
    """Those that the page names, as in "Press S" or "2. Duel", and then the usual ones."""
    numbered = [line[0] for line in seen.lines if re.match(r"[1-4][.):]? ", line)]
    named = [key for key in [*advertised(seen.lines), *numbered] if not key.startswith("Arrow")]
    keys = dict.fromkeys([*named[:4], "Enter", "Space", "1"])
    return [(ScenarioStep(keys=(key,), watch=QUICK_SEC), f"the key {key}") for key in keys]
