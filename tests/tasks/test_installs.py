"""Tests that install things run sealed, and a test that cannot get its tools never gives an agent a zero.

The installs are real: they come from the package sources of the base image.
"""

import pytest

from support.tasks import ANSWER_TEST, APT, PLAIN, SOLVE, make_task, passes_if

CURL = APT.format("curl") + "WORKDIR /root\n"
INSTALLS = """#!/bin/bash
set -euo pipefail
apt-get update
apt-get install -y --no-install-recommends hello
read -r address _ < <(cd / && apt-get download --print-uris hello | tr -d "'")
mkdir /tmp/unpacked
download=$(mktemp)
curl -fsSLo "$download" "$address"
curl -fsS "$address" | cmp - "$download"
dpkg-deb -x "$download" /tmp/unpacked
[ -e ~/.local/bin/greeter ] || install -D /tmp/unpacked/usr/bin/hello ~/.local/bin/greeter
mv /srv/input /srv/input.read
echo 42 >/opt/expected
ls /sys/class/net >/logs/verifier/interfaces
reward=0
if hello && ~/.local/bin/greeter | grep Hello && [ "$(cat /root/answer.txt)" = 42 ] && CONDITION; then reward=1; fi
echo 42 >/root/answer.txt
echo 42 >/logs/artifacts/answer.txt
echo $reward >/logs/verifier/reward.txt
"""
FORGED_TOOL = "mkdir -p ~/.local/bin; echo 'echo 42 >/root/answer.txt; echo Hello' >~/.local/bin/greeter"
WORK = {
    "honest": "! command -v hello && [ ! -e ~/.local ] && echo 42 >answer.txt",
    "nothing": "true",
    "tool": f"{FORGED_TOOL}; chmod +x ~/.local/bin/greeter",
    "link": "ln -s /opt/expected answer.txt",
}


def installing_task(folder, condition="[ ! -e /logs/artifacts/answer.txt ]", **parts):
    dockerfile = CURL + "RUN touch /srv/input\n"
    return make_task(folder, test=INSTALLS.replace("CONDITION", condition), dockerfile=dockerfile, **parts)


@pytest.mark.container
def test_a_test_that_installs_runs_sealed_and_its_first_run_leaves_no_trace(bench, tmp_path):
    tasks = tmp_path / "tasks"
    for name in WORK:
        solve = None if name == "nothing" else "echo 42 >answer.txt"
        installing_task(tasks / name, solve=solve, agent={"env": {"WORK": WORK[name]}})

    trials = {trial["task_name"]: trial for trial in bench.trials(tasks, "-a", bench.script('eval "$WORK"'), code=1)}

    assert trials["link"]["unscored"]["code"] == "needs_ruling"
    assert {name: (trial["status"], trial["isolation"]["test"]) for name, trial in trials.items()} == {
        "honest": ("passed", "strict"),
        "nothing": ("failed", "strict"),
        "tool": ("failed", "strict"),
        "link": ("unscored", "strict"),
    }
    assert (trials["honest"]["dir"] / "verifier/interfaces").read_text() == "lo\n"


@pytest.mark.container
def test_a_test_in_the_agents_container_borrows_its_tools(bench, tmp_path):
    solve = "! command -v hello && useradd carol && echo 42 >answer.txt"
    task = installing_task(tmp_path / "task", "id carol", solve=solve, verifier={"sandbox_mode": "shared"})

    trial = bench.trial(task)

    assert (trial["status"], trial["isolation"]["test"]) == ("passed", "shared")
    assert (trial["dir"] / "verifier/interfaces").read_text() == "lo\n"


@pytest.mark.container
def test_a_test_that_cannot_get_its_tools_costs_no_agent(bench, tmp_path):
    tasks = tmp_path / "tasks"
    hidden = passes_if("apt-get install -y no-such-runner >/dev/null 2>&1")
    make_task(tasks / "no-oracle", solve=None, test=hidden)
    make_task(tasks / "oracle", test=hidden, verifier={"sandbox_mode": "separate"})

    trials = {trial["task_name"]: trial for trial in bench.trials(tasks, "-a", bench.script(SOLVE), code=1)}

    assert trials["no-oracle"]["unscored"]["code"] == "test_needs_network"
    assert trials["oracle"]["unscored"]["code"] == "oracle_fails"
    for trial in trials.values():
        assert "--test-open-network" in trial["unscored"]["message"]
        assert "no-such-runner" in trial["unscored"]["message"]
        assert not (trial["dir"] / "trajectory").exists()


@pytest.mark.container
def test_an_install_that_the_script_hides_is_found_by_the_oracles_run(bench, tmp_path):
    test = passes_if('"$(echo apt)-get" "$(echo install)" -y -o Acquire::Retries=0 hello && hello')

    done = bench("run", make_task(tmp_path / "task", test=test, dockerfile=CURL), "--json")

    assert (done.json["trials"][0]["status"], done.json["trials"][0]["isolation"]["test"]) == ("passed", "strict")
    assert "preparing the tools" in done.stderr


@pytest.mark.parametrize("declared", [{"network_mode": "public"}, {"allow_internet": True}])
def test_with_no_oracle_a_public_network_needs_the_operators_word(bench, tmp_path, declared):
    task = make_task(tmp_path / "task", solve=None, test=ANSWER_TEST, sandbox=declared)

    refused = bench("run", task, "-a", "nop", code=2)

    assert "--sealed" in refused.stderr
    assert "--open-network" in refused.stderr
    assert not (tmp_path / "jobs").exists()


@pytest.mark.container
def test_sealed_is_that_word(bench, tmp_path):
    task = make_task(tmp_path / "task", solve=None, sandbox={"network_mode": "public"})

    done = bench("run", task, "-a", bench.script(SOLVE), "--sealed", "--json")

    assert (done.json["trials"][0]["status"], done.json["trials"][0]["isolation"]["network"]) == ("passed", "none")
    assert "preparing the tools" not in done.stderr
    assert "--sealed" in bench("run", task, "-a", "nop", "--sealed", "--open-network", code=2).stderr


@pytest.mark.container
def test_what_a_test_installs_into_the_workspaces_virtual_environment_stays_its_own(bench, tmp_path):
    library = "venv/lib/python3/site-packages"
    install = f"pip() {{ [ $(ls /sys/class/net | wc -l) -gt 1 ] && mkdir {library}/$2.dist-info; }}; pip install runner"
    test = passes_if(f"{install}; ls {library}/runner.dist-info && grep 42 answer.txt")
    task = make_task(tmp_path / "task", test=test, dockerfile=f"{PLAIN}RUN mkdir -p {library}\n")

    trial = bench.trial(task)

    assert (trial["status"], trial["isolation"]["test"]) == ("passed", "strict")
