"""MCP tools and resources as functions that a model can call, with results that it can read."""

import base64
import json
import re
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from mcp import types
from mcp.shared.exceptions import MCPError

from benchreview.sandbox.output import Capped
from benchreview.work.agents.base import Function
from benchreview.work.agents.mcp.connection import Connection

RESULT_BYTES = 100_000
"""More than a command's output, since a model cannot read a tool's result in parts."""
NAME_CHARS = 64

_COMBINERS = ("anyOf", "oneOf", "allOf")
_READ = "Read one of this server's resources. With no uri, list them."
_URI = {"type": "object", "properties": {"uri": {"type": "string"}}}


def plain_name(name: str, taken: Container[str] = ()) -> str:
    """The name in the characters and length that every provider takes, with a number added if it is taken."""
    plain = unique = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:NAME_CHARS]
    number = 1
    while unique in taken:
        number += 1
        unique = f"{plain[: NAME_CHARS - 5]}_{number}"
    return unique


def functions_of(servers: Mapping[str, Connection]) -> dict[str, Function]:
    functions: dict[str, Function] = {}
    for name, server in servers.items():
        own = [
            (tool.name, Function(tool.description or "", plain_schema(tool), partial(_call, server, tool.name)))
            for tool in server.tools
        ]
        if server.capabilities.resources:
            own.append(("read_resource", Function(_READ, _URI, partial(_read, server))))
        for tool_name, function in own:
            functions[plain_name(f"mcp__{name}__{tool_name}", taken=functions)] = function
    return functions


def plain_schema(tool: types.Tool) -> dict[str, Any]:
    """One object with `properties`. Providers refuse a choice at the top, so that moves into the description."""
    schema: dict[str, Any] = {"type": "object", "properties": {}} | tool.input_schema
    if rules := {name: schema.pop(name) for name in (*_COMBINERS, "not", "enum") if name in schema}:
        schema["properties"] = _properties(tool.input_schema, tool.input_schema, depth=5)
        said = f"{schema.get('description', '')} The arguments must also match: {json.dumps(rules)}"
        schema["description"] = said.strip()
    return schema


def _properties(part: Any, whole: dict[str, Any], depth: int) -> dict[str, Any]:
    """Those of a schema and of all its branches. Where branches differ on one, it may be either."""
    if not isinstance(part, dict) or not depth:
        return {}
    branches = [branch for name in _COMBINERS for branch in part.get(name, [])]
    if named := re.fullmatch(r"#/([^/]+)/([^/]+)", part.get("$ref", "")):
        branches.append(whole.get(named[1], {}).get(named[2]))
    found: dict[str, Any] = {}
    for branch in branches:
        for name, own in _properties(branch, whole, depth - 1).items():
            found[name] = own if found.get(name, own) == own else {"anyOf": [found[name], own]}
    return found | dict(part.get("properties", {}))


async def _call(server: Connection, name: str, arguments: dict[str, Any]) -> tuple[str, list[bytes]]:
    return render(await server.call_tool(name, arguments))


async def _read(server: Connection, arguments: dict[str, Any]) -> tuple[str, list[bytes]]:
    try:
        if uri := arguments.get("uri"):
            read = await server.ask(lambda client: client.read_resource(str(uri)))
            return render(types.CallToolResult(content=[types.EmbeddedResource(resource=one) for one in read.contents]))
        listed: list[Any] = [*(await server.ask(lambda client: client.list_resources())).resources]
        with suppress(MCPError):  # a server need not know of templates
            listed += (await server.ask(lambda client: client.list_resource_templates())).resource_templates
    except MCPError as error:
        return _capped(f"Error: {error.message}"), []
    return _capped("\n".join(one.model_dump_json(by_alias=True, exclude_none=True) for one in listed)), []


def render(result: types.CallToolResult) -> tuple[str, list[bytes]]:
    """Its text, and the bytes of its images."""
    texts, images = [], []
    for block in result.content:
        part = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(part, types.TextContent | types.TextResourceContents):
            texts.append(part.text)
        elif isinstance(part, types.ResourceLink):
            texts.append(f"[resource {part.uri}]")
        else:
            texts.append(f"[{part.mime_type or 'binary data'}]")
            encoded = part.blob if isinstance(part, types.BlobResourceContents) else part.data
            with suppress(ValueError):
                images.append(base64.b64decode(encoded))
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = "\n".join(texts)
    return _capped(f"Error: {text}" if result.is_error else text), images


def _capped(text: str) -> str:
    kept = Capped(RESULT_BYTES)
    kept.add(text.encode(errors="replace"))
    return kept.text() or "[no output]"
