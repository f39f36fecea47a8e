"""The exploration reaches a page's main function, and says so where it does not."""

GAME = """<canvas id=board width=400 height=400></canvas>
<script>
  const pen = board.getContext("2d"), turns = { ArrowUp: 0, w: 1 };
  let pieces, paused = false;
  function start(players, tick = 100) {
    pieces = Array.from({ length: players }, (_, n) => ({ x: 9, y: 200 + 50 * n, up: false }));
    const draw = () => {
      pen.clearRect(0, 0, 400, 400);
      for (const piece of pieces) pen.fillRect(piece.x += 4 * !piece.up, piece.y -= 4 * piece.up, 9, 9);
    };
    draw();
    if (tick) setInterval(() => paused || draw(), tick);
  }
  addEventListener("keydown", ({ key }) => pieces?.[turns[key]] && (pieces[turns[key]].up = true));
</script>"""
COVER = "<style>div { position: fixed; inset: 0; background: white }</style>"
LIST = """<form id=form><input id=box placeholder=Task><button>+</button></form><ul id=list></ul>
<style>li b { visibility: hidden; cursor: pointer } li:hover b { visibility: visible }</style>
<button onclick="show('all')">All</button><button onclick="show('open')">Open</button>
<button onclick="this.style.color = 'red'">Finished</button>
<script>
  const items = [];
  let filter = "all";
  function show(which = filter) {
    const row = (item, n) => `<li><input type=checkbox onclick="items[${n}].done = 1" ${item.done ? "checked" : ""}>
      ${item.text} <b onclick="items.splice(0, 1); show()">x</b>`;
    filter = which;
    list.innerHTML = items.map((item, n) => (filter === "open" && item.done ? "" : row(item, n))).join("");
  }
  form.onsubmit = (event) => (event.preventDefault(), items.push({ text: box.value }), (box.value = ""), show());
</script>"""


def test_each_mode_of_a_game_is_started_watched_and_steered(record_page):
    found = record_page(f"""{GAME}{COVER}<button onclick="paused = true">Pause</button>
    <div id=levels><button onclick="levels.remove(); setTimeout(start, 3000, 1)">Easy</button></div>
    <div id=modes><button onclick="levels.remove(); modes.remove(); start(2)">Duel</button>
    <button onclick="modes.remove()">Versus computer</button>
    <button onclick="levels.remove(); modes.remove(); start(1, 0)">Frozen</button></div>""")

    for action in ("waited 0.6 s", "pressed ArrowRight, ArrowUp", "pressed d, w"):
        assert found.row(f'After "Duel": {action}').effect == "changed"
    assert found.row('steering: clicked the button "Pause"').effect == "changed"
    assert found.row('"Versus computer", "Easy", 2.9 s: pressed ArrowRight').effect == "changed"
    assert not [row for row in found.rows if row.action.startswith('After "Versus computer": waited')]
    assert {row.effect for row in found.rows if row.action.startswith('After "Frozen"')} == {"none"}
    assert found.row('After "Duel": pressed ArrowRight').shot in found.capture.in_use


def test_a_restart_that_freezes_a_running_game_is_told_from_one_that_works(record_page):
    found = record_page(f"""{GAME}<button onclick="pieces ? (paused = true) : start(1)">Restart</button>
    <button onclick="start(1)">Again</button><button onclick="pieces || start(1)">Start</button>
    <button onclick="pieces && (paused = true, play.hidden = false)">Menu</button><button id=play hidden>Play</button>""")
    assert found.row('steering: clicked the button "Restart"').detail.endswith("stands still and cannot be steered.")
    assert found.row('steering: clicked the button "Again"').detail.endswith("can be steered after it.")
    assert found.row('clicked the button "Start"').detail.endswith("During play it has no effect.")
    assert found.row('steering: clicked the button "Menu"').detail.endswith("as at a menu.")


ENDS = """<button onclick="start(1); this.remove(); setTimeout(end, 4000)">Start</button><p id=said></p><script>
  const end = () => (paused = true, said.innerText = "Game over. Press R to restart");
</script>"""


