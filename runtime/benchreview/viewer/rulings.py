"""What a person decides on a trial's page. These do the same as `bench overrule` and `bench cases add`."""

from collections.abc import Mapping

from benchreview.common.errors import Refusal
from benchreview.jobs.overrule import overrule, withdraw
from benchreview.store.reader import check_tree
from benchreview.store.records import JobRecord
from benchreview.task.rubric import Criterion, rulable
from benchreview.validation.from_trials import add_trials
from benchreview.viewer.catalog import TrialView
from benchreview.viewer.library import Library
from benchreview.viewer.requests import Decision, Overrule, Undo


def criteria_of(trial: TrialView) -> list[Criterion]:
    """The criteria that a person can overrule. Empty for another harness's trial, or for one with no work."""
    if not (isinstance(trial.job.stored.record, JobRecord) and trial.result.agent_run):
        return []
    grading = trial.job.stored.gradings.get(trial.folder_name)
    rubric = trial.form.task.rubric if trial.form.task and trial.result.reviewer else None  # for format 1
    return list((grading.rulable if grading else rulable(rubric)).values())


def _as_seen(library: Library, sent: Decision) -> TrialView:
    if not (trial := library.read().by_id.get(sent.trial)) or not criteria_of(trial):
        raise Refusal("no_trial", "There is no such trial to rule on.")
    if trial.result.facts != sent.seen:
        raise Refusal("stale", "This trial has changed since the page was loaded. Reload it, and look again.")
    check_tree(library.root, trial.folder.path)
    return trial


def _settings(values: Mapping[str, str]) -> list[str]:
    if not (settings := [f"{name}={value}" for name, value in values.items() if value]):
        raise Refusal("bad_request", "Choose a value for at least one criterion.")
    return settings


def rule(library: Library, sent: Overrule) -> None:
    overrule(_as_seen(library, sent).folder.path, _settings(sent.values), sent.name, sent.why)


def undo(library: Library, sent: Undo) -> None:
    withdraw(_as_seen(library, sent).folder.path, sent.name, sent.why)


def make_case(library: Library, sent: Decision) -> str:
    """With no values, the case expects what the trial was overruled to. Gives what to tell the person."""
    trial = _as_seen(library, sent)
    settings = [] if trial.result.rulings and not any(sent.values.values()) else _settings(sent.values)
    (added,) = add_trials(trial.folder.path, settings, why=sent.why)
    return str(added)
