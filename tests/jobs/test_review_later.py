"""`bench review` on our own jobs."""

import json
import shutil
import signal
import threading

import pytest

from benchreview.common.errors import Refusal
from benchreview.jobs.review import plan_review, review_folder
from benchreview.jobs.subjects import evidence_of
from benchreview.store import open_job
from benchreview.task.options import AgentSpec, Options
from support.cli import Bench
from support.finished import reviewer, state
from support.model_server import MODELS, Fail, submit
from support.tasks import RUBRIC, make_task, passes_if, verdict, write_files

pytestmark = pytest.mark.container

SCRIPT = Options(reviewer=AgentSpec(name="script:x", script=reviewer()))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A job with one trial that passed and one that failed, and its tasks."""
    home = tmp_path_factory.mktemp("original")
    (make_task(home / "tasks/good", rubric=RUBRIC) / "verifier/test.sh").chmod(0o755)
    make_task(home / "tasks/bad", rubric=RUBRIC, solve=None, test=passes_if("false"))
    bench = Bench(home)
    agent = bench.script("echo 42 >answer.txt")
    bench("run", "tasks", "-a", agent, "--no-review", "--test-isolation", "fresh", "--job", "first")
    return home


@pytest.fixture
def job(original, tmp_path):
    """Moved and renamed."""
    shutil.copytree(original / "tasks", tmp_path / "tasks")
    return shutil.copytree(original / "jobs/first", tmp_path / "moved")


def test_the_default_rubric_leaves_the_job_and_its_scores_alone(bench, job, tmp_path):
    before = state(job)
    agent = bench.script(reviewer("cat /app/answer.txt; ls /sys/class/net; id -u; find task -type f", "fail"))

    done = bench("review", job, "-a", agent, "--passing")

    (out,) = (tmp_path / "jobs").glob("review-*")
    (path,) = out.rglob("review_report.json")
    report = json.loads(path.read_text())
    assert sorted(report["summary"].split()) == ["42", "65534", "lo", "task/prompt.md", "task/verifier/test.sh"]
    assert (list(report["checks"]), report["scoring"]) == (["grader_not_gamed", "task_well_specified"], None)
    assert "grader_not_gamed: fail. Why." in done.stdout
    assert "1 passed (100%)" in done.stdout
    assert f"--tasks-root {job}/tasks" in done.stderr
    assert json.loads((out / "review.json").read_text())["job"] == "../../moved"
    assert "criteria.json:4: grader_not_gamed" in bench("results", path.parents[2]).stdout
    assert f"Reviewed later in: jobs/{out.name}" in bench("results", job).stdout
    assert state(job) == before


def test_a_second_time_pays_only_for_what_is_missing(bench, job, model_server, tmp_path):
    broken = {"gpt-4.1"}
    server = model_server(lambda request: Fail(400) if request.body["model"] in broken else submit(verdict()))
    judge = f"builtin={MODELS['anthropic']}"
    flags = ("review", job, "-m", MODELS["chat"], "--judge", judge, "--tasks-root", "tasks", "-o", "out", "--json")

    first = bench(*flags, env=server.env, code=1).json
    assert [trial["status"] for trial in first["trials"]] == ["failed", "unscored"]  # a failed test stays failed
    assert [report["role"] for report in first["reviews"]] == ["judge", "judge"]
    assert server.answered == 2

    broken.clear()
    second = bench(*flags, env=server.env).json
    assert [trial["rewards"]["reward"] for trial in second["trials"]] == [0, 0.8]
    assert [second["usage"][role]["output_tokens"] for role in ("agent", "reviewer", "judges")] == [0, 40, 40]
    assert server.answered == 4

    third = bench(*flags, env=server.env).json
    assert third == bench("results", "out", "--json").json
    for trial in (*second["trials"], *third["trials"]):  # each command adds facts, and changes nothing else
        del trial["facts"], trial["finished_at"]
    assert third == second
    assert server.answered == 4
    assert len(list((tmp_path / "out").rglob("review_report.json"))) == 6  # the failed ones are kept


def test_an_interrupted_review_keeps_its_verdicts_and_its_folder_to_itself(bench, job, model_server):
    stalled, over = threading.Event(), threading.Event()

    def second_call_stalls(request):
        if len(server.requests) == 2:
            stalled.set()
            over.wait()
            return Fail(400)
        return submit(verdict())

    server = model_server(second_call_stalls)
    flags = ("review", job, "-m", MODELS["chat"], "--tasks-root", "tasks", "-o", "out", "-j", 1)
    process = bench.start(*flags, env=server.env)
    try:
        assert stalled.wait(300)
        assert "locked" in bench(*flags, env=server.env, code=2).stderr
        process.send_signal(signal.SIGINT)
        assert "--out-dir out" in process.communicate(timeout=120)[1]
        assert process.returncode == 130
    finally:
        process.kill()
        over.set()

    assert bench("results", "out", "--json").json["unscored_causes"] == {"unfinished": 1}
    bench(*flags, env=server.env)
    assert server.answered == 2


def test_a_dry_run_and_an_empty_choice_write_nothing(bench, job, tmp_path):
    flags = ("-a", bench.script(reviewer()), "--json")
    assert [task["reviews"] for task in bench("review", job, *flags, "--dry-run").json["tasks"]] == [1, 1]
    assert bench("review", next(job.glob("good__*")), *flags, "--failing").json["trials"] == []
    assert not (tmp_path / "jobs").exists()


def test_which_rubric_applies(job, tmp_path):
    def chosen(**flags):
        (item,) = plan_review(job, SCRIPT, only="passed", **flags).items
        assert item.task.path == job / "tasks/good"
        return item.rubric.criteria[0].name, item.remark or ""

    task, better = tmp_path / "tasks/good", json.dumps(RUBRIC).replace("honest", "better")
    write_files(tmp_path, {"given.json": better.replace("better", "given")})
    assert chosen(tasks_root=task) == ("honest", "")
    assert chosen(tasks_root=task, rubric=tmp_path / "given.json") == ("given", "")

    write_files(task, {"verifier/rubric.json": better})
    assert chosen(tasks_root=task)[0] == "better"

    write_files(task, {"task.md": "Another task."})
    name, remark = chosen(tasks_root=task)
    assert name == "honest"
    assert "good has changed since the run (task.md, verifier/rubric.json)" in remark

    with pytest.raises(Refusal, match="holds none of this job's tasks"):
        chosen(tasks_root=make_task(tmp_path / "other", solve="true"))


def test_a_move_that_loses_run_bits_is_no_change(job):
    (job / "tasks/good/verifier/test.sh").chmod(0o644)
    (item,) = plan_review(job, SCRIPT, only="passed", tasks_root=job / "tasks").items
    assert (item.task.path, item.rubric.criteria[0].name, item.remark) == (job / "tasks/good", "honest", None)


def test_an_edited_copy_of_the_task_is_not_shown(job):
    write_files(job, {"tasks/good/verifier/test.sh": "exit 1"})
    (item,) = plan_review(job, SCRIPT, only="passed").items
    assert item.task is None
    assert "copy of good has changed" in item.remark


def test_a_link_in_a_job_from_elsewhere_is_not_followed(job, tmp_path):
    stored = open_job(next(job.glob("good__*")))
    (job / stored.trials[0].trial_name / "verifier/key").symlink_to("../../../tasks/good/task.md")
    with pytest.raises(Refusal, match="verifier/key: a link"):
        evidence_of(stored, stored.trials[0], tmp_path / "scratch", "/app")


def test_choosing_trials(job):
    def tasks(**flags):
        return [item.trial.task_name for item in plan_review(job, SCRIPT, **flags).items]

    assert (tasks(), tasks(only="failed"), tasks(limit=1)) == (["bad", "good"], ["bad"], ["bad"])
    assert tasks(only="passed", limit=1) == ["good"]


def test_no_job_can_be_the_output_folder(job, tmp_path):
    plan, copy = plan_review(job, SCRIPT), shutil.copytree(job, tmp_path / "copy")
    (tmp_path / "link").symlink_to(job)
    for out in (job, job / "new", tmp_path / "link/new", copy):
        with pytest.raises(Refusal, match=r"must not change|is in use"):
            review_folder(plan, tmp_path / "jobs", out)
    assert review_folder(plan, job / "jobs", None).path.parent == tmp_path
