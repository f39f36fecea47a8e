"""The pod that we ask for, and the check that the cluster has added nothing to it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from benchreview.common.backends import CAPABILITIES
from benchreview.common.errors import Refusal
from benchreview.common.files import DATA
from benchreview.sandbox.base import (
    COMPANION,
    COMPANION_CAPABILITIES,
    COMPANION_MEMORY_MB,
    HOSTNAME,
    MAX_PROCESSES,
    Gpus,
)
from benchreview.sandbox.docker.images import LOCAL_PREFIX
from benchreview.sandbox.kubernetes.api import Json
from benchreview.sandbox.kubernetes.settings import ClusterSettings

PREPARE, MAIN = "prepare", "sandbox"
"""The containers. The first has ended before the second starts."""

ENTRY, NO_PROGRAM = "entry", "/.sandbox/no-program"
"""No API shows an image's entry point. But a container given only this argument can start only if there is one."""

TOOLS = "/.sandbox"
"""A read-only mount. It lies at the top, since root could rename a folder above it."""

BUSYBOX = {PREPARE: "/bin/busybox", MAIN: f"{TOOLS}/busybox", COMPANION: f"{TOOLS}/busybox"}
TOO_MANY_PROCESSES = 75

_SERVICE_VARIABLES = [
    f"KUBERNETES_{name}"
    for name in (
        *("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT"),
        *("PORT_443_TCP", "PORT_443_TCP_ADDR", "PORT_443_TCP_PORT", "PORT_443_TCP_PROTO"),
    )
]
"""The kubelet sets these even with `enableServiceLinks` off, unless the pod gives them values of its own."""

_ANNOTATIONS = {
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
    "karpenter.sh/do-not-disrupt": "true",
    "linkerd.io/inject": "disabled",
}
_LABELS = {"app.kubernetes.io/managed-by": "benchreview", "sidecar.istio.io/inject": "false"}


@cache
def script(name: str) -> str:
    return (DATA / "sandboxes/kubernetes" / name).read_text()


def filling_path(number: int) -> str:
    """Where the containers that fill a mount have it, writable."""
    return f"/.mount-{number}"


@dataclass(frozen=True)
class Wanted:
    image: str
    role: str
    cpus: float | None = 0.5
    memory_mb: int | None = 64
    """None, here and for `cpus`, where the task sets no limit."""
    hostname: str = HOSTNAME
    open_network: bool = False
    mounts: Mapping[str, str | None] = field(default_factory=dict)
    """For each path, the image whose /content it shows, or None if the controller fills it."""
    capabilities: Sequence[str] = ()
    as_root: bool = True
    """False for a probe, which runs with the image's own user and folder in order to learn them."""
    try_entry: bool = False
    latest: bool = False
    """Whether the node asks the registry for the image even if it has one of that name."""
    companion: bool = False
    sudo: bool = False
    large_shm: bool = False
    """Whether only the memory limit bounds /dev/shm."""
    gpus: Gpus | None = None
    platform: str = ""

    @property
    def hardware(self) -> str:
        """What it needs that a cluster may lack altogether, in the task's words. Empty for most pods."""
        return " and ".join(filter(None, [str(self.gpus or ""), self.platform and f"platform = {self.platform}"]))


def _resources(wanted: Wanted, settings: ClusterSettings) -> Json:
    """A pod is placed by its requests, so one whose task sets no limits still requests 1 CPU and 2 GiB."""
    cpus, memory_mb = wanted.cpus or settings.default_cpus, wanted.memory_mb or settings.default_memory_gb * 1024
    return {
        "limits": {
            **({"cpu": f"{math.ceil(cpus * 1000)}m"} if cpus else {}),
            "memory": f"{math.ceil(memory_mb)}Mi",
            "ephemeral-storage": f"{math.ceil(settings.disk_gb * 1024)}Mi",
        },
        "requests": {
            "cpu": f"{math.ceil((wanted.cpus or min(cpus or 1, 1)) * settings.cpu_share * 1000)}m",
            "memory": f"{math.ceil(wanted.memory_mb or min(memory_mb, 2048))}Mi",
            "ephemeral-storage": f"{math.ceil(min(settings.disk_gb, 1) * 1024)}Mi",
        },
    }


def _placement(wanted: Wanted, settings: ClusterSettings) -> Json:
    """The operator's fields for every pod, with what steers this one to a node that has its hardware."""
    fields: Json = settings.model_dump()["pod"]
    labels = {"kubernetes.io/arch": wanted.platform.split("/")[1]} if wanted.platform else {}
    if wanted.gpus:
        labels |= _gpu_labels(wanted.gpus, settings)
        toleration = {"key": settings.gpu_resource, "operator": "Exists", "effect": "NoSchedule"}
        fields["tolerations"] = [*(fields.get("tolerations") or ()), toleration]
    return fields | ({"nodeSelector": (fields.get("nodeSelector") or {}) | labels} if labels else {})


def _gpu_labels(gpus: Gpus, settings: ClusterSettings) -> dict[str, str]:
    """The node labels of the first of the task's types that the cluster has."""
    known = {name.lower(): labels for name, labels in settings.gpu_types.items()}
    for name in gpus.types:
        if name.lower() in known:
            return known[name.lower()]
    if gpus.types:
        advice = "Under gpu_types in --kube-settings, give one of those types with the labels of its nodes."
        raise Refusal("no_gpu", f"the task asks for {gpus}, and the cluster is not known to have that type. {advice}")
    return {}


