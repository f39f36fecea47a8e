"""A scripted model behind real HTTP on loopback: Messages, Responses and Chat Completions, whole or streamed."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789-never-in-a-container"
MODELS = {"anthropic": "anthropic/claude-sonnet-4-6", "chat": "openai/gpt-4.1"}

# What each reply is billed. Only Messages has cache writes here.
INPUT, OUTPUT, CACHE_READ, CACHE_WRITE = 100, 20, 50, 10
COUNTED = 1234
"""What count_tokens answers. It is not billed."""


@dataclass
class Say:
    text: str


@dataclass
class Use:
    tool: str
    arguments: dict | str
    namespace: str | None = None
    """Responses only, as is `custom`: a tool that takes `arguments` as free text."""
    custom: bool = False


@dataclass
class Fail:
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "scripted failure"
    body: object = None
    """In place of the usual one, which holds `message`."""


class Altered:
    """A reply with other top-level fields. It is sent whole, even if a stream was asked for."""

    def __init__(self, reply, **fields):
        self.reply, self.fields = reply, fields


@dataclass
class Cut:
    """A reply that stops before its end. A stream may end in an error event instead."""

    reply: Say | Use
    error: bool = False


@dataclass
class Stall:
    """Sends nothing until the server closes or, given a reply to stream, nothing after its first event."""

    reply: Say | Use | None = None


def bash(command):
    return Use("bash", {"command": command})


def submit(verdict):
    return Use("submit_review", verdict)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def api(self):
        return "anthropic" if "/messages" in self.path else "responses" if "/responses" in self.path else "chat"

    @property
    def messages(self):
        """Or, in Responses, the input items."""
        given = self.body.get("messages") or self.body.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else given

    @property
    def turn(self):
        """How many replies this conversation has had."""
        calls = ("function_call", "custom_tool_call")
        return sum(message.get("role") == "assistant" or message.get("type") in calls for message in self.messages)

    @property
    def tools(self):
        """Their names, wherever they are declared."""
        declared = [tool for holder in (self.body, *self.messages) for tool in holder.get("tools") or []]
        return [tool.get("function", tool).get("name") for group in declared for tool in group.get("tools", [group])]

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def last(self):
        """The latest message, as JSON text."""
        return json.dumps(self.messages[-1], ensure_ascii=False)


def turns(*replies):
    """A script that gives each conversation these replies in order, and then the last one again."""
    return lambda request: replies[min(request.turn, len(replies) - 1)]


def in_order(*replies):
    """One for each request, and then the last one again."""
    left = list(replies)
    return lambda request: left.pop(0) if len(left) > 1 else left[0]


def roles(agent, reviewer):
    return lambda request: (reviewer if "submit_review" in request.tools else agent)(request)


class ModelServer:
    """`script` takes a Request. It gives one of the replies above, or a function that answers through the handler."""

    def __init__(self, script):
        self.requests = []
        """All but those to count_tokens, which never reach the script."""
        self.pages = {}
        """What GET gives, by path."""
        self.answered = 0
        self.total_tokens = 0
        """Of the replies that were sent in full."""
        self._closing = threading.Event()
        self._lock = threading.Lock()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.reply(200 if self.path in outer.pages else 404, json.dumps(outer.pages.get(self.path)).encode())

            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
                if "/count_tokens" in self.path:
                    return self.reply(200, json.dumps({"input_tokens": COUNTED}).encode())
                outer.requests.append(request)
                with suppress(ConnectionError):
                    outer._answer(self, request, script(request))
                return None

            def reply(self, status, content, content_type="application/json", headers=None):
                self.send_response(status)
                for name, value in {
                    "content-type": content_type,
                    "content-length": len(content),
                    **(headers or {}),
                }.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    @property
    def env(self):
        """Points both providers here, and vouches for their models."""
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
            "OPENAI_API_KEY": KEY,
            "BENCHFLOW_RESTRICTED_WEB_MODELS": "anthropic/*,openai/*",
        }

    @property
    def no_downloads(self):
        """Makes this server the HTTPS proxy, which refuses: a dry run then gets no vocabulary for tiktoken."""
        return {"https_proxy": self.url, "no_proxy": "127.0.0.1", "TIKTOKEN_CACHE_DIR": ""}

    def close(self):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, handler, request, reply):
        if callable(reply):
            return reply(handler)
        if isinstance(reply, Fail):
            error = {"type": "error", "error": {"type": "api_error", "message": reply.message}}
            return handler.reply(reply.status, json.dumps(reply.body or error).encode(), headers=reply.headers)
        broken = isinstance(reply, Cut | Stall)
        with self._lock:
            self.answered += not broken
            self.total_tokens += 0 if broken else tokens_per_reply(request.api)
            number = self.answered
        render = {"anthropic": _messages, "responses": _responses, "chat": _chat}[request.api]
        if isinstance(reply, Altered):
            return handler.reply(200, json.dumps(render(request, reply.reply, number)[0] | reply.fields).encode())
        whole, events = render(request, reply.reply or Say("") if broken else reply, number)
        streamed, content = request.body.get("stream"), json.dumps(whole).encode()
        if isinstance(reply, Stall):
            if streamed and reply.reply:
                handler.reply(200, events[0].encode(), "text/event-stream", {"content-length": 10**6})
            return self._closing.wait()
        if isinstance(reply, Cut):
            content, events = content[:-20], [*events[: len(events) // 3], *[_ERRORS[request.api]] * reply.error]
        if streamed:
            return handler.reply(200, "".join(events).encode(), "text/event-stream")
        return handler.reply(200, content)


def tokens_per_reply(api):
    return INPUT + OUTPUT + CACHE_READ + (CACHE_WRITE if api == "anthropic" else 0)


def _named(event):
    return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n"


_ERRORS = {
    "anthropic": _named({"type": "error", "error": {"type": "overloaded_error", "message": "scripted failure"}}),
    "responses": _named(
        {"type": "response.failed", "response": {"error": {"code": "server_error", "message": "scripted failure"}}}
    ),
    "chat": f"data: {json.dumps({'error': {'code': 502, 'message': 'scripted failure'}})}\n\n",
}


def _messages(request, reply, number):
    if isinstance(reply, Say):
        block, stop = {"type": "text", "text": reply.text}, "end_turn"
        opening, delta = block | {"text": ""}, {"type": "text_delta", "text": reply.text}
    else:
        block, stop = (
            {"type": "tool_use", "id": f"toolu_{number}", "name": reply.tool, "input": reply.arguments},
            "tool_use",
        )
        opening, delta = (
            block | {"input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)},
        )
    usage = {"input_tokens": INPUT, "cache_read_input_tokens": CACHE_READ, "cache_creation_input_tokens": CACHE_WRITE}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body["model"]}
    events = [
        {"type": "message_start", "message": message | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": opening},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT}},
        {"type": "message_stop"},
    ]
    whole = message | {"content": [block], "stop_reason": stop, "usage": usage | {"output_tokens": OUTPUT}}
    return whole, [_named(event) for event in events]


def _responses(request, reply, number):
    if isinstance(reply, Say):
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [part]}
        opening, kind, text = item | {"content": []}, "output_text", reply.text
    else:
        text = reply.arguments if isinstance(reply.arguments, str) else json.dumps(reply.arguments)
        call, field_name, kind = (
            ("custom_tool_call", "input", "custom_tool_call_input")
            if reply.custom
            else ("function_call", "arguments", "function_call_arguments")
        )
        item = {"type": call, "id": f"fc_{number}", "call_id": f"call_x{number}", "name": reply.tool, field_name: text}
        item |= {"namespace": reply.namespace} if reply.namespace else {}
        opening = item | {field_name: ""}
    item["status"] = "completed"
    usage = {
        "input_tokens": INPUT + CACHE_READ,
        "input_tokens_details": {"cached_tokens": CACHE_READ},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT + CACHE_READ + OUTPUT,
    }
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": request.body["model"]}
    whole = head | {"status": "completed", "error": None, "output": [item], "usage": usage}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": [], "usage": None}},
        {"type": "response.output_item.added", "output_index": 0, "item": opening},
        {"type": f"response.{kind}.delta", "output_index": 0, "content_index": 0, "item_id": item["id"], "delta": text},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [_named(event | {"sequence_number": index}) for index, event in enumerate(events)]


def _chat(request, reply, number):
    if isinstance(reply, Say):
        message, finish = {"role": "assistant", "content": reply.text}, "stop"
    else:
        arguments = reply.arguments if isinstance(reply.arguments, str) else json.dumps(reply.arguments)
        call = {
            "index": 0,
            "id": f"call_x{number}",
            "type": "function",
            "function": {"name": reply.tool, "arguments": arguments},
        }
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {
        "prompt_tokens": INPUT + CACHE_READ,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + CACHE_READ + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHE_READ},
    }
    head = {"id": f"chat-{number}", "created": 1, "model": request.body["model"], "object": "chat.completion.chunk"}
    head["provider"] = "scripted"  # as OpenRouter has it
    chunks = [
        head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]
    if request.body.get("stream_options", {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": usage})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    whole = head | {"object": "chat.completion", "choices": choices, "usage": usage}
    return whole, [*(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]
