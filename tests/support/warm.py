"""Starting `bench` from a process that has already imported the package, which is most of a short command's time.

Each command is still a process of its own, with its own folder, variables and streams. `Bench.start` and the tests of
the manual start Python anew, so they show that each command imports what it needs.
"""

import atexit
import gc
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from tempfile import TemporaryFile

LIBRARIES = """
    anyio._backends._asyncio genai_prices.data httpcore2 httpx2 jinja2 rich.live rich.table ruamel.yaml typer._adapters
""".split()  # noqa: SIM905
LEFT_OUT = ("__main__", "cli.", "integrations", "sandbox.kubernetes", "viewer")
"""The modules that print look at the terminal as they are imported. Few commands need the others."""


def run(arguments, cwd, env, timeout, constants):
    """As `subprocess.run`, with the output captured. `constants` replace the package's, as in {"module.NAME": 1}."""
    ours, theirs = socket.socketpair()
    with ours, ours.makefile() as replies, TemporaryFile("w+") as stdout, TemporaryFile("w+") as stderr:
        with theirs:
            socket.send_fds(_server(), [b"."], [theirs.fileno(), stdout.fileno(), stderr.fileno()])
        ours.settimeout(timeout)
        ours.sendall(json.dumps([arguments, str(cwd), env, constants]).encode() + b"\n")
        process = int(replies.readline())
        try:
            code = int(replies.readline())
        except BaseException:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
            raise
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())


@cache
def _server():
    """It ends when this process closes the connection."""
    ours, theirs = socket.socketpair()
    runtime = str(Path(__file__).parents[2] / "runtime")
    with theirs:
        server = subprocess.Popen(
            [sys.executable, "-P", __file__], stdin=theirs, env=os.environ | {"PYTHONPATH": runtime}
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours


def _await_request():
    """Returns once for each request, in a new process."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=os.dup(0)) as requests:
        while descriptors := socket.recv_fds(requests, 1, 3)[1]:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return descriptors
            for descriptor in descriptors:
                os.close(descriptor)
    os._exit(0)


def _become_the_command(connection, stdout, stderr):
    """Returns in a new process. This one stays, to tell the caller that process's id and then its exit code."""
    with socket.socket(fileno=connection) as caller, caller.makefile() as request:
        arguments, cwd, env, constants = json.loads(request.readline())
        if process := os.fork():
            caller.sendall(b"%d\n" % process)
            caller.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]))
            os._exit(0)
    for number, descriptor in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["bench", *arguments]
    for place, value in constants.items():
        module, _, name = f"benchreview.{place}".rpartition(".")
        assert hasattr(import_module(module), name), f"there is no {place}"
        setattr(import_module(module), name, value)


def _import_all(package):
    for found in iter_modules(import_module(package).__path__, f"{package}."):
        if not found.name.removeprefix("benchreview.").startswith(LEFT_OUT):
            import_module(found.name)
            if found.ispkg:
                _import_all(found.name)


if __name__ == "__main__":
    gc.disable()
    for name in LIBRARIES:
        import_module(name)
    _import_all("benchreview")
    gc.freeze()
    gc.enable()
    _become_the_command(*_await_request())
    import_module("benchreview.__main__")
