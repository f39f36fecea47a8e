"""A guess at what a role will spend, for `--dry-run`. Nothing is billed or capped by it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from benchreview.gateway.prices import Prices
from benchreview.store.usage import Usage
from benchreview.task.options import AgentSpec, Options

VOCABULARY, VOCABULARY_WAIT_SEC = "o200k_base", 3


@dataclass(frozen=True)
class Assumed:
    """A typical conversation. Each turn sends all that came before, which the provider has cached."""

    turns: int
    opening_tokens: int
    """What we add to the task's own text: instructions, tools and, for a review, the digest of the work."""
    output_tokens: int = 400
    result_tokens: int = 800


AGENT, REVIEW = Assumed(turns=20, opening_tokens=500), Assumed(turns=6, opening_tokens=5000)
CLI_TOKENS = 10_000
"""The prompt and tools of a program such as Claude Code."""


@cache
def counter() -> tuple[Callable[[str], int], str]:
    """How text is counted, and that method's name. tiktoken downloads its vocabulary, which may fail or hang."""
    found = []

    def load() -> None:
        with suppress(Exception):
            import tiktoken

            found.append(tiktoken.get_encoding(VOCABULARY))

    loading = threading.Thread(target=load, daemon=True)
    loading.start()
    loading.join(VOCABULARY_WAIT_SEC)
    if found:
        return lambda text: len(found[0].encode_ordinary(text)), f"tiktoken's {VOCABULARY}"
    return lambda text: len(text) // 4, "four characters a token, since tiktoken's vocabulary is not at hand"


def estimate(spec: AgentSpec, text: str, options: Options, assumed: Assumed) -> Usage:
    """For one run of an agent or one review. `text` is what is known of its prompt."""
    if not spec.model:
        return Usage()
    context = counter()[0](text) + assumed.opening_tokens + (0 if spec.kind == "builtin" else CLI_TOKENS)
    prices, turns, cached = Prices(options.prices), [], 0
    for _ in range(assumed.turns):
        new = {"cache_write_tokens" if "claude" in spec.model else "input_tokens": context - cached}
        turn = Usage.model_validate(new | {"cache_read_tokens": cached, "output_tokens": assumed.output_tokens})
        turn.estimated, turn.cost_usd = True, prices.cost(spec.model, turn)
        turns.append(turn)
        cached, context = context, context + assumed.output_tokens + assumed.result_tokens
    return Usage.sum(turns)
