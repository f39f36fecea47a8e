"""A role's endpoint to its model, as an HTTP server that only the holder of a token can use."""

import json
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial

import anyio
import h11

from benchreview.gateway import ModelService
from benchreview.sandbox import Backend, Sandbox
from benchreview.sandbox.tunnel.http import Peer, serve
from benchreview.sandbox.tunnel.streams import Handler, tunnel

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

    async def answer(client: Peer, request: h11.Request) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in request.headers}
        given = [headers.get("x-api-key", ""), headers.get("authorization", "").removeprefix("Bearer ")]
        if not any(secrets.compare_digest(key.encode(), token.encode()) for key in given):
            await _refuse(client, 401, "the token is missing or wrong")
            return
        used.set()
        async with turns:
            body = await client.body()
            async with endpoint.request(request.method.decode(), request.target.decode(), headers, body) as reply:
                response = h11.Response(status_code=reply.status, headers=[("content-type", reply.content_type)])
                await client.send(response)
                async for chunk in reply.body:
                    await client.send(h11.Data(chunk))
        await client.send(h11.EndOfMessage())  # only now, so that the ledger has the call before the client

    return partial(serve, answer=answer, refuse=_refuse)


async def _refuse(client: Peer, status: int, message: str) -> None:
    error = {"type": "error", "error": {"type": "invalid_request_error", "message": message}}
    await client.refuse(status, json.dumps(error), "application/json")
