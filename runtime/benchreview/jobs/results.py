"""`bench results`: what a stored job comes to."""

from pathlib import Path

from pydantic import BaseModel

from benchreview.analysis.findings import Findings, Verdicts, findings
from benchreview.analysis.summary import Totals, awaits_review, summarize
from benchreview.common.errors import Refusal
from benchreview.common.files import valid_text
from benchreview.store.loader import StoredJob, find_jobs, open_job
from benchreview.store.records import ReviewReport
from benchreview.store.review_jobs import ReviewJobDir, review_jobs_in
from benchreview.store.stability import Harness


class Listed(BaseModel):
    job: str
    harness: Harness | None = None
    review_of: str | None = None
    agents: list[str] = []
    totals: Totals | None = None
    error: str | None = None
    """Why it cannot be read."""


def list_jobs(jobs_dir: Path) -> list[Listed]:
    return [_listed(path) for path in find_jobs(jobs_dir)]


def _listed(path: Path) -> Listed:
    try:
        job = open_job(path)
    except Refusal as refusal:
        return Listed(job=valid_text(path.name), error=valid_text(refusal.message))
    return Listed(
        job=job.name,
        harness=job.harness,
        review_of=valid_text(ReviewJobDir(path).job().name) if job.is_review else None,
        agents=sorted({f"{t.agent}={t.model}" if t.model else t.agent for t in job.trials}),
        totals=summarize(job.name, job.trials),
    )


def reviews_of(job: StoredJob, jobs_dir: Path | None = None) -> list[ReviewJobDir]:
    """The later reviews of a job's trials that lie beside it or in `jobs_dir`, the oldest first."""
    if job.is_review:
        return []
    names = {trial.trial_name for trial in job.trials}
    places = {job.path.resolve().parent, *([jobs_dir.resolve()] if jobs_dir else [])}
    records = [(folder.read(), folder) for place in places for folder in review_jobs_in(place)]
    records.sort(key=lambda found: found[0].created_at)
    return [folder for record, folder in records if any(trial.name in names for trial in record.trials)]


def standing_verdicts(job: StoredJob, later: list[ReviewJobDir]) -> Verdicts:
    """Each trial's own. One that awaits its first review, as imported work does, takes those of later reviews.

    Of these, only each rater's latest counts, and only under the rubric that was last applied to the task.
    """
    verdicts = {trial.trial_name: job.verdicts(trial) for trial in job.trials}
    waiting = {
        trial.trial_name: [*verdicts[trial.trial_name], *_scored(later, trial.trial_name)]
        for trial in job.trials
        if awaits_review(trial)
    }
    in_order = sorted((report for reports in waiting.values() for report in reports), key=lambda r: r.started_at)
    rubrics = {report.task_name: report.digests["rubric"] for report in in_order}
    for name, reports in waiting.items():
        current = (report for report in reports if report.digests["rubric"] == rubrics[report.task_name])
        verdicts[name] = list({report.digests["reviewer"]: report for report in current}.values())
    return verdicts


def _scored(later: list[ReviewJobDir], trial_name: str) -> list[ReviewReport]:
    return [report for folder in later for report in folder.trial(trial_name).reports() if report.scoring]


def read_findings(job: StoredJob, later: list[ReviewJobDir] | None = None) -> Findings:
    """With the reports themselves for one trial and for a folder of reviews."""
    verdicts = standing_verdicts(job, later or [])
    found = findings(job.name, job.harness, job.trials, verdicts)
    if job.one_trial or job.is_review:
        found.reviews = [report for reports in verdicts.values() for report in reports]
    return found
