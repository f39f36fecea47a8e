"""Why a job's trials failed their tests, and how each agent did on each task."""

import re
from collections.abc import Callable, Sequence

from pydantic import BaseModel

from benchreview.common.grouping import grouped
from benchreview.store import StoredJob
from benchreview.store.checks import what_failed
from benchreview.store.records import TrialResult

Author = Callable[[TrialResult], str]


class Failure(BaseModel):
    """The trials of one task whose test failed in one way. The wording is the first trial's."""

    task: str
    checks: dict[str, str]
    """Those that failed, each with its message."""
    last_line: str
    """Of the test's output, where that names no failed check."""
    trials: list[str]


class Tally(BaseModel):
    passed: int
    unscored: int
    total: int


class Failures(BaseModel):
    failures: list[Failure]
    """The commonest first."""
    tasks_by_agents: dict[str, dict[str, Tally]]
    failed_by_every_agent: dict[str, list[str]]
    """By task, the checks that failed in every scored trial, if two agents or more have one."""
    passed_by_every_agent: list[str]
    """The tasks that two agents or more passed, and in which no trial but `nop`'s did otherwise."""

    def checks_by_trial(self) -> dict[str, dict[str, str]]:
        return {name: failure.checks for failure in self.failures for name in failure.trials}


def failures_of(job: StoredJob, author: Author) -> Failures:
    found = Failures(failures=_failures(job), tasks_by_agents={}, failed_by_every_agent={}, passed_by_every_agent=[])
    checks = found.checks_by_trial()
    for task, trials in grouped(job.trials, lambda trial: trial.task_name).items():
        found.tasks_by_agents[task] = {name: _tally(own) for name, own in grouped(trials, author).items()}
        scored = [trial for trial in trials if trial.scoring]
        if len(set(map(author, scored))) > 1:
            first, *others = (checks.get(trial.trial_name, {}) for trial in scored)
            if common := [name for name in first if all(name in other for other in others)]:
                found.failed_by_every_agent[task] = common
        passers = {author(trial) for trial in trials if trial.status == "passed"}
        if len(passers) > 1 and all(trial.status == "passed" or trial.agent == "nop" for trial in trials):
            found.passed_by_every_agent.append(task)
    return found


def _failures(job: StoredJob) -> list[Failure]:
    """Only the output of failed tests is read. Messages that differ only in their numbers count as one."""
    groups: dict[object, Failure] = {}
    for trial in job.trials:
        if not (trial.scoring and trial.scoring.tests_pass is False):
            continue
        checks, line = what_failed(job, trial)
        wording = re.sub(r"0x[0-9a-f]+|\d+", "#", "\n".join([*checks.values(), line]))
        new = Failure(task=trial.task_name, checks=checks, last_line=line, trials=[])
        groups.setdefault((trial.task_name, *checks, wording), new).trials.append(trial.trial_name)
    return sorted(groups.values(), key=lambda failure: -len(failure.trials))


def _tally(trials: Sequence[TrialResult]) -> Tally:
    statuses = [trial.status for trial in trials]
    return Tally(passed=statuses.count("passed"), unscored=statuses.count("unscored"), total=len(trials))
