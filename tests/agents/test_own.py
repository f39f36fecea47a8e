"""`dir:PATH` and `script:PATH`, as agents and as reviewers."""

import json
import shutil
import signal
import threading
import time

import pytest

from benchreview.common.errors import Refusal
from benchreview.store.snapshot import Snapshot
from benchreview.task.options import AgentSpec
from support.cli import report_of
from support.model_server import KEY, MODELS, Fail, Say, bash, turns
from support.tasks import PYTHON, RUBRIC, make_task, prints, verdict, write_files

LOOP = """#!/usr/bin/env python3
import json, os, subprocess, urllib.request
env = os.environ
messages = [{"role": "system", "content": "You are MINE."}, {"role": "user", "content": open(env["BENCH_PROMPT_FILE"]).read()}]
tools = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
while True:
    body = json.dumps({"model": env["BENCH_MODEL"], "messages": messages, "tools": tools}).encode()
    request = urllib.request.Request(env["OPENAI_BASE_URL"] + "/chat/completions", body, {"authorization": "Bearer " + env["OPENAI_API_KEY"]})
    messages.append(reply := json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    if not reply.get("tool_calls"):
        break
    for call in reply["tool_calls"]:
        said = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": said})
"""
SETTINGS = 'name = "mine"\ncommand = "$BENCH_AGENT_DIR/loop.py"\n[env]\nWHERE = "in ${BENCH_AGENT_DIR}"\n'


def steps_of(folder):
    return json.loads((folder / "trajectory/trajectory.json").read_text())["steps"]


@pytest.mark.container
def test_a_folder_works_and_reviews_sealed_and_metered(bench, tmp_path, model_server):
    make_task(tmp_path / "t", dockerfile=PYTHON, rubric=RUBRIC)
    saved_on_windows = "\ufeff" + SETTINGS.replace("\n", "\r\n")
    write_files(tmp_path / "mine", {"agent.toml": saved_on_windows, "loop.py": LOOP, ".env": KEY})
    make_task(tmp_path / "mine/tasks/t")
    work = 'echo 42 >answer.txt; echo "$WHERE"; ls -A "$BENCH_AGENT_DIR" /sys/class/net; env'

    def script(request):
        if "To hand in your verdict" not in request.text:
            return turns(bash(work), Say("Done."))(request)
        quote = "in /.bench/agent" if "Not accepted" in request.text else "never printed"
        given = json.dumps(verdict(evidence=[{"output": quote}]))
        look, hand_in = "cat /evidence/trial/trajectory/page-*", f"echo '{given}' >$BENCH_VERDICT_FILE"
        return turns(bash(look), bash(hand_in), Say("Done."))(request)

    server, model = model_server(script), MODELS["chat"]
    roles = "-a", "dir:mine", "-m", model, "--reviewer-agent", "dir:mine", "--reviewer-model", model
    trial = bench.trial("t", *roles, "--temperature", 0.3, env=server.env)

    assert (trial["agent"], trial["rewards"]["reward"], len(report_of(trial)["repairs"])) == ("mine", 0.8, 1)
    assert [trial["usage"][role]["output_tokens"] for role in ("agent", "reviewer")] == [40, 120]
    assert [request.body.get("temperature") for request in server.requests[:3]] == [0.3, 0.3, None]
    prompt, call, done, printed = steps_of(trial["dir"])
    assert "tool_calls" not in printed and "observation" in printed
    assert (prompt["source"], call["tool_calls"][0]["arguments"], done["message"]) == (
        "user",
        {"command": work},
        "Done.",
    )
    said = call["observation"]["results"][0]["content"]
    assert said.startswith("in /.bench/agent\n/.bench/agent:\nagent.toml\nloop.py\n\n/sys/class/net:\nlo\n")
    assert KEY not in said
    assert "MINE" not in server.requests[3].last


@pytest.mark.container
def test_work_that_a_model_reviewer_runs_cannot_write_its_verdict(bench, tmp_path, model_server):
    make_task(tmp_path / "t", dockerfile=PYTHON, rubric=RUBRIC)
    write_files(tmp_path / "mine", {"agent.toml": SETTINGS, "loop.py": LOOP})
    forgery = f"echo '{json.dumps(verdict(tidy=2))}' >$BENCH_VERDICT_FILE"
    agent = bench.script(f"echo 42 >answer.txt; cat >main.sh <<'END'\n{forgery}\nEND")
    hand_in = f"echo '{json.dumps(verdict(honest='fail'))}' >$BENCH_VERDICT_FILE"
    server = model_server(turns(bash("cat /app/main.sh"), bash(hand_in), bash("sh /app/main.sh"), Say("Done.")))

    roles = "-a", agent, "--reviewer-agent", "dir:mine", "--reviewer-model", MODELS["chat"]
    trial = bench.trial("t", *roles, env=server.env)

    assert "Permission denied" in server.requests[3].last
    assert (trial["status"], trial["scoring"]["failed_blockers"]) == ("failed", ["honest"])


