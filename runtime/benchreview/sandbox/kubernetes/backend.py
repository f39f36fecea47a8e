"""Connecting to a cluster, and opening sealed pods in it."""

import re
import shlex
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing, suppress
from dataclasses import replace
from pathlib import Path

import anyio

from benchreview.common import files, tar
from benchreview.common.errors import BenchError, Fault, LimitHit, Refusal, explain
from benchreview.sandbox.base import COMPANION, HOSTNAME, ROOT, Backend, Image, Sandbox, Spec
from benchreview.sandbox.kubernetes import channel
from benchreview.sandbox.kubernetes.api import Api, ApiError
from benchreview.sandbox.kubernetes.images import ClusterImages
from benchreview.sandbox.kubernetes.lease import Lease
from benchreview.sandbox.kubernetes.manifest import BUSYBOX, MAIN, PREPARE, Wanted, filling_path
from benchreview.sandbox.kubernetes.pod import Pod, PullFailed
from benchreview.sandbox.kubernetes.pods import Pods
from benchreview.sandbox.kubernetes.sandbox import PodSandbox
from benchreview.sandbox.kubernetes.settings import ClusterSettings
from benchreview.task.options import Options


@asynccontextmanager
async def connect(options: Options) -> AsyncIterator[Backend]:
    settings = files.parse(ClusterSettings, options.sandbox_settings, "the Kubernetes settings")
    failure = None
    async with aclosing(await Api.connect(settings)) as api, anyio.create_task_group() as chores:
        lease = Lease(api, settings)
        pods = Pods(api, settings, lease, chores)
        backend = KubernetesBackend(pods, ClusterImages(pods, latest=options.pull))
        try:
            await _check_cluster(backend, lease)
            yield backend
        except Exception as error:  # keep it out of an exception group
            failure = error
        finally:
            chores.cancel_scope.cancel()
            with anyio.move_on_after(15, shield=True), suppress(ApiError):
                if lease.owner:
                    await lease.release()
                    await pods.delete_all()
    if failure:
        raise failure


async def _check_cluster(backend: "KubernetesBackend", lease: Lease) -> None:
    """Refuse, before a job exists, unless a pod of our own can be made, sealed and entered."""
    pods = backend.pods
    try:
        await pods.api.call_once("GET", "pods", limit=1)  # without back-off, so that a wrong address is told at once
        await lease.take()
        pods.chores.start_soon(lease.keep)
        pods.chores.start_soon(pods.follow)
        await backend.images.try_helper()
    except BenchError as error:
        advice = ""
        if isinstance(error, PullFailed):
            advice = " Set helper_image, with --kube-settings, to a static BusyBox that the cluster can get."
        elif isinstance(error, ApiError) and "PodSecurity" in error.message:
            advice = " A pod's network cannot be taken away without NET_ADMIN: use a namespace that allows it."
        where = f"{pods.api.host}, namespace {pods.api.namespace}"
        raise Refusal(error.code, f"{where}: {error.message.rstrip('.')}.{advice}") from None


class KubernetesBackend(Backend):
    def __init__(self, pods: Pods, images: ClusterImages) -> None:
        self.pods = pods
        self.images = images

    async def build(self, context: Path, timeout: float = 600, platform: str = "") -> Image:
        return await self.images.built(context, timeout, platform)

    async def pull(self, name: str, timeout: float = 600, platform: str = "") -> Image:
        return await self.images.named(name, timeout, platform)

    async def command_of(self, image: Image) -> tuple[str, ...]:
        if not image.command:
            image = await self.images.on_this_machine(image.name, "has a default command", image.platform)
        return image.command

    def platform_for(self, machine: str) -> str:
        return self.images.platform_for(machine)

    @asynccontextmanager
    async def open(self, spec: Spec) -> AsyncIterator[Sandbox]:
        if spec.link and spec.link.beside:
            raise Refusal("not_shared", "the task's services share a network_mode, which needs --sandbox docker")
        if not re.fullmatch(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", spec.hostname):  # all that a pod may be called
            spec = replace(spec, hostname=HOSTNAME)
        wanted = Wanted(
            image=self.images.reference(spec.image),
            role=spec.role,
            hostname=spec.hostname,
            cpus=spec.cpus,
            memory_mb=spec.memory_mb,
            open_network=spec.open_network,
            mounts={mount.path: await self.images.holding(mount, spec.image.platform) for mount in spec.mounts},
            capabilities=spec.all_capabilities,
            companion=bool(spec.link),
            sudo=spec.sudo,
            large_shm=bool(spec.shm_mb),
            gpus=spec.gpus,
            platform=spec.image.platform,
        )
        spec = replace(spec, memory_mb=spec.memory_mb or int(self.pods.settings.default_memory_gb * 1024))
        async with self.pods.create(wanted) as pod:
            sandbox = PodSandbox(spec, self.pods, pod)
            sandbox.companion = PodSandbox(spec, self.pods, pod, COMPANION) if spec.link else None
            try:
                await self._fill_mounts(sandbox)
                await self.pods.running(pod, MAIN)
                await _set_up(sandbox)
            except PullFailed as error:  # a probe pod could pull this image, so another try may work
                raise pod.lost(f"did not start: {error.message}") from None
            except LimitHit as limit:  # no agent has been in it yet
                await self._require_node(pod)
                raise Fault("sandbox_start", limit.message) from None
            try:
                yield sandbox
            except Exception as error:
                if isinstance(explain(error), LimitHit):
                    await self._require_node(pod)
                raise

    async def _fill_mounts(self, sandbox: PodSandbox) -> None:
        pod = sandbox.pod
        if None not in pod.wanted.mounts.values():
            return
        await self.pods.running(pod, PREPARE)
        once_sealed = f"until [ -e /dev/prepared ]; do {BUSYBOX[PREPARE]} sleep 0.05; done"
        for number, mount in enumerate(sandbox.spec.mounts):
            if not pod.wanted.mounts[mount.path]:
                await sandbox.unpack(tar.pack(mount.members()), filling_path(number), PREPARE, once_sealed)
        with closing(await channel.start(self.pods, pod, ": >/dev/filled", PREPARE)) as release:
            await release.receive()  # its status says nothing, since this ends its container

    async def _require_node(self, pod: Pod) -> None:
        """Before blaming the agent for a hung command, check its node. The cluster is slow to notice a lost one."""
        if isinstance(pod.failure, LimitHit):
            return
        try:
            with pod.alive(), anyio.fail_after(30):
                await self.pods.api.call("GET", f"pods/{pod.name}/log", container=MAIN, limitBytes=1)
        except (ApiError, TimeoutError):
            raise pod.lost("is on a node that does not answer") from None


async def _set_up(sandbox: PodSandbox) -> None:
    spec = sandbox.spec
    # The kubelet's /etc/hosts points the host's name at the address that a sealed pod no longer has.
    names = f"127.0.0.1 localhost {spec.hostname}\n::1 localhost"
    hosts = "" if spec.open_network else f"echo '{names}' >/etc/hosts\n"
    output = await sandbox.exec(f"{hosts}/bin/sh -ec {shlex.quote(spec.setup)}", user=ROOT, keep=1000)
    if output.exit_code != 0:
        raise Fault("sandbox_start", f"the {spec.role}'s container did not start: {output.render()}")
