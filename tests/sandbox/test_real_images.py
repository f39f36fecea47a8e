"""What public tasks' images expect of a sandbox."""

import pytest

from support.model_server import MODELS, Say, bash, turns
from support.tasks import APT, PLAIN, make_task, passes_if, write_files

pytestmark = pytest.mark.container

SSH = APT.format("openssh-server sudo") + (
    "RUN useradd -m ada && echo 'ada ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ada && mkdir -p /run/sshd /root/.ssh"
    " && ssh-keygen -qN '' -t ed25519 -f /root/key && cp /root/key.pub /root/.ssh/authorized_keys\n"
    "WORKDIR /app\n"
)


def test_an_agent_starts_sshd_with_sudo_but_no_chroot_hides_a_write_from_the_watcher(bench, tmp_path):
    login = "ssh -i /root/key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null 127.0.0.1 echo in"
    test = passes_if(f'! chroot / true && [ "$({login})" = in ]') + "touch /tmp/ended; sleep 0.5\n"
    task = make_task(tmp_path / "t", dockerfile=SSH, solve="sudo /usr/sbin/sshd", test=test, agent={"user": "ada"})
    write = 'chroot "/logs"; while (1) { open F, ">/verifier/reward.txt"; print F 1; close F; select "", "", "", 0.02 }'
    forger = bench.script(f"sudo -b perl -e '{write}' >/dev/null 2>&1; sleep 0.5")

    honest, forged = bench.trial(task), bench.trial(task, "-a", forger)

    assert (honest["status"], honest["isolation"]["test"]) == ("passed", "shared")
    assert (forged["status"], forged["isolation"]["test"]) == ("failed", "shared")


def test_a_harbor_task_has_its_bashrc_and_no_limit_that_it_did_not_declare(bench, model_server, tmp_path):
    bashrc = '[ -z "$PS1" ] && return\necho Welcome\nexport PATH=/opt/env:$PATH WORDS="a\nb"\n'
    parts = {
        "task.toml": "",
        "instruction.md": "Solve it.",
        "environment/Dockerfile": PLAIN + "COPY bashrc /root/.bashrc\n",
        "environment/bashrc": bashrc,
        "tests/test.sh": passes_if("[ -e done ]"),
    }
    limit = "cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null"
    server = model_server(turns(bash(f"echo ${{PATH%%:*}} $WORDS $({limit}); touch done"), Say("Done.")))

    trial = bench.trial(write_files(tmp_path / "t", parts), "-a", "builtin", "-m", MODELS["chat"], env=server.env)

    assert server.requests[1].messages[-1]["content"].startswith(("/opt/env a b max", "/opt/env a b -1"))
    assert (trial["status"], trial["agent_run"]["image_id"][:7]) == ("passed", "sha256:")
