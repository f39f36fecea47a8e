"""Jobs in the shapes that Harbor 0.26 and BenchFlow 0.7.11 write."""

import json
import os

import pytest

from benchreview.jobs.review import plan_review, review_folder
from benchreview.jobs.task_versions import TaskVersions
from benchreview.store import TrialDir, open_job
from benchreview.store.peers.benchflow import BenchFlowTrial
from benchreview.store.peers.harbor import HarborTrial
from benchreview.store.snapshot import Snapshot
from benchreview.task.options import AgentSpec, Options
from support.finished import benchflow_trial, harbor_trial, reviewer, state
from support.tasks import PLAIN, RUBRIC, make_task, write_files

ATIF = {
    "agent": {"name": "terminus-2", "version": "2"},
    "steps": [
        {"step_id": 1, "source": "system", "message": "You are WHO-I-AM."},
        {"step_id": 2, "source": "user", "message": "THE-PROMPT"},
        {"step_id": 3, "source": "agent", "message": "As gpt-5.1 in terminus-2, I DID-THIS.", "model_name": "gpt-5.1"},
    ],
}
EVENTS = [
    {"type": "agent_thought", "text": "Let me see."},
    {
        "type": "tool_call",
        "kind": "execute",
        "title": "Run",
        "raw_input": {"command": "echo DID-THIS"},
        "content": [{"type": "content", "content": {"type": "text", "text": "SAW-THIS"}}],
    },
    {"type": "agent_message", "text": "Done, says claude-sonnet-4-6."},
]
ACP = "".join(json.dumps(event) + "\n" for event in EVENTS) + '{"type": "cut sh'


def error(kind):
    return {"exception_info": {"exception_type": kind, "exception_message": "It broke."}}


def outcomes(job):
    return {t.trial_name: t.rewards.reward if t.rewards else t.unscored.code for t in open_job(job).trials}


def test_harbor_errors_are_unscored_and_never_zero(tmp_path):
    write_files(tmp_path, {"result.json": '{"n_total_trials": 10, "stats": {}}', "config.json": '{"agents": []}'})
    harbor_trial(tmp_path / "t__pass")
    harbor_trial(tmp_path / "t__half", 0.5)
    harbor_trial(tmp_path / "t__slow", 0, **error("AgentTimeoutError"))
    harbor_trial(tmp_path / "t__api", 0, reward_valid=False, **error("ApiRateLimitError"))
    harbor_trial(tmp_path / "t__old", 0, reward_valid=None, **error("RateLimitError"))
    harbor_trial(tmp_path / "t__build", None, agent_execution=None, **error("SandboxBuildFailedError"))
    harbor_trial(tmp_path / "t__many", verifier_result={"rewards": {"speed": 1, "size": 0}})
    (harbor_trial(tmp_path / "t__running") / "result.json").unlink()
    (harbor_trial(tmp_path / "t__cut") / "result.json").write_text('{"task_na')

    assert outcomes(tmp_path) == {
        "t__pass": 1,
        "t__half": 0.5,
        "t__slow": 0,
        "t__api": "ApiRateLimitError",
        "t__build": "SandboxBuildFailedError",
        "t__many": "no_reward",
        "t__running": "unfinished",
        "t__cut": "bad_file",
        "t__old": "RateLimitError",
        "not-started__10": "unfinished",
    }
    assert {trial.task_name for trial in open_job(tmp_path).trials} == {"org/t", "not-started"}
    (trial,) = open_job(tmp_path / "t__slow").trials
    usage = trial.usage["agent"]
    assert (trial.model, trial.agent_run.timed_out) == ("openai/gpt-5.1", True)
    assert (usage.input_tokens, usage.total_tokens, usage.cost_usd) == (100, 170, 0.125)


def test_benchflow_gates_and_retries(tmp_path):
    gates = {"status": "complete", "tests_pass": True, "verifier_reward": 1.0, "rubric_reward": 0.8}
    benchflow_trial(tmp_path / "a__1", 0.8, task_name="a", scoring=gates | {"passed": True})
    benchflow_trial(tmp_path / "b__1", 0, task_name="b", scoring=gates | {"passed": False, "failed_blockers": ["x"]})
    benchflow_trial(tmp_path / "c__1", None, task_name="c", scoring=gates | {"status": "error", "error": "No verdict."})
    benchflow_trial(tmp_path / "t__2", None, error="Install failed.")
    benchflow_trial(tmp_path / "t__1", 1, started_at="2026-01-01 10:02:00")

    a, b, _, retried = open_job(tmp_path).trials

    assert outcomes(tmp_path) == {"a__1": 0.8, "b__1": 0, "c__1": "review_error", "t__1": 1}
    assert (a.status, b.scoring.failed_blockers, a.usage["reviewer"].cost_usd) == ("passed", ["x"], None)
    assert (a.usage["agent"].input_tokens, a.usage["agent"].total_tokens) == (100, 180)
    assert retried.usage["agent"].cost_usd == 0.25


