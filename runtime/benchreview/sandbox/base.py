"""What a backend must provide, and the command handling that all of them share."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, TypeVar

import anyio

from benchreview.common import tar
from benchreview.common.errors import BenchError, LimitHit, Refusal
from benchreview.common.files import DATA
from benchreview.common.tar import Member
from benchreview.sandbox.output import FLOOD_BYTES, KEEP_BYTES, Capped, Output

T = TypeVar("T")

ROOT = "0:0"
STDOUT, STDERR = 1, 2
MAX_PROCESSES = 1024
MAX_ARGUMENT_BYTES = 100_000  # Linux takes 128 KiB in one argument

COMPANION = "network"
"""The role of a companion."""
COMPANION_CAPABILITIES = ["NET_ADMIN", "NET_RAW"]
COMPANION_MEMORY_MB = 128

HOSTNAME = "sandbox"
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Runaway(LimitHit):
    def __init__(self) -> None:
        super().__init__("processes", f"runaway processes filled the sandbox's limit of {MAX_PROCESSES}")


def is_full(processes: int | None) -> bool:
    """Whether a sandbox is close to its limit on processes."""
    return (processes or 0) > 0.9 * MAX_PROCESSES


def shell_source(name: str) -> str:
    return (DATA / "sandboxes/shell" / name).read_text()


def shell_words(command: str, cwd: str) -> list[str]:
    return ["/bin/sh", "-c", shell_source("command.sh"), "sh", cwd, command]


@dataclass(frozen=True)
class Image:
    id: str
    user: str = ""
    workdir: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    entrypoint: tuple[str, ...] = ()
    name: str = ""
    """The name to use for it in a Dockerfile's FROM. If empty, use `id`."""
    healthcheck: Mapping[str, Any] = field(default_factory=dict)
    """Its HEALTHCHECK, as the image's configuration has it."""
    platform: str = ""
    """Such as linux/arm64. Empty if it runs on the backend's default platform."""
    command: tuple[str, ...] = ()
    """Its CMD. Ask `Backend.command_of` for it."""


@dataclass(frozen=True)
class Mount:
    """A folder that nothing in the sandbox can change, not even root."""

    path: str
    members: Callable[[], Iterable[Member]]
    key: str | None = None
    """Set this if the content never changes. A backend may then keep one copy, under this key, for all sandboxes."""


@dataclass(frozen=True)
class SharedFolder:
    path: str
    volume: str
    """From `Backend.volume`."""
    read_only: bool = False


@dataclass(frozen=True)
class Link:
    """A sandbox's place among a task's services. See network.py."""

    address: str
    hosts: Mapping[str, str]
    """The address behind each name that it can reach."""
    beside: "Sandbox | None" = None
    """A sandbox whose interface and loopback it shares. It then has no companion. A backend may refuse this."""
    folders: tuple[SharedFolder, ...] = ()


@dataclass(frozen=True)
class Gpus:
    count: int | Literal["all"]
    types: tuple[str, ...] = ()
    """The task accepts any of these, such as H100. With none, it accepts every type."""

    def __str__(self) -> str:
        return f"gpus = {self.count}" + (f" ({' or '.join(self.types)})" if self.types else "")


@dataclass(frozen=True)
class Spec:
    image: Image
    role: str
    cpus: float | None = 1
    memory_mb: int | None = 2048
    """If this or `cpus` is None, the backend sets only the limit that protects its machine."""
    shm_mb: int | None = None
    """The least size of /dev/shm."""
    hostname: str = HOSTNAME
    open_network: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: tuple[Mount, ...] = ()
    capabilities: Sequence[str] = ()
    """Besides those that every sandbox has."""
    traces: bool = False
    """Whether root may trace other users' processes, which the helper needs to watch a command."""
    sudo: bool = False
    """Whether a setuid program may gain its owner's rights."""
    setup: str = ""
    """POSIX shell that root runs before the sandbox counts as open."""
    link: Link | None = None
    gpus: Gpus | None = None
    """A backend that cannot provide them raises a `Refusal` with the code `no_gpu`."""

    @property
    def variables(self) -> dict[str, str]:
        """What each command starts with."""
        return {**self.image.env, **self.env}

    @property
    def all_capabilities(self) -> list[str]:
        return [*self.capabilities, "SYS_PTRACE"] if self.traces else list(self.capabilities)


class Process(ABC):
    """A running command."""

    @abstractmethod
    async def send(self, data: bytes) -> None:
        """Write to its standard input. Does nothing once the command has ended."""

    @abstractmethod
    async def close_stdin(self) -> None: ...

    @abstractmethod
    async def receive(self) -> tuple[int, bytes] | None:
        """The next piece of STDOUT or STDERR; None at the end."""

    @abstractmethod
    async def wait(self) -> int:
        """The exit code, once `receive` has given None. Raises if the sandbox itself has gone."""

    @abstractmethod
    def close(self) -> None:
        """Drop the connection."""

    def send_now(self, data: bytes) -> None:
        """`send`, from a worker thread."""
        anyio.from_thread.run(self.send, data)

    def receive_now(self) -> tuple[int, bytes] | None:
        """`receive`, from a worker thread."""
        return anyio.from_thread.run(self.receive)

    exit_code: int | None = None
    """Set by `wait`."""


