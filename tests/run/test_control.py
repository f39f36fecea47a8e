"""The oracle chooses each task's level, and says whose fault a limit is."""

import secrets
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.tasks import PLAIN, PYTHON, SOLVE, make_task, passes_if

pytestmark = pytest.mark.container

SERVICE = "python3 -m http.server 8000 --bind 127.0.0.1 &>/dev/null &"
ASK_SERVICE = "for _ in {1..300}; do (exec 3<>/dev/tcp/localhost/8000) 2>/dev/null && break; sleep 0.1; done; (exec 3<>/dev/tcp/localhost/8000)"


def test_each_task_runs_at_the_strictest_level_that_its_oracle_passes(bench, tmp_path):
    tasks = tmp_path / "tasks"
    unique = {"metadata": {"run": secrets.token_hex(4)}}
    make_task(tasks / "plain", **unique)
    make_task(tasks / "debugger", test=passes_if("grep -P 'TracerPid:\\t0' /proc/self/status"), **unique)
    make_task(tasks / "system", solve="useradd carol", test=passes_if("id carol"), **unique)
    make_task(
        tasks / "service",
        solve=f"{SERVICE}\n{ASK_SERVICE}",
        test=passes_if("(exec 3<>/dev/tcp/localhost/8000)"),
        dockerfile=PYTHON,
    )

    first = bench("run", tasks, "--json")
    again = bench("run", tasks / "service", "--json")

    levels = {trial["task_name"]: (trial["status"], trial["isolation"]["test"]) for trial in first.json["trials"]}
    assert levels == {
        "plain": ("passed", "strict"),
        "debugger": ("passed", "fresh"),
        "system": ("passed", "strict"),
        "service": ("passed", "shared"),
    }
    assert "debugger: the oracle keeps failing at strict" in first.stderr
    assert "stepping down to shared" in first.stderr
    assert "running the oracle" not in again.stderr
    assert again.json["trials"][0]["isolation"]["test"] == "shared"
    assert {t["task_name"] for t in first.json["trials"] if not t["isolation"]["confined"]} == {"debugger"}


def test_with_no_oracle_only_an_agent_that_leaves_a_process_is_tested_beside_it(bench, tmp_path):
    make_task(tmp_path / "t", solve=None, test=passes_if("(exec 3<>/dev/tcp/localhost/8000)"), dockerfile=PYTHON)
    trials = bench.trial("t", "-a", bench.script(f"{SERVICE}\n{ASK_SERVICE}")), bench.trial("t", "-a", "nop")
    assert [(t["status"], t["isolation"]["test"]) for t in trials] == [("passed", "shared"), ("failed", "strict")]


@pytest.mark.parametrize("asked_for", [None, "shared"])
def test_a_flaky_oracle_is_reported_and_lowers_nothing(bench, tmp_path, asked_for):
    """The test asks a server of ours whether to pass, and is refused the first time."""
    statuses = iter([500])

    class Coin(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(next(statuses, 200))
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Coin) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        ask = f"import urllib.request as u; u.urlopen('http://{host}/')"
        make_task(tmp_path / "t", test=passes_if(f'python3 -c "{ask}"'), dockerfile=PYTHON)
        trial = bench.trial("t", "--test-allow-host", host, *(["--test-isolation", asked_for] if asked_for else []))
        server.shutdown()
    isolation = trial["isolation"]
    assert (trial["status"], isolation["test"], isolation["confined"]) == ("passed", asked_for or "strict", True)
    assert "the oracle of t is flaky" in trial["notes"][0]


def test_what_is_unscored_and_what_has_failed(bench, tmp_path):
    tasks, hang = tmp_path / "tasks", passes_if("[ ! -e hang ] || sleep 500")
    make_task(tasks / "bad-oracle", solve="echo the oracle gave up")
    public = {"sandbox": {"network_mode": "public"}, "verifier": {"sandbox_mode": "shared"}}
    make_task(tasks / "needs-network", solve=f"[ $(ls /sys/class/net | wc -l) -gt 1 ] && {SOLVE}", **public)
    make_task(tasks / "bad-image", dockerfile=PLAIN + "RUN false\n")
    make_task(tasks / "bad-settings", sandbox={"tpu": {"type": "v4"}})
    make_task(tasks / "no-reward", solve=None, test="true")
    make_task(tasks / "nan-reward", solve=None, test="echo nan >/logs/verifier/reward.txt")
    make_task(tasks / "hangs", test=hang, verifier={"timeout_sec": 5})
    make_task(tasks / "hangs-no-oracle", solve=None, test=hang, verifier={"timeout_sec": 1})
    make_task(tasks / "no-oracle", solve=None)

    trials = {
        trial["task_name"]: trial for trial in bench.trials(tasks, "-a", bench.script(f"{SOLVE}; touch hang"), code=1)
    }

    assert {
        name: (trial["status"], (trial["unscored"] or trial["failure"] or {}).get("code"))
        for name, trial in trials.items()
    } == {
        "bad-oracle": ("unscored", "oracle_fails"),
        "needs-network": ("unscored", "oracle_fails"),
        "bad-image": ("unscored", "image_failed"),
        "bad-settings": ("unscored", "bad_file"),
        "no-reward": ("unscored", "no_reward"),
        "nan-reward": ("unscored", "bad_reward"),
        "hangs": ("failed", "test_timeout"),
        "hangs-no-oracle": ("unscored", "test_timeout"),
        "no-oracle": ("passed", None),
    }
    assert all(trial["rewards"] is None for trial in trials.values() if trial["status"] == "unscored")
    assert trials["hangs"]["rewards"]["reward"] == 0
    assert trials["no-oracle"]["isolation"]["test"] == "strict"
    assert trials["bad-image"]["unscored"]["message"].startswith("bad-image/environment/Dockerfile: the build failed")
    assert "\nThe oracle:\nthe oracle gave up" in trials["bad-oracle"]["unscored"]["message"]
    assert not (trials["bad-oracle"]["dir"] / "trajectory").exists()
