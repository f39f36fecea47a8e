"""A real model behind a real server. It is far too small to review, so this checks the report and not the verdicts."""

import json
import os
import socket
import subprocess
import time
import urllib.request

import pytest

pytestmark = pytest.mark.real_model


@pytest.fixture
def server(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    model = os.environ["REAL_MODEL_GGUF"]
    flags = f"--host 127.0.0.1 --port {port} --ctx-size 8192 --parallel 1 --jinja --metrics"
    flags += " --threads 1 --n-predict 128 --seed 1"  # threads that wait for each other crawl on a busy machine
    log = tmp_path / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(["llama-server", "--model", model, *flags.split()], stdout=output, stderr=output)
    try:
        while not answers(f"http://127.0.0.1:{port}/health"):
            assert process.poll() is None, log.read_text()
            time.sleep(0.5)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def answers(url):
    try:
        return urllib.request.urlopen(url).read().decode()
    except OSError:
        return None


def test_the_report_says_what_a_real_model_did(bench, server):
    bench("init", "task")
    reviewer = "--reviewer-model local/smollm2 --allow-model local/smollm2 --reviewer-concurrency 1"
    flags = f"{reviewer} --repeats 1 --plant none --job real".split()
    done = bench("validate", "task", *flags, env={"LOCAL_BASE_URL": f"{server}/v1"}, code=None, timeout=3000)
    print(done.stdout)

    report = json.loads((bench.cwd / "jobs/real/validation.json").read_text())
    assert done.code == (0 if report["trusted"] else 1)
    assert report["reviews"] == len(report["cases"]) > 0
    for row in report["rows"]:
        assert row["given"] or row["unscored"]["code"] in ("no_verdict", "invalid_verdict"), row
        assert row["usage"]["output_tokens"] > 0
    metrics = dict(line.split() for line in answers(f"{server}/metrics").splitlines() if not line.startswith("#"))
    assert report["usage"]["output_tokens"] == float(metrics["llamacpp:tokens_predicted_total"])
    assert report["usage"]["cost_usd"] is None
