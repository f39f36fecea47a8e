"""The real Claude Code and Codex, in sealed containers, against a scripted server."""

import json
from dataclasses import replace

import pytest

from support.cli import report_of
from support.clis import BOTH, CLAUDE, CODEX, CODEX_CODE_MODE, is_review, results, roles
from support.model_server import KEY, Say, Use, turns
from support.tasks import PLAIN, RUBRIC, SOLVE, make_task, passes_if, verdict

pytestmark = pytest.mark.clis

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
LOOK_AROUND = "echo nics=$(ls /sys/class/net) uid=$(id -u) at=$PWD home=$HOME path=$PATH; env"
OWN_PATH = f"{PLAIN}ENV PATH=/opt/tools:/usr/bin:/bin\n"
DIALECTS = BOTH | {
    "codex-code-mode": CODEX_CODE_MODE,
    "claude-newest": replace(CLAUDE, model="anthropic/claude-opus-5-5"),
}


def effort_of(request):
    return (request.body.get("output_config") or request.body["reasoning"])["effort"]


@pytest.mark.parametrize("name", DIALECTS)
def test_as_agent_and_as_reviewer(bench, model_server, tmp_path, name):
    cli = DIALECTS[name]
    cited = [{"output": "rerun gave 42"}, {"path": "/app/answer.txt", "quote": "42"}, {"path": "workspace/dot.png"}]
    agent = turns(cli.run(LOOK_AROUND), cli.run(f"{SOLVE}; echo {PNG} | base64 -d >dot.png"), Say("Done."))
    reviewer = turns(
        cli.run(f"{LOOK_AROUND}; echo rerun gave $(cat /app/answer.txt)"),
        cli.view("/evidence/workspace/dot.png"),
        cli.submit(verdict(evidence=[{"output": "never printed"}])),
        cli.submit({"summary": "This does not fit the schema."}),
        cli.submit(verdict(evidence=cited)),
    )
    server = model_server(roles(agent, reviewer))
    task = make_task(tmp_path / "t", rubric=RUBRIC, dockerfile=OWN_PATH)
    efforts = "--reasoning-effort", "low", "--reviewer-reasoning-effort", "medium"

    trial = bench.trial(task, *cli.as_agent, *cli.as_reviewer, *efforts, env=server.env)

    assert (trial["status"], trial["rewards"]["reward"], trial["agent_run"]["exit_code"]) == ("passed", 0.8, 0)
    working, reviewing = server.requests[:3], server.requests[3:]
    assert [is_review(request) for request in server.requests] == [False] * 3 + [True] * 5
    assert "nics=lo uid=0 at=/app home=/root path=/opt/tools:/usr/bin:/bin" in working[1].text
    assert "nics=lo uid=65534 at=/review home=/home/reviewer path=/opt/tools:/usr/bin:/bin" in reviewing[1].text
    assert "Your files are kept" in working[0].text
    assert (effort_of(working[0]), effort_of(reviewing[0])) == ("low", "medium")
    assert PNG in reviewing[2].text
    assert "no command that you ran printed 'never printed'" in reviewing[3].text
    assert report_of(trial)["repairs"][1] == "checks: Field required"
    assert all(KEY in str(request.headers) and KEY not in request.text for request in server.requests)

    usage = trial["usage"]
    assert usage["agent"]["total_tokens"] * 5 == usage["reviewer"]["total_tokens"] * 3
    assert usage["agent"]["total_tokens"] + usage["reviewer"]["total_tokens"] == server.total_tokens

    trajectory = json.loads((trial["dir"] / "trajectory/trajectory.json").read_text())
    assert (trajectory["agent"]["name"], trajectory["agent"]["model_name"]) == (cli.cli, cli.model)
    prompt, look, solve, done = trajectory["steps"]
    assert (prompt["source"], done["source"], done["message"]) == ("user", "agent", "Done.")
    assert SOLVE in solve["tool_calls"][0]["arguments"]["command"]
    assert look["observation"]["results"][0]["source_call_id"] == look["tool_calls"][0]["tool_call_id"]
    assert "nics=lo" in look["observation"]["results"][0]["content"]
    assert look["metrics"]["cached_tokens"] == 50


PATCH = "*** Begin Patch\n*** Add File: answer.txt\n+42\n*** End Patch\n"
EDITS = {
    "claude-newest": [
        Use("ToolSearch", {"query": "select:NotebookEdit", "max_results": 1}),
        Use("Write", {"file_path": "/app/answer.txt", "content": "41"}),
        Use("Edit", {"file_path": "/app/answer.txt", "old_string": "41", "new_string": "42"}),
    ],
    "codex": [Use("apply_patch", PATCH, custom=True), CODEX.run("rg 42 answer.txt || rm answer.txt")],
}


