"""Opening and removing sealed containers."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup
from docker.types import DeviceRequest
from docker.types import Mount as DockerMount

from benchreview.common.backends import CAPABILITIES
from benchreview.common.concurrency import background, blocking
from benchreview.common.errors import Fault, Refusal
from benchreview.sandbox.base import (
    COMPANION,
    COMPANION_CAPABILITIES,
    COMPANION_MEMORY_MB,
    HOSTNAME,
    MAX_PROCESSES,
    ROOT,
    Backend,
    Gpus,
    Image,
    Mount,
    Sandbox,
    Spec,
    shell_source,
)
from benchreview.sandbox.docker import volumes
from benchreview.sandbox.docker.container import Container
from benchreview.sandbox.docker.engine import LOST, Engine
from benchreview.sandbox.docker.images import Images
from benchreview.sandbox.docker.stream import Stream
from benchreview.task.options import Options

log = logging.getLogger(__name__)

MEMORY_SHARE = 0.75
"""The share of the machine's memory that a sandbox may use if its task sets no limit."""


@asynccontextmanager
async def connect(options: Options) -> AsyncIterator[Backend]:
    engine = await blocking(Engine)
    failure = None
    try:
        async with anyio.create_task_group() as chores:
            chores.start_soon(blocking, lambda: engine.sweep(own=False))
            try:
                yield DockerBackend(engine, chores, Images(engine, latest=options.pull))
            except Exception as error:  # let the chores finish, and keep the error out of an exception group
                failure = error
    finally:
        with anyio.move_on_after(15, shield=True):
            await blocking(engine.sweep, own=True)
        engine.api.close()
    if failure:
        raise failure


