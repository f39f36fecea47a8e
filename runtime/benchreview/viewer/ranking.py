"""The leaderboard, and whether a person has signed it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from benchreview.analysis.agreement import MIN_LABELS, correct
from benchreview.analysis.agreement.attempts import DIGITS
from benchreview.analysis.agreement.correction import Estimate
from benchreview.analysis.comparison import changed_tasks, differences
from benchreview.analysis.findings import Entry, Share, build_args_of, shares
from benchreview.analysis.intervals import Interval
from benchreview.analysis.summary import summarize
from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.common.grouping import grouped
from benchreview.store.journal import Journal
from benchreview.store.people import SignOff, sign_offs_of
from benchreview.store.reader import inside
from benchreview.store.usage import Usage
from benchreview.viewer.catalog import Catalog, Job, TrialView
from benchreview.viewer.library import Library

METRICS = {"reward": "Mean reward", "pass": "Pass rate", "judges": "Judges' score", "corrected": "Corrected score"}


class RankingRow:
    def __init__(self, share: Share, trials: Sequence[TrialView]) -> None:
        corrected = next(iter(correct(trial.attempt for trial in trials)), None)
        self.model, self.trials = share.name, trials
        self.scores: dict[str, Interval | Estimate | None] = {
            "reward": share.mean_reward,
            "pass": share.pass_rate if share.unscored < share.total else None,
            "judges": share.judges_score,
            "corrected": corrected.estimate if corrected else None,
        }
        self.judged = sum(trial.judges_score is not None for trial in trials)
        self.labels = corrected.labels if corrected else 0
        self.running = sum(trial.result.is_running for trial in trials)
        self.unscored = share.unscored - self.running
        ran = sum(bool(t.result.agent_run or t.result.usage.get("agent", Usage()).total_tokens) for t in trials)
        cost = share.agent_usage.cost_usd
        self.cost = cost / ran if cost and ran else cost


def value_of(trial: TrialView, metric: str) -> float | None:
    if metric == "pass":
        return None if trial.result.is_running else float(trial.result.status == "passed")
    if metric == "reward":
        return trial.result.reward
    return trial.judges_score


@dataclass(frozen=True)
class Board:
    """One job's models, or those of all the jobs."""

    catalog: Catalog
    job: Job | None

    @cached_property
    def trials(self) -> Sequence[TrialView]:
        return self.catalog.of(self.job)

    @cached_property
    def rows(self) -> list[RankingRow]:
        own = grouped(self.trials, lambda trial: trial.model)
        entries = [Entry(trial.model, trial.result, trial.judges_score) for trial in self.trials]
        return [RankingRow(share, own[share.name]) for share in shares(entries)]

    @cached_property
    def metrics(self) -> list[str]:
        """Those that some model has."""
        return [metric for metric in METRICS if any(row.scores[metric] for row in self.rows)]

    def default_metric(self) -> str:
        """The metric last signed, or else the reward. Where nothing can fail, the corrected or judges' score."""
        if signed := [sign_off.ranked_by for sign_off in self.sign_offs() if sign_off.ranked_by in self.metrics]:
            return signed[-1]
        order = ["reward"] if "pass" in self.metrics else ["corrected", "judges", "reward"]
        complete = (metric for metric in order if all(row.scores[metric] for row in self.rows))
        return next(complete, self.metrics[0] if self.metrics else "reward")

    def ranked(self, metric: str) -> list[tuple[int | None, RankingRow]]:
        """Ties share a place. A model without that score comes last, and has no place."""
        values = {row.model: round(score.value, DIGITS) for row in self.rows if (score := row.scores[metric])}
        places = {model: 1 + sum(other > value for other in values.values()) for model, value in values.items()}
        rows = sorted(self.rows, key=lambda row: places.get(row.model, len(places) + 1))
        return [(places.get(row.model), row) for row in rows]

    def by_task(self, metric: str) -> dict[str, dict[str, float]]:
        """Each task's mean for each model."""
        table: dict[str, dict[str, float]] = {}
        for task, own in grouped(self.trials, lambda trial: trial.task).items():
            for model, trials in grouped(own, lambda trial: trial.model).items():
                given = (value_of(trial, metric) for trial in trials)
                if values := [value for value in given if value is not None]:
                    table.setdefault(task, {})[model] = fmean(values)
        return table

    def cautions(self, metric: str) -> list[str]:
        """Why these rows may not be comparable."""
        found = []
        tasks = {trial.task for trial in self.trials}
        if partial := [row.model for row in self.rows if {trial.task for trial in row.trials} != tasks]:
            found.append(f"Not every model ran all {len(tasks)} tasks: {', '.join(partial)} ran fewer.")
        jobs = [job.stored for job in ([self.job] if self.job else self.catalog.jobs)]
        unlike = [
            *differences([job.trials for job in jobs], map(build_args_of, jobs)),
            *changed_tasks(trial.result for trial in self.trials),
        ]
        found += [f"{warning[0].upper()}{warning[1:]}." for warning in unlike]
        if self.job and len(policies := summarize("", self.job.stored.trials).policies) > 1:
            found.append(f"These trials were scored under different policies: {', '.join(policies)}.")
        if metric in ("judges", "corrected"):
            panels = {frozenset(rater for t in row.trials for rater in t.panel) for row in self.rows if row.judged}
            if len(panels) > 1 and metric == "judges":
                found.append("The models were not all scored by the same judges.")
            if missing := len(self.trials) - sum(row.judged for row in self.rows):
                found.append(f"{missing:,} of the trials have no judge's verdict, and are left out of this score.")
        if metric == "corrected" and not all(row.scores[metric] for row in self.rows):
            found.append(f"A model needs {MIN_LABELS} trials scored in the random sample to get a corrected score.")
        return found

    @cached_property
    def digest(self) -> str:
        """A hash of the figures as they are shown, and of the scores and rulings behind them."""
        scores = [score for row in self.rows for score in row.scores.values()]
        figures = [score and f"{score.value:.1%} {score.low:.1%} {score.high:.1%}" for score in scores]
        rulings = sorted(ruling.model_dump_json() for trial in self.trials for ruling in trial.result.rulings)
        return files.digest(figures, rulings, self._scores_digest)

    @cached_property
    def _scores_digest(self) -> str:
        """It does not depend on where the jobs lie."""
        return files.digest(sorted(map(_digest_of, self.trials)))

    @property
    def journal(self) -> Journal[SignOff]:
        return sign_offs_of(self.job.path, job=True) if self.job else sign_offs_of(self.catalog.root, job=False)

    def sign_offs(self) -> list[SignOff]:
        """The oldest first."""
        return self.journal.read()[0] if inside(self.catalog.root, self.journal.path) else []

    def signature(self, metric: str) -> SignOff | None:
        """None for a draft."""
        ranking = metric, self.order(metric)
        alike = (each for each in reversed(self.sign_offs()) if (each.ranked_by, each.models) == ranking)
        return next(filter(self._holds, alike), None)

    def _holds(self, signed: SignOff) -> bool:
        """Earlier releases signed the scores alone. Such a signature holds until a person next scores or rules."""
        if signed.scores != self._scores_digest:
            return signed.scores == self.digest
        times = [each.at for trial in self.trials for each in trial.history]
        times += [ruling.at for trial in self.trials for ruling in trial.result.rulings]
        return max(times, default="") <= signed.at

    def order(self, metric: str) -> list[str]:
        return [row.model for place, row in self.ranked(metric) if place]


def _digest_of(trial: TrialView) -> str:
    outcome = trial.folder_name, trial.model, trial.result.status, trial.result.reward
    return files.digest(*outcome, trial.form.digest, trial.ratings(trial.people), trial.in_sample)


def board_of(catalog: Catalog, job: Job | None = None) -> Board:
    """With only one job, the overall board is that job's board, so that one signature covers both."""
    return Board(catalog, job or (catalog.jobs[0] if len(catalog.jobs) == 1 else None))


def sign(library: Library, job_id: str | None, metric: str, seen: str, name: str, note: str) -> None:
    """`seen` is the digest of the page that the person looked at."""
    catalog = library.read()
    board = board_of(catalog, next((job for job in catalog.jobs if job.id == job_id), None))
    if seen != board.digest:
        raise Refusal("stale", "The scores have changed since this page was loaded. Reload it, and look again.")
    if metric not in board.metrics:
        raise Refusal("no_ranking", "There is no such ranking to sign.")
    if (signed := board.signature(metric)) and (signed.name, signed.note) == (name, note):
        return
    models = board.order(metric)
    library.add(board.journal, [SignOff(name=name, note=note, ranked_by=metric, models=models, scores=seen)])
