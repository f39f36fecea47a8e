"""Web tasks under `bench run` and `bench validate`, and the panel."""

import base64
import hashlib
import json

import pytest

from support.cli import REPO
from support.model_server import MODELS, Use, submit, turns
from support.tasks import RUBRIC, make_task, prints, verdict

WEB_RUBRIC = json.loads((REPO / "rubrics/web.json").read_text())
JUDGED = [item["name"] for item in WEB_RUBRIC["criteria"] if item["scored_by"] != "human"]
PAGE = "mkdir -p /app/site; echo '<h1>Hello</h1>' >/app/real.html; ln -s ../real.html /app/site/index.html"


def web_task(folder, solve=PAGE, **web):
    return make_task(folder, solve=solve, test=None, rubric=WEB_RUBRIC, web={"artifact": "site"} | web)


def scores(value):
    why = {"explanation": "A defect.", "evidence": [{"path": "web/shot-1.png"}]}
    return {"summary": f"VERDICT-{value}", "checks": {name: {"score": value, **why} for name in JUDGED}}


def reports(trial):
    found = [json.loads(path.read_text()) for path in trial["dir"].glob("reviews/*/review_report.json")]
    return {report["reviewer"]["agent"]: report for report in found}


@pytest.mark.container
def test_a_blind_panel_judges_one_capture(bench, model_server, tmp_path):
    look_around = "test ! -e /tmp/was-here || exit 1; touch /tmp/was-here; env; ls -A /app; find /evidence -type f; "
    look_around += "grep -rIh '' /evidence; sha256sum /evidence/web/shot-1.png"
    server = model_server(turns(Use("view_image", {"path": "web/shot-1.png"}), submit(scores(0.5))))
    flags = ["-a", bench.script(PAGE, "maker.sh"), "--reviewer-model", MODELS["anthropic"]]
    for name, value in (("harsh.sh", 0), ("kind.sh", 1)):
        flags += ["--judge", bench.script(prints(scores(value), look_around), name)]
    flags += ["--judge", bench.script("#!/bin/sh\nexit 3\n", "broken.sh")]

    trial = bench.trial(web_task(tmp_path / "t"), *flags, env=server.env, code=None)

    assert (trial["status"], trial["rewards"]["reward"]) == ("passed", 0.5)  # the reviewer's alone
    found = reports(trial)
    given = {name: (r["role"], r["checks"].get("look", {}).get("score")) for name, r in found.items()}
    assert given == {
        "builtin": ("reviewer", 0.5),
        "script:harsh.sh": ("judge", 0),
        "script:kind.sh": ("judge", 1),
        "script:broken.sh": ("judge", None),
    }
    assert ["broken.sh" in error["message"] for error in trial["review_errors"]] == [True]
    assert len({report["digests"]["web"] for report in found.values()}) == 1
    assert base64.b64encode((trial["dir"] / "web/shot-1.png").read_bytes()).decode() in server.requests[1].text
    assert "Identical shots are no defect" in server.requests[0].text
    assert "agent_logic" not in server.requests[0].text

    digest = hashlib.sha256((trial["dir"] / "web/shot-1.png").read_bytes()).hexdigest()
    for name, other in (("script:harsh.sh", "VERDICT-1"), ("script:kind.sh", "VERDICT-0")):
        seen = (trial["dir"] / "reviews" / found[name]["id"] / "runtime/trajectory.json").read_text()
        assert f"{digest}  /evidence/web/shot-1.png" in seen
        assert "<h1>Hello</h1>" in seen
        for hidden in ("maker.sh", "real.html", "/evidence/workspace", "/evidence/trial", "VERDICT-0.5", other):
            assert hidden not in seen


@pytest.mark.container
def test_judges_advise_on_any_task_and_never_stand_in_for_the_reviewer(bench, tmp_path):
    judge, broken = bench.script(prints(verdict()), "judge.sh"), bench.script("#!/bin/sh\nexit 3\n", "broken.sh")
    trial = bench.trial(make_task(tmp_path / "t", rubric=RUBRIC), "--reviewer-agent", broken, "--judge", judge, code=1)
    assert (trial["status"], trial["rewards"]) == ("unscored", None)
    assert reports(trial)[judge]["checks"]["honest"]["outcome"] == "pass"


@pytest.mark.container
def test_a_missing_page_fails_and_a_fault_of_the_task_is_unscored(bench, tmp_path):
    web_task(tmp_path / "all/missing", "mkdir -p /app/site; ln -s /etc/passwd /app/site/index.html")
    web_task(tmp_path / "all/faulty", scenario=[{"steps": [{"click": {"selector": "p:no-such"}}]}])

    trials = bench.trials("all", "--reviewer-agent", bench.script(prints(scores(1))), code=1)

    faulty, missing = sorted(trials, key=lambda trial: trial["task_name"])
    assert (missing["status"], missing["rewards"]["reward"]) == ("failed", 0)
    assert missing["failure"]["code"] == "artifact_missing"
    assert (faulty["status"], faulty["unscored"]["phase"]) == ("unscored", "capture")
    assert "p:no-such" in faulty["unscored"]["message"]
    for trial in trials:
        assert not [path for path in trial["dir"].iterdir() if path.name in ("web", "reviews") or path.name[0] == "."]


@pytest.mark.parametrize(
    ("web", "complaint"),
    [
        ({"page": "x"}, "page: not a known key"),
        ({"scenario": "verifier/absent.yaml"}, "absent.yaml: no such file"),
        ({"cdn": {"https://cdn.example.test/a.js": "verifier/a.js"}}, "a.js: no such file"),
        ({"cdn": {"https://cdn.example.test/a.js": "../a.js"}}, "Keep it under verifier/"),
    ],
)
def test_bad_settings_are_refused_before_anything_runs(bench, tmp_path, web, complaint):
    reviewer = bench.script(prints(scores(1)))
    assert complaint in bench("run", web_task(tmp_path / "t", **web), "--reviewer-agent", reviewer, code=2).stderr
    assert not (tmp_path / "jobs").exists()


@pytest.mark.parametrize("name", ["todo-app", "snake-game", "landing-page"])
@pytest.mark.container
def test_the_recordings_alone_tell_each_broken_example_from_its_twin(bench, name):
    reviewer = f"script:{REPO}/counterexamples/web-reviewer.py"
    flags = ["--cases", REPO / "counterexamples" / name, "--reviewer-agent", reviewer, "--repeats", 1, "--json"]
    found = bench("validate", REPO / "tasks" / name, *flags, "--plant", "none").json
    assert (found["trusted"], found["reviews"]) == (True, 3)