def test_each_key_that_a_game_names_is_tried_and_so_is_a_restart(record_page):
    found = record_page(f"""{GAME}{ENDS}<p>P: pause, M: mute</p><script>onkeyup = ({{ key }}) => {{
      if (key === "p") paused = !paused;
      if (key === "r" && said.innerText) (paused = false), (said.innerText = ""), start(1);
    }}</script>""")
    assert found.row("steering: waited 10 s").detail.endswith("seems to be over.")
    assert found.row("10 s: pressed r").detail.endswith("begin a new game. The game can be steered after it.")
    assert found.row("steering: pressed p").detail.endswith("stands still and cannot be steered.")
    assert (found.row("pressed m").effect, found.row("pressed m").detail[-12:]) == ("none", "4 screen(s).")


def test_a_restart_that_only_clears_the_message_is_seen_to_fail(record_page):
    found = record_page(
        f"""{GAME}{ENDS}<script>onkeyup = ({{ key }}) => key === "r" && (said.innerText = "")</script>"""
    )
    assert found.row("10 s: pressed r").detail.endswith("stands still and cannot be steered.")
    assert found.row("10 s: pressed Space").effect == "none"


def test_a_missing_mode_that_only_clears_another_does_not_pass_for_working(record_page):
    found = record_page("""<button onclick="board.innerText = 'Nine cells'">Classic</button>
    <button onclick="board.innerText = ''">Ultimate</button><p id=board></p>""")
    assert found.effects == ["changed", "none", "changed"]
    assert "only to bring back this same screen: see interact-3.png" in found.rows[1].detail
    assert "It only brings back the screen of interact-2.png" in found.rows[2].detail


def test_space_on_the_start_button_does_not_pass_for_steering(record_page):
    found = record_page(f"""{GAME}<button onclick="start(1); delete turns.ArrowUp; delete turns.w">Start</button>""")
    assert found.row('After "Start": pressed Space').effect == "none"
    assert "No game was reached" in found.notes


def test_a_key_that_starts_a_game_does_not_hide_its_dead_buttons(record_page):
    found = record_page(
        f"""{GAME}{COVER}<div id=menu><button onclick="begin()">Solo</button><button onclick="begin()">Duel</button></div>
        <script>onkeyup = ({{ key }}) => key === "Enter" && !pieces && (menu.remove(), start(1))</script>""",
        scenario="keyboard-game",
    )
    assert [(row.action, row.effect) for row in found.rows[:3]] == [
        ('clicked the button "Solo"', "none"),
        ('clicked the button "Duel"', "none"),
        ("pressed Enter", "changed"),
    ]
    assert "no visible control" in found.rows[2].detail
    assert found.row("the key Enter: pressed ArrowRight").effect == "changed"
    assert found.errors == {("ReferenceError: begin is not defined", "interact-1"): 2}


def test_a_mode_that_is_chosen_in_a_list_is_started(record_page):
    page = f"""{GAME}{COVER}<select id=mode><option>Solo<option>Duel</select>
    <button onclick="start(mode.selectedIndex + 1); this.remove()">Go</button>
    <div onclick="this.remove(); pen.fillRect(0, 0, 9, 9)">Enter</div>"""
    found = record_page(page, budget=18)
    assert found.row('After "Enter": waited').effect == "not_reached"  # the board is there, and waits for Go
    assert "D and W had no effect" in found.row('After "Enter", "Go": pressed ArrowRight').detail
    assert found.row('"Duel", "Go": pressed d, w').effect == "changed"


def test_a_game_that_asks_for_a_name_is_steered(record_page):
    found = record_page(f"""{GAME}{COVER}<div id=menu><input id=who>
    <button onclick="who.value && (menu.remove(), start(1))">Go</button></div>""")
    assert (found.row("typing, sending: pressed ArrowRight").effect, found.notes) == ("changed", "")


def test_a_match_is_steered_once_keys_have_made_both_players_ready(record_page):
    found = record_page(f"""{GAME}<p id=lobby>Ready:</p><script>
      const ready = new Set();
      onkeyup = ({{ key }}) => {{
        if (!(key in turns) || ready.has(key)) return;
        lobby.append(` ${{key}}`);
        if (ready.add(key).size === 2) setTimeout(start, 2000, 2);
      }};
    </script>""")
    steered = [row for row in found.rows if "those keys, 2.9 s: pressed" in row.action]
    assert [(row.effect, row.detail) for row in steered] == [("changed", "The picture changed.")] * 2
    assert found.capture.in_use == [steered[0].shot]


