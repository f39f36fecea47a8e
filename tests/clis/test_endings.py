"""Each way in which a CLI stops early, and whose fault that is."""

import json

import pytest

from support.cli import report_of
from support.clis import BOTH, roles
from support.model_server import Fail, Say, turns
from support.tasks import RUBRIC, SOLVE, make_task, verdict

pytestmark = [pytest.mark.clis, pytest.mark.parametrize("name", BOTH)]


def run_cases(bench, model_server, tmp_path, cases, *options, **task):
    """One job with a task for each case, whose prompt tells the server which script to follow."""
    for case in cases:
        make_task(tmp_path / "tasks" / case, **task)
        with (tmp_path / "tasks" / case / "task.md").open("a") as prompt:
            prompt.write(f"[case {case}]\n")
    server = model_server(lambda request: next(cases[c] for c in cases if f"[case {c}]" in request.text)(request))
    trials = bench.trials(tmp_path / "tasks", *options, env=server.env, code=None)
    return {trial["task_name"]: trial for trial in trials}


def test_a_reviewer_without_a_sound_verdict_leaves_the_trial_unscored(bench, model_server, tmp_path, name):
    cli = BOTH[name]
    cases = {
        "prose": turns(Say(f"All is well: {json.dumps(verdict())}")),
        "false": turns(cli.submit(verdict(evidence=[{"path": "workspace/answer.txt", "quote": "43"}]))),
        "provider": turns(Fail(401, message="bad key")),
        "killed": turns(cli.run("kill -9 -1"), cli.submit(verdict())),
    }
    trials = run_cases(bench, model_server, tmp_path, cases, *cli.as_reviewer, rubric=RUBRIC)

    assert {case: trial["unscored"]["code"] for case, trial in trials.items()} == {
        "prose": "no_verdict",
        "false": "invalid_verdict",
        "provider": "provider_refused",
        "killed": "no_verdict",
    }
    assert [len(report_of(trials[case])["repairs"]) for case in ("prose", "false")] == [2, 2]


def test_an_agent_is_unscored_for_its_provider_but_not_for_what_it_breaks(bench, model_server, tmp_path, name):
    cli = BOTH[name]
    noise = r"""printf '%s\n' '[]' '{"type": "assistant"}' '{"error": 1}' '{"method": "turn/completed"}' junk"""
    cases = {
        "provider": turns(cli.run("true"), Fail(401, message="bad key")),
        "killed": turns(cli.run("kill -9 -1"), Say("Done.")),
        "noise": turns(cli.run(f"{noise} >/proc/$PPID/fd/1 && {SOLVE}"), Say("Done.")),
    }
    trials = run_cases(bench, model_server, tmp_path, cases, *cli.as_agent)

    assert "bad key" in trials["provider"]["unscored"]["message"]
    assert [trials[case]["status"] for case in cases] == ["unscored", "failed", "passed"]


def test_time_limits(bench, model_server, tmp_path, name):
    cli = BOTH[name]
    server = model_server(
        roles(turns(cli.run(SOLVE), cli.run("tail -f /dev/null")), turns(cli.run("tail -f /dev/null")))
    )
    task = make_task(tmp_path / "t", rubric=RUBRIC, agent={"timeout_sec": 15})

    options = *cli.as_agent, *cli.as_reviewer, "--reviewer-timeout-sec", 3
    trial = bench.trial(task, *options, env=server.env, code=1)

    assert (trial["agent_run"]["timed_out"], trial["test_run"]["reward"]) == (True, 1)
    assert trial["unscored"]["code"] == "reviewer_timeout"
    *_, cut_off, notice = json.loads((trial["dir"] / "trajectory/trajectory.json").read_text())["steps"]
    assert cut_off["tool_calls"][0]["arguments"]["command"] == "tail -f /dev/null"
    assert "time limit" in notice["message"]


def test_a_cap_stops_it(bench, model_server, tmp_path, name):
    cli = BOTH[name]
    server = model_server(turns(cli.run("true")))

    trial = bench.trial(make_task(tmp_path / "t"), *cli.as_agent, "--max-tokens", 300, env=server.env, code=1)

    assert "--max-tokens" in trial["unscored"]["message"]
    assert (len(server.requests), trial["usage"]["agent"]["total_tokens"]) == (2, server.total_tokens)
