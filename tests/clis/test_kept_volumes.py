"""A mount with a key is filled once, whoever asks and whatever went wrong before."""

import secrets
import threading

import anyio
import pytest

from benchreview.common.errors import Fault
from benchreview.sandbox import Member, Mount, Spec, connect
from benchreview.sandbox.docker import volumes
from benchreview.task.options import Options

pytestmark = [pytest.mark.anyio, pytest.mark.container]


@pytest.fixture
def key(engine):
    yield (key := f"test-{secrets.token_hex(8)}")
    for volume in labelled(engine, key):
        volume.remove()


def labelled(engine, key):
    return engine.volumes.list(filters={"label": f"{volumes.KEPT}={key}"})


async def read(key, members):
    """As a controller of its own."""
    async with connect(Options()) as backend:
        spec = Spec(await backend.pull("debian:bookworm-slim"), "agent", mounts=(Mount("/tool", members, key),))
        async with backend.open(spec) as sandbox:
            return (await sandbox.exec("touch /tool/new 2>/dev/null; cat /tool/*")).stdout


async def test_a_fill_that_was_cut_short_or_removed_is_done_again_and_a_whole_one_is_not(engine, key):
    def cut_short():
        yield Member.of("a", "x" * 2**21)
        raise Fault("cut", "the source broke off")

    with pytest.raises(Fault, match="broke off"):
        await read(key, cut_short)
    assert await read(key, lambda: [Member.of("b", "whole")]) == "whole"
    assert await read(key, cut_short) == "whole"
    (content,) = [volume for volume in labelled(engine, key) if "seal" not in volume.name]
    content.remove()
    assert await read(key, lambda: [Member.of("b", "again")]) == "again"


async def test_controllers_on_two_machines_end_up_with_one_volume(engine, key, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(volumes.files, "cache_dir", tmp_path_factory.mktemp)  # no lock in common
    both_filling, seen = threading.Barrier(2), []

    async def controller(name):
        def members():
            both_filling.wait(60)
            yield Member.of("a", name)

        seen.append(await read(key, members))

    async with anyio.create_task_group() as group:
        group.start_soon(controller, "one")
        group.start_soon(controller, "two")
    assert seen in (["one", "one"], ["two", "two"])
    assert len(labelled(engine, key)) == 2  # the content and its seal
