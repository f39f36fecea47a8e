"""What a request to the Messages API must say about a reply's length and about thinking. It differs by model."""

import re

from benchreview.gateway.apis.parts import Json

_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 10_000, "high": 16_384, "xhigh": 32_768, "max": 32_768}
_ANSWER_TOKENS = 4096
"""The part of a reply that a thinking budget leaves free."""
_THINKING_OFF = {
    ("opus", 5, 0): "disabled",
    ("sonnet", 5, 0): "disabled",
    ("haiku", 5, 5): "disabled",
    ("sonnet", 5, 5): "between_tools",
}
"""From version 5 on, a model thinks unless it is told not to. Only these can be told."""


def _parse(name: str) -> tuple[str, tuple[int, int]]:
    """`claude-opus-4-5-20251101` is opus 4.5. Any other form of name counts as an old model."""
    found = re.match(r"claude-([a-z]+)-(\d\d?)(?:-(\d\d?))?\b", name)
    return (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))


def reply_limit(name: str) -> int:
    """Messages needs a limit. This is all that the model can write, as the other APIs allow by default."""
    _, version = _parse(name)
    if version >= (4, 6):
        return 128_000
    return 64_000 if version == (4, 5) else 32_000


def thinking(name: str, effort: str) -> Json:
    """The fields that ask for this reasoning effort, or for the nearest that the model has."""
    family, version = _parse(name)
    if effort == "none" and version < (5, 0):
        return {}
    if effort == "none" and (off := _THINKING_OFF.get((family, *version))):
        return {"thinking": {"type": off}}
    level = "low" if effort in ("none", "minimal") else effort
    if version >= (4, 6):
        level = "max" if (level, version) == ("xhigh", (4, 6)) else level
        return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": level}}
    budget = min(_BUDGETS[effort], reply_limit(name) - _ANSWER_TOKENS)
    fields: Json = {"thinking": {"type": "enabled", "budget_tokens": budget}}
    if (family, version) == ("opus", (4, 5)):
        fields["output_config"] = {"effort": level if level in ("low", "medium") else "high"}
    return fields
