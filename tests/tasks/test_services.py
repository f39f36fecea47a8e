"""Tasks with several compose services."""

import json

import pytest

from benchreview.common.errors import Refusal
from benchreview.task import load_task
from benchreview.task.topology import place_on_network
from support.cli import report_of, running, wait_for
from support.model_server import Say
from support.services import CALL, COUNTER, PLAIN, counter_task, with_services
from support.tasks import PYTHON, RUBRIC, make_task, passes_if, prints, verdict


@pytest.mark.container
def test_the_test_sees_a_service_as_the_agent_left_it_and_the_reviewer_gets_its_log(bench):
    task = counter_task(bench.cwd / "t", rubric=RUBRIC)
    cited = [
        {"path": "trial/services/api.log", "quote": "asked to add"},
        {"path": "workspace/answer.txt", "quote": "42"},
    ]
    reviewer = bench.script(prints(verdict(evidence=cited), f"rerun {CALL} api count | grep -qx 0 || exit"), "r.sh")
    trial = bench.trial(task, "-a", "oracle", "--reviewer-agent", reviewer)
    assert (trial["status"], trial["isolation"]["test"], trial["isolation"]["confined"]) == ("passed", "strict", True)
    assert trial["isolation"]["services"] == ["api", "other"] and not report_of(trial)["repairs"]
    before, after = (trial["dir"] / "services/api.log").read_text().split("[the test of t begins]")
    assert "add" in before and "add" not in after and "count" in after

    wrong_one = bench.script(f"{CALL} other add; echo 42 >/app/answer.txt")
    trial = bench.trial(task, "-a", wrong_one, "--no-review", code=None)
    assert (trial["status"], trial["rewards"]["reward"]) == ("failed", 0)

    (task / "verifier/test.sh").write_text(passes_if("true"))
    regraded = bench("regrade", trial["dir"].parent, "--tasks-root", task, "--json", code=None).json
    assert "needs the services as an agent left them" in regraded["kept"][trial["trial_name"]]


@pytest.mark.container
def test_a_service_is_reached_only_on_a_shared_network_and_nothing_else_is(bench, model_server):
    outside = model_server(lambda request: None)
    db_answers = COUNTER["healthcheck"] | {"test": COUNTER["healthcheck"]["test"].replace("localhost", "db")}
    services = {
        "main": {"networks": ["front"]},
        "web": COUNTER | {"networks": {"front": {"aliases": ["shop.test"]}, "back": None}, "healthcheck": db_answers},
        "db": COUNTER | {"networks": {"back": {"ipv4_address": "172.29.0.77"}}},
    }
    agent = f"""
        for host in web shop.test db 172.29.0.77; do {CALL} $host hello >/dev/null 2>&1 && echo $host; done >reached
        {CALL} 127.0.0.1 hello {outside.url.rpartition(":")[2]} && echo controller >>reached
        perl -e 'socket(RAW, 17, 3, 0) and print "raw"' >>reached
        awk '$2 == "00000000" {{ print "default route" }}' /proc/net/route >>reached
    """
    test = passes_if('[ "$(cat reached | xargs)" = "web shop.test" ]')
    task = with_services(bench.cwd, services, solve=None, test=test)
    assert bench.trial(task, "-a", bench.script(agent), "--test-isolation", "fresh")["status"] == "passed"


@pytest.mark.container
def test_a_separate_test_gets_a_services_artifact_and_not_the_agents_copy(bench):
    services = {
        "seed": PLAIN | {"command": "sh -c 'test -e /tried || { touch /tried; exit 3; }'", "restart": "on-failure"},
        "db": PLAIN
        | {
            "command": "sh -c 'cat /init/$$NAME >/data/state; sleep 999'",
            "env_file": "db.env",
            "volumes": ["./init:/init:ro", "state:/data"],
            "depends_on": {"seed": {"condition": "service_completed_successfully"}},
        },
    }
    task = with_services(
        bench.cwd,
        services,
        {"environment/init/rows": "real", "environment/db.env": "\ufeffNAME=rows\r\n"},
        solve="mkdir -p /out; echo forged >/out/dump; echo forged >/out/absent",
        test=passes_if('[ "$(cat /out/dump)" = real ] && [ ! -e /out/absent ]'),
        artifacts=[{"source": f"/out/{name}", "service": "db"} for name in ("dump", "absent")],
        verifier={
            "sandbox_mode": "separate",
            "collect": [{"command": "mkdir /out; cp /data/state /out/dump", "service": "db"}],
        },
    )
    (task / "verifier/Dockerfile").write_text("FROM debian:bookworm-slim\n")
    trial = bench.trial(task, "-a", "oracle", "--test-isolation", "fresh")
    assert (trial["status"], trial["isolation"]["services"]) == ("passed", [])
    assert (trial["dir"] / "services/seed.log").read_text().split() == [
        "[exited",
        "with",
        "3]",
        "[exited",
        "with",
        "0]",
    ]


