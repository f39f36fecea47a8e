"""Too slow for CI, and the last test stops the whole node. Run one at a time:

scripts/test-kubernetes.sh .venv/bin/pytest -m kubernetes tests/kubernetes/slow.py
"""

import json
import os
import signal
from pathlib import Path

import pytest

from benchreview.common.errors import Disrupted
from benchreview.sandbox import Spec
from support.clis import CLAUDE, CODEX, roles
from support.model_server import Say, turns
from support.tasks import RUBRIC, SOLVE, make_task, verdict

pytestmark = [pytest.mark.kubernetes, pytest.mark.anyio]


def test_codex_works_and_claude_reviews(namespace, registry, bench, model_server):
    agent = turns(CODEX.run(f"echo nics=$(ls /sys/class/net); {SOLVE}"), Say("Done."))
    server = model_server(roles(agent, turns(CLAUDE.run("id -u"), CLAUDE.submit(verdict()))))
    task = make_task(bench.cwd / "task", rubric=RUBRIC)
    flags = [*CODEX.as_agent, *CLAUDE.as_reviewer, "--test-isolation=fresh", *namespace.flags(registry=registry)]
    trial = bench.trial(task, *flags, env=server.env, timeout=1800)
    assert (trial["status"], trial["rewards"]["reward"]) == ("passed", 0.8)
    assert "nics=lo" in server.requests[1].text
    assert trial["usage"]["agent"]["total_tokens"] + trial["usage"]["reviewer"]["total_tokens"] == server.total_tokens


def test_the_browser_captures_a_page(namespace, registry, bench):
    (bench.cwd / "page.html").write_text("<button onclick=\"document.body.append('pressed')\">Press</button>")
    bench("capture", "page.html", "-o", "out", *namespace.flags(registry=registry), timeout=1800)
    assert json.loads((bench.cwd / "out/capture.json").read_text())["status"] == "ok"
    assert json.loads((bench.cwd / "out/interactions.json").read_text())[0]["effect"] == "changed"


def children(pid):
    return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()


@pytest.mark.parametrize("gives_up", [True, False], ids=["time runs out first", "the cluster notices first"])
async def test_a_frozen_node_is_a_disruption(namespace, gives_up):
    (first,) = children(os.environ["TEST_NODE"])
    (kubelet,) = [int(pid) for pid in children(first) if Path(f"/proc/{pid}/comm").read_text() == "kubelet\n"]
    async with namespace.connect() as backend:
        image = await backend.pull("debian:bookworm-slim")
        try:
            with pytest.raises(Disrupted):
                async with backend.open(Spec(image, "agent")) as sandbox, sandbox.spawn("sleep 500") as process:
                    os.kill(kubelet, signal.SIGSTOP)
                    if not gives_up:
                        await process.receive()
                        await process.wait()
        finally:
            os.kill(kubelet, signal.SIGCONT)
