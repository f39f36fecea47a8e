"""Jobs that other runners wrote, read as ours. Their agents could write there, so no link is followed."""

from contextlib import suppress
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store.peers.base import MAX_RECORD_BYTES, PeerTrial
from benchreview.store.peers.benchflow import BenchFlowTrial
from benchreview.store.peers.harbor import HarborTrial
from benchreview.store.peers.inspect import InspectTrial


def peer_of(folder: Path) -> type[PeerTrial] | None:
    """Whose trial this is, finished or not. Both write config.json first, and result.json last."""
    for path in filter(Path.is_file, (folder / "config.json", folder / "result.json")):
        with suppress(Refusal):
            record = files.read_json(path, MAX_RECORD_BYTES)
            for peer in (BenchFlowTrial, HarborTrial, InspectTrial):
                if isinstance(record, dict) and peer.marks[path.name] <= record.keys():
                    return peer
    return None
