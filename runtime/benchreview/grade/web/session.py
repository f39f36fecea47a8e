"""A judge's own play. Each step replays those before it, so the page's time stands still while the judge thinks."""

from dataclasses import dataclass, replace

from benchreview.grade.web.browser import open_browser
from benchreview.grade.web.commands import Command
from benchreview.grade.web.interactions import Outcome
from benchreview.grade.web.observer import Traffic
from benchreview.grade.web.player import Player
from benchreview.grade.web.scenario import ScenarioStep
from benchreview.grade.web.site import Site
from benchreview.grade.web.visit import CaptureContext
from benchreview.sandbox import Backend

MAX_PATH = 30
_GLANCE = ScenarioStep(wait=0.001)


@dataclass
class Session:
    backend: Backend
    site: Site
    stepped: bool
    _path: tuple[ScenarioStep, ...] = ()

    async def play(self, commands: list[Command]) -> list[Outcome]:
        """Stops at a step that cannot be done. Each call has a new browser, so a crash costs only that call."""
        steps = (command for command in commands if isinstance(command, ScenarioStep))
        outcomes: list[Outcome] = []
        async with open_browser(self.backend) as browser:
            await browser.check_selectors([selector for step in steps for selector in step.selectors])
            player = Player(CaptureContext(browser, Traffic(self.site)), self.stepped)
            for command in commands:
                outcome = await self._do(player, command)
                outcomes.append(_blamed(outcome))
                if not outcome.shot or outcome.missed:
                    break
            self.stepped = player.stepped
        return outcomes

    async def _do(self, player: Player, command: Command) -> Outcome:
        if command == "restart":
            self._path = ()
        if not isinstance(command, ScenarioStep):
            if (outcome := await player.attempt(self._path, _GLANCE)).shot:
                action = "looked" if command == "look" else "began again on a fresh page"
                return Outcome(action, "none", shot=outcome.shot, screen=outcome.screen, lines=outcome.lines)
            return outcome
        if len(self._path) >= MAX_PATH:
            return Outcome("did no more", "not_reached", f"One page takes {MAX_PATH} steps. Use restart.")
        if (outcome := await player.attempt(self._path, command)).shot:
            self._path = outcome.path
        return outcome


def _blamed(outcome: Outcome) -> Outcome:
    """Say that a hang or a crash is the page's doing. A stuck page draws nothing, so the picture is its last."""
    if not outcome.stuck:
        return outcome
    blamed = replace(outcome, effect=outcome.stuck.status, detail=f"{outcome.detail} This is the page's own fault.")
    if not (look := outcome.last_look):
        return blamed
    detail = f"{blamed.detail} The picture is its last before that, and the next step goes on from before this one."
    return replace(blamed, detail=detail).showing(look)
