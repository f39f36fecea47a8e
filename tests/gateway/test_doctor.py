"""`bench doctor -m`, and a job whose first calls are turned away."""

import pytest

from support import refusals
from support.model_server import KEY, MODELS, Say, Use, bash, submit, turns
from support.tasks import RUBRIC, make_task

VERDICT = {"summary": "Right.", "checks": {"right": {"outcome": "pass"}, "clear": {"score": 2}}}


def able(request):
    if "submit_review" in request.tools:
        return submit(VERDICT)
    if "square.png" in request.text:
        colour = Say("Green." if "iVBOR" in request.text else "I cannot see it.")
        return turns(Use("view_image", {"path": "square.png"}), colour)(request)
    return turns(bash("cat word"), Say("Walnut."))(request)


def test_doctor_says_what_works_what_it_cost_and_what_to_change(bench, model_server):
    def script(request):
        if request.body["model"] == "nope":
            return refusals.NO_ACCESS["anthropic model"]
        blind = request.body["model"] == "blind" and "iVBOR" in request.text
        return refusals.NO_IMAGES["openrouter"] if blind else able(request)

    server = model_server(script)
    models = [f"--model={name}" for name in (MODELS["anthropic"], "openai/blind", "openai/nope", "gemini/keyless")]

    done = bench("doctor", *models, "--json", env=server.env, code=1)

    good, blind, unknown, keyless = done.json["models"]
    assert [item["state"] for item in good["checks"]] == ["ok"] * 4
    assert good["usage"]["cost_usd"] > 0
    assert good["usage"]["total_tokens"] + blind["usage"]["total_tokens"] == server.total_tokens
    assert [item["name"] for item in blind["checks"] if item["state"] != "ok"] == ["image", "price"]
    assert "Check the model's name, OPENAI_API_KEY" in unknown["checks"][-1]["detail"]
    assert "set GEMINI_API_KEY" in keyless["checks"][-1]["detail"]
    assert KEY not in done.stdout + done.stderr


@pytest.mark.container
def test_a_bad_key_stops_a_job_early(bench, model_server, tmp_path):
    server = model_server(turns(refusals.NO_ACCESS["anthropic key"]))
    task = make_task(tmp_path / "t", rubric=RUBRIC, test=None)
    model = MODELS["anthropic"]
    flags = "-a", "builtin", "-m", model, "--reviewer-model", model, "--trials", 6, "-j", 1

    trials = bench.trials(task, *flags, env=server.env, code=1)

    assert len(server.requests) == 2
    assert all("invalid x-api-key" in trial["unscored"]["message"] for trial in trials)