def _pull_policy(image: str, *, latest: bool) -> str:
    if image.startswith(LOCAL_PREFIX):
        return "Never"
    return "Always" if latest else "IfNotPresent"


def pod_manifest(wanted: Wanted, settings: ClusterSettings) -> Json:
    def container(name: str, image: str, command: list[str], mounts: Mapping[str, str], *capabilities: str) -> Json:
        return {
            "name": name,
            "image": image,
            "imagePullPolicy": _pull_policy(image, latest=wanted.latest and name == MAIN),
            "command": [word.replace("$", "$$") for word in command],  # or the kubelet expands $(NAME) and $$
            "env": [{"name": variable, "value": ""} for variable in _SERVICE_VARIABLES],
            "resources": _resources(wanted, settings),
            "volumeMounts": [
                {"name": volume, "mountPath": path, **({"readOnly": True} if name in (MAIN, ENTRY, COMPANION) else {})}
                for path, volume in {TOOLS: "tools", **mounts}.items()
            ],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            "securityContext": {
                "allowPrivilegeEscalation": wanted.sudo and name == MAIN,
                "capabilities": {"drop": ["ALL"], "add": [*CAPABILITIES, *capabilities]},
                "seccompProfile": {"type": "RuntimeDefault"},
                **({"runAsUser": 0, "runAsGroup": 0} if wanted.as_root or name != MAIN else {}),
            },
            **({"workingDir": "/"} if wanted.as_root else {}),
        }

    sealed, volumes = not wanted.open_network, {path: f"mount-{number}" for number, path in enumerate(wanted.mounts)}
    writable = {filling_path(number): volume for number, volume in enumerate(volumes.values())}
    steps = ["sealed" if sealed else "open", "fill" if None in wanted.mounts.values() else "go"]
    command = [BUSYBOX[PREPARE], "sh", "-c", script("prepare.sh"), "sh", *steps]
    prepare = container(PREPARE, settings.helper_image, command, writable, *(["NET_ADMIN"] if sealed else []))
    prepare["env"] += [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": f"status.{source}"}}}
        for name, source in (("POD_IP", "podIP"), ("NODE_IP", "hostIP"))
    ]
    busybox = BUSYBOX[MAIN]
    copiers = [
        container(f"copy-{number}", image, [busybox, "cp", "-a", "/content/.", filling_path(number)], writable)
        for number, image in enumerate(wanted.mounts.values())
        if image
    ]
    companions = []
    if wanted.companion:  # a sidecar in Kubernetes' sense: it starts before the sandbox's container, and ends after it
        companion = container(COMPANION, settings.helper_image, [busybox, "sleep", "2147483647"], volumes)
        companion["securityContext"]["capabilities"]["add"] += COMPANION_CAPABILITIES
        size = {"limits": {"memory": f"{COMPANION_MEMORY_MB}Mi"}, "requests": {"memory": "16Mi", "cpu": "10m"}}
        companions.append(companion | {"restartPolicy": "Always", "resources": size})
    limit = [str(MAX_PROCESSES), str(TOO_MANY_PROCESSES)]
    init = [busybox, "env", "-i", busybox, "sh", "-c", script("init.sh"), "sh", *limit]
    first = init if wanted.as_root else [busybox, "sleep", "86400"]
    containers = [container(MAIN, wanted.image, first, volumes, *wanted.capabilities)]
    if gpus := wanted.gpus:  # a pod cannot ask for all that its node has
        containers[0]["resources"]["limits"][settings.gpu_resource] = "1" if gpus.count == "all" else str(gpus.count)
    in_memory = [{"name": "shm", "emptyDir": {"medium": "Memory"}}] if wanted.large_shm else []
    containers[0]["volumeMounts"] += [{"name": "shm", "mountPath": "/dev/shm"}] if in_memory else []
    if wanted.try_entry:
        containers.append(container(ENTRY, wanted.image, [], {}) | {"command": None, "args": [NO_PROGRAM]})
    spec = {
        **_placement(wanted, settings),
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": wanted.hostname,
        **({"dnsPolicy": "None", "dnsConfig": {"nameservers": ["127.0.0.1"]}} if sealed else {}),
        "volumes": [{"name": name, "emptyDir": {}} for name in ("tools", *volumes.values())] + in_memory,
        "initContainers": [prepare, *copiers, *companions],
        "containers": containers,
    }
    metadata = {"labels": {**_LABELS, "benchreview/role": wanted.role}, "annotations": _ANNOTATIONS}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def check_admitted(asked: Json, admitted: Json) -> None:
    """Admission webhooks add sidecars, cloud credentials and host folders to pods. Refuse a pod that has any."""
    ours, theirs = _openings(asked["spec"]), _openings(admitted["spec"])
    if changed := [name for name in theirs if theirs[name] != ours.get(name)]:
        raise Refusal(
            "not_sealed",
            f"the cluster changes our pods as it admits them ({', '.join(changed)}), so they would not be sealed. "
            "Use a namespace that its admission webhooks leave alone.",
        )


def _openings(spec: Json) -> Json:
    shared = ("hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace", "automountServiceAccountToken")
    found = {name: spec.get(name) or None for name in (*shared, "volumes")}
    for container in (*spec["initContainers"], *spec["containers"]):
        parts = [container.get(name) for name in ("command", "securityContext", "volumeMounts", "envFrom")]
        found[f"container {container['name']}"] = parts
    return found
