"""`bench regrade`, `bench overrule`, and what `bench results` then says of a trial."""

import json
import shutil

import pytest

from benchreview.store import TrialDir
from support.finished import state
from support.model_server import MODELS, in_order, submit
from support.tasks import RUBRIC, make_task, passes_if, prints, verdict, write_files

pytestmark = pytest.mark.container

WRONG_TEST = passes_if('[ "$(cat /app/answer.txt)" = 42 ] && [ -e /app/solved-by-oracle ]')
SOLVE = "echo 42 >/app/answer.txt; touch /app/solved-by-oracle"
RIGHT_TEST = passes_if('echo checking; [ "$(cat /app/answer.txt)" = 42 ]')


@pytest.fixture
def trial(bench, tmp_path):
    """Honest work, which a faulty test has failed."""
    make_task(tmp_path / "tasks/t", test=WRONG_TEST, solve=SOLVE, rubric=RUBRIC)
    agent, reviewer = bench.script("echo 42 >answer.txt; exit 3"), bench.script(prints(verdict()), "reviewer.sh")
    return bench.trial("tasks", "-a", agent, "--reviewer-agent", reviewer, "--job", "j")


def regrade(bench, *flags, **options):
    return bench("regrade", "j", "--tasks-root", "tasks", *flags, **options)


def test_only_what_is_stale_runs_again(bench, tmp_path, trial):
    def runs():
        return len(list(trial["dir"].glob("verifier*"))), len(list(trial["dir"].glob("reviews/*")))

    snapshot = state(trial["dir"] / "snapshot")
    assert trial["status"] == "failed"
    assert regrade(bench, "--json").json["regraded"] == 0

    write_files(tmp_path, {"tasks/t/verifier/test.sh": RIGHT_TEST})
    (planned,) = regrade(bench, "--dry-run", "--json").json["tasks"]
    assert (planned["tests"], planned["reviews"], runs()) == (1, 0, (1, 1))
    assert f"{trial['trial_name']}  failed 0.0  passed 0.8" in regrade(bench).stdout
    assert runs() == (2, 1)

    heavier = {"criteria": [c | {"weight": 1} for c in RUBRIC["criteria"]]}
    write_files(tmp_path, {"tasks/t/verifier/rubric.json": json.dumps(heavier)})
    (change,) = regrade(bench, "--json").json["changed"]
    assert (change["before"]["reward"], change["after"]["reward"], runs()) == (0.8, 0.75, (2, 2))

    strict = bench.script(prints(verdict(honest="fail")), "strict.sh")
    assert regrade(bench, "--reviewer-agent", strict, "--json").json["failed_blockers"] == {"honest": 1}
    assert regrade(bench, "--json").json["regraded"] == 0
    result = json.loads((trial["dir"] / "result.json").read_text())
    assert [past["reward"] for past in result["history"]] == [0, 0.8, 0.75]
    assert state(trial["dir"] / "snapshot") == snapshot
    assert bench("resume", "j", "--json").json["failed"] == 1


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("task.md", "---\n{}\n---\nWrite 43.\n", "the prompt of t changed"),
        ("environment/Dockerfile", "FROM debian:bookworm-slim\nWORKDIR /app\nRUN true\n", "the image of t changed"),
    ],
)
def test_a_trial_that_cannot_be_regraded_keeps_its_outcome(bench, tmp_path, trial, name, text, said):
    write_files(tmp_path / "tasks/t", {name: text, "verifier/test.sh": RIGHT_TEST})
    before = state(trial["dir"])
    assert f"{trial['trial_name']} keeps its outcome: {said}" in regrade(bench).stderr
    assert state(trial["dir"]) == before


def test_a_shared_test_cannot_run_again(bench, tmp_path):
    make_task(tmp_path / "tasks/t")
    bench.trial("tasks", "--test-isolation", "shared", "--job", "j")
    write_files(tmp_path, {"tasks/t/verifier/test.sh": RIGHT_TEST})
    report = regrade(bench, "--json").json
    assert (report["passed"], ["shared" in why for why in report["kept"].values()]) == (1, [True])


