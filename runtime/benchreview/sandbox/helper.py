"""The controller's side of sandboxes/helper: exact copies of files, and commands that run under watch.

A `Helper`'s methods block, except `exec`, so call them in a thread.
"""

import struct
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

import anyio

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault, LimitHit
from benchreview.common.tar import CHUNK, Kind, Member
from benchreview.sandbox import programs
from benchreview.sandbox.base import (
    MAX_ARGUMENT_BYTES,
    ROOT,
    STDOUT,
    Backend,
    Mount,
    Process,
    Runaway,
    Sandbox,
    is_full,
    shell_words,
)
from benchreview.sandbox.output import FLOOD_BYTES, KEEP_BYTES, Capped, Output

FOLDER = "/.bench-helper"
"""Directly under /, since root could rename any folder above a mount and put another helper in its place."""
COMMANDS = f"{FOLDER}/bin"
MARKER = "/.bench/started"
MARK = f"mkdir -p /.bench\n: >{MARKER}\n"
"""A shell command that notes the time. A path that changes after it is `Listed.fresh`."""
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_KINDS: dict[str, Kind] = {"f": "file", "d": "dir", "l": "link", "p": "pipe", "s": "socket", "o": "device"}
_LETTERS = {kind: letter for letter, kind in _KINDS.items()} | {"hardlink": "h"}
_SIGNALS = {"spare": 0, "kill": 9, "pause": 19, "resume": 18}
"""As Linux numbers them."""


class Mark(IntEnum):
    """As in helper.h."""

    WORK, WORK_TREE, GUARDED, UNTOUCHED = 1, 4, 8, 16


class Listed(NamedTuple):
    fresh: bool
    """Whether anything about it has changed since `MARK`."""
    kind: Kind
    mode: int
    uid: int
    gid: int
    size: int
    time: int
    """In nanoseconds."""
    stamp: int
    """If a folder has the same stamp in two containers of an image, nothing in it has changed in either. 0 is none."""
    path: str

    @staticmethod
    def parse(line: bytes) -> "Listed":
        fresh, kind, mode, uid, gid, size, time, stamp, path = decoded(line).split(" ", 8)
        return Listed(fresh == "1", _KINDS[kind], int(mode), int(uid), int(gid), int(size), int(time), int(stamp), path)


class Census(NamedTuple):
    processes: int
    left_running: int
    memory_kills: int


@dataclass(frozen=True)
class Command:
    words: Sequence[str]
    """The first is a path, or `bash` for the image's best shell."""
    user: str
    cwd: str
    env: Mapping[str, str]
    timeout_sec: float
    merge: bool = True
    keep: int = KEEP_BYTES
    input_file: str = "/dev/null"
    spares_background: bool = False


class Watcher(Protocol):
    def marks(self) -> Mapping[Mark, Iterable[str]]: ...

    @property
    def sealed(self) -> Sequence[str]:
        """Files in one folder, for which the kernel reports every write. See sealed.c."""

    def see(self, kind: str, fields: list[str]) -> str:
        """Take an event. The result, a letter, answers those that are questions."""


class HelperEnded(LimitHit):
    """`helper_in` turns this into its cause, where that can be found."""

    def __init__(self) -> None:
        super().__init__("sandbox_broken", "our helper in a container was ended")


