"""Whatever works in a sandbox. A reviewer is an agent with another prompt, another sandbox and a `Submission`."""

import os
from importlib import import_module

from benchreview.common.agent_kinds import OWN, REVIEWERS, WORKERS, choices
from benchreview.common.errors import Refusal
from benchreview.task.options import AgentSpec
from benchreview.work.agents.base import Agent, Assignment, Submission, perform


def make_agent(spec: AgentSpec) -> Agent:
    kinds = WORKERS | REVIEWERS
    if spec.kind not in kinds or spec.name in OWN or (spec.kind == "steps" and not spec.steps):
        raise Refusal("bad_agent", f"{spec.name}: no such agent. {_what_was_meant(spec.name)}.")
    module, name = kinds[spec.kind].split(":")
    agent: Agent = getattr(import_module(f"{__name__}.{module}"), name)(spec)
    return agent


def _what_was_meant(name: str) -> str:
    if os.path.exists(name):
        return f"For your own, write {'dir' if os.path.isdir(name) else 'script'}:{name}"
    return f"Choose {choices()}. For a model, write builtin={name}" if "/" in name else f"Choose {choices()}"
