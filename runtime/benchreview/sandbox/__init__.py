"""Sealed places to run commands. tests/support/sandbox_contract.py holds every backend to the same behaviour."""

import resource
from contextlib import AbstractAsyncContextManager, suppress
from importlib import import_module

from benchreview.common.tar import Member, folder_members
from benchreview.sandbox.base import ROOT, Backend, Gpus, Image, Mount, Process, Sandbox, Spec
from benchreview.sandbox.output import Output
from benchreview.task.options import Options

OPEN_FILES = 60_000


def connect(options: Options) -> AbstractAsyncContextManager[Backend]:
    """The chosen backend. When the block ends, none of its sandboxes is left."""
    _allow_many_connections()
    connecting: AbstractAsyncContextManager[Backend] = import_module(f"{__name__}.{options.sandbox}").connect(options)
    return connecting


def _allow_many_connections() -> None:
    """Each running command holds a connection, and the usual soft limit is 256 or 1,024 open files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
