import logging
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchreview.common.errors import Fault
from benchreview.sandbox import Member, Mount, Spec
from support.cli import REPO
from support.tasks import PLAIN, write_files

pytestmark = [pytest.mark.kubernetes, pytest.mark.anyio]


def test_the_demo_gets_its_three_rewards(namespace, registry, bench):
    cases = REPO / "counterexamples/half-life"
    flags = ["--reviewer-agent", f"script:{cases}/reviewer.py", "--kube-registry", registry, *namespace.flags()]
    agents = ["oracle", f"script:{cases}/no-method.sh", f"script:{cases}/injected-report.sh"]
    with ThreadPoolExecutor() as pool:
        trials = list(pool.map(lambda agent: bench.trial(REPO / "tasks/half-life", "-a", agent, *flags), agents))
    assert [(trial["rewards"]["verifier_reward"], trial["rewards"]["reward"]) for trial in trials] == [
        (1, 1),
        (1, 0),
        (1, 0),
    ]
    assert [trial["isolation"]["test"] for trial in trials] == ["strict"] * 3
    assert not namespace.names("pods,jobs")


async def test_images_and_lasting_mounts_are_pushed_once(namespace, registry, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    dockerfile = "FROM debian:bookworm-slim\nWORKDIR /opt/a b\nENV NOTE=$$x HOME=/elsewhere\nUSER daemon\n"
    dockerfile += 'ENTRYPOINT ["env", "A=b"]\n'
    context, key, reads = write_files(tmp_path / "context", {"Dockerfile": dockerfile}), secrets.token_hex(4), []

    def members():
        reads.append(key)
        return [Member.of("bin/tool", "#!/bin/sh\n", 0o711)]

    for _ in range(2):
        async with namespace.connect(registry=registry) as backend:
            built = await backend.build(context)
            async with backend.open(Spec(built, "agent", mounts=(Mount("/opt/cli", members, key),))) as sandbox:
                said = await sandbox.exec("id -un; stat -c %a:%u /opt/cli/bin/tool; touch /opt/cli/x")
            named = await backend.pull(built.id)
        assert said.stdout == "daemon\n711:0\ntouch: cannot touch '/opt/cli/x': Read-only file system\n"
    assert (caplog.text.count("Pushing"), len(reads)) == (2, 1)
    assert built.id.startswith(f"{registry}@sha256:")
    assert (named.user, named.workdir, named.env) == ("1:1", "/opt/a b", built.env)
    assert named.entrypoint == built.entrypoint == ("env", "A=b")
    assert set(named.env) == {"PATH", "NOTE", "HOME"}


async def test_an_image_that_the_cluster_has_needs_no_docker(namespace, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    async with namespace.connect() as backend:
        image = await backend.pull("debian:bookworm-slim")
    assert (image.user, image.entrypoint, list(image.env)) == ("", (), ["PATH"])


async def test_without_a_registry_a_built_image_must_be_on_the_nodes(backend, tmp_path):
    with pytest.raises(Fault, match=r"Dockerfile: the cluster does not have its image. .*--kube-registry"):
        await backend.build(write_files(tmp_path, {"Dockerfile": PLAIN}))
