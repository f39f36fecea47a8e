"""A jobs folder, kept up to date as jobs run and people score."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchreview.common import files
from benchreview.store import ReviewJobDir
from benchreview.store.audit import is_audit
from benchreview.store.journal import Journal, Record
from benchreview.store.loader import Loader, is_job, noting
from benchreview.store.people import PersonScore, scores_of
from benchreview.store.reader import CachingReader, check_inside
from benchreview.store.validation import FILE as VALIDATION
from benchreview.viewer import queue
from benchreview.viewer.catalog import Catalog, Job, TrialView
from benchreview.viewer.scan import scan


class Library:
    def __init__(self, path: Path) -> None:
        """`path` is a folder of jobs, or one job, validation or audit. A folder of reviews opens their job."""
        files.require_folder(path, "no_job")
        reviews = ReviewJobDir(path)
        self.path = path = reviews.job() if reviews.record.is_file() else path.resolve()
        is_one = is_job(path) or is_audit(path) or (path / VALIDATION).is_file()
        self._only = path.name if is_one else None
        self.root = path.parent if self._only else path
        self._results = CachingReader(self.root)
        self._people = CachingReader(self.root)
        self._catalog: Catalog | None = None
        self._scan_problems: Sequence[str] = ()
        self.lock = threading.RLock()

    def read(self, *, rescan: bool = True) -> Catalog:
        """Without `rescan`, only people's scores are looked at anew."""
        with self.lock:
            if not self._catalog or (rescan and self._results.changed()):
                scanned = scan(Loader(self._results), self.root, self._only)
                self._scan_problems = scanned.problems
                self._catalog = self._with_people(scanned)
            elif self._catalog.jobs and self._people.changed():
                self._catalog = self._with_people(self._catalog)
            return self._catalog

    def add(self, journal: Journal[Record], records: Sequence[Record]) -> None:
        check_inside(self.root, journal.path)
        journal.add(records)

    def _with_people(self, catalog: Catalog) -> Catalog:
        """Add people's scores. A trial with no new score stays the same object, so that it keeps its cached values."""
        self._people.start_pass()
        problems = list(self._scan_problems)
        histories: dict[tuple[Job, str], list[PersonScore]] = {}
        for job in catalog.jobs:
            with noting(problems):
                scores, damaged = self._people.load(str(scores_of(job.path).path), _read_scores) or ([], [])
                problems += damaged
                for score in scores:
                    histories.setdefault((job, score.trial), []).append(score)

        def updated(trial: TrialView) -> TrialView:
            history = histories.get((trial.job, trial.folder_name), ())
            return trial if history == trial.history else replace(trial, history=history)

        trials = [updated(trial) for trial in catalog.trials]
        sample = set(queue.settled(trials))
        trials = [t if t.in_sample == (t in sample) else replace(t, in_sample=t in sample) for t in trials]
        return replace(catalog, trials=trials, problems=problems)


def _read_scores(path: str) -> tuple[list[PersonScore], list[str]]:
    return Journal(Path(path), PersonScore).read()
