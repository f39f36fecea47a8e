"""What differs on Windows, on a Mac, over SSH and under cri-dockerd."""

import os
import subprocess
import sys

import pytest

from benchreview.sandbox import connect, programs
from benchreview.sandbox.kubernetes.manifest import script
from benchreview.task.options import Options
from support.cli import REPO
from support.tasks import APT, make_task, write_files


def test_windows_is_told_of_wsl():
    program = "import sys, typer; sys.modules['fcntl'] = None; from benchreview.cli import main; sys.platform = 'win32'; main()"
    done = subprocess.run([sys.executable, "-c", program], cwd=REPO / "runtime", capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "WSL" in line


@pytest.mark.anyio
async def test_our_programs_are_built_for_the_engines_own_processor(engine, monkeypatch):
    own = engine.version()["Arch"]
    other, emulated = ("arm64", "aarch64") if own == "amd64" else ("amd64", "x86_64")
    monkeypatch.setenv("DOCKER_DEFAULT_PLATFORM", f"linux/{other}")
    monkeypatch.setattr(programs.platform, "machine", lambda: emulated)  # so this machine's compiler is of no use
    async with connect(Options()) as backend:
        assert backend.platform_for(emulated) == f"linux/{own}"
        program = await programs.obtain(backend, "relay", emulated)
    assert program.read_bytes()[18] == {"amd64": 0x3E, "arm64": 0xB7}[own]  # the ELF header's processor


@pytest.mark.container
def test_a_trial_on_an_engine_behind_ssh(bench):
    """The stand-in for `ssh` runs the remote command here."""
    address = os.environ.get("DOCKER_HOST", "")
    ssh = f"""#!/bin/sh\necho "$*" >>{bench.cwd}/calls\nDOCKER_HOST={address} exec docker system dial-stdio\n"""
    (write_files(bench.cwd, {"bin/ssh": ssh}) / "bin/ssh").chmod(0o755)
    make_task(bench.cwd / "t")
    env = {"DOCKER_HOST": "ssh://me@engine.test:2222", "PATH": f"{bench.cwd}/bin:{os.environ['PATH']}"}

    assert bench.trial("t", env=env)["status"] == "passed"
    assert "-T -- ssh://me@engine.test:2222 docker system dial-stdio\n" in (bench.cwd / "calls").read_text()


@pytest.mark.anyio
@pytest.mark.parametrize(("runtime", "expected"), [("true", ["10.9.9.2/24"]), ("rm /.dockerenv", [])])
async def test_a_sealed_pod_keeps_its_address_under_docker_alone(engine, tmp_path, runtime, expected):
    dockerfile = APT.format("busybox-static iproute2")
    async with connect(Options()) as backend:
        image = await backend.build(write_files(tmp_path, {"Dockerfile": dockerfile}))
    pod = f"""{runtime}; mkdir /.sandbox; ip link add eth0 type veth peer name .node
        ip address add 10.9.9.2/24 dev eth0; ip link set eth0 up
        POD_IP=10.9.9.2 busybox sh -c "$0" sh sealed go
        ip -o link show up | grep -v ' lo:' || true
        ip -o -4 address show scope global | awk '$2 == "eth0" {{ print $4 }}'"""
    command = ["sh", "-ec", pod, script("prepare.sh")]
    said = engine.containers.run(image.id, command, network_mode="none", cap_add=["NET_ADMIN"], remove=True)
    assert said.decode().split() == expected
