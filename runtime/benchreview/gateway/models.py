"""From `provider/name` to an address and a key, for the models that a role may use."""

import os
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Literal
from urllib.parse import urlsplit

from benchreview.common.errors import Refusal

Api = Literal["anthropic", "responses", "chat"]
"""Anthropic Messages, OpenAI Responses and OpenAI Chat Completions."""


@dataclass(frozen=True)
class Provider:
    """What we know of a provider. One that is not in `PROVIDERS` works too, given its address."""

    address: str = ""
    apis: tuple[Api, ...] = ("chat",)
    """Those that its address speaks, the best first."""
    no_search: tuple[str, ...] = ()
    """Its models that reach the web only through a tool that a request asks for. `SEARCHES` takes precedence."""
    needs_key: bool = True
    other_keys: tuple[str, ...] = ()
    """Variables besides NAME_API_KEY that may hold its key. We never use them, but keep them out of containers."""
    price_list: str = ""
    """Its name in genai-prices, if that differs."""


PROVIDERS = {
    "anthropic": Provider(
        "https://api.anthropic.com",
        apis=("anthropic",),
        no_search=("claude-*",),
        other_keys=("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
    ),
    "openai": Provider("https://api.openai.com/v1", apis=("chat", "responses"), no_search=("gpt-[3456]*", "o[134]*")),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        no_search=("gemini-[234]*", "gemma-*"),
        other_keys=("GOOGLE_API_KEY",),
        price_list="google",
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1", no_search=("anthropic/claude-*", "openai/gpt-[3456]*", "google/gemini-[234]*")
    ),
    "ollama": Provider("http://localhost:11434/v1", no_search=("*",), needs_key=False),
    "azure_openai": Provider(),
    "deepseek": Provider(),
    "fireworks": Provider(),
    "groq": Provider(),
    "mistral": Provider(),
    "moonshot": Provider(price_list="moonshotai"),
    "together": Provider(),
    "xai": Provider(price_list="x-ai"),
}
"""The key of a provider in this table enters no container, even if the provider has no address here."""
ADDRESSES = {name: provider.address for name, provider in PROVIDERS.items() if provider.address}

