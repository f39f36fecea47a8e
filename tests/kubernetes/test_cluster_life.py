import json
import logging
import time

import anyio
import pytest

from benchreview.common.errors import Disrupted, Fault, LimitHit
from benchreview.sandbox import Spec
from support.tasks import ANSWER_TEST, RUBRIC, SOLVE, make_task, prints, verdict

pytestmark = [pytest.mark.kubernetes, pytest.mark.anyio]

DEBIAN = "debian:bookworm-slim"
HOLD = "touch /dev/shm/begun; until [ -e /dev/shm/go ]; do sleep 0.2; done"  # no snapshot keeps /dev


def until(check, controller=None):
    deadline = time.monotonic() + 240
    while not (found := check()):
        assert time.monotonic() < deadline
        assert not controller or controller.poll() is None, controller.communicate()
        time.sleep(0.5)
    return found


def holding(namespace, role, other_than=None):
    """The pod in which this role's script has reached HOLD."""
    for pod in set(namespace.names("pods", f"--selector=benchreview/role={role}")) - {other_than}:
        if namespace.kubectl("exec", pod, "--container=sandbox", "--", "ls", "/dev/shm/begun", check=False):
            return pod
    return None


def task_on_debian(bench, **parts):
    return make_task(bench.cwd / "task", dockerfile=None, sandbox={"docker_image": DEBIAN}, **parts)


def test_a_trial_survives_the_deletion_of_its_pod_in_every_phase(namespace, bench):
    task = task_on_debian(
        bench, solve=None, test=f"if [ -e answer.txt ]; then {HOLD}; fi\n{ANSWER_TEST}", rubric=RUBRIC
    )
    agent = bench.script(f"{HOLD}\n{SOLVE}")
    reviewer = bench.script(prints(verdict(), before=HOLD), "reviewer.sh")
    run = bench.start("run", task, "-a", agent, "--reviewer-agent", reviewer, "--json", *namespace.flags())
    try:
        for role in ("agent", "test", "reviewer"):
            first = until(lambda role=role: holding(namespace, role), run)
            namespace.kubectl("delete", first, "--wait=false")
            second = until(lambda role=role, first=first: holding(namespace, role, first), run)
            namespace.kubectl("exec", second, "--container=sandbox", "--", "touch", "/dev/shm/go", check=False)
        stdout, stderr = run.communicate(timeout=240)
    finally:
        run.kill()
    (trial,) = json.loads(stdout)["trials"]
    assert (run.returncode, trial["status"], trial["rewards"]["reward"]) == (0, "passed", 0.8)
    assert " ".join(stderr.split()).count("was deleted; trying again") == 3
    assert not namespace.names("pods,jobs")


def test_pods_go_when_the_controller_is_killed(namespace, bench):
    run = bench.start("run", task_on_debian(bench, solve=HOLD), *namespace.flags(lease_sec=10))
    try:
        pod = until(lambda: holding(namespace, "agent"), run)
        until(lambda: namespace.get("jobs")["items"][0]["spec"]["activeDeadlineSeconds"] > 21, run)
        assert holding(namespace, "agent") == pod, "the lease is renewed while the controller lives"
    finally:
        run.kill()
        run.communicate()
    until(lambda: not namespace.names("pods,jobs"))


async def test_an_eviction_and_a_silent_node_are_disruptions_not_exit_codes(namespace):
    def evict(name):
        eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
        path = f"/api/v1/namespaces/{namespace.name}/pods/{name}/eviction"
        namespace.kubectl("create", "--raw", path, "--filename=-", stdin=eviction)

    def mark_unready(name):  # what the node controller does to the pods of a node that has gone quiet
        status = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
        namespace.kubectl("patch", "pod", name, "--subresource=status", "--patch", json.dumps(status))

    async with namespace.connect() as backend:
        for disrupt, words in ((evict, "was evicted"), (mark_unready, "has stopped answering")):
            with pytest.raises(Disrupted, match=words):
                async with backend.open(Spec(await backend.pull(DEBIAN), "agent")) as sandbox:
                    disrupt(sandbox.pod.name)
                    await sandbox.exec("sleep 500")


async def test_filling_its_own_disk_is_a_limit_not_an_eviction(namespace):
    async with (
        namespace.connect(disk_gb=0.01) as backend,
        backend.open(Spec(await backend.pull(DEBIAN), "agent")) as sandbox,
        sandbox.spawn("head -c 30M /dev/zero >/big; sleep 500") as process,
    ):
        assert await process.receive() is None
        with pytest.raises(LimitHit, match="passed its disk limit"):  # and the block then ends without a second
            await process.wait()


def test_waiting_for_quota_is_not_the_agents_time(namespace, bench):
    namespace.create(("v1", "ResourceQuota", "one", {"spec": {"hard": {"pods": "1"}}}))
    namespace.kubectl("wait", "quota/one", "--for=jsonpath={.status.hard.pods}=1")
    task = task_on_debian(bench, solve=None, agent={"timeout_sec": 10})
    done = bench(
        "run", task, "-a", bench.script(SOLVE), "--trials=4", "--test-isolation=shared", "--json", *namespace.flags()
    )
    assert "Waiting for quota" in done.stderr
    assert [(trial["status"], trial["agent_run"]["timed_out"]) for trial in done.json["trials"]] == [
        ("passed", False)
    ] * 4


async def test_a_pod_that_no_node_can_hold_is_given_up_only_once_nothing_else_runs(namespace, caplog):
    caplog.set_level(logging.INFO)
    failures = []

    async def too_large(backend, image):
        with pytest.raises(Fault, match=r"gave up waiting for a node.*Insufficient memory") as caught:
            async with backend.open(Spec(image, "agent", memory_mb=2**30)):
                pytest.fail("it opened")
        failures.append(caught.value.code)

    async with namespace.connect() as backend, anyio.create_task_group() as group:
        image = await backend.pull(DEBIAN)
        async with backend.open(Spec(image, "agent")):
            backend.pods.settings = backend.pods.settings.model_copy(update={"wait_sec": 1})
            group.start_soon(too_large, backend, image)
            await anyio.sleep(4)
            assert not failures
    assert failures == ["cluster_full"]
    assert "Waiting for a node" in caplog.text


async def test_a_pull_error_is_reported_at_once(backend, registry):
    with anyio.fail_after(120), pytest.raises(Fault, match=rf"could not get the image {registry}:absent: .*not found"):
        await backend.pull(f"{registry}:absent")
