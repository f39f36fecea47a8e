"""Sealed places to run commands. tests/sandbox/contract.py holds every backend to the same behaviour."""

from contextlib import AbstractAsyncContextManager

from benchreview.options import Options
from benchreview.sandbox.base import ROOT, Backend, Image, Mount, Process, Sandbox, Spec
from benchreview.sandbox.output import Output
from benchreview.sandbox.tar import Member, folder_members

__all__ = [
    "ROOT",
    "Backend",
    "Image",
    "Member",
    "Mount",
    "Output",
    "Process",
    "Sandbox",
    "Spec",
    "connect",
    "folder_members",
]


def connect(options: Options) -> AbstractAsyncContextManager[Backend]:
    """The chosen backend. When the block ends, none of its sandboxes is left."""
    from benchreview.sandbox.docker.backend import connect_docker

    return connect_docker()