_API_NAMES: dict[str, Api] = {"messages": "anthropic", "responses": "responses", "chat": "chat"}
_AZURE = r"[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.com(/api/projects/[\w.-]+)?/openai"
_OPENAI_SERVERS = rf"https://(([\w-]+\.)?api\.openai\.com|{_AZURE})/v1"
"""OpenAI's own addresses, and Azure's. Its newer models take tools with reasoning only through Responses."""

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
    addresses: dict[Api, str]
    """Each API that the provider speaks, the best first."""
    key: str = field(repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    """From NAME_CUSTOM_HEADERS. They may be as secret as the key."""

    @property
    def api(self) -> Api:
        """What the built-in agent speaks, and what other APIs are translated into."""
        return next(iter(self.addresses))

    def redacted(self, text: str) -> str:
        long_words = [word for value in self.headers.values() for word in value.split() if len(word) > 11]
        for secret in filter(None, [self.key, *long_words]):
            text = text.replace(secret, "[key]")
        return text


def provider_of(name: str) -> Provider:
    return PROVIDERS.get(name.lower(), Provider())


def variable(provider: str, suffix: str) -> str:
    return re.sub(r"\W", "_", provider.upper()) + "_" + suffix


def provider_named_by(name: str) -> str | None:
    """The provider whose key or address a variable of this name holds, if it holds one."""
    for provider, known in PROVIDERS.items():
        if name in known.other_keys:
            return provider
    prefix = re.sub(r"_(API_KEY|API_BASE|BASE_URL|CUSTOM_HEADERS)$", "", name)
    has_address = any(f"{prefix}_{api}BASE_URL" in os.environ for api in ("", "ANTHROPIC_", "RESPONSES_"))
    set_up = has_address and (name.endswith("_API_KEY") or f"{prefix}_API_KEY" in os.environ)
    return prefix.lower() if prefix != name and (set_up or prefix.lower() in PROVIDERS) else None


def keys() -> dict[str, str]:
    """The providers' keys in the controller's environment. A short one is a placeholder for a server that has none."""
    found = {name: value.strip() for name, value in os.environ.items() if name.endswith(("_API_KEY", "_TOKEN"))}
    return {name: key for name, key in found.items() if provider_named_by(name) and len(key) >= 12}


def is_listed(model: str) -> bool:
    """True if the model is known not to search the web by itself."""
    provider, _, name = model.partition("/")
    return _matches(name, provider_of(provider).no_search) and not _matches(model, SEARCHES)


def route(model: str, *, sealed: bool, allow: Iterable[str] = ()) -> Route:
    """Refuses a model that a sealed role may not use, and one without an address or a key."""
    provider, _, name = model.partition("/")
    if not re.fullmatch(r"[A-Za-z][\w.-]{0,99}/[!-~]{1,300}", model, re.ASCII):
        raise Refusal("bad_model", f"{model[:400]}: a model is named provider/name, as in anthropic/claude-sonnet-4-6")
    provider = provider.lower()
    key_variable = variable(provider, "API_KEY")
    key = os.environ.get(key_variable, "").strip()
    found = Route(model, provider, name, _addresses(provider), key, _headers(provider))
    if not found.addresses and (meant := get_close_matches(provider, PROVIDERS, 1, 0.8)) and meant != [provider]:
        advice = f"Is it {meant[0]}? If not, set {variable(provider, 'BASE_URL')} to its address"
        raise Refusal("no_address", f"{model}: {provider} is not a known provider. {advice}")
    if sealed:
        _check_allowlist(found, [*allow, os.environ.get("BENCHFLOW_RESTRICTED_WEB_MODELS", "")])
    if not found.addresses:
        address = variable(provider, "BASE_URL")
        raise Refusal("no_address", f"{model}: set {address} to the provider's address, such as https://host/v1")
    known = provider_of(provider)
    keyless = not known.needs_key or (not known.address and found.addresses[found.api].startswith("http:"))
    if not (found.key or keyless or found.headers.keys() & {"authorization", "api-key", "x-api-key"}):
        raise Refusal("no_key", f"{model}: set {key_variable} in the environment")
    if not (found.key.isascii() and found.key.isprintable()):
        raise Refusal("no_key", f"{key_variable} holds a character that no key has")
    return found


def _addresses(provider: str) -> dict[Api, str]:
    base = _address(provider, "BASE_URL") or provider_of(provider).address
    found: dict[Api, str]
    if chosen := os.environ.get(name := variable(provider, "API"), "").strip().lower():
        if not set(names := re.split(r"[\s,]+", chosen)) <= _API_NAMES.keys():
            raise Refusal("bad_api", f"{name} must be chat, responses or messages, or several of them with commas")
        found = {_API_NAMES[each]: base for each in names}
    elif re.fullmatch(_OPENAI_SERVERS, base):
        found = {"responses": base, "chat": base}
    else:
        found = dict.fromkeys(provider_of(provider).apis, base)
        for api in ("responses", "anthropic"):
            found[api] = _address(provider, f"{api.upper()}_BASE_URL") or found.get(api, "")
    return {api: url.removesuffix("/v1") if api == "anthropic" else url for api, url in found.items() if url}


def _headers(provider: str) -> dict[str, str]:
    """`Name: value` on each line, as Anthropic's and OpenAI's own clients read this variable."""
    name = variable(provider, "CUSTOM_HEADERS")
    lines = [line.strip() for line in os.environ.get(name, "").splitlines() if line.strip()]
    found = [re.fullmatch(r"([\w-]+)\s*:\s*([ -~]+)", line, re.ASCII) for line in lines]
    if not all(found):
        raise Refusal("bad_headers", f"{name} must hold one `Name: value` a line, in ASCII")
    return {header[1].lower(): header[2] for header in found if header}


def _address(provider: str, suffix: str) -> str:
    name = variable(provider, suffix)
    url = os.environ.get(name, "").strip().rstrip("/")
    if url and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?(/[^\s?#]*)?", url):
        raise Refusal("no_address", f"{name} must be an address such as https://host/v1, with no login and no query")
    return url


def _check_allowlist(model: Route, allow: list[str]) -> None:
    if _matches(model.id, SEARCHES):
        raise Refusal(
            "model_refused",
            f"{model.id} searches the web by itself, so a sealed role cannot use it, even with --allow-model. Choose "
            "another, or open that role's network with --open-network or --reviewer-open-network.",
        )
    vouched = [entry.strip() for entries in allow for entry in entries.split(",")]
    if _matches(model.id, vouched) or (model.provider != "anthropic" and f"openai/{model.name}" in vouched):
        return
    listed = is_listed(model.id)
    origins = {urlsplit(url)[:2] for url in model.addresses.values()}
    if not listed or origins != {urlsplit(provider_of(model.provider).address)[:2]}:
        why = "is not at its provider's own address" if listed else "is not on the list of models without web search"
        raise Refusal(
            "model_refused",
            f"{model.id} {why}. If it cannot search the web by itself, vouch for it with "
            f"--allow-model {shlex.quote(model.id)}, or name it in BENCHFLOW_RESTRICTED_WEB_MODELS.",
        )


def _matches(model: str, patterns: Iterable[str]) -> bool:
    return any(model == pattern or fnmatchcase(model.lower(), pattern.lower()) for pattern in patterns)
