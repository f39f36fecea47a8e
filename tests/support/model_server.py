"""A scripted model behind real HTTP on loopback: Anthropic Messages and OpenAI Chat Completions, whole or streamed."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789-never-in-a-container"
MODELS = {"anthropic": "anthropic/claude-sonnet-4-6", "chat": "openai/gpt-4.1"}

# What each reply is billed. Chat Completions has no cache writes here.
INPUT, OUTPUT, CACHE_READ, CACHE_WRITE = 100, 20, 50, 10


@dataclass
class Say:
    text: str


@dataclass
class Use:
    tool: str
    arguments: dict | str


@dataclass
class Fail:
    status: int
    headers: dict = field(default_factory=dict)
    message: str = "scripted failure"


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
    def turn(self):
        """How many replies this conversation has had."""
        return sum(message["role"] == "assistant" for message in self.body.get("messages", []))

    @property
    def tools(self):
        return [tool.get("function", tool).get("name") for tool in self.body.get("tools", [])]

    @property
    def text(self):
        return json.dumps(self.body, ensure_ascii=False)

    @property
    def last(self):
        """The latest message, as JSON text."""
        return json.dumps(self.body["messages"][-1], ensure_ascii=False)


def turns(*replies):
    """A script that gives each conversation these replies in order, and then the last one again."""
    return lambda request: replies[min(request.turn, len(replies) - 1)]


def roles(agent, reviewer):
    return lambda request: (reviewer if "submit_review" in request.tools else agent)(request)


class ModelServer:
    """`script` takes a Request. It gives a Say, a Use, a Fail, or a function that answers through the handler."""

    def __init__(self, script):
        self.requests = []
        self.answered = 0
        self._lock = threading.Lock()
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                request = Request(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
                outer.requests.append(request)
                with suppress(ConnectionError):
                    outer._answer(self, request, script(request))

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

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, handler, request, reply):
        if callable(reply):
            return reply(handler)
        if isinstance(reply, Fail):
            error = {"type": "error", "error": {"type": "api_error", "message": reply.message}}
            return handler.reply(reply.status, json.dumps(error).encode(), headers=reply.headers)
        with self._lock:
            self.answered += 1
            number = self.answered
        whole, events = (_messages if "/messages" in request.path else _chat)(request, reply, number)
        if request.body.get("stream"):
            return handler.reply(200, "".join(events).encode(), "text/event-stream")
        return handler.reply(200, json.dumps(whole).encode())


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
    return whole, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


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
    chunks = [
        head | {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]
    if request.body.get("stream_options", {}).get("include_usage"):
        chunks.append(head | {"choices": [], "usage": usage})
    choices = [{"index": 0, "message": message, "finish_reason": finish}]
    whole = head | {"object": "chat.completion", "choices": choices, "usage": usage}
    return whole, [*(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]
