"""Filling in a form or a sum, and trying the list that a form adds to."""

from dataclasses import replace

from benchreview.grade.web.games import Games
from benchreview.grade.web.interactions import Outcome
from benchreview.grade.web.scenario import ScenarioStep, Target
from benchreview.grade.web.screen import Control
from benchreview.grade.web.walk import Scene, Walk, remark

ITEMS = ("Buy milk", "Walk the dog", "Call the bank")
CHOSEN = ITEMS[1]
"""The middle one, which shows a control that acts on the wrong item."""
SUM = ('"7"', '"+"', '"8"', '"="')
MAX_FIELDS, MAX_BUTTONS, MAX_ROW_CONTROLS = 5, 3, 5
_BY_TYPE = {
    "email": "name@example.com",
    "number": "3",
    "password": "Example-1234",
    "tel": "5550100",
    "url": "https://example.com",
}


def typing(field: Control, text: str) -> ScenarioStep:
    return ScenarioStep(type=_BY_TYPE.get(field.type, text), into=field.target)


async def fill(walk: Walk, scene: Scene, form: str | None, games: Games | None) -> tuple[list[Scene], bool]:
    """Type into a form and send it. Returns the scenes after that, and whether the text became an item of a list.

    With `games`, a game that the form starts is played, as after a player's name.
    """
    fields = [item for item in scene.screen.controls if item.kind == "field" and item.form == form][:MAX_FIELDS]
    typed = scene
    for field in fields:
        step = typing(field, ITEMS[0] if field is fields[0] else "Example")
        if not (outcome := (await walk.use(typed, field, step))[0]).place:
            return [], False
        typed = typed.then(outcome)
    options = [item for item in typed.screen.controls if item.kind == "button" and item.form == form]
    for option in {item.place.rpartition("/")[0]: item for item in options[::-1]}.values():  # the first of each list
        typed = typed.then((await walk.use(typed, option))[0])
    typed = replace(typed, trail=(*scene.trail, "typing"))
    buttons = _buttons(typed, fields[0])[:MAX_BUTTONS]
    tried = [await walk.use(typed, button) for button in buttons]
    entered = await walk.attempt(typed, ScenarioStep(keys=("Enter",)))
    sent = [(one, row) for one, row in (*tried, (entered, walk.record(typed, entered))) if row and one.changed]
    for one, row in sent:  # a form that drops its text still changes the picture, by emptying its field
        if one.lines == outcome.lines and not one.shows(ITEMS[0]):
            remark(row, "No text appeared outside the fields, not even what was typed.")
    added = next((one for one, _ in sent if one.shows(ITEMS[0]) and not outcome.shows(ITEMS[0])), None)
    if added and (filled := await _add_more(walk, scene, added, fields[0])):
        return [filled], True
    if games:
        return [await games.follow(typed, one, row, "sending") for one, row in sent], False
    return [typed.then(one, "sending") for one, _ in sent], False


def _buttons(scene: Scene, field: Control) -> list[Control]:
    """Those that follow a field in its form."""
    places = [item.place for item in scene.screen.controls]
    first = places.index(field.place) if field.place in places else 0
    buttons = [item for item in scene.screen.controls[first:] if item.kind == "button" and item.is_in(field.form)]
    return [item for item in buttons if item.type != "range" and not item.name.startswith("the option")]


async def _add_more(walk: Walk, scene: Scene, added: Outcome, field: Control) -> Scene | None:
    """Repeat what added the first item, from the control that opened the form if the form has closed."""
    is_open = any(item.place == field.place for item in added.screen.controls)
    opener = [step for step in scene.path if step.click][-1:] if not is_open else []
    once = [*opener, *added.path[len(scene.path) :]]
    more: list[ScenarioStep] = []
    for item in ITEMS[1:]:
        more += [step.model_copy(update={"type": item}) if step.type == ITEMS[0] else step for step in once]
    before = replace(scene, path=(*added.path, *more[:-1]), trail=(*scene.trail, "two items and typing"), items=ITEMS)
    outcome = await walk.attempt(before, more[-1])
    if outcome.effect == "not_found" or (outcome.shot and outcome.effect == "not_reached"):
        return None  # the form does not come back, as after a greeting or a sign-in
    row = walk.record(before, outcome)
    if sum(map(outcome.shows, ITEMS)) < 2:
        return None
    walk.log.show_in_use(row)
    return replace(before.then(outcome), trail=("three items",), in_use=True)


