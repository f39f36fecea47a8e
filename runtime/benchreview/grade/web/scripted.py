"""Playing a scenario that a task's author wrote."""

from dataclasses import replace

from benchreview.grade.web.interactions import Outcome
from benchreview.grade.web.log import Log
from benchreview.grade.web.player import Player
from benchreview.grade.web.scenario import Scenario, ScenarioStep, Sequence
from benchreview.grade.web.survey import Survey

_MOST_TELLING_FIRST = ("changed", "undecidable", "none", "not_reached", "not_found")


async def play_scenario(player: Player, log: Log, survey: Survey, scenario: Scenario) -> None:
    log.why_untried = "the scenario does not use it"
    opening = survey.screens[0].controls if survey.screens else []
    log.see(opening, "")
    for number, sequence in enumerate(scenario.root, 1):
        before = opening
        for outcome in await _play(player, log, f"interact-{number}", sequence):
            log.tried |= {control.key: control for control in before if control.place == outcome.place}
            before = outcome.screen.controls


async def _play(player: Player, log: Log, phase: str, sequence: Sequence) -> list[Outcome]:
    taken: tuple[ScenarioStep, ...] = ()
    outcomes: list[Outcome] = []
    failed = None
    for number, step in enumerate(sequence.steps, 1):
        tried = []
        for choice in step.choices:
            tried.append((choice, outcome := await player.attempt(taken, choice)))
            if outcome.changed or outcome.stuck:
                break
        else:
            choice, outcome = min(tried, key=lambda pair: _MOST_TELLING_FIRST.index(pair[1].effect))
        others = "; ".join(other.action for _, other in tried if other is not outcome)
        remark = f"The alternatives did no more: {others}." if others and not outcome.changed else ""
        part = "" if number == len(sequence.steps) else f"-{number}"
        log.add(_after(failed, choice, outcome) if failed else outcome, sequence.name or "", remark, phase, part)
        outcomes.append(outcome)
        if outcome.stuck:
            break
        if not outcome.missed:
            taken += (choice,)
        if choice.is_input and (outcome.missed or outcome.effect == "none"):
            failed = failed or outcome
    return outcomes


def _after(failed: Outcome, step: ScenarioStep, outcome: Outcome) -> Outcome:
    """After a failed step, "no effect" proves nothing. A reload after a failed Add would look like saved state."""
    cause = f"An earlier step {'had no effect' if failed.effect == 'none' else 'could not be done'}: {failed.action}."
    depends = failed.missed or not step.is_input
    if outcome.effect == "not_found" or (outcome.effect == "none" and depends):
        return replace(outcome, effect="not_reached", detail=f"{cause} So this step shows nothing either way.")
    return replace(outcome, detail=f"{outcome.detail} {cause}")