@pytest.mark.container
@pytest.mark.parametrize(
    ("service", "said"),
    [
        ({"command": "sh -c 'echo no config; exit 7'"}, "ended before the work began: exited with 7"),
        (
            {"command": "sh -c 'echo no config; sleep 99'", "healthcheck": {"test": "false", "interval": "100ms"}},
            "never became healthy",
        ),
    ],
)
def test_a_service_that_does_not_start_gives_no_zero(bench, service, said):
    task = with_services(bench.cwd, {"db": PLAIN | service})
    trial = bench.trial(task, "-a", "nop", "--test-isolation", "fresh", code=None)
    assert (trial["status"], trial["unscored"]["code"]) == ("unscored", "service_failed")
    assert said in trial["unscored"]["message"] and "no config" in trial["unscored"]["message"]


@pytest.mark.container
def test_a_service_calls_its_model_through_the_gateway(bench, model_server):
    server = model_server(lambda request: Say("forty-two"))
    ask = (
        "import json, os, urllib.request as u; key = os.environ['OPENAI_API_KEY']; print(key)\n"
        "body = json.dumps({'model': 'gpt-4.1', 'messages': [{'role': 'user', 'content': 'Hi'}]}).encode()\n"
        "url = os.environ['OPENAI_BASE_URL'] + '/chat/completions'\n"
        "print(u.urlopen(u.Request(url, body, {'authorization': 'Bearer ' + key})).read())"
    )
    services = {
        "main": {"depends_on": {"user": {"condition": "service_completed_successfully"}}},
        "user": {"build": ".", "command": ["python3", "-c", ask], "environment": ["OPENAI_API_KEY"]},
    }
    task, env = with_services(bench.cwd, services, dockerfile=PYTHON), server.env
    trial = bench.trial(task, "-a", "oracle", "--test-isolation", "fresh", "--pass-env", "OPENAI_API_KEY", env=env)
    log = (trial["dir"] / "services/user.log").read_text()
    assert "forty-two" in log and env["OPENAI_API_KEY"] not in log
    assert (trial["usage"]["services"]["total_tokens"], trial["usage"]["agent"]["total_tokens"]) == (
        server.total_tokens,
        0,
    )


def test_nothing_is_left_when_the_controller_is_killed(bench, engine):
    shares = {"volumes": ["state:/state"]}
    task = with_services(bench.cwd, {"main": shares, "db": PLAIN | shares | {"command": "sleep 999"}})
    networks = engine.networks.list()
    process = bench.start("run", task, "-a", bench.script("sleep 500"))

    def owned(listed):
        return [each for each in listed or [] if f":{process.pid}:" in json.dumps(each["Labels"])]

    def roles():
        return sorted(each["Labels"]["benchreview.role"] for each in owned(engine.api.containers(all=True)))

    try:
        wait_for(lambda: running(engine, owned(engine.api.containers()), "sleep 500"), "the agent")
        wait_for(lambda: roles() == ["agent", "network", "network", "service-db"], "the control's containers to go")
        assert owned(engine.api.volumes()["Volumes"])
    finally:
        process.kill()
        process.communicate()
    wait_for(lambda: not roles(), "the containers to end by themselves")
    assert set(engine.networks.list()) == set(networks)

    bench.trial(make_task(bench.cwd / "next"), "-a", "nop", "--test-isolation", "fresh", code=None)
    assert not owned(engine.api.volumes()["Volumes"])


