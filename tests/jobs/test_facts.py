"""No later command, fault or damaged file spoils a score."""

import json
import os
import subprocess
import sys

import pytest

from benchreview.store import JobDir
from support.cli import REPO
from support.finished import our_job, reviewer
from support.model_server import MODELS, submit, turns
from support.tasks import RUBRIC, make_task, prints, verdict, write_files


def result_of(trial):
    return json.loads((trial["dir"] / "result.json").read_text())


@pytest.mark.container
def test_a_fault_while_a_judge_is_added_leaves_the_score(bench, tmp_path):
    make_task(tmp_path / "t", rubric=RUBRIC)
    good, broken = bench.script(prints(verdict()), "good.sh"), bench.script("exit 1", "broken.sh")
    trial = bench.trial("t", "--reviewer-agent", good, "--judge", broken, "--job", "j")
    write_files(tmp_path, {"cache/images": "a file, where a folder belongs"})
    bench("resume", "j", env={"BENCHREVIEW_CACHE": str(tmp_path / "cache")})
    assert (result_of(trial)["rewards"]["reward"], result_of(trial)["history"]) == (0.8, [])


@pytest.mark.container
def test_judges_do_not_turn_a_failed_review_into_a_pass(bench, tmp_path):
    make_task(tmp_path / "t", rubric=RUBRIC)
    bench.trial("t", "--no-review", "--job", "j")
    flags = "j", "--tasks-root", "t", "--out-dir", "r", "--json"
    assert bench("review", *flags, "-a", bench.script("exit 1", "broken.sh"), code=1).json["unscored"] == 1
    assert bench("review", *flags, "--judge", bench.script(reviewer()), code=1).json["unscored"] == 1


@pytest.mark.container
def test_a_verdict_is_not_reused_under_another_network(bench, tmp_path):
    make_task(tmp_path / "t")
    bench.trial("t", "--job", "j")
    for flags, reports in (((), 1), ((), 1), (("--reviewer-open-network",), 2)):
        bench("review", "j", "-a", bench.script(reviewer()), "--out-dir", "r", *flags)
        assert len(list(tmp_path.glob("r/*/reviews/*"))) == reports


@pytest.mark.container
def test_wrong_work_that_leaves_no_reward_fails_and_is_not_drawn_again(bench, tmp_path):
    make_task(tmp_path / "t", test="set -e; grep -q 42 answer.txt; echo 1 >/logs/verifier/reward.txt")
    trial = bench.trial("t", "-a", "nop", "--job", "j")
    bench("resume", "j")
    assert (trial["status"], trial["failure"]["code"]) == ("failed", "no_reward")
    assert (trial["dir"] / "facts.jsonl").read_text().count('"kind":"tested"') == 1


@pytest.mark.container
def test_a_timeout_is_not_the_agents_if_the_oracle_now_hits_it_too(bench, tmp_path):
    test = 'sleep "$LOAD"; echo 1 >/logs/verifier/reward.txt'
    make_task(tmp_path / "t", test=test, verifier={"timeout_sec": 3, "env": {"LOAD": "${LOAD}"}})
    assert bench.trial("t", "--pass-env", "LOAD", env={"LOAD": "0"})["status"] == "passed"
    slow = bench.trial("t", "--pass-env", "LOAD", "--job", "slow", env={"LOAD": "30"}, code=1)
    assert (slow["status"], slow["unscored"]["code"]) == ("unscored", "test_timeout")
    assert bench("resume", "slow", "--json", env={"LOAD": "0"}).json["passed"] == 1


@pytest.mark.container
@pytest.mark.parametrize("name", ["result.json", "facts.jsonl"])
def test_either_of_a_trials_two_records_may_be_cut_short(bench, tmp_path, name):
    make_task(tmp_path / "t")
    trial = bench.trial("t", "--job", "j")
    os.truncate(trial["dir"] / name, 200)
    assert bench("results", "j", "--json").json["passed"] == bench("resume", "j", "--json").json["passed"] == 1
    assert result_of(trial)["status"] == "passed"


def test_a_trial_that_cannot_be_rebuilt_is_named_beside_the_rest(bench, tmp_path):
    os.truncate(our_job(tmp_path / "j", {"t": [1, 1]}) / "t__j0/result.json", 20)
    done = bench("results", "j")
    assert "t__j0/result.json" in done.stderr
    assert "1 unscored. Mean reward 1.0 over 1 of 2 trials, and 0.5 with the other 1 at 0." in done.stdout


def test_a_running_trial_is_told_from_a_dead_one(bench, tmp_path):
    job = JobDir(our_job(tmp_path / "jobs/j", {"t": [1]}))
    job.trial("t__j0").result.unlink()
    (tmp_path / "j").mkdir()  # a folder of the job's name must not hide it
    with job.lock():
        assert "1 running, 0 unscored" in bench("results", "j").stdout
    assert "Unscored: unfinished (1)" in bench("results", "j").stdout


@pytest.mark.container
def test_later_reviews_count_in_the_jobs_cost(bench, tmp_path, model_server):
    make_task(tmp_path / "t", rubric=RUBRIC)
    bench.trial("t", "--no-review", "--job", "j")
    bench.env |= model_server(turns(submit(verdict()))).env
    spent = bench("review", "j", "--tasks-root", "t", "-m", MODELS["chat"], "--json").json["usage"]["reviewer"]
    assert bench("results", "j", "--json").json["usage"]["later_reviews"] == spent
    assert spent["cost_usd"] > 0


@pytest.mark.container
def test_a_job_outlives_its_pipe_and_an_unusable_cache(tmp_path):
    make_task(tmp_path / "t")
    env = os.environ | {"PYTHONPATH": str(REPO / "runtime"), "BENCHREVIEW_CACHE": "/proc/read-only"}
    subprocess.run(
        f"{sys.executable} -m benchreview run t --trials 2 2>&1 | true", shell=True, cwd=tmp_path, env=env, check=True
    )
    assert [json.loads(path.read_text())["status"] for path in tmp_path.glob("jobs/*/*/result.json")] == ["passed"] * 2


def test_debugging_shows_where_a_trial_met_its_fault(bench, tmp_path):
    make_task(tmp_path / "t", dockerfile="FROM debian:bookworm-slim\nRUN false\n")
    assert (
        "Traceback (most recent call last)" in bench.start("run", "t", env={"BENCHREVIEW_DEBUG": "1"}).communicate()[1]
    )
