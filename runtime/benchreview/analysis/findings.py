"""A job's totals together with what its verdicts say. Worked out on reading, and never stored."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from benchreview.analysis.agreement.attempts import Attempt, grouped, numbers, scales_of
from benchreview.analysis.intervals import Interval, mean_interval
from benchreview.analysis.summary import Summary, passes, rewards, summarize
from benchreview.store.records import ReviewReport, TrialResult
from benchreview.store.stability import Harness

Verdicts = Mapping[str, Sequence[ReviewReport]]
"""The reports that stand, by trial name."""


class Rater(BaseModel):
    role: str
    name: str
    verdicts: int
    criteria: dict[str, dict[str, int]]
    """How often each criterion got each value."""


class Share(BaseModel):
    """The trials of one task, or of one model."""

    name: str
    total: int
    passed: int
    unscored: int
    pass_rate: Interval | None
    mean_reward: Interval | None
    judges_score: Interval | None


class Findings(Summary):
    harness: Harness
    tasks: list[Share]
    models: list[Share]
    raters: list[Rater]
    judges_scores: dict[str, float]
    """By trial, for those that have one."""
    reviews: list[ReviewReport] | None = None
    """The reports themselves, where they were asked for."""


def author(trial: TrialResult) -> str:
    return trial.model or trial.agent


def judges_score(trial: TrialResult, verdicts: Verdicts) -> float | None:
    """The weighted mean of each criterion's median. Work that left nothing to judge gets the minimum."""
    reports = [r for r in verdicts[trial.trial_name] if r.id != trial.review and r.rubric and r.rubric.weighted]
    if not reports or not (rubric := reports[-1].rubric):
        return 0.0 if trial.failure else None
    ratings = {report.id: numbers(report.values) for report in reports if report.rubric == rubric}
    return Attempt(trial.trial_name, trial.task_name, author(trial), scales_of(rubric), ratings).judges_score


def findings(name: str, harness: Harness, trials: Sequence[TrialResult], verdicts: Verdicts) -> Findings:
    scores = {trial.trial_name: score for trial in trials if (score := judges_score(trial, verdicts)) is not None}
    if all(trial.failure for trial in trials if trial.trial_name in scores):  # no judge has been asked
        scores = {}

    def share(name: str, part: list[TrialResult]) -> Share:
        sample = [(trial.task_name, scores[trial.trial_name]) for trial in part if trial.trial_name in scores]
        return Share(
            name=name,
            total=len(part),
            passed=sum(trial.status == "passed" for trial in part),
            unscored=sum(trial.status == "unscored" for trial in part),
            pass_rate=mean_interval(passes(part)),
            mean_reward=mean_interval(rewards(part)),
            judges_score=mean_interval(sample),
        )

    reports = [report for trial in trials for report in verdicts[trial.trial_name]]
    raters = grouped(reports, lambda report: f"{report.role == 'judge'} {report.reviewer.label}")
    return Findings(
        **dict(summarize(name, trials)),
        harness=harness,
        tasks=[share(*group) for group in grouped(trials, lambda trial: trial.task_name).items()],
        models=[share(*group) for group in grouped(trials, author).items()],
        judges_scores=scores,
        raters=[_rater(group) for group in raters.values()],
    )


def _rater(reports: Sequence[ReviewReport]) -> Rater:
    criteria: dict[str, Counter[str]] = {}
    for report in reports:
        for name, check in report.checks.items():
            criteria.setdefault(name, Counter())[check.outcome or f"{check.score or 0:g}"] += 1
    counts = {name: dict(sorted(tally.items())) for name, tally in criteria.items()}
    return Rater(role=reports[0].role, name=reports[0].reviewer.label, verdicts=len(reports), criteria=counts)