class Sandbox(ABC):
    """One container. A fault of the backend raises `Fault`, and is never passed off as an exit code."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.companion: Sandbox | None = None
        """With a `link`: a container that has the same mounts and network, and the right to configure that network."""

    @abstractmethod
    async def _start(self, argv: list[str], user: str, env: Mapping[str, str], stdin: bool) -> Process:
        """Start `argv` as the leader of a new process group."""

    @abstractmethod
    async def _put(self, archive: Iterable[bytes]) -> None:
        """Unpack a tar stream at /, keeping owners and modes."""

    @abstractmethod
    async def _get(self, path: str, consume: Callable[[IO[bytes]], T]) -> T | None:
        """Call `consume`, in a thread, on a tar stream whose first member is `path`'s last part."""

    async def count_processes(self) -> int | None:
        """Count processes and threads from outside, which can take a second. None if the backend cannot."""
        return None

    async def start(self, argv: list[str], user: str) -> Process:
        """Run a program directly, without the image's shell, and keep its input open. The caller must close it."""
        return await self._start(argv, user, {}, True)

    async def start_first(self, program: str) -> Process:
        """`start` as root, which a backend may do more cheaply if nothing has run yet.

        The program must exit when told to, since its input may stay open, and must do so before another starts.
        """
        return await self.start([program], ROOT)

    async def upload(self, members: Iterable[Member]) -> None:
        await self._put(tar.pack(members))

    async def download(self, path: str, consume: Callable[[Iterator[Member]], T]) -> T | None:
        """Stream `path` and all below it through `consume`, in a thread. None if there is no such path."""
        return await self._get(path, lambda stream: consume(tar.unpack(stream, path)))

    @asynccontextmanager
    async def spawn(
        self,
        command: str,
        *,
        user: str | None = None,
        cwd: str = "/",
        env: Mapping[str, str] | None = None,
        stdin: bool = False,
    ) -> AsyncIterator[Process]:
        """Run a shell command. If it has not been waited for when the block ends, it is killed with its children.

        If the block is cancelled, as at an agent's time limit, the command's background processes keep running.
        """
        tag = secrets.token_hex(8)
        user = user or self.spec.image.user or ROOT
        if len(command.encode()) > MAX_ARGUMENT_BYTES:
            await self.exec('for d in /.bench /.bench/commands; do [ -d "$d" ] || rm -f "$d"; done', user=ROOT)
            await self.upload([Member.of(f"/.bench/commands/{tag}", command)])
            command = f". /.bench/commands/{tag}"
        argv = shell_words(command, cwd)
        with anyio.CancelScope(shield=True):
            process = await self._start(argv, user, {**(env or {}), "BENCH_COMMAND": tag}, stdin)
        try:
            yield process
        except BaseException as error:
            cancelled = isinstance(error, anyio.get_cancelled_exc_class())
            with suppress(BenchError):
                await self._end(process, tag, user, "interrupt.sh" if cancelled else "kill.sh")
            raise
        await self._end(process, tag, user)

    async def _end(self, process: Process, tag: str, user: str, script: str = "kill.sh") -> None:
        process.close()
        if process.exit_code is not None:
            return
        with anyio.move_on_after(20, shield=True):
            killer = await self._start(["/bin/sh", "-c", shell_source(script), "sh", tag], user, {}, False)
            try:
                while await killer.receive():
                    pass
                if await killer.wait() == 0:
                    return
            finally:
                killer.close()
        why = f"a command could not be ended: the sandbox has no shell or {MAX_PROCESSES} processes"
        raise LimitHit("processes", why)

    async def exec(
        self,
        command: str,
        *,
        user: str | None = None,
        cwd: str = "/",
        env: Mapping[str, str] | None = None,
        timeout: float | None = 600,
        keep: int = KEEP_BYTES,
        merge: bool = True,
        into: Capped | None = None,
    ) -> Output:
        """Run a shell command to its end. With `merge`, standard error is part of `stdout`, in order.

        `stdout` is also collected in `into`, so that a caller still has it after being cancelled.
        """
        streams = {STDOUT: into or Capped(keep), STDERR: Capped(keep)}
        flooded = False
        command = f"exec 2>&1; {command}" if merge else command
        async with self.spawn(command, user=user, cwd=cwd, env=env) as process:
            with anyio.move_on_after(timeout) as clock:
                while not flooded and (piece := await process.receive()):
                    streams[piece[0]].add(piece[1])
                    flooded = streams[piece[0]].total > FLOOD_BYTES
                if not flooded:
                    await process.wait()
        timed_out = clock.cancelled_caught
        return Output(process.exit_code, streams[STDOUT].text(), streams[STDERR].text(), timed_out, flooded)


class Backend(ABC):
    @abstractmethod
    async def build(self, context: Path, timeout: float = 600, platform: str = "") -> Image:
        """The image of the Dockerfile in `context`. It is built again only if that folder or a base image changes."""

    @abstractmethod
    async def pull(self, name: str, timeout: float = 600, platform: str = "") -> Image:
        """A named image. It is fetched if it is missing, or if `Options.pull` is set."""

    async def command_of(self, image: Image) -> tuple[str, ...]:
        """What the image runs when it is given no command."""
        return image.command

    def platform_for(self, machine: str) -> str:
        """The platform to compile our programs for, given a sandbox's `uname -m`. Empty for the backend's own."""
        return ""

    def volume(self) -> AbstractAsyncContextManager[str]:
        """A folder for several sandboxes, which lasts for the block. While empty, it takes the files that it covers."""
        raise Refusal("not_shared", "the task's services share a writable volume, which needs --sandbox docker")

    @abstractmethod
    def open(self, spec: Spec) -> AbstractAsyncContextManager[Sandbox]:
        """A running sandbox, which ends with the block or with the controller."""
