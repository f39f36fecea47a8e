"""`bench resume`. tests/run/test_faults.py has it after kills and outages."""

import json
import shutil

import pytest

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs.plan import create_job, plan_job
from benchreview.jobs.resume import plan_resume
from benchreview.task.options import AgentSpec, Options
from support.finished import harbor_trial
from support.model_server import MODELS, Fail, Say, bash, roles, submit, turns
from support.tasks import RUBRIC, SOLVE, make_task, verdict, write_files


@pytest.mark.container
def test_a_failed_review_is_retried_after_a_move_and_a_higher_cap(bench, model_server, tmp_path):
    reviews = [submit(verdict(clear=9)), Fail(400), submit(verdict())]
    server = model_server(roles(turns(bash(SOLVE), Say("Done.")), lambda request: reviews.pop(0)))
    task, model, bench.env = make_task(tmp_path / "t", rubric=RUBRIC), MODELS["chat"], server.env
    flags = ("-a", "builtin", "-m", model, "--reviewer-model", model, "--test-isolation", "fresh")
    first = bench.trial(task, *flags, "--max-tokens", 340, code=1)  # the agent's two calls
    assert (first["unscored"]["phase"], first["unscored"]["code"]) == ("review", "cap_reached")
    job = shutil.move(first["dir"].parent, tmp_path / "elsewhere")
    shutil.rmtree(task)

    assert "changes the configuration" in bench("resume", job, "--reviewer-model", "openai/o3", code=2).stderr
    assert "provider" in bench("resume", job, "--max-tokens", 9999, code=1).stdout
    (trial,) = bench("resume", job, "--max-tokens", 9999, "-j", 1, "-m", model, "--json").json["trials"]

    assert trial["rewards"]["reward"] == 0.8
    assert (trial["agent_run"], trial["test_run"]) == (first["agent_run"], first["test_run"])
    assert [trial["usage"][role]["total_tokens"] for role in ("agent", "reviewer")] == [340, 340]
    assert len(list(job.rglob("review_report.json"))) == 3
    assert len(server.requests) == 5


@pytest.fixture
def job(tmp_path):
    """One that has not started."""
    write_files(tmp_path, {"agent.sh": SOLVE})
    options = Options(agent=AgentSpec.parse(f"script:{tmp_path}/agent.sh"))
    return create_job(plan_job(make_task(tmp_path / "t"), options), tmp_path / "jobs", "j")


@pytest.mark.parametrize(
    ("path", "named", "stored_serves"),
    [
        ("t/verifier/test.sh", "the task t has changed since the job started: verifier/test.sh", True),
        ("agent.sh", "agent.sh: the script has changed", True),
        ("jobs/j/tasks/t/task.md", "copy of the task t has changed since the job started: task.md", False),
    ],
)
def test_a_changed_file_is_refused_by_name(job, tmp_path, path, named, stored_serves):
    plan_resume(job.path, {})
    write_files(tmp_path, {path: "changed"})
    with pytest.raises(Refusal, match=named):
        plan_resume(job.path, {}, as_stored=not stored_serves)
    if stored_serves:
        assert plan_resume(job.path, {}, as_stored=True)[1].agent.script == SOLVE


@pytest.mark.parametrize("runnable", [["test.sh"], ["test.sh", "tool"], ["test.sh", "tool", "broken.sh", "data"]])
def test_run_bits_that_a_move_lost_are_restored_exactly(tmp_path, runnable):
    extra = {"verifier/tool": "#!/bin/sh\n", "verifier/broken.sh": "", "verifier/data": ""}
    task = make_task(tmp_path / "t", files=extra)
    for path in task.rglob("*") if "data" in runnable else (task / "verifier" / name for name in runnable):
        path.chmod(0o755)
    job = create_job(plan_job(task, Options()), tmp_path / "jobs", "j")
    shutil.rmtree(task)
    moved = shutil.copytree(job.path, tmp_path / "moved", copy_function=shutil.copyfile)
    assert files.folder_digest(moved / "tasks") != files.folder_digest(job.path / "tasks")

    plan_resume(moved, {})

    assert files.folder_digest(moved / "tasks") == files.folder_digest(job.path / "tasks")


def test_a_lost_empty_folder_is_restored(tmp_path):
    (make_task(tmp_path / "t") / "environment/empty").mkdir()
    job = create_job(plan_job(tmp_path / "t", Options()), tmp_path / "jobs", "j")
    (job.task("t") / "environment/empty").rmdir()
    plan_resume(job.path, {})
    assert (job.task("t") / "environment/empty").is_dir()


def test_a_changed_option_is_refused_by_name(job):
    with pytest.raises(Refusal, match="has changed since the job started: test_isolation"):
        plan_resume(job.path, {"test_isolation": "shared"})
    record = json.loads(job.record.read_text())
    record["options"] |= {"open_network": True, "agent": {"name": "nop"}, "concurrency": 9}
    job.record.write_text(json.dumps(record))
    with pytest.raises(Refusal, match=r"has changed since the job started: agent, open_network\."):
        plan_resume(job.path, {})


def test_a_second_controller_is_kept_out(bench, job):
    with job.lock():
        assert "another controller is running this job" in bench("resume", "j", code=2).stderr


def test_a_peers_job_is_not_ours_to_resume(tmp_path):
    with pytest.raises(Refusal, match="made by harbor"):
        plan_resume(harbor_trial(tmp_path / "t__1").parent, {})
