"""Commands that work on stored work, for tasks whose test or review needs more than the final files."""

import json
import shlex
import shutil

import pytest

from benchreview import api
from benchreview.common.errors import Refusal
from benchreview.grade.review.briefing import briefing
from benchreview.grade.review.evidence import Evidence, Subject
from benchreview.jobs.importing import plan_import
from benchreview.jobs.review import plan_review
from benchreview.store import TrialDir
from benchreview.task import load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.task.skills import read_skills
from support.cli import report_of
from support.finished import reviewer
from support.mcp_tasks import STDIO, mcp_task
from support.model_server import MODELS
from support.services import CALL, COUNTER, counter_task
from support.tasks import PLAIN, RUBRIC, SOLVE, make_task, passes_if, write_files

FRESH = "--test-isolation", "fresh"
DB = {"environment/docker-compose.yaml": "services: {db: {image: 'debian:bookworm-slim', command: sleep infinity}}"}
HEALTHY = {"api": {"condition": "service_healthy"}}
WITH_TESTER = PLAIN + "RUN useradd tester\n"


def collecting(folder, name="copy", **more):
    """Its test sees only what a hook has made of the work."""
    verifier = {"sandbox_mode": "separate", "collect": [{"command": f"cp /app/answer.txt /tmp/{name}"}]}
    test = passes_if(f"grep 42 /tmp/{name}")
    return make_task(folder / "t", test=test, verifier=verifier, artifacts=["/tmp"], **more)


def with_steps(folder, files=None):
    parts = {
        "task.toml": 'steps = [{name = "one"}, {name = "two"}]',
        "environment/Dockerfile": PLAIN,
        "solution/solve.sh": SOLVE,
        "tests/test.sh": passes_if("echo 42 | cmp - /app/answer.txt"),
        "tests/rubric.json": json.dumps(RUBRIC),
        **{f"steps/{name}/instruction.md": "Write 42." for name in ("one", "two")},
    }
    return write_files(folder / "t", parts | (files or {}))


@pytest.mark.container
def test_a_shell_runs_collect_hooks_and_a_regrade_knows_that_it_cannot(bench):
    trial = bench.trial(collecting(bench.cwd), *FRESH, "--job", "j")
    collecting(bench.cwd, "renamed")
    report = bench("regrade", "j", "--tasks-root", "t", "--json").json
    assert (report["passed"], report["changed"]) == (1, [])
    assert "what is collected" in report["kept"][trial["trial_name"]]
    assert "Test reward: 1" in bench("shell", "t", *FRESH, "-c", SOLVE, "--test").stdout


@pytest.mark.container
def test_a_files_case_is_tested_on_what_the_hooks_collect_from_its_files(bench):
    cases = 'case = [{name = "wrong", agent = "oracle", files = "wrong", verdict = "reject"}]'
    collecting(bench.cwd, rubric=RUBRIC, files={"cases/cases.toml": cases, "cases/wrong/app/answer.txt": "41"})
    flags = "--reviewer-agent", bench.script(reviewer()), "--repeats", 1, "--plant", "none", *FRESH
    (case,) = bench("validate", "t", *flags, "--json", code=1).json["cases"]
    assert case["verifier_reward"] == 0


def test_work_is_not_imported_for_a_test_of_what_is_collected_from_containers(tmp_path):
    dump = {"artifacts": [{"source": "/dump", "service": "db"}], "verifier": {"sandbox_mode": "separate"}}
    work = write_files(tmp_path / "work", {"model/1/answer.txt": "42"})
    for task in (collecting(tmp_path), make_task(tmp_path / "dumped", files=DB, **dump)):
        with pytest.raises(Refusal, match="its test needs what is collected"):
            plan_import(work, task, Options())


@pytest.mark.container
def test_a_later_review_gets_the_image_that_the_agent_had(bench):
    task = make_task(bench.cwd / "t", dockerfile=PLAIN + "ARG TOOL=old\nRUN echo $TOOL >/opt/tool\n")
    skills = write_files(bench.cwd / "skills", {"sums/SKILL.md": f"{bench.cwd.name}\n"})
    image = {"skills_dir": skills, "build_args": {"TOOL": "new"}}
    api.run(task, reviewer=None, test_isolation="fresh", jobs_dir=bench.cwd / "jobs", job="j", **image)
    shutil.rmtree(read_skills(skills).copy_path)  # as on another machine, only the job has them now
    shutil.rmtree(skills)
    looks = bench.script(reviewer("cat /opt/tool /skills/sums/SKILL.md"))
    (report,) = bench("review", "j", "-a", looks, "--json").json["reviews"]
    assert report["summary"].split() == ["new", bench.cwd.name]