def decoded(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def frame(kind: str, *fields: object) -> bytes:
    text = ("%s\0" * len(fields)) % fields
    return raw_frame(kind, text.encode(errors="surrogateescape"))


def raw_frame(kind: str, body: bytes) -> bytes:
    return struct.pack("<cI", kind.encode(), len(body)) + body


async def mount(backend: Backend, machine: str) -> Mount:
    program = (await programs.obtain(backend, "helper", machine)).read_bytes()
    members = [Member.of("helper", program, 0o755), Member("bin", "dir", 0o755)]
    members += [Member(f"bin/{name}", "link", 0o777, target="../helper") for name in ("rerun", "browse")]
    return Mount(FOLDER, partial(iter, members), key=f"helper-{files.digest(program.hex())[:24]}")


@asynccontextmanager
async def helper_in(sandbox: Sandbox, *, first: bool = False) -> AsyncIterator["Helper"]:
    """Start the helper in a sandbox that has `mount`. If it dies, raise `LimitHit`, or `Fault` for a lost sandbox.

    `first` is quicker in a new sandbox, but shares the helper's streams with the sandbox's first process. So run
    nothing of the work's as root within the block, unless through the helper and in a sandbox that `traces`. The helper
    takes that right from its commands, and without it they can reach into neither process.
    """
    program = f"{FOLDER}/helper"
    with anyio.CancelScope(shield=True):
        process = await (sandbox.start_first(program) if first else sandbox.start([program], ROOT))
    try:
        helper = Helper(process, sandbox)
        with anyio.move_on_after(120) as clock:
            await blocking(helper.reply)
        if clock.cancelled_caught:
            raise HelperEnded
        yield helper
        if first and not helper.has_ended:
            await blocking(helper.exchange, frame("Q"))
    except HelperEnded:
        with anyio.move_on_after(5):
            await process.wait()
        if is_full(await sandbox.count_processes()):
            raise Runaway from None
        limit = f", as at the memory limit of {sandbox.spec.memory_mb} MB" if process.exit_code == 137 else ""
        why = f"our helper in the {sandbox.spec.role}'s container was ended{limit}"
        raise LimitHit("sandbox_broken", why) from None
    finally:
        process.close()


async def put_files(sandbox: Sandbox, members: Iterable[Member]) -> None:
    """As `Sandbox.upload`, for a sandbox that has `mount`."""
    async with helper_in(sandbox, first=True) as helper:
        await blocking(helper.put, members)


class Helper:
    def __init__(self, process: Process, sandbox: Sandbox) -> None:
        self._process, self.sandbox = process, sandbox
        self._buffer, self._at = b"", 0
        self.has_ended = False

    def send(self, data: bytes) -> None:
        self._process.send_now(data)

    def _take(self, size: int) -> bytes:
        if len(self._buffer) - self._at < size:
            pieces = [self._buffer[self._at :]]
            missing = size - len(pieces[0])
            while missing > 0:
                if not (piece := self._process.receive_now()):
                    self.has_ended = True
                    raise HelperEnded
                if piece[0] == STDOUT:
                    pieces.append(piece[1])
                    missing -= len(piece[1])
            self._buffer, self._at = b"".join(pieces), 0
        self._at += size
        return self._buffer[self._at - size : self._at]

    def _frame(self) -> tuple[str, bytes]:
        kind, size = struct.unpack("<cI", self._take(5))
        if size > 2**25 or kind not in b".almcoeuf?kxnpdi":  # such as the engine's word that the helper could not start
            raise HelperEnded
        return kind.decode(), self._take(size)

    def reply(self) -> bytes:
        return self._frame()[1]

    def exchange(self, request: bytes) -> bytes:
        self.send(request)
        return self.reply()

    def _ask(self, kind: str, *fields: object) -> list[str]:
        return decoded(self.exchange(frame(kind, *fields))).split("\0")[:-1]

    def census(self, then: Literal["spare", "kill", "pause", "resume"]) -> Census:
        """Count the sandbox's other processes, and then do that to them."""
        return Census(*map(int, self._ask("K", _SIGNALS[then])))

    def seize_others(self) -> bool:
        """Put all running processes under the watch of later commands. False if some could not be."""
        return self._ask("S") == ["1"]

    def intact(self, folder: str) -> set[str]:
        """The paths in it that nothing has written, linked, moved or altered since the last command began."""
        return {listed.path for listed in map(Listed.parse, self.listing(folder, since="")) if not listed.fresh}

    def listing(
        self, folder: str = "/", skip: Iterable[str] = (), untouched: Iterable[bytes] = (), since: str = MARKER
    ) -> Iterator[bytes]:
        """A line for `Listed.parse` for each path, a folder before its content.

        The content of a folder is left out if the folder's line is among `untouched`.
        """
        self.send(frame("F", int(Mark.UNTOUCHED), *map(decoded, untouched)))
        self.send(frame("L", folder, since, *skip))
        while (found := self._frame())[0] == "l":
            yield from found[1].split(b"\0")[:-1]

    def pack(self, paths: Iterable[str]) -> Iterator[Member]:
        """Copy out the paths that exist, without folders' content. Read each member before taking the next."""
        self.send(frame("P", *paths))
        first_names: dict[str, str] = {}
        while (found := self._frame())[0] != ".":
            attributes = ""
            if found[0] == "a":
                attributes, found = found[1].decode(), self._frame()
            line, target, _ = found[1].split(b"\0")
            listed = Listed.parse(line)
            content = self._content(listed.size)
            seconds, nanos = divmod(listed.time, 10**9)
            member = Member(listed.path, listed.kind, listed.mode, listed.uid, listed.gid, seconds, nanos=nanos)
            member.attributes = attributes
            if listed.kind == "link":
                member.target = decoded(target)
            elif target and (first := first_names.setdefault(decoded(target), listed.path)) != listed.path:
                member.kind, member.target = "hardlink", first
            else:
                member.size, member.chunks = listed.size, partial(iter, content)
            yield member
            for _ in content:
                pass

    def _content(self, size: int) -> Iterator[bytes]:
        while size > 0:
            size -= len(chunk := self.reply())
            yield chunk

    def put(self, members: Iterable[Member], remove: Iterable[str] = ()) -> None:
        """Each member replaces whatever is at its path, but a folder keeps its content."""
        pending, folders = bytearray(frame("R", *remove)), []
        for member in members:
            size = member.size if member.kind == "file" else 0
            time = member.mtime * 10**9 + member.nanos
            status = _LETTERS[member.kind], member.mode, member.uid, member.gid, size, time
            pending += frame("M", *status, member.path, member.target, member.attributes)
            if member.kind == "dir":
                folders += [member.path, time, member.attributes]
            for chunk in member.chunks() if size else ():
                pending += raw_frame("c", chunk)
                if len(pending) >= CHUNK:
                    self.send(bytes(pending))
                    pending.clear()
        self.send(bytes(pending) + frame("T", *folders))
        if trouble := self._ask("Z")[0]:
            raise Fault("test_setup", files.valid_text(f"files could not be put into a container: {trouble}"))

    async def exec(
        self, command: str, *, user: str, cwd: str, env: Mapping[str, str], timeout: float, **how: Any
    ) -> Output:
        """As `Sandbox.exec`, for the cost of a fork. If this is cancelled, the helper is of no more use."""
        if len(command.encode()) > MAX_ARGUMENT_BYTES:
            return await self.sandbox.exec(command, user=user, cwd=cwd, env=env, timeout=timeout, **how)
        wanted = Command(shell_words(command, cwd), user, "/", env, timeout, spares_background=True, **how)
        output, _ = await blocking(self.run, wanted, None)
        return output

    def run(self, command: Command, watcher: Watcher | None, into: Capped | None = None) -> tuple[Output, bool]:
        """The output, and whether the command was watched. An engine may not allow that."""
        for mark, paths in watcher.marks().items() if watcher else ():
            self.send(frame("F", int(mark), *paths))
        if watcher and watcher.sealed:
            self.send(frame("I", *watcher.sealed))
        spec = self.sandbox.spec
        env = {"PATH": DEFAULT_PATH, "HOSTNAME": spec.hostname, **spec.variables, **command.env}
        switches = map(int, (bool(watcher), command.merge, command.spares_background))
        how = *switches, int(command.timeout_sec * 1000), FLOOD_BYTES, command.input_file
        words = len(command.words), *command.words, *map("=".join, env.items())
        self.send(frame("X", *how, command.user, command.cwd, *words))
        streams = {"o": into or Capped(command.keep), "e": Capped(command.keep)}
        while (found := self._frame())[0] != ".":
            kind, body = found
            if kind in streams:
                streams[kind].add(body)
            else:  # with no watcher, only processes that an earlier command seized can ask
                answer = watcher.see(kind, decoded(body).split("\0")[:-1]) if watcher else "y"
                if kind in "?kxp":
                    self.send(frame(answer))
        code, flooded, watched = map(int, found[1].split(b"\0")[:-1])
        exit_code = None if code < 0 else code
        timed_out = exit_code is None and not flooded
        output = Output(exit_code, streams["o"].text(), streams["e"].text(), timed_out, bool(flooded))
        return output, bool(watched)
