"""Each flag opens the network for its own role alone, and the result says what applied."""

import pytest

from support.cli import report_of
from support.tasks import ANSWER_TEST, RUBRIC, SOLVE, make_task, prints, verdict

pytestmark = pytest.mark.container

FLAGS = {"agent": "--open-network", "test": "--test-open-network", "reviewer": "--reviewer-open-network"}


@pytest.mark.parametrize(
    ("level", "opened", "expected"),
    [
        ("fresh", "agent", {"agent"}),
        ("fresh", "test", {"test"}),
        ("fresh", "reviewer", {"reviewer"}),
        ("shared", "agent", {"agent", "test"}),  # the test runs in the agent's container
    ],
)
def test_who_has_the_network(bench, model_server, engine, tmp_path, level, opened, expected):
    server = model_server(lambda request: lambda handler: handler.reply(200, b"{}"))
    bridged = bool(engine.networks.list(names=["bridge"]))  # from a bridge, this machine's loopback is out of reach

    def probe(role):
        request = rf"printf 'POST /{role} HTTP/1.0\r\ncontent-length: 2\r\n\r\n{{}}' >&3; cat <&3"
        reach = f"(exec 3<>/dev/tcp/127.0.0.1/{server.url.rpartition(':')[2]} && {request}) >/dev/null 2>&1"
        return f"if {'test -e /sys/class/net/eth0' if bridged else reach}; then echo {role} is out; fi"

    test = ANSWER_TEST.replace("\n", f"\n{probe('test')}\n", 1)
    task = make_task(tmp_path / "t", solve=f"#!/bin/bash\n{SOLVE}; {probe('agent')}", test=test, rubric=RUBRIC)
    reviewer = bench.script(prints(verdict(), before=probe("reviewer")))

    trial = bench.trial(task, "--reviewer-agent", reviewer, "--test-isolation", level, FLAGS[opened])

    logs = [*trial["dir"].rglob("trajectory.json"), trial["dir"] / "verifier/test-stdout.txt"]
    said = "".join(path.read_text() for path in logs)
    assert {role for role in FLAGS if f"{role} is out" in said} == expected
    assert bridged or {request.path for request in server.requests} == {f"/{role}" for role in expected}
    recorded = dict(
        zip(FLAGS, map(trial["isolation"].get, ("network", "test_network", "reviewer_network")), strict=True)
    )
    assert recorded == {role: "open" if role in expected else "none" for role in FLAGS}
    assert report_of(trial)["reviewer"]["network"] == recorded["reviewer"]
