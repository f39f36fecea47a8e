"""A job's totals."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from pydantic import BaseModel

from benchreview.results.records import TrialResult
from benchreview.results.usage import Usage


class Summary(BaseModel):
    job: str
    total: int
    passed: int
    failed: int
    unscored: int
    pass_rate: float | None
    """Over all trials, the unscored included. None where nothing could fail."""
    mean_reward: float | None
    """Over the scored trials."""
    policies: list[str]
    failed_blockers: dict[str, int]
    unscored_causes: dict[str, int]
    usage: dict[str, Usage]
    trials: list[TrialResult]


def summarize(job: str, trials: Sequence[TrialResult]) -> Summary:
    statuses = Counter(trial.status for trial in trials)
    scorings = [trial.scoring for trial in trials if trial.scoring]
    rewards = [trial.rewards.reward for trial in trials if trial.rewards]
    ungated = bool(scorings) and not any(scoring.gated for scoring in scorings)
    roles = dict.fromkeys(["agent", "reviewer", "judges", *(role for trial in trials for role in trial.usage)])
    return Summary(
        job=job,
        total=len(trials),
        passed=statuses["passed"],
        failed=statuses["failed"],
        unscored=statuses["unscored"],
        pass_rate=statuses["passed"] / len(trials) if trials and not ungated else None,
        mean_reward=fmean(rewards) if rewards else None,
        policies=sorted({scoring.policy for scoring in scorings}),
        failed_blockers=dict(Counter(name for scoring in scorings for name in scoring.failed_blockers).most_common()),
        unscored_causes=dict(Counter(trial.unscored.code for trial in trials if trial.unscored).most_common()),
        usage={role: Usage.sum(trial.usage[role] for trial in trials if role in trial.usage) for role in roles},
        trials=list(trials),
    )
