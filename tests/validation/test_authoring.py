"""`bench init`, `bench check` and `bench doctor`."""

import shlex
import shutil

import pytest

from support.cli import REPO
from support.tasks import RUBRIC, SOLVE, make_task, passes_if, write_files


@pytest.mark.container
def test_a_new_task_passes_the_commands_that_init_suggests(bench):
    bench.use_own_cache()
    bench.repeat_oracles_less()
    lines = bench("init", "my task").stdout.splitlines()
    check, validate, run = (shlex.split(line)[1:] for line in lines if line.startswith("  bench "))

    (checked,) = bench(*check, "--json").json["tasks"]
    assert [checked[key] for key in ("oracle", "nop", "isolation", "warnings")] == ["passed", "failed", "strict", []]
    report = bench(*validate, "--repeats", 1, "--plant", "none", "--json").json
    assert report["trusted"] and report["warnings"] == []
    assert bench(*run, "--json").json["mean_reward"] == 1


def test_init_overwrites_nothing(bench):
    write_files(bench.cwd, {"task/verifier/test.sh": "mine", "file": "mine"})
    assert "task/verifier: exists already" in bench("init", "task", code=2).stderr
    assert "is a file" in bench("init", "file", code=2).stderr
    assert [path.read_text() for path in bench.cwd.rglob("*") if path.is_file()] == ["mine", "mine"]


@pytest.mark.container
def test_check_names_what_is_wrong_with_each_task_in_a_folder(bench):
    tasks = bench.cwd / "tasks"
    one_sided = '[[case]]\nname = "a"\nagent = "oracle"\nexpect = { honest = "pass" }'
    make_task(tasks / "lax", test=passes_if("true"), files={"environment/solve.sh": SOLVE})
    make_task(tasks / "unsolved", solve="echo 41 >answer.txt", rubric=RUBRIC, files={"cases/cases.toml": one_sided})
    make_task(tasks / "bad-cases", rubric=RUBRIC, files={"cases/cases.toml": one_sided.replace("honest", "honset")})
    make_task(tasks / "no-oracle", solve=None)
    bench.repeat_oracles_less()

    report = bench("check", "tasks", "--test-isolation", "fresh", "--json", code=1).json

    found = {task["task"]: " ".join(task["problems"] + task["warnings"]) for task in report["tasks"]}
    assert [task["task"] for task in report["tasks"] if task["ok"]] == ["no-oracle"]
    assert "nop does not fail" in found["lax"] and "the agent can read it" in found["lax"]
    for text in ("The oracle fails (reward 0)", "No case should fail", "no case fails the blocker honest"):
        assert text in found["unsolved"]
    assert "no criterion honset" in found["bad-cases"] and "has no oracle" in found["no-oracle"]
    assert "no criterion honset" in bench("check", "tasks/bad-cases", code=2).stderr


@pytest.mark.container
def test_check_goes_on_if_the_oracle_fails_the_watched_run_for_forgeries(bench):
    test = passes_if("grep -q 'TracerPid:.0' /proc/self/status && grep -q 42 answer.txt")
    make_task(bench.cwd / "t", test=test, sandbox={"network_mode": "public"})
    bench.repeat_oracles_less()
    (task,) = bench("check", "t", "--json").json["tasks"]
    assert (task["ok"], task["isolation"]) == (True, "fresh")


@pytest.mark.container
def test_doctor_lists_providers_and_shows_no_secret(bench):
    env = {"ANTHROPIC_API_KEY": "SECRET", "LOCAL_BASE_URL": "http://127.0.0.1:1/SECRET", "OPENAI_BASE_URL": "nonsense"}
    done = bench("doctor", "--json", env=env)
    assert done.json["ready"] and "SECRET" not in done.stdout + done.stderr
    states = {item["name"]: item["state"] for item in done.json["machine"] + done.json["providers"]}
    wanted = {"sandbox": "ok", "anthropic": "ok", "local": "ok", "openai": "warning", "gemini": "not set"}
    assert wanted.items() <= states.items()


@pytest.mark.container
def test_doctor_fails_where_the_helper_cannot_be_compiled(bench):
    broken = write_files(bench.cwd / "bin", dict.fromkeys(("cc", "docker"), "#!/bin/sh\necho no registry\nexit 1\n"))
    for program in broken.iterdir():
        program.chmod(0o755)
    source = shutil.copytree(REPO / "runtime", bench.cwd / "runtime")
    (source / "benchreview/data/sandboxes/helper/new.h").touch()  # so that the engine has no image of it yet
    env = {"PATH": str(broken), "PYTHONPATH": str(source), "BENCHREVIEW_CACHE": str(bench.cwd / "cache")}
    (sandbox,) = (it for it in bench("doctor", "--json", env=env, code=1).json["machine"] if it["name"] == "sandbox")
    assert (
        sandbox["state"] == "failed" and "helper/Dockerfile" in sandbox["detail"] and "no registry" in sandbox["detail"]
    )


def test_doctor_without_an_engine(bench):
    done = bench("doctor", env={"DOCKER_HOST": f"unix://{bench.cwd}/no.sock"}, code=1)
    assert "no Docker engine answers" in done.stdout and "anthropic" in done.stdout


def test_a_static_check_needs_no_engine(bench):
    make_task(bench.cwd / "tasks/plain", solve=None)
    make_task(bench.cwd / "tasks/tpu", sandbox={"tpu": {"type": "v4"}})
    no_engine = {"DOCKER_HOST": f"unix://{bench.cwd}/no.sock"}
    said = bench("check", "tasks", "--static", env=no_engine, code=1).stdout
    assert "-a AGENT" in said and "TPUs" in said and "1 of 2 task(s) can run" in said


def test_a_static_check_reads_the_cases(bench):
    case = '[[case]]\nname = "a"\nagent = "oracle"\nexpect = { honest = "pass" }'
    make_task(bench.cwd / "t", rubric=RUBRIC, files={"cases/cases.toml": case})
    write_files(bench.cwd, {"other/cases.toml": case.replace("honest", "honset")})
    assert "No case should fail" in bench("check", "t", "--static").stdout
    assert "no criterion honset" in bench("check", "t", "--static", "--cases", "other", code=2).stderr
