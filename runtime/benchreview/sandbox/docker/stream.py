"""The two-way connection that Docker hands over for `attach` and `exec`."""

import socket
import struct
from contextlib import suppress
from typing import Any


class Stream:
    """Blocking. One thread may read while another writes."""

    def __init__(self, hijacked: Any) -> None:
        self._response = hijacked._response
        # The HTTP client may have buffered the first frames along with the headers, so read through its buffer.
        self._reader = self._response.raw._fp.fp
        self._socket = getattr(hijacked, "_sock", hijacked)
        self._socket.settimeout(None)

    def read(self) -> tuple[int, bytes] | None:
        """One frame: its stream's number and its bytes. None at the end, however that came."""
        with suppress(OSError, ValueError):
            if len(header := self._reader.read(8)) == 8:
                number, size = struct.unpack(">BxxxL", header)
                return number, self._reader.read(size)
        return None

    def write(self, data: bytes) -> None:
        with suppress(OSError):
            self._socket.sendall(data)

    def shutdown(self, how: int) -> None:
        # Not the TLS socket's own method, which would stop decrypting what is still to come.
        owner: Any = socket.socket if isinstance(self._socket, socket.socket) else type(self._socket)
        with suppress(OSError):
            owner.shutdown(self._socket, how)

    def close(self) -> None:
        self.shutdown(socket.SHUT_RDWR)  # wakes a thread that is reading
        with suppress(OSError):
            self._response.close()