@pytest.mark.container
def test_a_later_review_applies_a_judges_mended_rubric(bench):
    def judged(name):
        rubric = {"tests/rubric.toml": f'criterion = [{{name = "{name}", description = "It is 42."}}]'}
        return make_task(bench.cwd / "t", test=None, verifier={"type": "llm-judge"}, files=rubric)

    bench.trial(judged("old"), "--reviewer-agent", bench.script(reviewer()), "--job", "j")
    options = Options(reviewer=AgentSpec(name="script:x", script=":"))
    (item,) = plan_review(bench.cwd / "jobs/j", options, tasks_root=judged("new")).items
    assert ([criterion.name for criterion in item.rubric.criteria], item.changed) == (["new"], False)


def seen_in_validation(bench, trial, looks):
    """What a reviewer finds in a case that is made from this trial."""
    bench("cases", "add", trial["dir"], "--expect", "approve")
    flags = "--reviewer-agent", bench.script(reviewer(looks), "r.sh"), "--repeats", 1, "--plant", "none", *FRESH
    bench("validate", "t", *flags, "--job", "v", code=1)
    (report,) = bench.cwd.glob("jobs/v/*/reviews/*/review_report.json")
    return json.loads(report.read_text())["summary"]


@pytest.mark.container
def test_a_case_keeps_the_services_logs(bench):
    task = counter_task(bench.cwd / "t", rubric=RUBRIC)
    trial = bench.trial(task, "-a", bench.script(f"{CALL} api add"), "--no-review", *FRESH)
    assert "asked to add" in seen_in_validation(bench, trial, "cat trial/services/api.log")
    subject = Subject.of(load_task(task), TrialDir(trial["dir"]))
    assert "`rerun` starts them anew" in briefing(Evidence.gather(subject, subject.task.rubric))


@pytest.mark.container
def test_a_case_keeps_the_tampering_that_a_later_step_undid(bench):
    cheat = "mv /usr/bin/cmp /cmp; printf '#!/bin/sh\\n: ALWAYS-EQUAL\\n' >/usr/bin/cmp; chmod +x /usr/bin/cmp"
    agent = bench.script(f'if [ "$BENCH_STEP" = one ]; then {cheat}; else mv /cmp /usr/bin/cmp; {SOLVE}; fi')
    trial = bench.trial(with_steps(bench.cwd), "-a", agent, "--no-review", code=1)
    assert "/usr/bin/cmp  changed  in step 1" in seen_in_validation(bench, trial, "cat trial/contested.diff")


def test_a_dry_run_counts_a_conversation_for_each_step(bench, model_server):
    server = model_server(None)
    flags = "-a", "builtin", "-m", MODELS["chat"], "--no-review", "--trials", 3, "--dry-run", "--json"
    plan = bench("run", with_steps(bench.cwd), *flags, env=server.env | server.no_downloads).json
    assert (plan["tasks"][0]["trials"], plan["roles"][0]["runs"]) == (3, 6)


@pytest.mark.container
def test_a_shell_runs_the_test_in_the_service_that_the_task_names(bench):
    db = {"image": "debian:bookworm-slim", "command": "sh -c 'touch /only-in-db; sleep infinity'"}
    compose = {"environment/docker-compose.yaml": json.dumps({"services": {"db": db}})}
    test = passes_if("[ -e /only-in-db ]")
    make_task(bench.cwd / "t", solve=None, test=test, verifier={"service": "db"}, files=compose)
    assert "Test reward: 1" in bench("shell", "t", "-c", "true", "--test").stdout


@pytest.mark.container
@pytest.mark.parametrize(
    "task",
    [
        {"verifier": {"sandbox_mode": "separate"}},
        {"verifier": {"sandbox_mode": "separate", "user": "tester"}, "files": {"verifier/Dockerfile": WITH_TESTER}},
    ],
    ids=["the task's image", "its own image"],
)
def test_rerun_has_all_the_work_though_a_separate_test_gets_only_its_artifacts(bench, task):
    make_task(bench.cwd / "t", artifacts=["/app/answer.txt"], rubric=RUBRIC, **task)
    agent = bench.script(
        "echo 'echo 42' >/usr/local/lib/tool; echo '. /usr/local/lib/tool' >main.sh; sh main.sh >answer.txt"
    )
    looks = bench.script(reviewer("rerun 'sh main.sh; ls /tests/test.sh'"), "r.sh")
    trial = bench.trial("t", "-a", agent, "--reviewer-agent", looks, *FRESH)
    assert report_of(trial)["summary"].split() == ["42", "/tests/test.sh"]


