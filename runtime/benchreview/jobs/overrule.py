"""`bench overrule`: a person's ruling on one trial, in place of the reviewer's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchreview.common.errors import Refusal
from benchreview.jobs.resume import own_job
from benchreview.jobs.run import JobTasks
from benchreview.store import facts, open_job
from benchreview.store.facts import Fact
from benchreview.store.records import Ruling, TrialResult
from benchreview.store.trial_log import TrialLog
from benchreview.task.rubric import TAMPERING, Criterion, Rubric, Value
from benchreview.trial.grading import opening_facts


def rulable(rubric: Rubric | None) -> dict[str, Criterion]:
    """What a person can rule on, given the rubric that the reviewer applied."""
    return {criterion.name: criterion for criterion in (TAMPERING, *(rubric.reviewed if rubric else ()))}


def overrule(path: Path, settings: Sequence[str], who: str, why: str) -> tuple[TrialResult, TrialResult]:
    """Each setting is CRITERION=VALUE. Gives the trial as it was and as it is now."""
    if not why.strip():
        raise Refusal("bad_flags", "say why, with --why TEXT")
    with _opened(path) as (log, opening):
        before, grading = log.state.result(), log.state.deciding or opening[0]
        assert isinstance(grading, facts.Grading)
        if not before.agent_run:
            raise Refusal("no_work", f"{path}: has no work to rule on")
        criteria = rulable(grading.rubric if grading.reviewer else None)
        values: dict[str, Value] = {}
        for name, value in (_parse(setting, criteria) for setting in settings):
            if values.setdefault(name, value) != value:
                raise Refusal("bad_flags", f"--set gives {name} two values")
        log.add(*opening, facts.Overruled(ruling=Ruling(values=values, who=who, why=why.strip())))
        return before, log.state.result()


def withdraw(path: Path, who: str, why: str) -> tuple[TrialResult, TrialResult]:
    """Take back the latest ruling."""
    with _opened(path) as (log, _):
        before = log.state.result()
        if not log.state.rulings:
            raise Refusal("no_ruling", f"{path}: has no ruling to undo")
        log.add(facts.Withdrawn(who=who, why=why.strip()))
        return before, log.state.result()


@contextmanager
def _opened(path: Path) -> Iterator[tuple[TrialLog, list[Fact]]]:
    stored = open_job(path)
    job, name = own_job(stored, "overrule"), stored.trials[0].trial_name
    if not stored.one_trial:
        raise Refusal("no_trial", f"{path}: a whole job. Name one of its trials, such as {path / name}.")
    with job.lock():
        log = TrialLog(job.trial(name))
        tasks = JobTasks(job, job.read())
        if refused := tasks.of_trial[name].refused:
            raise Refusal("no_work", f"{path}: has no work to rule on: {refused.message}")
        yield log, [] if log.state.grading else opening_facts(log, tasks.first_grading(name))


def _parse(setting: str, criteria: dict[str, Criterion]) -> tuple[str, Value]:
    name, _, typed = (part.strip() for part in setting.partition("="))
    alike = [known for known in criteria if known.casefold() == name.casefold()]
    if name not in criteria and len(alike) != 1:
        raise Refusal("bad_flags", f"--set {setting}: this trial's criteria are {', '.join(criteria)}")
    criterion = criteria.get(name) or criteria[alike[0]]
    allowed = {value if isinstance(value, str) else f"{value:g}": value for value in criterion.values}
    spelled = typed.lower().rstrip("0").rstrip(".") if "." in typed else typed.lower()
    if spelled not in allowed:
        raise Refusal("bad_flags", f"--set {setting}: {criterion.name} takes one of {', '.join(allowed)}")
    return criterion.name, allowed[spelled]