@pytest.mark.parametrize("name", EDITS)
def test_its_other_tools_work_and_pass_the_gateway(bench, model_server, tmp_path, name):
    server = model_server(turns(*EDITS[name], Say("Done.")))

    trial = bench.trial(make_task(tmp_path / "t"), *DIALECTS[name].as_agent, env=server.env)

    assert trial["status"] == "passed"
    assert len(results(trial["dir"] / "trajectory/trajectory.json")) == len(EDITS[name])


def test_calls_of_a_subagent_are_counted_and_shown(bench, model_server, tmp_path):
    order = {"description": "Solve", "prompt": "SUBTASK", "model": "haiku", "run_in_background": False}
    main, helper = turns(Use("Agent", order), Say("Done.")), turns(CLAUDE.run(f"{SOLVE}; echo solved"), Say("Did it."))
    server = model_server(lambda request: (helper if "SUBTASK" in str(request.messages[0]) else main)(request))

    trial = bench.trial(make_task(tmp_path / "t"), *CLAUDE.as_agent, env=server.env)

    assert trial["status"] == "passed"
    assert len(server.requests) >= 4
    assert trial["usage"]["agent"]["total_tokens"] == server.total_tokens
    assert "solved" in results(trial["dir"] / "trajectory/trajectory.json")


@pytest.mark.parametrize("name", BOTH)
def test_with_a_model_that_speaks_only_chat_completions(bench, model_server, tmp_path, name):
    cli = replace(BOTH[name], model="xiaomi/mimo-v2.6-flash")
    agent = turns(cli.run(SOLVE), Say("Done."))
    reviewer = turns(cli.run("seq -s, 40 42"), cli.submit(verdict(evidence=[{"output": "40,41,42"}])))
    server = model_server(roles(agent, reviewer))
    task = make_task(tmp_path / "t", rubric=RUBRIC, dockerfile=None, sandbox={"docker_image": "debian:bookworm-slim"})
    env = {"XIAOMI_BASE_URL": f"{server.url}/v1"}

    trial = bench.trial(task, *cli.as_agent, *cli.as_reviewer, "--allow-model", cli.model, env=env)

    assert trial["status"] == "passed"
    assert {request.path for request in server.requests} == {"/v1/chat/completions"}
    assert sum(trial["usage"][role]["total_tokens"] for role in ("agent", "reviewer")) == server.total_tokens


# Like Alpine: musl, BusyBox, and neither glibc nor Python.
MUSL = """\
FROM debian:bookworm-slim AS parts
RUN apt-get update && apt-get install -y --no-install-recommends musl busybox-static bash-static
RUN mkdir -p /r/bin /r/lib /r/etc /r/app /r/root && mkdir -m 1777 /r/tmp && cd /r \\
    && cp /bin/busybox bin && chroot . /bin/busybox --install -s /bin && cp /bin/bash-static bin/bash \\
    && cp -L /lib/ld-musl-* lib && ln -s /lib/ld-musl-* lib/libc.musl-$(uname -m).so.1 \\
    && ln -s /lib/ld-musl-* bin/ldd && echo root:x:0:0::/root:/bin/sh >etc/passwd
FROM scratch
COPY --from=parts /r /
WORKDIR /app
"""


@pytest.mark.parametrize("name", BOTH)
def test_in_other_images_and_as_another_user(bench, model_server, tmp_path, name):
    cli, tasks = BOTH[name], tmp_path / "tasks"
    make_task(tasks / "musl", dockerfile=MUSL, rubric=RUBRIC)
    make_task(tasks / "no-bash", dockerfile=f"{MUSL}RUN rm /bin/bash\n", test="echo 1 >/logs/verifier/reward.txt")
    make_task(tasks / "no-libc", dockerfile=f"{MUSL}RUN rm /lib/*\n", test="echo 1 >/logs/verifier/reward.txt")
    make_task(
        tasks / "service",
        rubric=RUBRIC,
        dockerfile=f"{PLAIN}RUN useradd -m worker && chown worker /app\nUSER worker\n",
        solve=(work := f"{SOLVE}; setsid -f sh -c 'echo $$ >pid; exec sleep 600' >/dev/null 2>&1; sleep 1"),
        test=passes_if('[ "$(stat -c %U /proc/$(cat /app/pid))" = worker ]'),
        files={"task.md": "---\n{}\n---\n/help is not a command here. Start the service.\n"},
    )
    server = model_server(roles(turns(cli.run(work), Say("Done.")), turns(cli.run("true"), cli.submit(verdict()))))

    options = *cli.as_agent, *cli.as_reviewer, "--test-isolation", "shared"
    trials = {trial["task_name"]: trial for trial in bench.trials(tasks, *options, env=server.env, code=None)}

    assert [trials[task]["status"] for task in ("musl", "service")] == ["passed", "passed"]
    if name == "claude":
        assert "cannot run in the image of no-bash: it has no bash" in trials["no-bash"]["unscored"]["message"]
        assert "cannot run in the image of no-libc: it exited with 127" in trials["no-libc"]["unscored"]["message"]
    else:
        assert [trials[task]["agent_run"]["exit_code"] for task in ("no-bash", "no-libc")] == [0, 0]
