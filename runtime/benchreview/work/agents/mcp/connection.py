"""The controller's session with one MCP server."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from benchreview.common.errors import Fault, explain
from benchreview.task.settings import McpServer
from benchreview.work.agents.base import Assignment
from benchreview.work.agents.mcp.transports import Transport

T = TypeVar("T")

CALL_SEC = 600


class _Session:
    """Runs in a task of its own, since the SDK cancels the task that opened a session when its transport fails."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        self.client: Client | None = None
        self.settled = anyio.Event()
        """Set once it has connected, or has failed to."""
        self.closing = anyio.Event()
        self._error = ""

    async def run(self, patience: float) -> None:
        # "legacy" is the `initialize` handshake. Servers on older SDKs crash on the newer `server/discover`.
        options: dict[str, Any] = {"mode": "legacy", "cache": None, "validate_tool_results": False}
        try:
            with anyio.fail_after(patience) as clock:
                async with Client(self.transport.open(), read_timeout_seconds=CALL_SEC, **options) as self.client:
                    clock.deadline = float("inf")
                    self.settled.set()
                    await self.closing.wait()
        except TimeoutError:
            self._error = f"no answer within {patience:g} s"
        except Exception as error:
            cause = explain(error)
            if isinstance(cause, Fault) and cause.code not in ("internal_error", "io_error"):  # the engine's own
                raise cause from None
            self._error = cause.message.partition("\n")[0]
        finally:
            self.client = None
            self.settled.set()

    @property
    def why_it_ended(self) -> str:
        printed = self.transport.printed.text().strip()
        return "\n".join(filter(None, [self._error, printed])) or "the connection was closed"


class Connection:
    """If the session breaks, the request that finds it broken fails, and the next one opens a new session."""

    def __init__(self, settings: McpServer, work: Assignment, group: TaskGroup, patience: float) -> None:
        self._settings, self._work, self._group, self._patience = settings, work, group, patience
        self._session: _Session | None = None
        self.instructions: str | None = None
        self.capabilities = types.ServerCapabilities()
        self.tools: list[types.Tool] = []

    async def start(self) -> None:
        """Wait for the server, which an entry point may still be starting. Raises `MCPError` if it does not."""
        deadline = anyio.current_time() + self._patience
        session = await self._open()
        while not (client := session.client):
            self.close()
            if not session.transport.not_listening or anyio.current_time() > deadline:
                raise MCPError(types.CONNECTION_CLOSED, session.why_it_ended)
            await anyio.sleep(0.5)
            session = await self._open()
        self.instructions, self.capabilities = client.instructions, client.server_capabilities
        await self.list_tools()

    async def _open(self) -> _Session:
        if not (session := self._session):
            self._session = session = _Session(Transport(self._settings, self._work))
            self._group.start_soon(session.run, self._patience)
        await session.settled.wait()
        return session

    def close(self) -> None:
        if self._session:
            self._session.closing.set()
        self._session = None

    async def ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        """Raises `MCPError`, whether the server answers with an error or does not answer."""
        session = await self._open()
        try:
            if session.client:
                return await request(session.client)
        except (ConnectionClosedError, SessionNotFoundError):
            pass
        except MCPError:
            raise
        except Exception as error:  # the agent may control the server, so no reply may leave its trial unscored
            raise MCPError(types.INTERNAL_ERROR, f"The server's reply is not valid: {str(error)[:1000]}") from None
        if self._session is session:
            self.close()
        why = f"The MCP server is not connected, and the next call will connect again: {session.why_it_ended}"
        raise MCPError(types.INTERNAL_ERROR, why)

    async def list_tools(self) -> list[types.Tool]:
        """Those that the task's filters let through."""
        tools: list[types.Tool] = []
        cursors: list[str | None] = [None] if self.capabilities.tools else []
        for cursor in cursors:
            page = await self.ask(partial(Client.list_tools, cursor=cursor))
            tools += page.tools
            cursors += [page.next_cursor] if page.next_cursor not in cursors else []
        self.tools = [tool for tool in tools if self._settings.offers(tool.name, _tags(tool))]
        return self.tools

    async def call_tool(self, name: str, arguments: dict[str, Any] | None) -> types.CallToolResult:
        """Any failure is a result, for the agent to read."""
        try:
            if name not in (tool.name for tool in self.tools):
                raise MCPError(types.INVALID_PARAMS, f"There is no tool named {name!r}.")
            return await self.ask(lambda client: client.call_tool(name, arguments))
        except MCPError as error:
            return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)


def _tags(tool: types.Tool) -> set[str]:
    """FastMCP's. Its version 2 has them under `_fastmcp`."""
    meta = (tool.meta or {}).get("fastmcp") or (tool.meta or {}).get("_fastmcp")
    tags = meta.get("tags") if isinstance(meta, dict) else None
    return set(map(str, tags)) if isinstance(tags, list) else set()