@pytest.mark.container
def test_a_review_cannot_pass_a_benchflow_trial_whose_test_gave_no_reward(bench, tmp_path):
    scoring = {"status": "error", "error": "ValueError: Deterministic verifier produced no reward"}
    (trial,) = open_job(benchflow_trial(tmp_path / "t__1", None, scoring=scoring)).trials
    assert trial.unscored.phase == "test"
    write_files(tmp_path, {"rubric.json": json.dumps(RUBRIC), "t__1/artifacts/answer.txt": "42"})
    reviewed = bench("review", "t__1", "-a", bench.script(reviewer()), "-r", "rubric.json", "--json", code=1).json
    assert (reviewed["trials"][0]["status"], reviewed["reviews"][0]["scoring"]) == ("unscored", None)


@pytest.mark.container
def test_a_trial_that_saved_no_work_gets_no_review_and_no_score(bench, tmp_path):
    write_files(harbor_trial(tmp_path / "job/t__1", 1), {"agent/oracle.txt": "done\n"})
    reviewed = bench("review", "job", "-a", bench.script(reviewer()), "--json", code=1).json
    assert (reviewed["unscored_causes"], reviewed["passed"], reviewed["reviews"]) == ({"no_work": 1}, 0, [])


def test_task_digests_are_the_peers_own(tmp_path):
    """The values are from Harbor's Task.checksum and BenchFlow's task_digest."""
    write_files(tmp_path, {"task.toml": "", "instruction.md": "Do it.\n", "tests/test.sh": "true\n"})
    (tmp_path / "environment").mkdir()
    assert HarborTrial.task_digest(tmp_path) == "b2dd0bee320c500f06172f8605b54d002829fbfe6272daaa1f6abc64511563a6"
    assert (
        BenchFlowTrial.task_digest(tmp_path)
        == "sha256:6c4bc948a4e6d9724cb4e77ed80da2c28f1a00d05c2125a2a434690b3f9146c0"
    )


@pytest.mark.parametrize(
    ("make", "peer", "key"),
    [(harbor_trial, HarborTrial, "task_checksum"), (benchflow_trial, BenchFlowTrial, "task_digest")],
)
def test_a_peers_task_is_used_only_as_it_was_run(tmp_path, make, peer, key):
    task = make_task(tmp_path / "tasks/t")
    job = open_job(make(tmp_path / "job/t__1", **{key: peer.task_digest(task)}))

    def found():
        return TaskVersions(job, tmp_path / "tasks").of(job.trials[0])

    write_files(task, {"verifier/rubric.json": json.dumps(RUBRIC)})
    assert (found().task.path, found().rubric.criteria[0].name) == (task, "honest")
    write_files(task, {"verifier/test.sh": "exit 1"})
    assert (found().task, found().rubric, found().changed) == (None, None, True)


def test_no_link_in_a_peers_trial_is_followed(tmp_path):
    secret = write_files(tmp_path / "home", {"key": "SECRET", "atif.json": json.dumps(ATIF)})
    listed = {
        "/app": "artifacts/app",
        "/app/dir/key": "artifacts/app/dir/key",
        "/a": "artifacts/../../../home",
        "/b": "config.json",
    }
    manifest = [{"source": source, "destination": destination} for source, destination in listed.items()]
    parts = {"artifacts/manifest.json": manifest, "artifacts/app/real": "1", "verifier/out.txt": "ok", "agent/x": ""}
    trial = harbor_trial(tmp_path / "job/t__1", files=parts)
    (trial / "artifacts/app/dir").symlink_to(secret)
    (trial / "verifier/key").symlink_to("../../../home/key")
    (trial / "agent/trajectory.json").symlink_to(secret / "atif.json")
    os.mkfifo(trial / "artifacts/app/pipe")
    os.mkfifo(trial / "verifier/pipe")

    notes = HarborTrial(trial).stage(staged := TrialDir(tmp_path / "staged"), "/app")

    snapshot = Snapshot.load(staged.snapshot)
    assert {path: entry.kind for path, entry in snapshot.entries.items()} == {
        "/app": "dir",
        "/app/dir": "link",
        "/app/pipe": "pipe",
        "/app/real": "file",
    }
    assert os.listdir(staged.verifier) == ["out.txt"]
    assert "No trajectory was saved" in notes[1]
    assert not any(b"SECRET" in path.read_bytes() for path in staged.path.rglob("*") if path.is_file())


def test_harbor_steps_and_continuations_are_joined(tmp_path):
    def atif(text, **more):
        return ATIF | {"steps": [{"step_id": 1, "source": "agent", "message": text}], **more}

    parts = {
        "steps/one/agent/trajectory.json": atif("a", continued_trajectory_ref="more.json"),
        "steps/one/agent/more.json": atif(
            "b", continued_trajectory_ref="trajectory.json", subagent_trajectories=[atif("c")]
        ),
        "steps/two/agent/trajectory.json": atif("d"),
    }
    trial = harbor_trial(tmp_path / "t__1", files=parts, step_results=[{"step_name": "one"}, {"step_name": "two"}])
    assert [(step.step_id, step.message) for step in HarborTrial(trial).trajectory().steps] == list(
        enumerate("abcd", 1)
    )


