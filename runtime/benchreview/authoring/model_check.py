"""A few cheap calls that show whether a model can work and review, made as `builtin` makes them."""

import base64
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from benchreview.authoring.doctor import CheckState, DoctorCheck, ModelCheck
from benchreview.common.errors import BenchError, Refusal
from benchreview.gateway import Endpoint, Gateway, admit
from benchreview.gateway.failures import ProviderFault
from benchreview.gateway.models import variable
from benchreview.grade.review.verdict import verdict_schema
from benchreview.store.usage import spent_in
from benchreview.task.options import Options
from benchreview.task.rubric import Rubric
from benchreview.work.agents.builtin import SUBMIT, TOOLS
from benchreview.work.agents.conversation import Conversation

TIMEOUT_SEC = 120
"""For each check."""
_GREEN_SQUARE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAEAAAABACAIAAAAlC+aJAAAATklEQVR42u3PQQ0AAAgEoNP+SUxpA/9u0IDK5LVOBAQEBAQEBAQEBAQEBAQE"
    "BAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBARuC0wAASqHd8uUAAAAAElFTkSuQmCC"
)
_PREFIX = "Answer in one word. " + "This sentence only fills the prompt, so that it can be cached. " * 400
"""About 5,000 tokens. Some models cache nothing below 4,096."""
_CRITERIA = [
    {"name": "right", "blocker": 1, "weight": 1, "guidance": "Pass if the sum is right."},
    {"name": "clear", "blocker": 0, "weight": 1, "guidance": "2 if it is easy to read."},
]

StateAndDetail = tuple[CheckState, str]


async def _tool_call(endpoint: Endpoint) -> StateAndDetail:
    conversation = Conversation(endpoint, "Use your tools.", TOOLS, None)
    conversation.say("Run `cat word` with bash, then tell me the word.")
    calls = (await conversation.ask()).calls
    if not any(call.function_name == "bash" and "command" in call.arguments for call in calls):
        return "failed", "it called no tool. Choose a model that can, or turn on the server's parser of tool calls"
    for call in calls:
        conversation.answer(call, "walnut")
    if "walnut" not in (await conversation.ask()).text.lower():
        return "warning", "it called a tool, but did not repeat the result"
    return "ok", "it called a tool and read the result"


async def _image(endpoint: Endpoint) -> StateAndDetail:
    conversation = Conversation(endpoint, "Use your tools.", TOOLS, None)
    conversation.say("Look at square.png with view_image, then name its colour.")
    for call in (calls := (await conversation.ask()).calls):
        conversation.answer(call, "The image square.png follows.", (_GREEN_SQUARE, "image/png"))
    if calls and "green" in (await conversation.ask()).text.lower():
        return "ok", "it named the colour of an image"
    return "warning", "it did not see an image. Choose another model to review pages or plots"


async def _cache(endpoint: Endpoint) -> StateAndDetail:
    conversation = Conversation(endpoint, _PREFIX, TOOLS, None)
    conversation.say("Say yes.")
    for call in (await conversation.ask()).calls:
        conversation.answer(call, "")
    conversation.say("Say it again.")
    if cached := (await conversation.ask()).metrics["cached_tokens"]:
        return "ok", f"{cached:,} tokens of a repeated prefix came from the cache"
    return "warning", "a repeated prefix was not reported as cached. Each turn may cost its whole prompt, so set a cap"


async def _verdict(endpoint: Endpoint) -> StateAndDetail:
    rubric = Rubric.model_validate({"criteria": _CRITERIA})
    tools = {SUBMIT: ("Hand in your verdict.", verdict_schema(rubric))}
    conversation = Conversation(endpoint, f"You review work. Call {SUBMIT} at once.", tools, None)
    conversation.say(f"The file sum.txt holds `2 + 2 = 4`. The criteria: {_CRITERIA}")
    for call in (await conversation.ask()).calls:
        match call.arguments:
            case {"summary": str(), "checks": {"right": {"outcome": "pass" | "fail"}, "clear": {"score": 0 | 1 | 2}}}:
                return "ok", "it gave a verdict in the right form. `bench validate` measures how well it reviews"
    return "warning", "it gave no verdict in the right form. Choose another model as a reviewer"


_CHECKS: dict[str, Callable[[Endpoint], Awaitable[StateAndDetail]]] = {
    "tool call": _tool_call,
    "image": _image,
    "cached prefix": _cache,
    "verdict": _verdict,
}


async def check_model(model: str, options: Options) -> ModelCheck:
    items = []
    with TemporaryDirectory() as scratch:
        ledger = Path(scratch, "calls.jsonl")
        async with aclosing(Gateway(options)) as gateway:
            for name, check in _CHECKS.items():
                state, detail = await _attempt(check, gateway, model, ledger)
                items.append(DoctorCheck(name=name, state=state, detail=detail))
                if state == "failed":
                    break
        usage = spent_in([ledger])
    if usage.total_tokens:
        try:
            admit(model, options, sealed=True)
        except Refusal as refusal:
            items.append(DoctorCheck(name="allowlist", state="warning", detail=refusal.message))
    if usage.cost_usd is None:
        items.append(
            DoctorCheck(name="price", state="warning", detail=f"unknown. Give it with --price {model}=INPUT,OUTPUT")
        )
    return ModelCheck(model=model, checks=items, usage=usage)


async def _attempt(
    check: Callable[[Endpoint], Awaitable[StateAndDetail]], gateway: Gateway, model: str, ledger: Path
) -> StateAndDetail:
    try:
        endpoint = gateway.endpoint("doctor", model, ledger, sealed=False)
        with anyio.move_on_after(TIMEOUT_SEC):
            return await check(endpoint)
    except BenchError as error:
        if not (isinstance(error, ProviderFault) and error.kind in ("broken", "request")):
            return "failed", error.message
        advice = f". Check {variable(endpoint.route.provider, 'BASE_URL' if error.kind == 'broken' else 'API')}"
        return "failed", error.message.removesuffix(advice) + advice
    fault = endpoint.waits.after_timeout(TIMEOUT_SEC)
    return "failed", fault.message if fault else f"no answer in {TIMEOUT_SEC} s"
