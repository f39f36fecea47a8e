"""A job's totals."""

import glob
import shlex
from collections import Counter
from collections.abc import Sequence
from math import comb
from statistics import fmean

from pydantic import BaseModel

from benchreview.analysis.intervals import Interval, mean_interval
from benchreview.common.globs import glob_for
from benchreview.store import StoredJob
from benchreview.store.records import JobRecord, TrialResult
from benchreview.store.usage import Usage

MAX_K = 100


class Waiting(BaseModel):
    """The trials of one task that need a ruling on one file."""

    task: str
    path: str
    reason: str
    trials: list[str]


class Totals(BaseModel):
    total: int
    passed: int
    failed: int
    unscored: int
    pass_rate: float | None
    """Over all trials that are not running, the unscored included. None where nothing could fail."""
    pass_rate_interval: Interval | None
    pass_at_k: dict[int, float]
    """By k: the chance that at least one of k attempts at a task passes."""
    pass_hat_k: dict[int, float]
    """By k: the chance that all of them pass."""
    mean_reward: float | None
    """Over the scored trials."""
    mean_reward_interval: Interval | None
    mean_reward_of_all: float | None
    """With 0 for each unscored trial."""
    running: int
    """Unscored trials that a controller is running or has queued."""
    overruled: int
    contested: int
    """Passes about which there is or was a doubt."""
    needs_ruling: list[Waiting]
    policies: list[str]
    failed_blockers: dict[str, int]
    unscored_causes: dict[str, int]
    usage: dict[str, Usage]


class Summary(Totals):
    job: str
    trials: list[TrialResult]


def too_early(trials: Sequence[TrialResult]) -> bool:
    """True while trials await review and only failures have a score. Totals would then show every job at 0."""
    return any(trial.awaits_review for trial in trials) and all(trial.failure for trial in trials if trial.scoring)


def passes(trials: Sequence[TrialResult]) -> list[tuple[str, float]]:
    """1 or 0 for every trial that is not running, with its task. Empty where nothing could fail."""
    gates = {trial.scoring.gated for trial in trials if trial.scoring}
    if gates == {False} or too_early(trials):
        return []
    return [(trial.task_name, float(trial.status == "passed")) for trial in trials if not trial.is_running]


def pass_chances(trials: Sequence[TrialResult]) -> tuple[dict[int, float], dict[int, float]]:
    """pass@k and pass^k, for each k that every task has the attempts for. Each is a mean over the tasks.

    For one task they are the share of all choices of k of its attempts that have any pass, and that have only passes.
    Both estimates are unbiased. An unscored attempt counts as not passed, and a running one is left out.
    """
    if not passes(trials):
        return {}, {}
    cells: dict[object, list[bool]] = {}
    finished = [trial for trial in trials if not trial.is_running]
    for trial in finished:
        cells.setdefault((trial.task_name, trial.agent, trial.model), []).append(trial.status == "passed")
    counts = [(len(cell), sum(cell)) for cell in cells.values()]
    sizes = range(1, min(MAX_K, *(n for n, _ in counts)) + 1)
    return (
        {k: fmean(1 - comb(n - passed, k) / comb(n, k) for n, passed in counts) for k in sizes},
        {k: fmean(comb(passed, k) / comb(n, k) for n, passed in counts) for k in sizes},
    )


def rewards(trials: Sequence[TrialResult]) -> list[tuple[str, float]]:
    return [] if too_early(trials) else [(trial.task_name, trial.rewards.reward) for trial in trials if trial.rewards]


def waiting_for_rulings(trials: Sequence[TrialResult]) -> list[Waiting]:
    groups: dict[tuple[str, str], Waiting] = {}
    for trial in trials:
        if not trial.needs_ruling:
            continue
        open_doubts = {doubt.path: doubt.reason for doubt in trial.isolation.contested if not doubt.ruling}
        for path, reason in open_doubts.items():
            empty = Waiting(task=trial.task_name, path=path, reason=reason, trials=[])
            groups.setdefault((trial.task_name, path), empty).trials.append(trial.trial_name)
    return [groups[key] for key in sorted(groups)]


def settling_command(job: str, waiting: Sequence[Waiting], flag: str) -> str:
    """`waiting` is of one task. The flag is --editable or --protected."""
    flags = [word for each in waiting for word in (flag, glob_for(each.path))]
    return shlex.join(["bench", "regrade", job, "--include", glob.escape(waiting[0].task), *flags])


def left_to_resume(job: StoredJob) -> list[TrialResult]:
    """The trials that an interruption, a cap or a fault left with no score. A task's own fault is not worth a retry."""
    return list(filter(_is_worth_a_retry, job.trials)) if isinstance(job.record, JobRecord) else []


def _is_worth_a_retry(trial: TrialResult) -> bool:
    if not trial.unscored or trial.is_decided or trial.is_running or trial.awaits_review:
        return False
    return trial.unscored.code == "unfinished" or trial.unscored.phase not in ("task", "control")


def resuming_command(job: StoredJob) -> str:
    words = ["bench", "resume", str(job.path)]
    reached = " ".join(t.unscored.message for t in job.trials if t.unscored and t.unscored.code == "cap_reached")
    for flag in ("--max-cost-usd", "--max-tokens"):
        if flag in reached:
            words += [flag, "HIGHER_CAP"]
    return shlex.join(words)


def summarize(job: str, trials: Sequence[TrialResult]) -> Summary:
    statuses = Counter(trial.status for trial in trials)
    scorings = [trial.scoring for trial in trials if trial.scoring]
    rate = mean_interval(passes(trials))
    mean = mean_interval(rewards(trials))
    roles = dict.fromkeys(["agent", "reviewer", "judges", *(role for trial in trials for role in trial.usage)])
    any_passes, all_pass = pass_chances(trials)
    return Summary(
        job=job,
        total=len(trials),
        passed=statuses["passed"],
        failed=statuses["failed"],
        unscored=statuses["unscored"],
        pass_rate=rate.value if rate else None,
        pass_rate_interval=rate,
        pass_at_k=any_passes,
        pass_hat_k=all_pass,
        mean_reward=mean.value if mean else None,
        mean_reward_interval=mean,
        mean_reward_of_all=mean.value * len(scorings) / len(trials) if mean else None,
        running=sum(trial.is_running for trial in trials),
        overruled=sum(bool(trial.rulings) for trial in trials),
        contested=sum(bool(trial.isolation.contested) for trial in trials),
        needs_ruling=waiting_for_rulings(trials),
        policies=sorted({scoring.policy for scoring in scorings}),
        failed_blockers=dict(Counter(name for scoring in scorings for name in scoring.failed_blockers).most_common()),
        unscored_causes=dict(Counter(trial.unscored.code for trial in trials if trial.unscored).most_common()),
        usage={role: Usage.sum(trial.usage[role] for trial in trials if role in trial.usage) for role in roles},
        trials=list(trials),
    )
