"""`bench cases add`: real trials as cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs.own_job import JobTasks, only_trial, own_job
from benchreview.jobs.subjects import require_no_link
from benchreview.store import JobDir, open_job
from benchreview.store.records import TrialResult
from benchreview.task import load_task
from benchreview.task.load import is_task
from benchreview.validation.casebook import Casebook, folder_name
from benchreview.validation.cases import CaseEntry, expectation


@dataclass(frozen=True)
class Added:
    case: str
    file: Path
    is_new: bool

    def __str__(self) -> str:
        return f"Added {self.case} to {self.file}." if self.is_new else f"{self.case} is in {self.file} already."


def add_trials(
    path: Path,
    settings: Sequence[str],
    cases: Path | None = None,
    name: str | None = None,
    why: str = "",
    kind: str | None = None,
) -> list[Added]:
    """Make a case of one trial, with `settings` from `--expect`. Without any, make one of each overruled trial."""
    stored = open_job(path)
    job = own_job(stored, "make cases from")
    if settings or name:
        only_trial(stored)
    trials = [trial for trial in stored.trials if settings or trial.rulings]
    if not trials:
        why = "this trial. Add" if stored.one_trial else "a trial. Name one, with"
        raise Refusal("no_ruling", f"{path}: nobody has overruled {why} --expect CRITERION=VALUE.")
    books: dict[str, Casebook] = {}
    planned = []
    for trial in trials:
        folder = job.trial(trial.trial_name)
        if not trial.agent_run or not folder.snapshot.is_dir():
            raise Refusal("no_work", f"{folder.path}: has no stored work")
        require_no_link(folder.path)
        if trial.task_name not in books:
            books[trial.task_name] = _casebook(job, trial, cases, alone=len({t.task_name for t in trials}) == 1)
        book, ruled = books[trial.task_name], {k: v for ruling in trial.rulings for k, v in ruling.values.items()}
        fields = {
            "name": name or trial.trial_name[-100:],
            "snapshot": f"trials/{folder_name(trial.trial_name[-100:])}",
            "why": why or ("" if settings else " ".join(ruling.why for ruling in trial.rulings)),
            "kind": kind,
            "origin": "trial",
            "confirmed_by": None if settings else trial.rulings[-1].who,
        }
        case = files.parse(CaseEntry, fields | (_expected(settings) if settings else {"expect": ruled}), "the flags")
        try:
            expectation(case, book.rubric)
        except ValueError as error:
            raise Refusal("bad_flags", f"{trial.trial_name}: {error}") from None
        copy = book.path.parent / str(case.snapshot)
        is_new = case.name not in book.names and all(known.stored != copy for known in book.cases)
        if settings and not is_new:
            raise Refusal(
                "bad_cases", f"{book.path}: has this trial, or a case named {case.name}, already. Edit it there."
            )
        planned.append((book, case, trial, is_new))
    for book, case, trial, is_new in planned:
        if is_new:
            book.add_trial(case, job.trial(trial.trial_name), trial)
    return [Added(case.name, book.path, is_new) for book, case, _, is_new in planned]


def _casebook(job: JobDir, trial: TrialResult, cases: Path | None, *, alone: bool) -> Casebook:
    """The cases of the task that the job was started from. If that has gone, the job's copy gives the rubric."""
    entry = JobTasks(job).of_trial[trial.trial_name]
    source = (job.path.resolve() / entry.source).resolve()
    if not is_task(source) and not cases:
        raise Refusal("no_task", f"{source}: the task is no longer there. Name a folder for the case with --cases.")
    return Casebook.open(load_task(source if is_task(source) else job.task(entry.name)), cases, alone=alone)


def _expected(settings: Sequence[str]) -> dict[str, Any]:
    """Each is CRITERION=VALUE or CRITERION=VALUE,VALUE. Or else one is `approve` or `reject`."""
    expect: dict[str, Any] = {}
    for setting in settings:
        criterion, _, typed = (part.strip() for part in setting.rpartition("="))
        if typed.lower() in ("approve", "reject") and criterion.lower() in ("", "verdict"):
            if len(settings) > 1:
                raise Refusal("bad_flags", f"--expect {setting} is about the whole work, so give no other --expect")
            return {"verdict": typed}
        if not criterion or criterion in expect:
            raise Refusal("bad_flags", f"--expect {setting}: give CRITERION=VALUE once for each, or approve or reject")
        expect[criterion] = typed.split(",") if "," in typed else typed
    return {"expect": expect}
