"""Whatever works in a sandbox. A reviewer is an agent with another prompt, another sandbox and a `Submission`."""

from importlib import import_module

from benchreview.agents.base import Agent, Assignment, Submission, perform
from benchreview.common.errors import Refusal
from benchreview.task.options import AgentSpec

__all__ = ["Agent", "Assignment", "Submission", "make_agent", "perform"]

_KINDS = {
    "oracle": "scripts:Oracle",
    "nop": "scripts:Nop",
    "script": "own:Own",
    "dir": "own:Own",
    "steps": "scripts:Steps",
    "builtin": "builtin:Builtin",
    "claude": "cli.claude:Claude",
    "codex": "cli.codex:Codex",
}


def make_agent(spec: AgentSpec) -> Agent:
    if spec.kind not in _KINDS or spec.name in ("script", "dir") or (spec.kind == "steps" and not spec.steps):
        names = ", ".join(f"{kind}:PATH" if kind in ("script", "dir") else kind for kind in _KINDS if kind != "steps")
        raise Refusal("bad_agent", f"{spec.name}: no such agent. Choose from {names}.")
    module, name = _KINDS[spec.kind].split(":")
    agent: Agent = getattr(import_module(f"{__name__}.{module}"), name)(spec)
    return agent
