"""Compiling sandboxes/relay/relay.c, once, and putting it into a sandbox."""

import platform
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from benchreview.common import files
from benchreview.sandbox import ROOT, Backend, Member, Sandbox, Spec

RELAY = "/.bench/relay"
SOURCE = files.DATA / "sandboxes/relay"
TRUSTED_ENV = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    **dict.fromkeys(("LD_PRELOAD", "LD_LIBRARY_PATH", "LD_AUDIT", "BASH_ENV", "BUN_OPTIONS"), ""),
}
"""For what we run as root. An image's own values may point into the workspace, whose files would then run too."""


async def install(backend: Backend, sandbox: Sandbox) -> None:
    """Does nothing where an earlier tunnel of this sandbox has left the relay."""
    said = await sandbox.exec(f"[ -x {RELAY} ] || uname -m", user=ROOT, env=TRUSTED_ENV)
    if machine := said.stdout.strip():
        await sandbox.upload([Member.of(RELAY, (await obtain(backend, machine)).read_bytes(), 0o755)])


async def obtain(backend: Backend, machine: str) -> Path:
    native = (platform.system(), platform.machine()) == ("Linux", machine)
    return (await compiled_here() if native else None) or await compiled_in_image(backend)


async def compiled_here() -> Path | None:
    """None without a C compiler that can link statically."""
    program = files.cache_dir("relay") / files.digest(files.folder_digest(SOURCE), platform.machine())
    if not program.exists() and (compiler := shutil.which("cc")):
        with TemporaryDirectory(dir=program.parent) as scratch:
            command = [compiler, "-static", "-O2", "-s", "-o", "relay", str(SOURCE / "relay.c")]
            if (await anyio.run_process(command, cwd=scratch, check=False)).returncode == 0:
                Path(scratch, "relay").replace(program)
    return program if program.exists() else None


async def compiled_in_image(backend: Backend) -> Path:
    image = await backend.build(SOURCE)
    program = files.cache_dir("relay") / files.digest(image.id)
    if not program.exists():
        async with backend.open(Spec(image, "relay")) as sandbox:
            await sandbox.download("/relay", lambda members: files.write(program, next(members).read()))
    return program