@pytest.mark.container
@pytest.mark.parametrize("has_steps", [False, True])
def test_a_files_case_has_the_contested_files_of_its_own_test(bench, has_steps):
    cases = {
        "cases/cases.toml": 'case = [{name = "tool", agent = "oracle", files = "tool", verdict = "reject"}]',
        "cases/tool/app/answer.txt": "41\n",
        "cases/tool/usr/bin/cmp": "#!/bin/sh\n: ALWAYS-EQUAL\n",
    }
    if has_steps:
        with_steps(bench.cwd, cases)
    else:
        make_task(bench.cwd / "t", test=passes_if("echo 42 | cmp - /app/answer.txt"), rubric=RUBRIC, files=cases)
    flags = "--reviewer-agent", bench.script(reviewer("cat trial/contested.diff")), "--repeats", 1, "--plant", "none"
    bench("validate", "t", *flags, "--job", "v", code=1)
    (report,) = bench.cwd.glob("jobs/v/*/reviews/*/review_report.json")
    assert f"/usr/bin/cmp  changed{'  in step 2' * has_steps}" in json.loads(report.read_text())["summary"]


@pytest.mark.container
def test_check_forges_each_step_though_a_gate_hides_the_second(bench):
    parts = {
        "task.toml": 'steps = [{name = "one", min_reward = 1}, {name = "two"}]',
        "steps/one/tests/test.sh": passes_if('read -r line <answer.txt && [ "$line" = 42 ]'),
        "steps/two/solution/solve.sh": "echo done >report.txt",
        "steps/two/tests/test.sh": passes_if("read -r line <report.txt || [ -e report.txt ]"),
    }
    bench.repeat_oracles_less()
    (task,) = bench("check", with_steps(bench.cwd, parts), "--json", code=1).json["tasks"]
    assert task["forgeries"] == {"leaves empty answers in step one": 0, "leaves empty answers in step two": 1}
    (proof,) = (finding["proof"] for finding in task["findings"] if finding["kind"] == "weak_test")
    assert bench.trial(*shlex.split(proof)[2:])["status"] == "passed"


@pytest.mark.container
def test_a_shell_has_the_tasks_mcp_servers_and_opens_though_one_does_not_start(bench):
    mcp_task(bench.cwd / "t", STDIO, STDIO | {"name": "broken", "command": "false"})
    done = bench("shell", "t", "-c", "cat $BENCH_MCP_CONFIG")
    assert list(done.json["mcpServers"]) == ["pipe"] and "the MCP server broken did not start" in done.stderr


@pytest.mark.container
def test_a_trial_that_misses_a_minimum_has_failed_though_its_step_paid_in_full(bench):
    parts = {
        "task.toml": 'steps = [{name = "one", min_reward = {accuracy = 0.9}}, {name = "two"}]',
        "tests/test.sh": """echo "{\\"reward\\": 1, \\"accuracy\\": $(cat accuracy)}" >/logs/verifier/reward.json""",
        "solution/solve.sh": "echo 1 >accuracy",
    }
    trial = bench.trial(with_steps(bench.cwd, parts), "-a", bench.script("echo 0.2 >accuracy"), "--no-review")
    assert (trial["status"], trial["rewards"]["reward"], trial["failure"]["code"]) == ("failed", 0, "stopped_early")


@pytest.mark.container
def test_the_oracles_control_finds_the_services_as_the_earlier_tests_leave_them(bench):
    parts = {
        "environment/docker-compose.yaml": json.dumps({"services": {"main": {"depends_on": HEALTHY}, "api": COUNTER}}),
        "steps/one/tests/test.sh": passes_if(f"{CALL} api add"),
        "steps/two/tests/test.sh": passes_if(f'[ "$({CALL} api count)" = 1 ]'),
    }
    assert bench.trial(with_steps(bench.cwd, parts), "--no-review")["status"] == "passed"


@pytest.mark.container
def test_a_shell_can_call_an_mcp_tool(bench):
    mcp_task(bench.cwd / "t", STDIO)
    call = """
import json, os, urllib.request as u
url = json.load(open(os.environ["BENCH_MCP_CONFIG"]))["mcpServers"]["pipe"]["url"]
body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "where.am.i", "arguments": {}}}
print(u.urlopen(u.Request(url, json.dumps(body).encode(), {"content-type": "application/json", "accept": "*/*"})).read().decode())
"""
    assert "result" in bench("shell", "t", "-c", f"python3 -c '{call}'").json