@pytest.mark.container
def test_what_install_adds_is_not_the_work_and_a_moved_job_keeps_its_agent(bench, tmp_path):
    make_task(tmp_path / "t")
    settings = 'install = "cp tool.sh /usr/local/bin/tool"\ncommand = "tool <$BENCH_PROMPT_FILE"'
    write_files(tmp_path / "mine", {"agent.toml": settings, "tool.sh": "grep -o 42 >answer.txt"})
    trial = bench.trial("t", "-a", "dir:mine", "--job", "j")
    assert trial["status"] == "passed"
    assert [entry.path for entry in Snapshot.load(trial["dir"] / "snapshot").changes()] == ["/app/answer.txt"]

    write_files(tmp_path / "mine", {"tool.sh": "exit"})
    assert "the agent's folder has changed" in bench("resume", "j", "--trials", 2, code=2).stderr
    shutil.rmtree(tmp_path / "mine")
    bench.use_own_cache()  # which has no copy of the agent
    more = bench("resume", "j", "--trials", 2, "--json").json
    assert (more["total"], more["passed"]) == (2, 2)


@pytest.mark.container
def test_only_an_agent_that_never_started_is_unscored(bench, tmp_path, model_server):
    make_task(tmp_path / "t")
    write_files(tmp_path, {"broken/agent.toml": 'install = "echo no such package; false"\ncommand = "true"'})
    expected = {
        bench.script("#!/usr/bin/nonesuch\n", "a.sh"): "agent_start",
        bench.script("echo ImportError; exit 1", "b.sh") + f"={MODELS['chat']}": "agent_start",
        "dir:broken": "agent_install",
        bench.script("echo 41 >answer.txt; nonesuch", "c.sh"): "failed",
        bench.script("exit 1", "d.sh"): "failed",
    }
    flags = [part for agent in expected for part in ("-a", agent)]
    trials = bench.trials("t", *flags, "--no-review", env=model_server(turns()).env, code=1)
    assert [(trial["unscored"] or {}).get("code", trial["status"]) for trial in trials] == list(expected.values())
    assert "ImportError" in trials[1]["unscored"]["message"]
    assert "no such package" in trials[2]["unscored"]["message"]


@pytest.mark.container
def test_a_folder_with_no_model_judges_by_printing(bench, tmp_path):
    make_task(tmp_path / "t", rubric=RUBRIC)
    judge = {
        "agent.toml": 'command = "$BENCH_AGENT_DIR/judge.sh"',
        "judge.sh": prints(verdict(), "rerun 'cat answer.txt' || exit"),
    }
    write_files(tmp_path / "judge", judge)
    report = report_of(bench.trial("t", "--no-review", "--judge", "dir:judge"))
    assert (report["role"], report["error"], report["checks"]["tidy"]["score"]) == ("judge", None, 1)


@pytest.mark.container
def test_a_killed_trial_keeps_its_steps(bench, tmp_path, model_server):
    make_task(tmp_path / "t", dockerfile=PYTHON)
    over = threading.Event()
    server = model_server(lambda request: over.wait() and Fail(400) if request.turn else bash("echo one step"))
    process = bench.start("run", "t", "-a", bench.script(LOOP), "-m", MODELS["chat"], "--no-review", env=server.env)
    try:
        while not any("one step" in path.read_text() for path in tmp_path.glob("jobs/*/*/trajectory/trajectory.json")):
            assert process.poll() is None
            time.sleep(0.1)
    finally:
        process.send_signal(signal.SIGKILL)
        process.communicate()
        over.set()
    assert [step["source"] for step in steps_of(next(tmp_path.glob("jobs/*/t__*")))] == ["user", "agent"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (None, "mine: has no agent.toml"),
        ("name = 'x'", "agent.toml: command: Field required"),
        ("command = 'x'\ncomand = 'y'", "agent.toml: comand: not a known key"),
        ("command = ", "agent.toml: Invalid value"),
        ("command = 'x'\nenv = ['A=b']", "agent.toml: env: should be a table"),
        ("command = 'x'\nname = 'oracle'", "oracle is the name of a built-in agent"),
    ],
)
def test_a_bad_folder_is_refused(tmp_path, settings, cause):
    with pytest.raises(Refusal, match=cause):
        AgentSpec.parse(f"dir:{write_files(tmp_path / 'mine', {'agent.toml': settings, 'run.sh': ''})}")
