"""Joining our own terminal to a command in a container."""

import os
import shutil

import anyio

from benchreview.common.errors import Refusal
from benchreview.sandbox.base import Sandbox
from benchreview.sandbox.docker.container import Container


async def interact(sandbox: Sandbox, argv: list[str], user: str) -> int:
    """The `docker` command does the work, since it handles raw mode and a window's size."""
    assert isinstance(sandbox, Container)
    if not (docker := shutil.which("docker")):
        raise Refusal("no_docker_command", "the `docker` command, which opens the shell, is not on the PATH")
    terminal = ["--tty"] if os.isatty(0) and os.isatty(1) else []
    command = [docker, "exec", "--interactive", *terminal, f"--user={user}", sandbox.id, *argv]
    async with await anyio.open_process(command, stdin=None, stdout=None, stderr=None) as process:
        return await process.wait()