@pytest.mark.parametrize(
    ("services", "said"),
    [
        ({"main": {"depends_on": ["db"]}}, "services.main.depends_on: there is no service db"),
        ({"a": PLAIN | {"depends_on": ["b"]}, "b": PLAIN | {"depends_on": ["a"]}}, "these wait for each other"),
        ({"a": PLAIN | {"volumes": ["${HOST_VERIFIER_LOGS_PATH}:/l"]}}, "only the test may write the reward"),
        ({"a": PLAIN | {"network_mode": "service:b"}}, "there is no service b"),
        ({"a": PLAIN | {"network_mode": "service:a"}}, "these wait for each other"),
        ({"a": PLAIN | {"cap_add": ["SYS_ADMIN"]}}, "no sandbox gets the capability SYS_ADMIN"),
        ({"a": PLAIN | {"security_opt": ["seccomp=unconfined"]}}, "services.a.security_opt"),
        ({"a": PLAIN | {"deploy": {"replicas": 2}}}, "services.a.deploy.replicas"),
        ({"main": {"cap_drop": ["all"]}}, "services.main.cap_drop"),
        ({"main": {"read_only": True}}, "services.main.read_only"),
        ({"a": PLAIN | {"volumes": ["../verifier:/tests"]}}, "a mount of the host's ../verifier"),
        ({"a": PLAIN | {"volumes": ["/var/run/docker.sock:/s"]}}, "a mount of the host's /var/run/docker.sock"),
        ({"a": PLAIN | {"privileged": True}}, "services.a.privileged"),
        ({"a": PLAIN | {"env_file": "../oracle/solve.sh"}}, "lies outside the compose file's folder"),
        ({"a": {"build": "../../other"}}, "services.a.build.context"),
        ({"a": {"build": "missing"}}, "services.a.build.context: there is no folder missing"),
        ({"a": {"build": "../oracle"}}, "services.a: has neither an image nor the file"),
        ({"a b": PLAIN}, "a b"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, services, said):
    with pytest.raises(Refusal) as refused:
        load_task(with_services(tmp_path, services))
    assert said in refused.value.message and "docker-compose.yaml" in refused.value.message


def test_a_compose_file_is_read_as_compose_reads_it(tmp_path):
    services = {
        "main": {"depends_on": {"tool": {"required": False}}},
        "api": {"build": "${CONTEXT_DIR}/api", "image": "api", "container_name": "the-api", "restart": False},
        "worker": {"image": "api", "environment": {"USER": "${DB_USER:-nobody}", "PASS": "${DB_PASS}"}},
        "tool": PLAIN | {"profiles": ["debug"]},
    }
    task = with_services(
        tmp_path, services, {"environment/api/Dockerfile": "FROM x", "environment/.env": "DB_USER=ann"}
    )
    stage = load_task(task).stage
    api, worker = stage.sidecars
    assert api.dockerfile == worker.dockerfile == task / "environment/api/Dockerfile"
    assert worker.settings.env == {"USER": "ann", "PASS": "${DB_PASS:-}"} and not stage.service.depends_on
    address, hosts = place_on_network(stage.services, "worker")
    assert list(hosts) == ["main", "api", "the-api", "worker"] and len(set(hosts.values())) == 3
    assert (address, hosts["the-api"]) == (hosts["worker"], hosts["api"])


@pytest.mark.parametrize(
    ("written", "in_a_command", "in_the_environment"),
    [
        ("${SET}", "a$b", "a$b"),
        ("$FROM_TASK/$$SET", "task/$SET", "task/$SET"),
        ("${UNSET:-80}", "80", "${UNSET:-80}"),
        ("${UNSET-80}", "80", "${UNSET:-80}"),
        ("${EMPTY-80}", "", ""),
        ("${EMPTY:-80}", "80", "${EMPTY:-80}"),
        ("${SET:+on}${UNSET:+off}", "on", "on"),
        ("$UNSET", "", "${UNSET:-}"),
        ("db-${COMPOSE_PROJECT_NAME}", "db-task", "db-task"),
    ],
)
def test_variables_are_filled_as_compose_fills_them(tmp_path, written, in_a_command, in_the_environment):
    services, files = {"a": PLAIN | {"command": [written], "environment": [f"V={written}"]}}, "SET=a$$b\nEMPTY=\n"
    task = with_services(tmp_path, services, {"environment/.env": files}, sandbox={"env": {"FROM_TASK": "task"}})
    (stage,) = load_task(task).stage.sidecars
    assert (stage.service.command, stage.settings.env) == ([in_a_command], {"V": in_the_environment})


def test_a_providers_key_in_an_env_file_is_refused(bench):
    key = "sk-a-real-looking-key"
    task = with_services(bench.cwd, {"a": PLAIN | {"env_file": "keys"}}, {"environment/keys": f"KEY={key}"})
    done = bench("run", task, env={"OPENAI_API_KEY": key}, code=2)
    assert "its own files hold OPENAI_API_KEY" in done.stderr and key not in done.stderr


@pytest.mark.container
def test_an_agent_that_breaks_the_start_of_the_tests_container_gets_a_zero(bench):
    """The health check runs again there, against the service that the agent has spoilt."""
    check = {"command": f'[ "$({CALL} api count)" -le 1 ]', "interval_sec": 0.1, "retries": 2}
    task = counter_task(bench.cwd / "t", sandbox={"healthcheck": check})
    trial = bench.trial(task, "-a", bench.script(f"{CALL} api add; {CALL} api add"), code=None)
    assert (trial["status"], trial["failure"]["code"]) == ("failed", "unhealthy")


@pytest.mark.container
def test_with_no_oracle_a_service_is_not_seeded_again_for_the_test(bench):
    seeds = {"setup_commands": [{"command": f"{CALL} api add"}]}
    test = passes_if(f'[ "$({CALL} api count)" = 2 ]')
    task = with_services(bench.cwd, {"api": COUNTER}, solve=None, test=test, sandbox=seeds)
    trials = bench.trials(task, "-a", "nop", "-a", bench.script(f"{CALL} api add"), code=None)
    assert {trial["agent"]: trial["status"] for trial in trials} == {"nop": "failed", "script:agent.sh": "passed"}
