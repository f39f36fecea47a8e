"""The example agents: programs that others wrote, installed for real on an image with neither Python nor Node."""

import json
import ssl
from pathlib import Path

import pytest

from benchreview.store.snapshot import Snapshot
from support.cli import REPO
from support.model_server import MODELS, Say, Use, bash, turns
from support.tasks import PLAIN, make_task

pytestmark = pytest.mark.examples

WORK = "command -v python3 node || echo neither is here; echo 42 >/app/answer.txt"
SCRIPTS = {
    "mini-swe-agent": turns(bash(WORK), bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")),
    "opencode": turns(Use("bash", {"command": WORK, "description": "Answer"}), Say("Done.")),
}
# The builds trust what this machine trusts, as they must behind a company's proxy.
TRUSTING = PLAIN + "COPY ca.pem /etc/ca.pem\nENV PIP_CERT=/etc/ca.pem NODE_EXTRA_CA_CERTS=/etc/ca.pem\n"


@pytest.mark.parametrize("name", SCRIPTS)
def test_an_example_solves_a_task_through_both_apis(bench, tmp_path, model_server, name):
    trusted = Path(ssl.get_default_verify_paths().cafile).read_bytes()
    make_task(tmp_path / "t", dockerfile=TRUSTING, files={"environment/ca.pem": trusted})
    server = model_server(SCRIPTS[name])
    flags = "-a", f"dir:{REPO}/examples/agents/{name}", "-m", MODELS["chat"], "-m", MODELS["anthropic"], "--no-review"
    trials = bench.trials("t", *flags, env=server.env, timeout=1800)

    assert [(trial["agent"], trial["status"]) for trial in trials] == [(name, "passed")] * 2
    assert sum(trial["usage"]["agent"]["total_tokens"] for trial in trials) == server.total_tokens
    for trial in trials:
        steps = json.loads((trial["dir"] / "trajectory/trajectory.json").read_text())["steps"]
        assert steps[1]["tool_calls"][0]["arguments"]["command"] == WORK
        assert "neither is here" in steps[1]["observation"]["results"][0]["content"]
        assert trial["agent_run"]["exit_code"] == 0
        assert [entry.path for entry in Snapshot.load(trial["dir"] / "snapshot").changes()] == ["/app/answer.txt"]