def test_a_menu_that_is_drawn_on_the_canvas_is_clicked(record_page):
    page = f"""{GAME}<script>
      pen.fillText("Duel", 20, 50);
      pen.fillText("Solo", 20, 90);
      board.onclick = ({{ offsetX, offsetY }}) => !pieces && offsetX < 50 && Math.abs(offsetY - 45) < 9 && start(2);
    </script>"""
    found = record_page(page, budget=6)
    assert found.rows[0].action == 'clicked the text "Duel" on the canvas'
    assert found.row('After "Duel": pressed d, w').effect == "changed"
    assert found.row('clicked the text "Solo"').effect == "none"


def test_a_game_is_started_through_its_cover_and_steered_by_mouse(record_page):
    found = record_page(
        f"""{GAME}{COVER}<div id=cover>Click to start</div><script>
          onmousedown = () => pieces || (cover.remove(), start(1), delete turns.ArrowUp, delete turns.w);
          board.onmousemove = ({{ offsetY }}) => (pieces[0].y = offsetY);
        </script>"""
    )
    assert found.row("canvas: pressed ArrowRight").effect == "none"
    moved = found.row("canvas: moved the mouse to the canvas")
    assert (moved.effect, found.capture.in_use, found.notes) == ("changed", [moved.shot], "")


def test_a_canvas_that_is_no_game_is_clicked_and_what_cannot_be_tried_is_listed(record_page):
    found = record_page("""<canvas onclick="this.getContext('2d').fillRect(0, 0, 9, 9)" onmousemove="void 0"></canvas>
    <p draggable=true>Card</p><button style="all: unset" title=Delete><i></i></button>""")
    assert [(row.action.partition(" at ")[0], row.effect) for row in found.rows] == [
        ("moved the mouse to the canvas", "none"),
        ("clicked the canvas", "changed"),
    ]
    assert [(item.control, item.why[:14]) for item in found.capture.not_tried] == [
        ('the button "Delete"', "it has no size"),
        ('dragging the element "Card"', "no place to dr"),
    ]


def test_cards_are_dragged_to_another_column(record_page):
    found = record_page("""<body ondragover="return false" ondragstart="held = event.target">
    <style>p:hover { color: red }</style><script>setInterval(() => {}, 100)</script>
    <section ondrop="this.apend(held)">Open<p draggable=true>Wash</section>
    <section ondrop="this.append(held); this.before('Moved')">Done<p draggable=true>Cook</section>""")
    assert [(row.action, row.effect) for row in found.rows[:2]] == [
        ('dragged the element "Wash" onto the element "Done Cook"', "changed"),
        ('dragged the element "Cook" onto the element "Open Wash"', "none"),
    ]
    assert "Moved" in found.rows[0].detail
    assert "apend is not a function" in found.rows[1].detail


def test_a_calculator_works_out_a_sum(record_page):
    keys = "".join(f"<button onclick='sum.append(this.innerText)'>{key}</button>" for key in "78+")
    found = record_page(f'<p id=sum></p>{keys}<button onclick="sum.innerText = eval(sum.innerText)">=</button>')
    assert found.effects == ["changed"] * 4
    assert 'Text appeared: "15"' in found.row('After "7", "+", "8": clicked the button "="').detail


def test_forms_that_look_alike_are_each_filled_in_before_their_button_is_clicked(record_page):
    found = record_page(
        """<p><input type=number><button onclick="this.after(this.previousSibling.value)">Go</button>""" * 3
    )
    assert [(row.action, row.effect) for row in found.rows if "Go" in row.action] == [
        ('After typing: clicked the button "Go"', "changed")
    ] * 3


def test_a_list_is_tried_with_several_items_and_its_filters(record_page):
    found = record_page(LIST)

    def left(action):
        return found.row(action).detail.partition("Items shown: ")[2].partition(".")[0]

    assert left("three items: reloaded") == "none"
    assert left('"x" beside "Walk the dog"') == '"Walk the dog", "Call the bank"'  # it deletes the wrong one
    assert left('clicked the button "Open"') == '"Buy milk", "Call the bank"'
    assert left('clicked the button "Finished"') == '"Buy milk", "Walk the dog", "Call the bank"'
    assert found.row('"Open": clicked the button "All"').effect == "changed"