async def enter_word(walk: Walk, scene: Scene, field: Control) -> None:
    """Type into a search or an editor. If Enter does not send it, try the buttons of its form."""
    outcome, _ = await walk.use(scene, field, typing(field, "milk"))
    if not outcome.changed:
        return
    typed = scene.then(outcome, "typing")
    entered = await walk.do(typed, ScenarioStep(keys=("Enter",)))
    has_searched = not outcome.shows(ITEMS[-1])
    if entered.lines == outcome.lines and not has_searched:
        for button in [item for item in _buttons(typed, field) if not item.row][:MAX_BUTTONS]:
            await walk.use(typed, button)


async def try_list(walk: Walk, filled: Scene) -> Scene:
    """Use one item's controls, and reload. Gives the best scene for trying filters."""
    await walk.do(filled, ScenarioStep(reload=True))
    own = [item for item in filled.screen.controls if item.row == CHOSEN and item.kind in ("check", "button")]
    marked = None
    for control in sorted(own, key=lambda item: item.kind != "check")[:MAX_ROW_CONTROLS]:
        outcome, row = await walk.use(filled, control)
        if row and not marked and _marks(filled, outcome, is_check=control.kind == "check"):
            marked = filled.then(outcome, f'marking "{CHOSEN}"')
            walk.log.show_in_use(row)
        elif outcome.changed and (editor := _editor(filled, outcome)):
            await enter_word(walk, filled.then(outcome, control.label), editor)
    if not marked and not any(item.kind == "check" or CHOSEN in item.name for item in own):
        outcome = await walk.do(filled, ScenarioStep(click=Target(text=(CHOSEN,))))
        if _marks(filled, outcome, is_check=False):
            marked = filled.then(outcome, f'marking "{CHOSEN}"')
    if marked:
        await walk.do(marked, ScenarioStep(reload=True))
    return marked or filled


def _editor(filled: Scene, outcome: Outcome) -> Control | None:
    """The field that a step opened. In a dialog, it may cover a field of the same name."""
    before = [item for item in filled.screen.controls if item.kind == "field"]
    after = [item for item in outcome.screen.controls if item.kind == "field"]
    may_have_moved = len(after) <= len(before) and not outcome.shows(CHOSEN)  # as when a row above it is deleted
    places = {item.place for item in before}
    return None if may_have_moved else next((item for item in after if item.place not in places), None)


def _marks(filled: Scene, outcome: Outcome, *, is_check: bool) -> bool:
    """It changed the item, and neither took it away nor opened it for editing."""
    kept = outcome.shows(CHOSEN) and not _editor(filled, outcome) and "dialog" not in outcome.detail
    return outcome.changed and (is_check or kept)


async def try_sum(walk: Walk, scene: Scene) -> None:
    """Work out a sum, if the screen has a calculator's keys. One key at a time would show "=" as dead."""
    keys = {control.label: control for control in scene.screen.controls if control.kind == "button"}
    if not all(label in keys for label in SUM):
        return
    for label in SUM:
        outcome, row = await walk.use(scene, keys[label])
        if not row or not outcome.place:
            return
        scene = walk.reach(scene.then(outcome, label))
    walk.log.show_in_use(walk.log.rows[-1])


def report_no_list(walk: Walk) -> None:
    why = walk.hindrance or "no item could be added"
    for wish in ("mark or delete an item", "filter the items", "keep items over a reload"):
        walk.log.add(Outcome(f"did not try to {wish}", "not_reached", f"Not tried, since {why}."))
