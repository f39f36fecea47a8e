"""A role's endpoint to its model, as an HTTP server that only the holder of a token can use."""

import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

import anyio
import h11
from anyio.abc import ByteStream

from benchreview.gateway import ModelService
from benchreview.sandbox import Backend, Sandbox
from benchreview.tunnel.streams import Handler, tunnel

MAX_BODY_BYTES = 50 * 2**20
PARALLEL_REQUESTS = 32
"""Of one role. More wait their turn, with their bodies unread."""


@dataclass(frozen=True)
class ModelAccess:
    url: str
    """As the sandbox sees it, without /v1."""
    token: str = field(repr=False)
    used: anyio.Event
    """Set by the first request that has the token."""


@asynccontextmanager
async def model_access(backend: Backend, sandbox: Sandbox, endpoint: ModelService) -> AsyncIterator[ModelAccess]:
    """The token is good for this endpoint alone, and only until the block ends."""
    token, used = f"bench-{secrets.token_hex(20)}", anyio.Event()
    async with tunnel(backend, sandbox, _server(endpoint, token, used)) as port:
        yield ModelAccess(f"http://127.0.0.1:{port}", token, used)


def _server(endpoint: ModelService, token: str, used: anyio.Event) -> Handler:
    turns = anyio.Semaphore(PARALLEL_REQUESTS)

    async def serve(stream: ByteStream) -> None:
        client = _Client(stream)
        try:
            while isinstance(request := await client.next_event(), h11.Request):
                headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
                given = [headers.get("x-api-key", ""), headers.get("authorization", "").removeprefix("Bearer ")]
                if not any(secrets.compare_digest(key.encode(), token.encode()) for key in given):
                    return await client.refuse(401, "the token is missing or wrong")
                used.set()
                async with turns:
                    body = await client.body()
                    async with endpoint.request(
                        request.method.decode(), request.target.decode(), headers, body
                    ) as reply:
                        await client.begin(reply.status, reply.content_type)
                        async for chunk in reply.body:
                            await client.send(h11.Data(chunk))
                await client.send(h11.EndOfMessage())  # only now, so that the ledger has the call before the client
                client.http.start_next_cycle()
        except h11.RemoteProtocolError as error:
            await client.refuse(error.error_status_hint, str(error)[:200])
        except h11.LocalProtocolError:  # the client asked for no body or for no further request
            pass

    return serve


class _Client:
    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self.http = h11.Connection(h11.SERVER)

    async def next_event(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await anext(self._stream, b""))
        return event

    async def body(self) -> bytes:
        if self.http.they_are_waiting_for_100_continue:
            await self.send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self.next_event(), h11.Data):
            body += event.data
            if len(body) > MAX_BODY_BYTES:
                raise h11.RemoteProtocolError(f"a request may have at most {MAX_BODY_BYTES // 2**20} MiB", 413)
        return bytes(body)

    async def send(self, event: h11.Event) -> None:
        await self._stream.send(self.http.send(event) or b"")

    async def begin(self, status: int, content_type: str, *more: tuple[str, str]) -> None:
        await self.send(h11.Response(status_code=status, headers=[("content-type", content_type), *more]))

    async def refuse(self, status: int, message: str) -> None:
        """The last reply on this connection."""
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
        with suppress(h11.LocalProtocolError):
            await self.begin(status, "application/json", ("connection", "close"))
            await self.send(h11.Data(json.dumps(error).encode()))
            await self.send(h11.EndOfMessage())
        await self._stream.send_eof()
        with anyio.move_on_after(5):  # closing on unread input would reset the connection, and lose the reply
            async for _ in self._stream:
                pass
