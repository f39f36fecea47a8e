"""What the parts of an exploration share: the budget, and the scenes that steps lead to."""

from dataclasses import dataclass, field, replace

from benchreview.grade.web.actions import wish
from benchreview.grade.web.interactions import Outcome
from benchreview.grade.web.log import Log
from benchreview.grade.web.player import Player
from benchreview.grade.web.records import Interaction
from benchreview.grade.web.scenario import ScenarioStep
from benchreview.grade.web.screen import Control, Key, Screen


@dataclass(frozen=True)
class Scene:
    """A state of the page, and the way to it from a fresh page."""

    path: tuple[ScenarioStep, ...]
    screen: Screen
    trail: tuple[str, ...] = ()
    """The path in words, such as ("Two players", "steering")."""
    earlier: frozenset[Key] = frozenset()
    """The controls that were passed on the way."""
    in_use: bool = False
    """A game is in play, or a list has items."""
    items: tuple[str, ...] = ()
    steering: ScenarioStep | None = None
    """The input that was seen to steer the game in play."""

    @property
    def title(self) -> str:
        return f"After {', '.join(self.trail)}" if self.trail else ""

    @property
    def new(self) -> list[Control]:
        return [control for control in self.screen.controls if control.key not in self.earlier]

    def then(self, outcome: Outcome, *words: str) -> "Scene":
        earlier = self.earlier | {control.key for control in self.screen.controls}
        cells = {control.place for control in self.screen.controls if control.is_cell}
        earlier |= {control.key for control in outcome.screen.controls if control.place in cells}  # now filled in
        return replace(self, path=outcome.path, screen=outcome.screen, trail=(*self.trail, *words), earlier=earlier)


@dataclass
class Walk:
    player: Player
    log: Log
    budget: int
    scenes: list[Scene] = field(default_factory=list)
    """Every scene that has been reached."""
    idle: list[tuple[Control, Scene, Interaction]] = field(default_factory=list)
    """Controls that had no effect where they were tried."""

    @property
    def hindrance(self) -> str | None:
        """Why no further step can be tried."""
        spent = self.player.spent >= self.budget
        return self.player.hindrance or (f"the budget of {self.budget} steps was spent" if spent else None)

    async def attempt(self, scene: Scene, step: ScenarioStep) -> Outcome:
        if why := self.hindrance:
            return Outcome(f"did not try to {wish(step)}", "not_reached", f"Not tried, since {why}.", path=scene.path)
        return await self.player.attempt(scene.path, step, scene.items)

    def record(self, scene: Scene, outcome: Outcome, remark: str = "") -> Interaction:
        if scene.items and outcome.shot:
            shown = ", ".join(f'"{item}"' for item in scene.items if outcome.shows(item))
            remark = f"{remark} Items shown: {shown or 'none'}.".strip()
        return self.log.add(outcome, scene.title, remark)

    async def do(self, scene: Scene, step: ScenarioStep) -> Outcome:
        """Attempt a step, and record it."""
        outcome = await self.attempt(scene, step)
        self.record(scene, outcome)
        return outcome

    async def use(
        self, scene: Scene, control: Control, step: ScenarioStep | None = None
    ) -> tuple[Outcome, Interaction | None]:
        """Try a control, by default with a click. There is no row past the budget, or for a button that never shows."""
        step = step or ScenarioStep(click=control.target)
        if self.hindrance:
            return await self.attempt(scene, step), None
        outcome = await self.attempt(scene, step)
        if outcome.missed:
            if control.hit:
                return outcome, self.record(scene, outcome)
            self.log.unreachable.add(control.key)
            return outcome, None
        self.log.tried[control.key] = control
        row = self.record(scene, outcome)
        if outcome.effect == "none":
            self.idle.append((control, scene, row))
        return outcome, row

    def reach(self, scene: Scene) -> Scene:
        self.scenes.append(scene)
        self.log.see(scene.screen.controls, ", ".join(scene.trail))
        return scene


def remark(row: Interaction, sentence: str) -> None:
    row.detail = f"{row.detail} {sentence}".strip()
