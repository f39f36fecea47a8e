"""Creating, awaiting and deleting one controller's pods. One watch follows them all."""

import logging
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio
from anyio.abc import TaskGroup
from tenacity import retry, retry_if_exception_type, wait_random_exponential

from benchreview.common.errors import Fault, Refusal
from benchreview.sandbox.kubernetes.api import Api, ApiError, Json
from benchreview.sandbox.kubernetes.lease import Lease
from benchreview.sandbox.kubernetes.manifest import Wanted, check_admitted, pod_manifest
from benchreview.sandbox.kubernetes.pod import Pod
from benchreview.sandbox.kubernetes.settings import ClusterSettings

log = logging.getLogger(__name__)

CONTROLLER = "benchreview/controller"


class Pods:
    def __init__(self, api: Api, settings: ClusterSettings, lease: Lease, chores: TaskGroup) -> None:
        self.api = api
        self.settings = settings
        self.chores = chores
        self._lease = lease
        self._id = secrets.token_hex(4)
        self._selector = f"{CONTROLLER}={self._id}"
        self._pods: dict[str, Pod] = {}
        self._creating = anyio.Semaphore(16)
        """When the quota is full, only so many keep asking, and the others queue in order."""
        self._one_went = anyio.Event()
        self._last_in_use = 0.0
        self._told: set[str] = set()
        self._hardware_found = {""}
        """Each `Wanted.hardware` for which the cluster has had a node."""
        self._holding_gpus: set[str] = set()
        """Our pods that have been given GPUs. One that is being deleted still has them."""
        self._gpus_last_freed = 0.0

    @asynccontextmanager
    async def create(self, wanted: Wanted) -> AsyncIterator[Pod]:
        """A pod that the cluster has accepted. It is deleted when the block ends."""
        role = re.sub("[^a-z0-9]+", "-", wanted.role.lower())  # a service may be called my_DB, and a pod may not
        pod = Pod(f"benchreview-{role}-{self._id}-{secrets.token_hex(4)}", wanted)
        manifest = pod_manifest(wanted, self.settings)
        manifest["metadata"]["name"] = pod.name
        manifest["metadata"]["labels"][CONTROLLER] = self._id
        self._pods[pod.name] = pod
        try:
            pod.admitted = await self._admit(manifest)
            check_admitted(manifest, pod.admitted)
            yield pod
        finally:
            if self._pods.pop(pod.name).status.get("phase") == "Running":
                self._last_in_use = anyio.current_time()
            self.chores.start_soon(self._delete, pod.name)

    async def _admit(self, manifest: Json) -> Json:
        began, pause = anyio.current_time(), 0.25
        async with self._creating:
            while True:
                one_went = self._one_went
                manifest["metadata"]["ownerReferences"] = [self._lease.owner]
                try:
                    return await self.api.create("pods", manifest)
                except ApiError as error:
                    # The API gives a full quota no reason of its own: it is Forbidden, as a missing right is.
                    if error.status != 403 or "exceeded quota" not in error.message:
                        raise
                    self._check_wait(began, "quota", error.message.partition("forbidden: ")[2])
                with anyio.move_on_after(pause := min(pause * 2, 20, self.settings.wait_sec)):
                    await one_went.wait()

    async def running(self, pod: Pod, container: str) -> None:
        began = anyio.current_time()
        with pod.alive():
            while "running" not in pod.container(container)["state"]:
                if (scheduled := pod.condition("PodScheduled")).get("status") == "False":
                    self._require_hardware(pod, began, scheduled.get("message", ""))
                    self._check_wait(began, "a node", scheduled.get("message", ""))
                else:
                    hint = f"a large image? See kubectl describe pod {pod.name} --namespace {self.api.namespace}"
                    self._check_wait(began, "a pod to start", hint, quiet_sec=25)
                with anyio.move_on_after(min(30, self.settings.wait_sec, self.settings.hardware_wait_sec / 4)):
                    await pod.changed.wait()

    def _require_hardware(self, pod: Pod, began: float, why: str) -> None:
        """We may not list nodes, so we learn that none has a pod's hardware when the scheduler keeps finding none."""
        if pod.wanted.hardware in self._hardware_found or (pod.wanted.gpus and self._holding_gpus):
            return
        if anyio.current_time() - max(began, self._gpus_last_freed) > (limit := self.settings.hardware_wait_sec):
            raise Refusal(
                "no_gpu" if pod.wanted.gpus else "no_platform",
                f"the task asks for {pod.wanted.hardware}, and the cluster found no such node in {limit:g} s. If it "
                f"adds nodes on demand, raise hardware_wait_sec in --kube-settings. The scheduler says: {why}",
            )

    def _check_wait(self, began: float, what: str, why: str, quiet_sec: float = 0) -> None:
        """Log the wait once, and give up after `wait_sec`. Time while another of our pods runs does not count."""
        if what not in self._told and anyio.current_time() - began >= quiet_sec:
            self._told.add(what)
            log.info("Waiting for %s: %s", what, why)
        limit = self.settings.wait_sec
        overdue = anyio.current_time() - max(began, self._last_in_use) > limit
        if overdue and not any(pod.status.get("phase") == "Running" for pod in self._pods.values()):
            raise Fault("cluster_full", f"gave up waiting for {what} after {limit:g} s (wait_sec): {why}")

    @retry(retry=retry_if_exception_type(ApiError), wait=wait_random_exponential(0.25, 5), sleep=anyio.sleep)
    async def follow(self) -> None:
        """Runs until cancelled. After any break, a new list makes up for the events that were missed."""
        existed = [pod for pod in self._pods.values() if pod.admitted]
        listing = await self.api.call_once("GET", "pods", labelSelector=self._selector)
        found = {item["metadata"]["name"]: item for item in listing["items"]}
        for name in {*found, *self._holding_gpus, *(pod.name for pod in existed)}:
            self._take(name, found.get(name))
        version = listing["metadata"]["resourceVersion"]
        del existed, listing, found
        while True:
            async for event in self.api.watch("pods", labelSelector=self._selector, resourceVersion=version):
                metadata = event["object"]["metadata"]
                version = metadata["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._take(metadata["name"], None if event["type"] == "DELETED" else event["object"])

    def _take(self, name: str, seen: Json | None) -> None:
        if pod := self._pods.get(name):
            pod.update(seen)
            if pod.condition("PodScheduled").get("status") == "True":
                self._hardware_found.add(pod.wanted.hardware)
                if pod.wanted.gpus:
                    self._holding_gpus.add(name)
        if not seen:
            if name in self._holding_gpus:
                self._holding_gpus.remove(name)
                self._gpus_last_freed = anyio.current_time()
            self._one_went.set()
            self._one_went = anyio.Event()

    async def _delete(self, name: str) -> None:
        with suppress(ApiError):  # it was never made, it has gone, or the end of the lease will take it
            await self.api.call("DELETE", f"pods/{name}")

    async def delete_all(self) -> None:
        await self.api.call_once("DELETE", "pods", labelSelector=self._selector, gracePeriodSeconds=0)
