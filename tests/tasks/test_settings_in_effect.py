"""What a task's settings do to its containers."""

import socket

import pytest

from support.tasks import ANSWER_TEST, PLAIN, RUBRIC, SOLVE, make_task, passes_if, prints, verdict, write_files

pytestmark = pytest.mark.container

ENTRY = '#!/bin/sh\n(sleep 1; while :; do touch /run/alive; sleep 0.2; done) &\necho set-up >/run/entered\nexec "$@"\n'
SERVED = PLAIN + 'COPY entry /entry\nRUN chmod +x /entry\nENTRYPOINT ["/entry"]\n'
ALIVE = "[ -e /run/alive ]"


def harbor_task(folder, toml, files):
    parts = {"task.toml": toml, "instruction.md": "Solve it.", "environment/Dockerfile": PLAIN}
    return write_files(folder, parts | {"solution/solve.sh": SOLVE, "tests/test.sh": ANSWER_TEST} | files)


def outcomes(trials):
    return {
        t["task_name"]: t["unscored"]["code"] if t["unscored"] else (t["status"], t["isolation"]["test"])
        for t in trials
    }


def test_users_limits_variables_and_scripts_saved_on_windows(bench, tmp_path):
    toml = """
        [agent]
        user = "nobody"
        [verifier]
        user = 1
        env = { FOR_TEST = "${UNSET:-default}" }
        [solution.env]
        FOR_ORACLE = "${GIVEN}"
        [environment]
        workdir = "/work"
        cpus = 4000
        memory_mb = 100000000
        env = { FOR_ALL = "all" }
    """
    solve = '\ufeff#!/bin/sh\r\necho "$(id -un) $PWD $FOR_ALL $FOR_ORACLE $FOR_TEST" >seen\r\n'
    seen = '"$(cat seen)|$(id -u) $FOR_ALL $FOR_ORACLE $FOR_TEST" = "nobody /work all given |1 all  default"'
    test = f'[ {seen} ] && echo \'{{"right": 1, "tidy": 1.0}}\' >/logs/verifier/reward.json\r\n'
    task = harbor_task(tmp_path / "task", toml, {"solution/solve.sh": solve, "tests/test.sh": test})

    trial = bench.trial(task, "--pass-env", "GIVEN", env={"GIVEN": "given", "UNSET": "not passed"})

    assert (trial["status"], trial["test_run"]["rewards"]) == ("passed", {"right": 1, "tidy": 1})
    assert "asks for 4000 CPUs" in trial["notes"][0]
    assert "asks for 100000000 MB of memory" in trial["notes"][1]


def test_entry_points_health_checks_and_set_up_come_before_the_agent_and_the_test(bench, tmp_path):
    tasks, entry = tmp_path / "tasks", {"environment/entry": ENTRY}
    served = {"solve": f"{ALIVE} && {SOLVE}", "test": passes_if(f"{ALIVE} && grep 42 answer.txt"), "files": entry}
    check = {"command": ALIVE, "interval_sec": 10}
    make_task(tasks / "checked", dockerfile=SERVED, rubric=RUBRIC, sandbox={"healthcheck": check}, **served)
    make_task(tasks / "image-checked", dockerfile=f"{SERVED}HEALTHCHECK CMD {ALIVE}\n", **served)
    make_task(tasks / "unchecked", dockerfile=SERVED, solve=f"[ -e /run/entered ] && {SOLVE}", files=entry)
    make_task(tasks / "unhealthy", sandbox={"healthcheck": {"command": "false", "interval_sec": 0}})
    make_task(
        tasks / "set-up",
        solve="cp /run/seed answer.txt",
        sandbox={"setup_commands": [{"command": "echo 42 >/run/seed"}]},
    )
    compose = (
        "services:\n  main:\n    image: debian:bookworm-slim\n    environment: {ANSWER: 42}\n"
        "    command: sh -c 'echo $$ANSWER >/run/served; sleep 1000'\n    healthcheck: {test: cat /run/served}\n"
    )
    make_task(
        tasks / "compose",
        dockerfile=None,
        solve="cp /run/served answer.txt",
        files={"environment/compose.yaml": compose},
    )
    reviewer = bench.script(prints(verdict(), before="[ ! -e /run/entered ] || exit 1"), "reviewer.sh")

    trials = bench.trials(tasks, "--reviewer-agent", reviewer, code=1)

    passed = dict.fromkeys(("checked", "image-checked", "unchecked", "set-up", "compose"), ("passed", "strict"))
    assert outcomes(trials) == passed | {"unhealthy": "unhealthy"}


def test_a_separate_test_gets_what_the_hooks_collected_and_no_more(bench, tmp_path):
    toml = """
        artifacts = [{ source = "/app/out", exclude = ["*.tmp"] }]
        [verifier]
        environment_mode = "separate"
        [[verifier.collect]]
        command = "exit 3"
        [[verifier.collect]]
        command = "kill -0 $(cat /run/service) && cp /run/state /app/out/dump"
    """
    solve = "mkdir out; touch out/a.tmp stray; echo 42 >/run/state; sleep 1000 >/dev/null 2>&1 & echo $! >/run/service"
    files = {
        "solution/solve.sh": solve,
        "tests/Dockerfile": PLAIN + "COPY test.sh /tests/\nRUN chmod +x /tests/test.sh && echo 42 >/app/expected\n",
        "tests/test.sh": passes_if("cmp out/dump expected && [ ! -e stray ] && [ ! -e out/a.tmp ]"),
    }
    task = harbor_task(tmp_path / "task", toml, files)

    assert outcomes(bench.trials(task)) == {"task": ("passed", "strict")}
    assert "image of its own" in bench("run", task, "--test-isolation", "shared", code=2).stderr


def test_prebuilt_images(bench, tmp_path):
    tasks, prebuilt = tmp_path / "tasks", '[environment]\ndocker_image = "debian:bookworm-slim"'
    harbor_task(tasks / "beside", prebuilt, {"environment/Dockerfile": PLAIN + "RUN false\n"})
    with_files = {
        "environment/Dockerfile": None,
        "environment/data/n": "42",
        "solution/solve.sh": "cp data/n answer.txt",
    }
    harbor_task(tasks / "with-files", prebuilt, with_files)

    with socket.socket() as no_registry:
        no_registry.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{no_registry.getsockname()[1]}/none"
        harbor_task(tasks / "cannot-be-pulled", f'[environment]\ndocker_image = "{name}"', {})
        trials = bench.trials(tasks)

    assert [trial["status"] for trial in trials] == ["passed"] * 3


def test_skills_are_given_when_declared_or_asked_for(bench, tmp_path, model_server):
    tasks, skill = tmp_path / "tasks", {"environment/skills/count/SKILL.md": "42"}
    found = passes_if("grep -rsq 42 /app /skills /declared")
    copies = PLAIN + "COPY skills/count /opt/count\nCOPY . /app\n"
    make_task(tasks / "bundled", solve=None, test=found, dockerfile=copies, files=skill)
    make_task(tasks / "declared", solve=None, test=found, files=skill, sandbox={"skills_dir": "/declared"})

    default = outcomes(bench.trials(tasks, "-a", "nop"))
    asked = outcomes(bench.trials(tasks / "bundled", "-a", "nop", "--skills"))

    assert (default["bundled"][0], default["declared"][0], asked["bundled"][0]) == ("failed", "passed", "passed")
