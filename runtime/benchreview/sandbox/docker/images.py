"""Building and pulling images. We never remove one."""

import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

import anyio
from docker.errors import NotFound
from filelock import AsyncFileLock

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault
from benchreview.sandbox.base import Image
from benchreview.sandbox.docker.engine import Engine


def inspect(engine: Engine, name: str) -> Image | None:
    try:
        found = engine.api.inspect_image(name)
    except NotFound:
        return None
    config = found.get("Config") or {}
    return Image(
        id=found["Id"],
        user=config.get("User") or "",
        workdir=config.get("WorkingDir") or "",
        env=dict(item.partition("=")[::2] for item in config.get("Env") or []),
        entrypoint=tuple(config.get("Entrypoint") or ()),
        name=name,
        healthcheck=config.get("Healthcheck") or {},
    )


async def build(engine: Engine, context: Path, timeout: float, platform: str = "") -> Image:
    """For the engine's own platform, unless one such as linux/arm64 is given."""
    digest = (await blocking(files.folder_digest, context))[:32]
    tag = f"benchreview/build:{digest}{platform.removeprefix('linux').replace('/', '-')}"
    network = ["--network=host"] if engine.open_network == "host" else []
    target = [f"--platform={platform}"] if platform else []
    arguments = ["build", "--force-rm", *network, *target, f"--tag={tag}", str(context.resolve())]
    return await _obtain(engine, tag, arguments, timeout, f"{context / 'Dockerfile'}: the build")


async def pull(engine: Engine, name: str, timeout: float) -> Image:
    return await _obtain(engine, name, ["pull", "--", name], timeout, f"the pull of the image {name}")


async def _obtain(engine: Engine, name: str, arguments: list[str], timeout: float, what: str) -> Image:
    """The `docker` command does the work, since the SDK has no BuildKit."""
    if image := await engine.call(inspect, engine, name):
        return image
    async with AsyncFileLock(files.cache_dir("locks") / files.digest(name)):
        if image := await engine.call(inspect, engine, name):
            return image
        program, env = await blocking(_command, engine.has_buildkit)
        with anyio.move_on_after(timeout) as clock:
            done = await anyio.run_process([program, *arguments], env=env, stderr=subprocess.STDOUT, check=False)
    if clock.cancelled_caught:
        raise Fault("image_timeout", f"{what} took more than {timeout:g} s (build_timeout_sec)")
    if done.returncode or not (image := await engine.call(inspect, engine, name)):
        raise Fault("image_failed", f"{what} failed:\n{done.stdout[-2000:].decode(errors='replace').strip()}")
    return image


@cache
def _command(buildkit: bool) -> tuple[str, dict[str, str]]:
    """The first `docker` on the PATH that has BuildKit: from version 23 on, that takes a plugin."""
    programs = [found for folder in os.get_exec_path() if (found := shutil.which("docker", path=folder))]
    if not programs:
        raise Fault("no_docker_command", "the `docker` command, which builds and pulls images, is not on the PATH")
    env = {**os.environ, "DOCKER_BUILDKIT": "1", "BUILDKIT_PROGRESS": "plain"}
    for program in programs if buildkit else ():
        if b"--secret" in subprocess.run([program, "build", "--help"], env=env, capture_output=True).stdout:
            return program, env
    return programs[0], {**env, "DOCKER_BUILDKIT": "0"}
