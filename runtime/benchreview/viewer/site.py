"""Every page that only reads, by its path. The server and the export both get them here."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from benchreview.analysis.agreement import Agreement, analyse
from benchreview.analysis.agreement.comparison import against_people
from benchreview.analysis.agreement.tables import tables
from benchreview.common.errors import BenchError
from benchreview.common.grouping import grouped
from benchreview.jobs.score_table import format_scores
from benchreview.sandbox import Member
from benchreview.store.audit import VERDICTS
from benchreview.viewer import attention, figures, live, rulings, text
from benchreview.viewer.catalog import Catalog, Job, TrialView, key
from benchreview.viewer.evidence import TrialEvidence
from benchreview.viewer.library import Library
from benchreview.viewer.ranking import METRICS, board_of
from benchreview.viewer.render import HERE, Page, render

MAX_IMAGE_BYTES = 64 * 2**20
_STATIC = {"css": "text/css; charset=utf-8", "js": "text/javascript; charset=utf-8", "svg": "image/svg+xml"}


class Missing(Exception):
    """There is no such page."""


class ViewerSite:
    def __init__(self, library: Library, *, rater: str = "", secret: str = "") -> None:
        """Without a `rater` the site is for publishing: it shows the folder as first read, and has no controls."""
        self.library, self.rater, self.secret = library, rater, secret
        self._frozen = None if rater else library.read()
        self.board = lru_cache(4)(board_of)
        self._agreement: Callable[[Catalog], Agreement] = lru_cache(1)(lambda catalog: analyse(catalog.attempts))
        self._work = lru_cache(4)(self._read_work)
        self.problems: dict[str, None] = {}
        """The evidence that could not be read, in the order in which it was met."""
        self.routes: dict[str, Callable[..., Page]] = {
            r"index\.html": self.leaderboard,
            rf"board/(\w+)-({'|'.join(METRICS)})\.html": self.leaderboard,
            r"job/(\w+)\.html": self.leaderboard,
            r"jobs\.html": self.jobs,
            r"trials\.html": self.trials,
            r"grid\.html": self.grid,
            r"attention\.html": self.attention,
            r"compare/(\w+)-(\w+)\.html": self.compare,
            r"(trial|score)/(\w+)/(\w+)-diff\.html": self.diff,
            r"agreement\.html": self.agreement,
            r"scores\.csv": self.scores,
            r"validation/(\w+)\.html": self.validation,
            r"audit/(\w+)\.html": self.audit,
            r"trial/(\w+)/index\.html": self.trial,
            r"(trial|score)/(\w+)/(\w+)-([1-9]\d{0,8})\.html": self.file,
            rf"(trial|score)/(\w+)/(\w+)\.({'|'.join(text.IMAGE_TYPES)})": self.image,
            r"static/(\w+\.(css|js|svg))": self.static,
        }

    def get(self, path: str) -> Page:
        for pattern, page in self.routes.items():
            if found := re.fullmatch(pattern, path):
                return page(path, *found.groups())
        raise Missing

    def catalog(self, *, rescan: bool = True) -> Catalog:
        return self._frozen or self.library.read(rescan=rescan)

    def find(self, trial_id: str, *, rescan: bool = False) -> TrialView:
        if not (trial := self.catalog(rescan=rescan).by_id.get(trial_id) or self.catalog().by_id.get(trial_id)):
            raise Missing
        return trial

    def work(self, trial: TrialView, blinded: bool) -> TrialEvidence:
        """A running trial's evidence grows, so it is read anew each time."""
        return (self._read_work if trial.result.is_running and self.rater else self._work)(trial, blinded)

    def _read_work(self, trial: TrialView, blinded: bool) -> TrialEvidence:
        work = TrialEvidence(self.library.root, trial, blinded=blinded, public=not self.rater)
        self.problems |= dict.fromkeys(work.problems)
        return work

    def render(self, path: str, template: str, **context: Any) -> Page:
        return render(path, template, rater=self.rater, **context)

    def live_address(self, work: TrialEvidence) -> str | None:
        area = "score" if work.blinded else "trial"
        return f"/live/{self.secret}/{area}/{work.trial.id}/" if self.rater and live.site_of(work) else None

    def leaderboard(self, path: str, scope: str = "all", metric: str | None = None) -> Page:
        catalog = self.catalog()
        if not catalog.jobs and catalog.validations and self.library.path == catalog.validations[0].path:
            return self.validation(path, catalog.validations[0].id)
        if not catalog.jobs and catalog.audits and self.rater:
            return self.audit(path, key(catalog.audits[0].name)) if len(catalog.audits) == 1 else self.jobs(path)
        job = None if scope == "all" else _one(catalog.jobs, scope)
        board = self.board(catalog, job)
        context = {"board": board, "job": job, "scope": scope, "metric": metric or board.default_metric()}
        named = {trial.folder_name: trial for trial in board.trials} if job else {}
        return self.render(path, "board.html", catalog=catalog, named=named, **context)

    def jobs(self, path: str) -> Page:
        catalog = self.catalog()
        return self.render(path, "jobs.html", catalog=catalog, own=grouped(catalog.trials, lambda trial: trial.job.id))

    def trials(self, path: str) -> Page:
        catalog = self.catalog()
        trials = sorted(catalog.trials, key=lambda trial: (trial.job.name, trial.name))  # an export goes task by task
        page = self.render(path, "trials.html", catalog=catalog, rows=list(map(figures.table_row, trials)))
        page.links += [f"trial/{trial.id}/index.html" for trial in trials]
        return page

    def grid(self, path: str) -> Page:
        catalog = self.catalog()
        board = self.board(catalog, None)
        tasks = grouped(sorted(catalog.trials, key=lambda trial: trial.name), lambda trial: trial.task)
        cells = {task: grouped(own, lambda trial: trial.model) for task, own in tasks.items()}
        metric = "judges" if board.default_metric() in ("judges", "corrected") else "reward"
        models = [row.model for _, row in board.ranked(board.default_metric())]
        return self.render(path, "grid.html", catalog=catalog, cells=cells, models=models, metric=metric)

    def attention(self, path: str) -> Page:
        catalog = self.catalog()
        return self.render(
            path,
            "attention.html",
            catalog=catalog,
            unsettled=list(attention.unsettled(catalog)),
            questions=[question for trial in catalog.trials for question in attention.questions(trial)],
            cases=attention.unproven_cases(catalog),
        )

    def compare(self, path: str, *trial_ids: str) -> Page:
        works = [self.work(self.find(trial_id, rescan=True), False) for trial_id in trial_ids]
        return self.render(path, "compare.html", catalog=self.catalog(rescan=False), works=works)

    def agreement(self, path: str) -> Page:
        catalog = self.catalog()
        report = self._agreement(catalog)
        pairs = against_people(catalog.attempts)
        return self.render(
            path,
            "agreement.html",
            catalog=catalog,
            report=report,
            tables=tables(report),
            dots=figures.dots(pairs),
            bins=figures.bins(pairs),
            named={trial.name: trial for trial in catalog.trials},
        )

    def scores(self, path: str) -> Page:
        return Page(format_scores(self.catalog().attempts).encode("utf-8-sig"), "text/csv; charset=utf-8")

    def validation(self, path: str, job_id: str) -> Page:
        catalog = self.catalog()
        job = _one(catalog.validations, job_id)
        named = {trial.folder_name: trial for trial in catalog.cases if trial.job is job}
        return self.render(path, "validation.html", catalog=catalog, job=job, report=job.validation, named=named)

    def audit(self, path: str, audit_id: str) -> Page:
        catalog = self.catalog()
        audit = next((audit for audit in catalog.audits if key(audit.name) == audit_id), None)
        if not (audit and self.rater):
            raise Missing
        tasks = sorted(audit.tasks, key=lambda task: (VERDICTS.index(task.verdict), task.task))
        return self.render(path, "audit.html", catalog=catalog, audit=audit, tasks=tasks)

    def trial(self, path: str, trial_id: str) -> Page:
        trial = self.find(trial_id, rescan=True)
        catalog = self.catalog(rescan=False)
        work = self.work(trial, False)
        cases = trial.job.validation.cases if trial.job.validation else []
        return self.render(
            path,
            "trial.html",
            catalog=catalog,
            trial=trial,
            work=work,
            live=self.live_address(work),
            sums=list(figures.sums(trial)),
            questions=list(attention.questions(trial)),
            rulable=rulings.criteria_of(trial),
            case=next((case for case in cases if case.trial == trial.folder_name), None),
            validations=[job for job in catalog.validations if trial.task in job.tasks],
        )

    def _file(self, area: str, trial_id: str, file_key: str) -> tuple[TrialEvidence, str, Member]:
        work = self.work(self.find(trial_id), area == "score")
        if not (name := work.paths.get(file_key)) or not (member := work.find(name)):
            raise Missing
        return work, name, member

    def file(self, path: str, area: str, trial_id: str, file_key: str, page: str) -> Page:
        work, name, member = self._file(area, trial_id, file_key)
        catalog = None if work.blinded else self.catalog(rescan=False)
        context = {"name": name, "member": member, "page": int(page), "cited": name in work.cited}
        return self.render(path, "file.html", catalog=catalog, work=work, **context)

    def diff(self, path: str, area: str, trial_id: str, file_key: str) -> Page:
        work = self.work(self.find(trial_id), area == "score")
        item = next((item for item in work.listing if item.path == work.paths.get(file_key)), None)
        if not (item and item.before):
            raise Missing
        catalog = None if work.blinded else self.catalog(rescan=False)
        lines = text.diff(item.before, item.member)
        return self.render(path, "diff.html", catalog=catalog, work=work, item=item, lines=lines)

    def image(self, path: str, area: str, trial_id: str, file_key: str, suffix: str) -> Page:
        *_, member = self._file(area, trial_id, file_key)
        content = b""
        with suppress(BenchError, OSError):  # the trial's page names the damage
            content = member.read() if member.size <= MAX_IMAGE_BYTES else b""
        return Page(content, text.IMAGE_TYPES[suffix])

    def static(self, path: str, name: str, suffix: str) -> Page:
        if not (file := HERE / "static" / name).is_file():
            raise Missing
        return Page(file.read_bytes(), _STATIC[suffix])


def _one(jobs: Sequence[Job], job_id: str) -> Job:
    for job in jobs:
        if job.id == job_id:
            return job
    raise Missing
