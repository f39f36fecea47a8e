"""Getting images to the cluster. A probe pod says whether it has one, and what the image is like."""

import logging
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from tenacity import retry, stop_after_attempt, wait_random

from benchreview.common import files, tar
from benchreview.common.concurrency import Once, blocking, despite_disruption
from benchreview.common.errors import BenchError, Fault
from benchreview.sandbox.base import ARCHITECTURES, ROOT, STDOUT, Image, Mount
from benchreview.sandbox.docker.engine import Engine
from benchreview.sandbox.docker.images import Images as LocalImages
from benchreview.sandbox.kubernetes import channel
from benchreview.sandbox.kubernetes.manifest import MAIN, Wanted, script
from benchreview.sandbox.kubernetes.pod import PullFailed
from benchreview.sandbox.kubernetes.pods import Pods

log = logging.getLogger(__name__)


class ClusterImages:
    def __init__(self, pods: Pods, *, latest: bool) -> None:
        self._pods = pods
        self._latest = latest
        self._registry = pods.settings.registry
        self._references: dict[str, str] = {}
        self._architecture = ""
        self._images: Once[Image] = Once()
        self._local: Once[LocalImages] = Once()

    def reference(self, image: Image) -> str:
        """The name by which a pod's spec refers to the image."""
        return self._references.get(image.id, image.id)

    def platform_for(self, machine: str) -> str:
        architecture = ARCHITECTURES.get(machine, machine)
        return "" if architecture == self._architecture else f"linux/{architecture}"

    async def try_helper(self) -> None:
        await despite_disruption(lambda: self._probe(self._pods.settings.helper_image))

    async def named(self, name: str, timeout: float, platform: str) -> Image:
        async def obtain() -> Image:
            there = await self._probe(name, platform, try_entry=True, latest=self._latest)
            if not there.entrypoint:
                return there
            local = await self.on_this_machine(there.name, "has an entry point", platform, timeout)
            return replace(there, entrypoint=local.entrypoint, healthcheck=local.healthcheck)

        return await self._images.get(("named", name, platform), obtain)

    async def on_this_machine(self, name: str, need: str, platform: str, timeout: float = 600) -> Image:
        """No API of the cluster shows an image's entry point or command."""
        try:
            return await (await self._docker()).pull(name, timeout, platform)
        except BenchError as error:
            why = f"the image {name} {need}, which only Docker on this machine can read"
            raise Fault("image_unusable", f"{why}: {error.message}") from None

    async def built(self, context: Path, timeout: float, platform: str) -> Image:
        local = await self._build(context, timeout, platform)
        name = f"{self._registry}:{local.name.rpartition(':')[2]}" if self._registry else local.name

        async def obtain() -> Image:
            there = await self._if_there(name, platform)
            return there or await self._push(local, name, platform, context / "Dockerfile")

        there = await self._images.get(name, obtain)
        return replace(local, id=there.id, env={**there.env, **local.env}, platform=platform)

    async def holding(self, mount: Mount, platform: str) -> str | None:
        """Push a mount that never changes as an image, so that we upload it once. None if it must go to each pod."""
        if not (mount.key and self._registry):
            return None
        name = f"{self._registry}:mount-{files.digest(mount.key, platform or self._architecture)[:32]}"

        def write_context(folder: Path) -> None:
            (folder / "Dockerfile").write_text("FROM scratch\nADD content.tar /content/\n")
            with (folder / "content.tar").open("wb") as file:
                file.writelines(tar.pack(mount.members()))

        async def obtain() -> Image:
            if there := await self._if_there(name, platform):
                return there
            with files.scratch_folder() as scratch:
                await blocking(write_context, scratch)
                return await self._push(await self._build(scratch, 600, platform), name, platform, mount.path)

        return self.reference(await self._images.get(name, obtain))

    async def _docker(self) -> LocalImages:
        return await self._local.get(None, lambda: blocking(lambda: LocalImages(Engine(), latest=self._latest)))

    async def _build(self, context: Path, timeout: float, platform: str) -> Image:
        """By default for the nodes' architecture, which need not be the controller's."""
        docker = await self._docker()
        if not platform and docker.engine.architecture != self._architecture:
            platform = f"linux/{self._architecture}"
        return await docker.build(context, timeout, platform)

    async def _if_there(self, name: str, platform: str) -> Image | None:
        with suppress(PullFailed):
            return await self._probe(name, platform)
        return None

    async def _push(self, local: Image, name: str, platform: str, source: object) -> Image:
        if not self._registry:
            raise Fault(
                "no_registry",
                f"{source}: the cluster does not have its image. Name a registry with --kube-registry, or load the "
                f"image {local.name} from this machine's Docker engine onto the nodes.",
            )
        engine = (await self._docker()).engine
        repository, _, tag = name.rpartition(":")

        @retry(stop=stop_after_attempt(3), wait=wait_random(1, 3), reraise=True)  # as when two push one layer at once
        def push() -> None:
            engine.api.tag(local.id, repository, tag)
            for progress in engine.api.push(repository, tag, stream=True, decode=True):
                if "error" in progress:
                    raise Fault("push_failed", f"the push of {name} failed: {progress['error']}")

        log.info("Pushing %s", name)
        await engine.call(push)
        return await self._probe(name, platform)

    async def _probe(self, name: str, platform: str = "", *, try_entry: bool = False, latest: bool = False) -> Image:
        """Start a pod to learn about an image. With `try_entry`, `entrypoint` is ("?",) if the image has one."""
        said = b""
        wanted = Wanted(name, "probe", as_root=False, try_entry=try_entry, latest=latest, platform=platform)
        async with self._pods.create(wanted) as pod:
            await self._pods.running(pod, MAIN)
            with closing(await channel.start(self._pods, pod, script("describe.sh"))) as process:
                while piece := await process.receive():
                    said += piece[1] if piece[0] == STDOUT else b""
                if await process.wait() != 0:
                    raise Fault("image_unusable", f"the helper image's BusyBox could not look at the image {name}")
            entrypoint = ("?",) if try_entry and await pod.has_entry_point() else ()
        machine, user, workdir, home, *variables = said.decode(errors="replace").split("\0")[:-1]
        self._architecture = self._architecture or ARCHITECTURES.get(machine, machine)
        not_its_own = {"HOSTNAME", *(variable["name"] for variable in pod.admitted["spec"]["containers"][0]["env"])}
        pairs = (variable.partition("=")[::2] for variable in variables if variable != f"HOME={home}")
        env = {key: value for key, value in pairs if key not in not_its_own}
        found = pod.container(MAIN)["imageID"].rpartition("://")[2]
        # A digest keeps all trials on one image while its tag moves. An image loaded onto nodes has none to pull by.
        pulled = "@" in found and found.partition("@")[0].rpartition("/")[2] == _last_part(name)
        self._references[found] = found if pulled else name
        name = found if latest and pulled else name  # this machine's Docker may have an older image under the tag
        return Image(found, "" if user == ROOT else user, workdir, env, entrypoint, name, platform=platform)


def _last_part(name: str) -> str:
    return name.partition("@")[0].rpartition("/")[2].partition(":")[0]
