"""Read-only mounts without a host path: a volume, filled through a container that never starts."""

import secrets
from collections.abc import Iterable

from docker.types import Mount as DockerMount

from benchreview.sandbox import tar
from benchreview.sandbox.base import Image
from benchreview.sandbox.docker.engine import Engine


def create(engine: Engine) -> str:
    name = f"benchreview-{secrets.token_hex(8)}"
    engine.api.create_volume(name, labels=engine.labels)
    return name


def fill(engine: Engine, volume: str, image: Image, members: Iterable[tar.Member]) -> None:
    mounts = [DockerMount("/.volume", volume, no_copy=True)]
    filler = engine.api.create_container(
        image.id,
        entrypoint=["never-started"],
        labels=engine.labels,
        network_disabled=True,
        host_config=engine.api.create_host_config(mounts=mounts, network_mode="none"),
    )["Id"]
    try:
        engine.api.put_archive(filler, "/.volume", tar.pack(members))
    finally:
        engine.remove(filler)
