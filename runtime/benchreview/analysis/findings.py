"""A job's totals together with what its verdicts say. Worked out on reading, and never stored."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from benchreview.analysis.agreement.attempts import Scale, Values, medians, numbers, scales_of, weighted_mean
from benchreview.analysis.failures import Failures, failures_of
from benchreview.analysis.intervals import Interval, mean_interval
from benchreview.analysis.summary import Summary, pass_chances, passes, rewards, summarize, too_early
from benchreview.common.grouping import grouped
from benchreview.common.text import show
from benchreview.store import StoredJob
from benchreview.store.records import Harness, JobRecord, ReviewReport, TrialResult
from benchreview.store.usage import Usage
from benchreview.store.verdicts import Verdict


class Rater(BaseModel):
    role: str
    name: str
    verdicts: int
    criteria: dict[str, dict[str, int]]
    """How often each criterion got each value."""
    at_fault: dict[str, int]
    """In how many trials it blamed the agent, the task, both or neither. Empty unless the rubric is like `fault`."""


class Share(BaseModel):
    """The trials of one task, or of one model."""

    name: str
    total: int
    passed: int
    unscored: int
    pass_rate: Interval | None
    pass_at_k: dict[int, float]
    pass_hat_k: dict[int, float]
    mean_reward: Interval | None
    judges_score: Interval | None
    agent_usage: Usage


class Findings(Summary, Failures):
    harness: Harness
    build_args: dict[str, str] | None
    """What `--build-arg` gave. None unless this is one of our own jobs."""
    tasks: list[Share]
    models: list[Share]
    raters: list[Rater]
    judges_scores: dict[str, float]
    """By trial, for those that have one."""
    reviews: list[ReviewReport] | None = None
    """The reports themselves, where they were asked for."""
    problems: list[str]
    """Files of the job that could not be read."""


def authors(trials: Sequence[TrialResult]) -> Callable[[TrialResult], str]:
    """Gives the name of whoever made a trial: its model, and its agent too where several agents use models."""
    several = len({trial.agent for trial in trials if trial.model}) > 1
    return lambda trial: trial.label if several else trial.model or trial.agent


def judges_medians(job: StoredJob, trial: TrialResult) -> tuple[Values, dict[str, Scale]]:
    """Each criterion's median across the judges, and the scales. The deciding reviewer is no judge."""
    votes = [v for v in job.votes[trial.trial_name] if v.id != trial.review and v.rubric and v.rubric.weighted]
    rubric = max(votes, key=lambda vote: vote.started_at).rubric if votes else None
    if not rubric:
        return {}, {}
    scales = scales_of(rubric)
    middle = medians(numbers(vote.values) for vote in votes if vote.rubric == rubric)
    return {name: value for name, value in middle.items() if name in scales}, scales


def judges_scores(job: StoredJob) -> dict[str, float]:
    """By trial, the weighted mean of the judges' medians.

    Work that left nothing to judge gets 0, once any other trial has been judged.
    """
    scores = {}
    for trial in job.trials:
        values, scales = judges_medians(job, trial)
        if scales:
            scores[trial.trial_name] = weighted_mean(values, scales) or 0.0
    forfeited = {trial.trial_name: 0.0 for trial in job.trials if trial.failure}
    return forfeited | scores if scores else {}


def build_args_of(job: StoredJob) -> dict[str, str] | None:
    return dict(job.record.options.build_args) if isinstance(job.record, JobRecord) else None


class Entry(NamedTuple):
    row: str
    """The task or the model that it counts for."""
    trial: TrialResult
    judges_score: float | None


def shares(entries: Sequence[Entry]) -> list[Share]:
    """No row has a pass rate or a reward before the whole has. A row of missing pages would be the only one."""
    is_early = too_early([entry.trial for entry in entries])
    found = []
    for name, own in grouped(entries, lambda entry: entry.row).items():
        trials = [entry.trial for entry in own]
        rated = [] if is_early else trials
        judged = [(trial.task_name, score) for _, trial, score in own if score is not None]
        any_passes, all_pass = pass_chances(rated)
        share = Share(
            name=name,
            total=len(trials),
            passed=sum(trial.status == "passed" for trial in trials),
            unscored=sum(trial.status == "unscored" for trial in trials),
            pass_rate=mean_interval(passes(rated)),
            pass_at_k=any_passes,
            pass_hat_k=all_pass,
            mean_reward=mean_interval(rewards(rated)),
            judges_score=mean_interval(judged),
            agent_usage=Usage.sum(trial.usage.get("agent", Usage()) for trial in trials),
        )
        found.append(share)
    return found


def findings(job: StoredJob) -> Findings:
    """With the reports themselves for one trial and for a folder of reviews."""
    trials = job.trials
    scores = judges_scores(job)
    author = authors(trials)
    votes = [vote for trial in trials for vote in job.votes[trial.trial_name]]
    raters = grouped(votes, lambda vote: f"{vote.role == 'judge'} {vote.reviewer.label}")
    return Findings(
        **dict(summarize(job.name, trials)),
        **dict(failures_of(job, author)),
        harness=job.harness,
        build_args=build_args_of(job),
        reviews=[vote.report() for vote in votes] if job.one_trial or job.is_review else None,
        problems=list(job.problems),
        tasks=shares([Entry(trial.task_name, trial, scores.get(trial.trial_name)) for trial in trials]),
        models=shares([Entry(author(trial), trial, scores.get(trial.trial_name)) for trial in trials]),
        judges_scores=scores,
        raters=[_rater(group) for group in raters.values()],
    )


def _rater(votes: Sequence[Verdict]) -> Rater:
    criteria: dict[str, Counter[str]] = {}
    for vote in votes:
        for name, value in vote.values.items():
            criteria.setdefault(name, Counter())[show(value)] += 1
    return Rater(
        role=votes[0].role,
        name=votes[0].reviewer.label,
        verdicts=len(votes),
        criteria={name: dict(sorted(tally.items())) for name, tally in criteria.items()},
        at_fault=dict(Counter(filter(None, map(_at_fault, votes))).most_common()),
    )


def _at_fault(vote: Verdict) -> str | None:
    """None unless the rubric gives no score, and each of its criteria is named agent_... or task_..."""
    if not vote.rubric or vote.rubric.weighted:
        return None
    parties = {criterion.name: criterion.name.partition("_")[0] for criterion in vote.rubric.reviewed}
    if set(parties.values()) != {"agent", "task"}:
        return None
    blamed = {party for name, party in parties.items() if vote.values.get(name) == "fail"}
    if len(blamed) == 2:
        return "both"
    return blamed.pop() if blamed else "neither"