class DockerBackend(Backend):
    def __init__(self, engine: Engine, chores: TaskGroup, images: Images) -> None:
        self.engine = engine
        self._chores = chores
        self._images = images
        self._gpus_given: set[Gpus] = set()

    async def build(self, context: Path, timeout: float = 600, platform: str = "") -> Image:
        return await self._images.build(context, timeout, platform)

    async def pull(self, name: str, timeout: float = 600, platform: str = "") -> Image:
        return await self._images.pull(name, timeout, platform)

    def platform_for(self, machine: str) -> str:
        """Always the engine's own, whatever DOCKER_DEFAULT_PLATFORM says, since an emulated program cannot trace."""
        return f"linux/{self.engine.architecture}"

    @asynccontextmanager
    async def volume(self) -> AsyncIterator[str]:
        with anyio.CancelScope(shield=True):
            name = await self.engine.call(volumes.create, self.engine, self.engine.labels)
        try:
            yield name
        finally:
            self._chores.start_soon(blocking, volumes.remove_when_free, self.engine, name)

    @asynccontextmanager
    async def open(self, spec: Spec) -> AsyncIterator[Sandbox]:
        async with AsyncExitStack() as stack:
            # Unlike the sandbox that holds a network, its companion cannot be ended by anything that the task runs.
            beside = spec.link.beside.companion if spec.link and spec.link.beside else None
            sandbox = await stack.enter_async_context(self._open(spec, beside))
            if spec.link and not beside:
                kept = tuple(mount for mount in spec.mounts if mount.key)
                companion = Spec(spec.image, COMPANION, None, COMPANION_MEMORY_MB, mounts=kept)
                sandbox.companion = await stack.enter_async_context(self._open(companion, sandbox))
            yield sandbox

    @asynccontextmanager
    async def _open(self, spec: Spec, beside: Sandbox | None) -> AsyncIterator[Container]:
        """`beside` is a container whose network it shares."""
        engine = self.engine
        spec = replace(spec, memory_mb=spec.memory_mb or int(engine.memory_mb * MEMORY_SHARE))
        own_volumes: dict[str, Mount] = {}
        container = ""
        lifeline: Stream | None = None  # the container's input. When it closes, the container ends itself
        try:
            shared = spec.link.folders if spec.link else ()
            mounts = [DockerMount(folder.path, folder.volume, read_only=folder.read_only) for folder in shared]
            for mount in spec.mounts:
                if mount.key:
                    volume = await volumes.kept(engine, mount.key, mount, spec.image)
                else:
                    volume = await engine.call(volumes.create, engine, engine.labels)
                    own_volumes[volume] = mount
                mounts.append(DockerMount(mount.path, volume, read_only=True, no_copy=True))
            with anyio.CancelScope(shield=True):
                container = await engine.call(self._create, spec, mounts, beside)
                attach = {"stdin": 1, "stdout": 1, "stream": 1}
                lifeline = attached = Stream(await engine.call(engine.api.attach_socket, container, attach))
            async with background() as meanwhile:
                fills = [
                    meanwhile.start_soon(engine.call, volumes.fill, engine, volume, spec.image, mount.members())
                    for volume, mount in own_volumes.items()
                ]
                await self._start(container, spec.gpus)
                await blocking(_await_ready, attached, spec)
                for fill in fills:
                    await fill
            yield Container(spec, engine, container, None if engine.is_podman else attached)
        finally:
            if lifeline:
                lifeline.close()
            self._chores.start_soon(blocking, self._remove, container, own_volumes)

    async def _start(self, container: str, gpus: Gpus | None) -> None:
        """The engine does not list its GPUs. Only a container's start shows whether it can provide them."""
        if gpus and self.engine.is_podman:
            raise Refusal("no_gpu", f"the task asks for {gpus}, and Podman ignores such a request. Use Docker.")
        try:
            await self.engine.call(self.engine.api.start, container)
        except Fault as fault:
            if not gpus or gpus in self._gpus_given or fault.code != "engine_error":
                raise
            advice = "Use an engine that has the GPUs and the NVIDIA Container Toolkit."
            raise Refusal("no_gpu", f"the task asks for {gpus}, and {fault.message}. {advice}") from None
        if gpus and gpus not in self._gpus_given:
            self._gpus_given.add(gpus)
            if gpus.types:
                log.warning("a task asks for %s. Docker cannot choose a type, so it gets the engine's first GPUs", gpus)

    def _create(self, spec: Spec, mounts: list[DockerMount], beside: Sandbox | None) -> str:
        api = self.engine.api
        network = self.engine.open_network if spec.open_network else "none"
        if isinstance(beside, Container):
            network = f"container:{beside.id}"
        more = COMPANION_CAPABILITIES if spec.role == COMPANION else []
        takes_first = "" if self.engine.is_podman else "y"
        is_named = network == "none" or (spec.hostname != HOSTNAME and not beside)
        config = api.create_container_config(
            spec.image.id,
            command=["-c", shell_source("init.sh"), "sh", spec.setup, spec.hostname, takes_first],
            entrypoint=["/bin/sh"],
            user=ROOT,
            working_dir="/",
            hostname=spec.hostname if is_named else None,
            environment=dict(spec.env),
            labels={**self.engine.labels, "benchreview.role": spec.role},
            healthcheck={"test": ["NONE"]},
            stdin_open=True,  # with StdinOnce, which the SDK sets: the input closes when the controller dies
            network_disabled=network == "none",  # skips the network's set-up, which is half of the start time
            host_config=api.create_host_config(
                network_mode=network,
                auto_remove=True,
                mounts=mounts,
                cap_drop=["ALL"],
                cap_add=[*CAPABILITIES, *spec.all_capabilities, *more],
                security_opt=[] if spec.sudo else ["no-new-privileges"],
                mem_limit=f"{spec.memory_mb}m",
                memswap_limit=f"{spec.memory_mb}m",
                shm_size=spec.shm_mb and f"{spec.shm_mb}m",
                nano_cpus=int(min(spec.cpus, self.engine.cpus) * 1e9) if spec.cpus and self.engine.limits_cpu else None,
                device_requests=[_device_request(spec.gpus)] if spec.gpus else None,
                pids_limit=MAX_PROCESSES,
                log_config={"type": "none"},
            ),
        )
        # Not create_container, which adds the proxy settings of ~/.docker/config.json, passwords included.
        return str(api.create_container_from_config(config)["Id"])

    def _remove(self, container: str, own_volumes: Iterable[str]) -> None:
        """A container whose input has closed ends by itself, which costs the engine less than a kill."""
        if container and not self.engine.await_removal(container, timeout=1):
            self.engine.remove(container)
            self.engine.await_removal(container, timeout=60)
        for volume in own_volumes:
            with suppress(*LOST):
                self.engine.api.remove_volume(volume)


def _device_request(gpus: Gpus) -> DeviceRequest:
    """What `docker run --gpus` sends."""
    return DeviceRequest(count=-1 if gpus.count == "all" else gpus.count, capabilities=[["gpu"]])


def _await_ready(lifeline: Stream, spec: Spec) -> None:
    said = b""
    while not said.endswith(b"sandbox is ready\n"):
        if not (frame := lifeline.read()):
            detail = said[-1000:].decode(errors="replace").strip() or "no output"
            raise Fault("sandbox_start", f"the {spec.role}'s container did not start: {detail}")
        said += frame[1]