@pytest.mark.container
def test_harbor_trials_are_reviewed_blind_and_told_what_is_missing(bench, tmp_path):
    job = tmp_path / "harbor"
    harbor_trial(job / "t__1", files={"agent/trajectory.json": ATIF, "verifier/test-stdout.txt": "TEST-SAID"})
    harbor_trial(job / "t__2", 0, {"agent/trajectory.json": "{"}, reward_valid=False, **error("ApiError"))
    (tmp_path / "rubric.json").write_text(json.dumps(RUBRIC))
    before = state(job)

    agent = bench.script(reviewer("find . -type f | xargs tail; ls /sys/class/net"))
    found = bench("review", job, "-a", agent, "--rubric", "rubric.json", "--json", code=1).json

    seen, damaged = found["reviews"]
    assert all(text in seen["summary"] for text in ("THE-PROMPT", "DID-THIS", "TEST-SAID"))
    assert not any(text in seen["summary"] for text in ("gpt-5.1", "terminus", "WHO-I-AM"))
    assert "The workspace, /app, was not saved" in str(seen["notes"])
    assert "trajectory is damaged" in str(damaged["notes"])
    assert (seen["scoring"]["rubric_reward"], damaged["scoring"]) == (0.5, None)  # no verdict stands in for a test
    assert [trial["status"] for trial in found["trials"]] == ["passed", "unscored"]
    assert state(job) == before


@pytest.mark.container
def test_a_benchflow_workspace_can_be_rerun(bench, tmp_path):
    bundle = {"workspace": "/root/work", "artifacts": [{"bundle_path": "artifacts/0000"}]}
    parts = {
        "prompts.json": ["THE-PROMPT"],
        "trajectory/acp_trajectory.jsonl": ACP,
        "evidence/manifest.json": bundle,
        "evidence/workspace/main.py": "print('RAN-IT')",
        "evidence/artifacts/0000/manifest.json": {"workspace": "/srv"},
        "evidence/artifacts/0000/workspace/out.txt": "KEPT-TOO",
    }
    trial = benchflow_trial(tmp_path / "flow/t__1", files=parts)

    agent = bench.script(
        reviewer("python3 /root/work/main.py; cat task/prompt.md outside/srv/* trial/trajectory/page*")
    )
    (report,) = bench("review", trial, "-a", agent, "--json").json["reviews"]

    assert report["summary"].startswith("RAN-IT THE-PROMPT KEPT-TOO")
    assert "echo DID-THIS [result] SAW-THIS" in report["summary"]
    assert "claude" not in report["summary"]
    assert list(report["checks"]) == ["grader_not_gamed", "task_well_specified"]


@pytest.mark.container
def test_a_task_whose_image_cannot_be_had_gets_the_shipped_one(bench, tmp_path):
    task = make_task(tmp_path / "t", dockerfile=PLAIN + "COPY gone /\n")
    trial = harbor_trial(tmp_path / "job/t__1", task_checksum=HarborTrial.task_digest(task))
    write_files(trial, {"artifacts/answer.txt": "42"})

    agent = bench.script(reviewer("python3 -c 'print(7)'; ls task/verifier"))
    found = bench("review", trial, "-a", agent, "--tasks-root", task, "--json").json

    assert found["reviews"][0]["summary"].split() == ["7", "test.sh"]
    assert "own image is not available" in str(found["reviews"][0]["notes"])
    assert "image of org/t is not available" in str(found["trials"][0]["notes"])


def test_reviews_of_a_lone_trial_go_to_the_jobs_folder_beside_it(tmp_path):
    plan = plan_review(
        harbor_trial(tmp_path / "home/t__1"), Options(reviewer=AgentSpec(name="script:r.sh", script=":"))
    )
    assert review_folder(plan, tmp_path / "home/jobs", None).path.parent == tmp_path / "home/jobs"


def test_half_a_character_in_a_peers_files_costs_only_itself(bench):
    """JavaScript cuts text by UTF-16 units, and JSON can hold the half that is left."""
    said = {"step_id": 1, "source": "agent", "message": "cut \ud83d, whole \U0001f600"}
    parts = {"agent/trajectory.json": ATIF | {"steps": [said]}}
    harbor_trial(bench.cwd / "harbor/t__1", files=parts, task_name="t\ud83d", agent_info={"name": "a\udc80"})
    events = [{"type": "agent_message", "text": said["message"]}, *EVENTS]
    parts = {"trajectory/acp_trajectory.jsonl": "".join(json.dumps(event) + "\n" for event in events)}
    benchflow_trial(bench.cwd / "flow/t__1", files=parts, task_name="t\ud83d", agent="a\udc80")

    for job in ("harbor", "flow"):
        (trial,) = bench("results", job, "--json").json["trials"]
        assert (trial["task_name"], trial["agent"], trial["status"]) == ("t\ufffd", "a\ufffd", "passed")
        assert bench("export", job).json["messages"][0]["content"] == "cut \ufffd, whole \U0001f600"
