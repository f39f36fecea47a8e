"""The built-in agent and reviewer: a tool-using loop in the controller, whose commands run in the sandbox."""

import base64
import json
import re
import shlex
from typing import Any

import anyio

from benchreview.common.errors import Fault
from benchreview.gateway.apis.parts import Picture, Tools
from benchreview.sandbox.output import Capped, Output
from benchreview.task.chat import INVALID_JSON
from benchreview.work.agents.base import Agent, Assignment
from benchreview.work.agents.conversation import Conversation

AGENT_TURNS, REVIEWER_TURNS = 1000, 60
COMMAND_TIMEOUT_SEC = 600
OUTPUT_BYTES = 16_000
MAX_IMAGE_BYTES = 3_750_000  # 5 MB as base64, the most that Anthropic takes

_IMAGE_TYPES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"(?s)RIFF....WEBP"}


def _takes(name: str) -> dict[str, Any]:
    return {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}


TOOLS = {
    "bash": (
        f"Run a command in a new shell. Output past {OUTPUT_BYTES} bytes is cut in the middle.",
        _takes("command"),
    ),
    "view_image": ("Look at a PNG, JPEG, GIF or WebP file.", _takes("path")),
}
_RERUN = "Run a command on the work in a sandbox of its own, which is made like the test's. Files last between calls."
_BROWSE = "Play the page, and see it after the last step. Your instructions say how."
SUBMIT = "submit_review"


class Builtin(Agent):
    uses_model = reads_bashrc = records_mcp_calls = True
    needs_relay = False
    efforts = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

    async def run(self, work: Assignment) -> None:
        assert work.endpoint
        tools = _tools(work)
        instructions = "\n\n".join([work.instructions, *work.mcp.instructions])
        conversation = Conversation(work.endpoint, instructions, tools, self.spec.effort)
        conversation.say(work.prompt)
        conversation.show(_as_picture(work.picture))
        turns = REVIEWER_TURNS if work.submission else AGENT_TURNS
        for turns_left in reversed(range(turns)):
            if await _turn(work, conversation, tools):
                return
            if work.submission and turns_left == 4:
                _tell(work, conversation, f"Few turns are left. Call {SUBMIT} now.")
        if work.submission:
            raise Fault("no_verdict", f"the reviewer gave no verdict in {turns} turns")
        work.trajectory.add("system", f"Stopped at the limit of {turns} turns.")


def _tools(work: Assignment) -> Tools:
    tools = dict(TOOLS)
    if work.rerun:
        tools["rerun"] = _RERUN, _takes("command")
    if work.browse:
        tools["browse"] = _BROWSE, _takes("command")
    if work.submission:
        tools[SUBMIT] = "Hand in your verdict. This ends the review.", work.submission.schema
    return tools | {name: (tool.description, tool.schema) for name, tool in work.mcp.functions.items()}


def _tell(work: Assignment, conversation: Conversation, text: str) -> None:
    conversation.say(text)
    work.trajectory.add("user", text)


async def _turn(work: Assignment, conversation: Conversation, tools: Tools) -> bool:
    """One reply from the model and the tools that it calls. True when the work is finished."""
    reply = await conversation.ask()
    step = work.trajectory.add("agent", reply.text, reply.calls, reply.reasoning)
    step.metrics = reply.metrics
    if not reply.calls:
        cut = "Your reply reached the length limit. " if reply.cut_short else ""
        if work.submission and (reply.cut_short or not reply.paused):  # a repair turn, so that rambling has an end
            _tell(work, conversation, f"{cut}{await work.submission.offer(None, work.trajectory)} Call {SUBMIT}.")
        elif reply.cut_short or reply.paused:
            _tell(work, conversation, f"{cut}Go on.")
        return not (work.submission or reply.cut_short or reply.paused)
    for call in reply.calls:
        picture = None
        if reply.cut_short and call is reply.calls[-1]:
            result = "Your reply reached the length limit within this call, so it was not run. Make shorter calls."
        elif call.function_name != SUBMIT or not work.submission:
            result, picture = await _use(work, tools, call.function_name, call.arguments)
        elif objection := await work.submission.offer(call.arguments, work.trajectory):
            result = objection
        else:
            work.trajectory.observe(step, call.tool_call_id, "Accepted.")
            return True
        work.trajectory.observe(step, call.tool_call_id, result)
        conversation.answer(call, result, picture)
    return False


async def _use(work: Assignment, tools: Tools, name: str, arguments: dict[str, Any]) -> tuple[str, Picture | None]:
    if name not in tools:
        return f"There is no tool named {name!r}.", None
    if name in work.mcp.functions and INVALID_JSON not in arguments:
        result, images = await work.mcp.functions[name].call(arguments)
        return result, next(filter(None, map(_as_picture, images)), None)
    text = arguments.get("path" if name == "view_image" else "command")
    if not isinstance(text, str) or name in work.mcp.functions:
        return f"{name} takes valid JSON: {json.dumps(tools[name][1]['properties'])}.", None
    if "\0" in text:
        return "An argument cannot hold a NUL character.", None
    if name == "view_image":
        return await _view(work, text)
    if name == "browse" and work.browse:
        output, shot = await work.browse(text)
        return output.stdout + output.stderr, (shot, "image/png") if shot else None
    output = await (work.rerun(text, keep=OUTPUT_BYTES) if name == "rerun" and work.rerun else _bash(work, text))
    return output.render() or "[no output]", None


async def _bash(work: Assignment, command: str) -> Output:
    """When an agent's command runs out of time, what it put in the background lives on. A reviewer's does not."""
    if work.submission:
        return await work.exec(command, timeout=min(COMMAND_TIMEOUT_SEC, work.timeout_sec / 2), keep=OUTPUT_BYTES)
    so_far = Capped(OUTPUT_BYTES)
    with anyio.move_on_after(COMMAND_TIMEOUT_SEC):
        return await work.exec(command, timeout=None, into=so_far)
    return Output(None, so_far.text(), timed_out=True)


async def _view(work: Assignment, path: str) -> tuple[str, Picture | None]:
    """Read as the sandbox's user, so that the tool shows nothing that a command could not."""
    command = f"f={shlex.quote(path)}; "
    if work.submission:  # a reviewer may name a file as it would cite it
        command += '[ -e "$f" ] || f="/evidence/$f"; '
    command += f'head -c {MAX_IMAGE_BYTES + 1} <"$f" | base64'
    output = await work.exec(command, timeout=30, keep=2 * MAX_IMAGE_BYTES, merge=False)
    if output.exit_code != 0 or output.stderr:
        return f"{path} cannot be read: {output.stderr[-300:]}", None
    try:
        data = base64.b64decode(output.stdout)
    except ValueError:  # the sandbox's own `base64` has been replaced
        data = b""
    if not (picture := _as_picture(data)):
        return f"{path} is not a PNG, JPEG, GIF or WebP image of at most {MAX_IMAGE_BYTES:,} bytes.", None
    return f"The image {path} follows.", picture


def _as_picture(data: bytes) -> Picture | None:
    """None unless providers take an image of this type and size."""
    media_type = next((f"image/{kind}" for kind, magic in _IMAGE_TYPES.items() if re.match(magic, data)), None)
    return (data, media_type) if media_type and len(data) <= MAX_IMAGE_BYTES else None
