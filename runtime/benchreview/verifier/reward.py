"""Reading the reward that a test wrote."""

import json
from collections.abc import Mapping
from typing import TypeGuard

from benchreview.errors import Fault


class NoReward(Fault):
    """The test ran, and left nothing to score."""


def read_reward(written: Mapping[str, bytes]) -> tuple[float, dict[str, float]]:
    """The reward, and every key of a reward.json. `written` maps the names in /logs/verifier to their content."""
    name = next((name for name in ("reward.json", "reward.txt") if name in written), None)
    if not name:
        raise NoReward("no_reward", "the test wrote neither /logs/verifier/reward.txt nor reward.json")
    try:
        text = written[name].decode("utf-8-sig")
        value = json.loads(text) if name == "reward.json" else float(text)
    except (ValueError, RecursionError):
        value = None
    keys = {key: float(item) for key, item in value.items() if _is_number(item)} if isinstance(value, dict) else {}
    if isinstance(value, dict):
        value = value.get("reward", next(iter(value.values())) if len(value) == 1 else None)
    if not _is_number(value) or not 0 <= value <= 1:
        shown = written[name][:100].decode(errors="replace")
        raise NoReward("bad_reward", f"/logs/verifier/{name} holds no reward from 0 to 1: {shown!r}")
    return float(value), keys


def _is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and abs(value) < 1e300