def test_an_item_is_edited_in_a_dialog_that_covers_the_form(record_page):
    found = record_page("""<form onsubmit="add(); return false"><input id=box placeholder=Task></form><ul id=list></ul>
    <dialog id=editor><form method=dialog onsubmit="held.data = this[0].value"><input placeholder=Task></form></dialog>
    <script>const add = () => list.insertAdjacentHTML("beforeend",
      `<li>${box.value}<button onclick="held = this.previousSibling; editor.showModal()">Edit</button>`)</script>""")
    assert found.row('"Edit", typing: pressed Enter').detail.endswith('Items shown: "Buy milk", "Call the bank".')


def test_a_required_list_is_set_and_an_editor_is_sent_with_its_button(record_page):
    found = record_page(
        """<form onsubmit="add(); return false"><input id=box placeholder=Task>
        <select required><option value="">Kind<option>Home</select><button>Add</button></form><ul id=list></ul>
        <dialog id=editor><input id=words><button onclick="held.data = words.value; editor.close()">Save</button></dialog>
        <script>const add = () => list.insertAdjacentHTML("beforeend",
          `<li>${box.value}<button onclick="held = this.previousSibling; editor.showModal()">Edit</button>`)</script>""",
        budget=10,
    )
    saved = found.row('"Edit", typing: clicked the button "Save"')
    assert saved.detail.endswith('Items shown: "Buy milk", "Call the bank".')


def test_a_form_that_only_empties_its_field_does_not_pass_for_adding(record_page):
    found = record_page("""<input id=box><button onclick="box.value = ''">Add</button>""")
    assert found.row("Add").detail.endswith("No text appeared outside the fields, not even what was typed.")


def test_what_needs_an_item_is_not_reached_if_none_can_be_added(capture):
    found = capture("<input><button>Add</button>", "--scenario", "todo-list")
    assert found.effects == ["changed", "none", "none", *["not_reached"] * 3]
    assert found.row("reload").detail == "Not tried, since no item could be added."


def test_each_button_of_a_form_is_followed_and_an_idle_one_is_tried_again_further_in(record_page):
    found = record_page("""<button onclick="window.begun && this.after('Hinted')">Hint</button>
    <input type=number><button onclick="this.after('Saved')">Save</button>
    <button onclick="next.hidden = false">Start</button>
    <button id=next hidden onclick="this.after('Begun'); window.begun = true">Next</button>""")
    assert found.row('clicked the button "Next"').effect == "changed"
    assert found.row('"Next": clicked the button "Hint"').effect == "changed"


def test_a_card_is_seen_to_turn_although_no_two_runs_give_the_same_picture(record_page):
    found = record_page("""<p id=noise></p><script>noise.innerText = new File([], "").lastModified</script>
    <button onclick="this.style.transform = 'rotateY(180deg)'">Card</button>""")
    assert found.effects == ["changed"]


def test_a_slider_is_moved(record_page):
    assert record_page("<input type=range>").effects == ["changed"]


def test_a_move_is_made_on_the_board_of_each_mode(record_page):
    modes = "".join(f"""<button onclick="menu.remove(); board.hidden = false">{mode}</button>""" for mode in "ABC")
    cells = """<p style="height: 20px" onclick="this.innerText = 'X'"></p>""" * 2
    page = f"<div id=menu>{modes}</div><div id=board hidden>{cells}</div>"
    found = record_page(page, scenario="keyboard-game", budget=14)
    assert found.row('After "C": clicked an unlabelled element').effect == "changed"


def test_a_large_board_does_not_hide_the_button_after_it(record_page):
    found = record_page("<button>o</button>" * 310 + "<button>Hint</button>", budget=2)
    assert found.rows[1].action == 'clicked the button "Hint"'


def test_controls_past_the_budget_are_listed(capture):
    buttons = "".join(f'<button onclick="this.remove()">{name}</button>' for name in "ABC")
    found = capture(buttons + '<a href="https://away.example.test/">Away</a>', "--budget", 2)
    assert found.effects == ["changed"] * 2
    assert [(item.control, item.why) for item in found.capture.not_tried] == [
        ('the button "C"', "the budget of 2 steps was spent"),
        ('the link "Away"', "it leads to another site"),
    ]