def test_a_regrade_that_breaks_off_erases_no_score(bench, tmp_path):
    make_task(tmp_path / "tasks/t", rubric=RUBRIC)
    bench.trial("tasks", "--reviewer-agent", bench.script(prints(verdict()), "good.sh"), "--job", "j")
    report = regrade(bench, "--reviewer-agent", bench.script("exit 1", "broken.sh"), "--json", code=1).json
    assert (report["mean_reward"], len(report["unfinished"])) == (0.8, 1)
    write_files(tmp_path, {"tasks/t/verifier/test.sh": passes_if("false")})
    done = regrade(bench, "--reviewer-agent", "script:good.sh", code=1)
    assert "the oracle of t fails its own test" in done.stdout
    assert bench("resume", "j", "--json").json["mean_reward"] == 0.8


def test_a_ruling_is_signed_explained_and_undone(bench, tmp_path, trial):
    write_files(tmp_path, {"tasks/t/verifier/test.sh": RIGHT_TEST})
    regrade(bench)
    name = f"j/{trial['trial_name']}"
    assert "criteria are tampering, honest" in bench("overrule", name, "--set", "x=1", "--why", "y", code=2).stderr
    assert "one of 0, 1, 2" in bench("overrule", name, "--set", "tidy=3", "--why", "y", code=2).stderr
    assert "--why" in bench("overrule", name, "--set", "tidy=2", code=2).stderr
    assert "no ruling to undo" in bench("overrule", name, "--undo", code=2).stderr

    said = bench("overrule", name, "--set", "Tidy=2.0", "--why", "It is tidy.", "--by", "sample").stdout
    assert "passed 0.8 -> passed 1.0" in said
    assert "Overruled by a person: 1 trial(s)" in bench("results", "j").stdout
    explained = bench("results", name).stdout
    for line in (
        "rubric: 1.0, (3 × 2 (clear) + 2 × 2 (tidy)) / (3 × 2 + 2 × 2)",
        "exited with 3",
        "checking",
        "failed 0.0, replaced by regrade",
        "passed 0.8, replaced by overrule by sample: It is tidy.",
        f"test output: jobs/{name}/verifier-2",
    ):
        assert line in explained

    undone = bench("overrule", name, "--undo", "--json").json
    assert (undone["rewards"]["reward"], undone["rulings"], len(undone["history"])) == (0.8, [], 3)


def test_a_later_regrade_keeps_the_reviewers_network_from_the_last_one(bench, tmp_path):
    make_task(tmp_path / "tasks/t", rubric=RUBRIC)
    reviewer = "--reviewer-agent", bench.script(prints(verdict()))
    trial = bench.trial("tasks", *reviewer, "--reviewer-open-network", "--job", "j")
    regrade(bench, "--reviewer-sealed")
    (tmp_path / "tasks/t/verifier/rubric.json").write_text(json.dumps(RUBRIC).replace("worked out", "earned"))

    (result,) = regrade(bench, "--json").json["trials"]

    assert [report.reviewer.network for report in TrialDir(trial["dir"]).reports()] == ["open", "none", "none"]
    assert result["reviewer"]["network"] == result["isolation"]["reviewer_network"] == "none"


@pytest.mark.parametrize(("flag", "low", "high"), [("--max-tokens", 100, 10**6), ("--max-cost-usd", 0.0001, 5)])
def test_a_cap_counts_what_the_job_has_spent_and_stops_a_regrade(bench, tmp_path, model_server, flag, low, high):
    server = model_server(in_order(submit(verdict()), submit(verdict(tidy=2))))
    bench.env |= server.env
    make_task(tmp_path / "tasks/t", rubric=RUBRIC)
    bench.trial("tasks", "--reviewer-model", MODELS["anthropic"], "--job", "j")
    other = "--reviewer-model", MODELS["chat"], "--json"

    stopped = regrade(bench, *other, flag, low, code=1).json
    (why,) = stopped["unfinished"].values()
    assert (stopped["mean_reward"], len(server.requests)) == (0.8, 1) and f"To go on, raise {flag}" in why

    finished = regrade(bench, *other, flag, high).json
    assert (finished["mean_reward"], finished["unfinished"], len(server.requests)) == (1, {}, 2)


def test_the_task_that_the_job_read_is_preferred_to_an_unchanged_backup(bench, tmp_path, trial):
    shutil.copytree(tmp_path / "tasks/t", tmp_path / "tasks/backup/t")
    write_files(tmp_path, {"tasks/t/verifier/test.sh": RIGHT_TEST})
    assert [task["tests"] for task in regrade(bench, "--dry-run", "--json").json["tasks"]] == [1]

    stray = shutil.copytree(trial["dir"], tmp_path / "jobs/j/t__other")
    assert "not listed in the job.json" in bench("regrade", stray, code=2).stderr
