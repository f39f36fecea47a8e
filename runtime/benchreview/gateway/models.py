"""From `provider/name` to an address and a key, for the models that a role may use."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal

from benchreview.errors import Refusal

ADDRESSES = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/v1beta/openai",
    "openrouter": "https://openrouter.ai/api/v1",
    "ollama": "http://localhost:11434/v1",
}

NO_SEARCH = (
    "anthropic/claude-*",
    "openai/gpt-[3456]*",
    "openai/o[134]*",
    "gemini/gemini-[234]*",
    "gemini/gemma-*",
    "openrouter/anthropic/claude-*",
    "openrouter/openai/gpt-[3456]*",
    "openrouter/google/gemini-[234]*",
    "ollama/*",
)
"""Families that reach the web only through a tool that a request asks for. `SEARCHES` takes precedence."""

SEARCHES = (
    "perplexity/*",
    "*/perplexity/*",
    "*/sonar*",
    "*[-/]search",
    "*[-/]search[-:]*",
    "*deep-research*",
    "*:online*",
    "groq/*compound*",
    "*/groq/compound*",
    "openrouter/auto*",
    "openrouter/openrouter/*",
    "openrouter/*@preset/*",
)
"""Models that search unasked, and routers that may choose one."""


@dataclass(frozen=True)
class Route:
    id: str
    provider: str
    name: str
    api: Literal["anthropic", "chat"]
    base_url: str
    key: str = field(repr=False)


def route(model: str, *, sealed: bool, allow: Iterable[str] = ()) -> Route:
    """Refuses a model that a sealed role may not use, and one without an address or a key."""
    provider, _, name = model.partition("/")
    if not re.fullmatch(r"[A-Za-z][\w.-]*", provider) or not name:
        raise Refusal("bad_model", f"{model}: a model is named provider/name, as in anthropic/claude-sonnet-4-6")
    provider = provider.lower()
    prefix = re.sub(r"\W", "_", provider.upper())
    base_url = (os.environ.get(f"{prefix}_BASE_URL", "").strip() or ADDRESSES.get(provider, "")).rstrip("/")
    if provider == "anthropic":
        base_url = base_url.removesuffix("/v1")
    key = os.environ.get(f"{prefix}_API_KEY", "").strip()
    found = Route(model, provider, name, "anthropic" if provider == "anthropic" else "chat", base_url, key)
    if sealed:
        _admit(found, [*allow, os.environ.get("BENCHFLOW_RESTRICTED_WEB_MODELS", "")])
    if not re.match(r"https?://[^/\s]", base_url):
        raise Refusal(
            "no_address", f"{model}: set {prefix}_BASE_URL to the provider's address, such as https://host/v1"
        )
    own_server = provider == "ollama" or (provider not in ADDRESSES and base_url.startswith("http://"))
    if not key and not own_server:
        raise Refusal("no_key", f"{model}: set {prefix}_API_KEY in the environment")
    if not (key.isascii() and key.isprintable()):
        raise Refusal("no_key", f"{prefix}_API_KEY holds a character that no key has")
    return found


def _admit(model: Route, allow: list[str]) -> None:
    if _matches(model.id, SEARCHES):
        raise Refusal(
            "model_refused",
            f"{model.id} searches the web by itself, so a sealed role cannot use it, even with --allow-model. Choose "
            "another, or open that role's network with --open-network or --reviewer-open-network.",
        )
    vouched = [entry.strip() for entries in allow for entry in entries.split(",")]
    if _matches(model.id, vouched) or (model.api == "chat" and f"openai/{model.name}" in vouched):
        return
    listed = _matches(model.id, NO_SEARCH)
    if not listed or model.base_url != ADDRESSES[model.provider]:
        why = "is not at its provider's own address" if listed else "is not on the list of models without web search"
        raise Refusal(
            "model_refused",
            f"{model.id} {why}. If it cannot search the web by itself, vouch for it with "
            f"--allow-model {shlex.quote(model.id)}, or name it in BENCHFLOW_RESTRICTED_WEB_MODELS.",
        )


def _matches(model: str, patterns: Iterable[str]) -> bool:
    return any(model == pattern or fnmatchcase(model.lower(), pattern.lower()) for pattern in patterns)
