"""A judge plays the page."""

import base64
import json

import pytest

from benchreview.grade.web.commands import parse
from benchreview.grade.web.scenario import ScenarioStep, Target
from support.model_server import MODELS, Use, submit, turns
from support.tasks import make_task, prints

RUBRIC = {"criteria": [{"name": "works", "description": "Works?", "guidance": "Play.", "blocker": 1, "weight": 1}]}
PAGE = f"""<p id=said>Locked</p><input id=word placeholder=Word><!-- {"long " * 4000} -->
<button onclick="if (word.value === 'open up') said.textContent = 'Opened at ' + Math.round(performance.now())">Go</button>
<script>onkeydown = (event) => void (event.key === "F2" && said.append(" and steered")) // the last line</script>"""


def verdict(*evidence):
    return {
        "summary": "Played.",
        "checks": {"works": {"outcome": "pass", "explanation": "Seen.", "evidence": evidence}},
    }


@pytest.mark.container
def test_a_model_and_a_script_each_play_their_own_page_and_cite_it(bench, model_server, tmp_path):
    solve = f"cat >/app/door.html <<'END'\n{PAGE}\nEND"
    web = {"artifact": "door.html", "budget": 1}
    task = make_task(tmp_path / "t", solve=solve, test=None, rubric=RUBRIC, web=web)
    (task / "task.md").write_text((task / "task.md").read_text().replace("answer.txt", "door.html"))
    cited = {"path": "browse/step-3.png"}, {"path": "browse/steps.json", "quote": "and steered"}
    server = model_server(
        turns(
            Use("browse", {"command": 'type "open up" into Word; click Go'}),
            Use("browse", {"command": "keys F2; click Absent; look"}),
            Use("browse", {"command": "click css=p:no-such"}),
            submit(verdict({"path": "browse/step-9.png"})),
            submit(verdict(*cited, {"output": "Opened at 800"})),
        )
    )
    script = "browse look >&2; test -s browse/step-1.png || exit 1; browse dance; test $? = 2 || exit 1"
    judge = bench.script(prints(verdict({"path": "browse/steps.json", "quote": '"action": "looked"'}), script))

    trial = bench.trial(task, "--reviewer-model", MODELS["anthropic"], "--judge", judge, env=server.env)

    assert (trial["status"], trial["review_errors"]) == ("passed", [])
    folders = {
        json.loads(path.read_text())["role"]: path.parent for path in trial["dir"].glob("reviews/*/review_*.json")
    }
    steps = json.loads((folders["reviewer"] / "browse/steps.json").read_text())
    assert [step["effect"] for step in steps] == ["changed", "changed", "changed", "not_found"]
    assert "Opened at 800 and steered" in steps[2]["detail"]  # no time passed between the calls
    assert (
        base64.b64encode((folders["reviewer"] / "browse/step-2.png").read_bytes()).decode() in server.requests[1].text
    )
    assert "not a valid CSS selector" in server.requests[3].text
    assert "browse/step-9.png does not exist" in server.requests[4].text
    seen = (folders["judge"] / "runtime/trajectory.json").read_text()
    assert "Its text: Locked" in seen
    assert "dance is no step" in seen
    assert "web/door.html]" in server.requests[0].text
    assert "// the last line" in server.requests[0].text


@pytest.mark.container
def test_a_judge_opens_with_the_page_in_use_and_is_shown_a_hang_as_the_pages_fault(bench, model_server, tmp_path):
    page = "<button onclick=\"this.after('Used')\">Go</button><button onclick='for (;;);'>Spin</button>"
    solve = f"cat >/app/index.html <<'END'\n{page}\nEND"
    task = make_task(tmp_path / "t", solve=solve, test=None, rubric=RUBRIC, web={"budget": 1})
    done = submit(verdict({"path": "web/interact-1.png"}))
    plays = turns(Use("browse", {"command": "click Go; click Spin; look"}), done)
    server = model_server(lambda request: plays(request) if request.api == "anthropic" else done)
    judges = "--judge", f"builtin={MODELS['chat']}", "--judge", "builtin=mock/m", "--allow-model", "mock/m"
    env = server.env | {"MOCK_BASE_URL": f"{server.url}/v1", "MOCK_API_KEY": "any", "MOCK_API": "responses"}
    bench.find_hangs_sooner()

    trial = bench.trial(task, "--reviewer-model", MODELS["anthropic"], *judges, env=env)

    in_use = base64.b64encode((trial["dir"] / "web/interact-1.png").read_bytes()).decode()
    openings = {request.api: request.text for request in server.requests if not request.turn}
    assert {api for api, text in openings.items() if in_use in text} == {"anthropic", "chat", "responses"}
    assert "not_tried` in" in openings["chat"] and "sandbox blocked" not in openings["chat"]
    (answer,) = (request.last for request in server.requests if request.turn)
    assert "hung. The page hung" in answer and "the page's own fault" in answer
    assert "The 1 step(s) after that were not tried" in answer
    (shot,) = trial["dir"].glob("reviews/*/browse/step-2.png")
    assert base64.b64encode(shot.read_bytes()).decode() in answer


def test_the_mouse_is_moved_to_a_point():
    (step,) = parse("move 30,40")
    assert (step.move.x, step.move.y, step.click) == (30, 40, None)


def test_a_drag_has_two_ends():
    (step,) = parse("drag Buy milk onto 30,40")
    assert (step.drag.text, step.onto.x, step.onto.y) == (("Buy milk",), 30, 40)


def test_steps_are_read_as_a_shell_would_read_them():
    assert parse("click Two players near 'a;b'\nlook;; wait 2") == [
        ScenarioStep(click=Target(text=("Two players",), near="a;b"), watch=0.3),
        "look",
        ScenarioStep(wait=2),
    ]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "no step"),
        ("keys Up", "is no key"),
        ("drag Card", "is no step"),
        ("wait 99", "60"),
        ("click 5000,1", "outside"),
        ("click 'a", "quotation"),
    ],
)
def test_a_bad_step_is_explained(line, complaint):
    with pytest.raises(ValueError, match=complaint):
        parse(line)
