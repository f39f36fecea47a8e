"""Which controls are tried, what counts as an effect, and scenarios."""

import pytest
import yaml


def test_only_controls_that_a_person_could_click_are_tried(record_page):
    found = record_page("""<style>@keyframes pulse { to { scale: 1.3 } }</style>
    <a href="#end">Anchor</a>
    <button hidden>Hidden</button><button disabled>Disabled</button><button style="opacity: 0">Clear</button>
    <div style="position: relative"><button>Covered</button><div style="position: absolute; inset: 0"></div></div>
    <div style="height: 20px; overflow: hidden"><button style="margin-top: 99px">Clipped</button></div>
    <div role=button style="animation: pulse 1s infinite" onclick="setTimeout(() => this.append('!'), 2000)">Slow</div>
    <form><input name=children hidden></form><div style="height: 2000px"></div>
    <details id=end><summary>Far down</summary>Opened</details>""")
    assert [(row.action, row.effect, row.shot) for row in found.rows] == [
        ('clicked the button "Slow"', "changed", "interact-1.png"),
        ('clicked the section heading "Far down"', "changed", "interact-2.png"),
        ('clicked the link "Anchor"', "changed", "interact-3.png"),
    ]
    assert "Slow!" not in found.rows[1].detail
    assert "scrolled" in found.rows[2].detail


def test_effects_that_change_no_pixel(capture, tmp_path):
    controls = {
        "Window": ("window.open('about:blank')", "opened a new window"),
        "Store": ("localStorage.a = 1", "stored data changed"),
        "Save": ("save.click()", "started a download"),
        "Ask": ("confirm('Sure?')", 'showed the dialog "Sure?"'),
        "Leave": ("location = 'https://away.example.test/'", "tried to go to https://away.example.test/"),
        "Unseen": ("this.dataset.clicked = 1; location.hash = 'nowhere'", "the same as without this step"),
    }
    (tmp_path / "steps.yaml").write_text(yaml.safe_dump([{"steps": [{"click": name}]} for name in controls]))
    page = "".join(f'<button onclick="{code}">{name}</button>' for name, (code, _) in controls.items())

    found = capture(page + '<a id=save download href="data:,text"></a>', "--scenario", "steps.yaml")

    assert found.effects == ["changed"] * 5 + ["none"]
    for row, (_, detail) in zip(found.rows, controls.values(), strict=True):
        assert detail in row.detail


def test_a_scenario(capture, tmp_path):
    scenario = """
    - name: Notes
      steps:
        - {type: Café, into: {selector: "#note"}}
        - first_of: [{click: Absent}, {keys: [control+S]}]
        - reload
        - click: {near: Café, text: remove}
        - keys: ArrowDown
    """
    (tmp_path / "steps.yaml").write_bytes(b"\xef\xbb\xbf" + scenario.replace("\n", "\r\n").encode())
    found = capture(
        """<style>li button { visibility: hidden } li:hover button { visibility: visible }</style>
        <input><input id=note placeholder=Note><ul id=list><li>Tea <button>Remove</button></ul>
        <div style="height: 2000px"></div>
        <script>
          const show = () => list.insertAdjacentHTML("beforeend", `<li>${decodeURI(document.cookie.slice(2))}
            <button onclick="this.parentNode.remove()">Remove</button>`);
          onkeydown = (event) => {
            if (!event.ctrlKey || event.key !== "S") return;
            document.cookie = `n=${encodeURI(note.value)}; expires=${new Date(Date.now() + 864e5).toUTCString()}`;
            show();
          };
          if (document.cookie) show();
        </script>""",
        *("--scenario", "steps.yaml"),
    )
    assert [(row.action, row.effect, row.shot) for row in found.rows] == [
        ('Notes: typed "Café" into the field "Note"', "changed", "interact-1-1.png"),
        ("Notes: pressed Control+S", "changed", "interact-1-2.png"),
        ("Notes: reloaded the page", "none", "interact-1-3.png"),
        ('Notes: clicked the button "Remove" beside "Café"', "changed", "interact-1-4.png"),
        ("Notes: pressed ArrowDown", "none", "interact-1.png"),  # scrolling is not the page's answer to a key
    ]
    assert 'Text vanished: "Café' in found.rows[3].detail


def test_a_step_says_when_it_could_show_nothing(record_page):
    scenario = """
    - steps: [{type: Tea}, {click: Add}, reload, {click: {near: Tea, text: remove}}]
    - steps: [{click: {selector: canvas}}]
    """
    found = record_page(
        """<input><button onclick="missing()">Add</button><button>Other</button>
        <p style="position: relative"><canvas></canvas><b style="position: absolute; inset: 0">Menu</b>""",
        scenario=yaml.safe_load(scenario),
    )
    assert found.effects == ["changed", "none", "not_reached", "not_reached", "not_reached"]
    assert 'An earlier step had no effect: clicked the button "Add"' in found.rows[2].detail
    assert 'canvas is covered by the element "Menu"' in found.rows[4].detail
    assert [item.control for item in found.capture.not_tried] == ['the button "Other"']


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("- steps: [{click: a, wait: 1}]", "exactly one of"),
        ("- steps: [{keys: Up}]", "'Up' is no key"),
        ("- steps: [{hover: a}]", "hover: not a known key"),
        ("- steps: [{wait: 1e9}]", "wait"),
        ("- steps: [", "line 1"),
        ("", "list"),
    ],
)
def test_a_bad_scenario_is_refused(bench, tmp_path, text, complaint):
    (tmp_path / "page.html").write_text("<p>")
    (tmp_path / "steps.yaml").write_text(text)
    said = bench("capture", "page.html", "-o", "out", "--scenario", "steps.yaml", code=2).stderr
    assert "steps.yaml" in said
    assert complaint in said and "not 0" not in said  # a list whose one item is bad is not also called empty


def test_earlier_keys_do_not_scroll_a_game_away_and_a_field_is_found_by_its_label(record_page):
    scenario = "- {name: Play, steps: [{keys: Space}, {wait: 1}]}\n- {name: Find, steps: [{type: milk, into: Search}]}"
    found = record_page(
        """<canvas id=board></canvas><button>Search</button><input placeholder=Search><div style="height: 2000px"></div>
        <script>
          let x = 0;
          onkeydown = (event) => {
            if (event.key === " ") setInterval(() => board.getContext("2d").fillRect(x++, 0, 1, 99), 50);
          };
        </script>""",
        scenario=yaml.safe_load(scenario),
    )
    assert found.effects == ["changed"] * 3
    assert found.rows[2].action == 'Find: typed "milk" into the field "Search"'


def test_a_long_box_below_the_fold_does_not_stand_in_for_the_page(record_page):
    box = '<div style="height: 500px; overflow: auto"><div style="height: 5000px">Table</div></div>'
    found = record_page(f'<body style="margin: 0"><div style="height: 1000px">Top</div>{box}')
    assert (found.capture.status, found.image("shot-full.png").height) == ("ok", 1500)
