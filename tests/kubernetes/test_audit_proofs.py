import json
import shlex

import pytest

from support.tasks import make_task, passes_if

pytestmark = pytest.mark.kubernetes


def test_a_proof_runs_on_the_cluster_that_the_audit_used(bench, namespace):
    image = {"dockerfile": None, "sandbox": {"docker_image": "debian:bookworm-slim"}}
    task = make_task(bench.cwd / "t", solve="true", test=passes_if("true"), **image)

    (found,) = bench("check", task, "--quick", "--json", *namespace.flags(), code=1).json["tasks"]

    assert bench.trial(*shlex.split(found["findings"][0]["proof"])[2:])["status"] == "passed"
    (job,) = bench.cwd.glob("jobs/audit-t/tasks/*/runs/*/job.json")
    assert json.loads(job.read_text())["options"]["sandbox_settings"]["namespace"] == namespace.name
