"""Why trials did not pass, in words."""

from collections.abc import Iterator

from benchreview.analysis.failures import Failure
from benchreview.analysis.findings import Findings, authors
from benchreview.analysis.summary import Summary, settling_command
from benchreview.cli.terminal import at_most, number, section
from benchreview.common.grouping import grouped
from benchreview.common.text import first_few, one_line, show
from benchreview.store import StoredJob
from benchreview.store.records import Check, TrialResult

FEW_TRIALS = 5
"""A job of this size has room for every verdict, and for whole messages."""
MAX_CAUSES, MAX_CHECKS, MAX_LINES = 30, 3, 4


def print_causes(found: Findings, job: StoredJob) -> None:
    """Trials that went wrong in the same way are listed together, the largest group first."""
    is_small = found.total <= FEW_TRIALS
    in_test = {name: tuple(failed_checks(failure)) for failure in found.failures for name in failure.trials}
    groups: dict[tuple[str, ...], list[TrialResult]] = {}
    for trial in job.trials:
        if trial.needs_ruling and not is_small:  # `print_waiting` lists these by file
            continue
        lines = (*reasons(trial), *in_test.get(trial.trial_name, ()), *criteria(job, trial, every=is_small))
        if lines:
            groups.setdefault(lines if is_small else tuple(map(_shortened, lines)), []).append(trial)

    author = authors(job.trials)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    for lines, trials in ranked[:MAX_CAUSES]:
        title = first_few((trial.trial_name for trial in trials), 1)
        if len(found.models) > 1:
            title += f" ({first_few(map(author, trials), 3)})"
        section(title, lines)
    if rest := len(ranked[MAX_CAUSES:]):
        section("Not shown", [f"{rest} more cause(s). --csv has a row for each trial."])


def print_patterns(found: Findings) -> None:
    failed = [f"{task}: {first_few(map(_short_name, names), 3)}" for task, names in found.failed_by_every_agent.items()]
    section("Every agent fails these checks, so the task may be at fault", at_most(failed, MAX_CAUSES))
    has_nop = any(trial.agent == "nop" and trial.status != "passed" for trial in found.trials)
    title = f"Every agent{', nop aside,' if has_nop else ''} passes these tasks, so they tell none apart"
    section(title, at_most(found.passed_by_every_agent, 10))


def print_waiting(summary: Summary, job: str | None) -> None:
    """The trials that need a ruling, by task and file. Without a `job` that can be regraded, no command is given."""
    by_task = grouped(summary.needs_ruling, lambda each: each.task)
    for task, waiting in list(by_task.items())[:MAX_CAUSES]:
        trials = {name for each in waiting for name in each.trials}
        lines = at_most([f"{each.path}: {each.reason} ({first_few(each.trials, 3)})" for each in waiting], MAX_CAUSES)
        if job:
            lines.append(f"If that is honest work: {settling_command(job, waiting, '--editable')}")
            lines.append(f"If it is not: {settling_command(job, waiting, '--protected')}")
        section(f"{task}: {len(trials)} trial(s) need a ruling", lines)


def reasons(trial: TrialResult) -> Iterator[str]:
    if trial.unscored and trial.is_running:
        yield f"running: {trial.unscored.message}"
    elif trial.unscored:
        yield f"unscored in its {trial.unscored.phase} phase ({trial.unscored.code}): {trial.unscored.message}"
    elif trial.failure:
        yield f"failed ({trial.failure.code}): {trial.failure.message}"
    elif trial.scoring and trial.scoring.tests_pass is False:
        if (run := trial.agent_run) and run.exit_code and not run.timed_out:
            yield f"the agent exited with {run.exit_code}"
        yield f"the test failed, with reward {number(trial.scoring.verifier_reward)}"
        unseen = [item for item in trial.isolation.set_aside if not item.path.endswith(".pyc")]
        for item in unseen[:5]:
            yield f"the test did not see {item.path}: {item.reason}"
        for attempt in trial.test_run.denied[:5] if trial.test_run else ():
            yield f"during the test, the work was not allowed to {attempt}"
    for file in trial.isolation.contested[:10]:
        yield f"contested: {file}"
    for ruling in trial.rulings:
        values = ", ".join(f"{name}={show(value)}" for name, value in ruling.values.items())
        yield f"overruled by {ruling.who} on {ruling.at[:10]} ({values}): {ruling.why}"
    if trial.agent_run and trial.agent_run.timed_out:
        yield "the agent ran out of time"
    for error in trial.review_errors:
        is_said_above = trial.unscored and error.message.endswith(trial.unscored.message)
        if not is_said_above:
            yield f"no verdict ({error.code}): {error.message}"


def failed_checks(failure: Failure, most: int = MAX_CHECKS) -> list[str]:
    """Checks with the same message share a line."""
    if failure.last_line:
        return [f"its output ends: {failure.last_line}"]
    by_message: dict[str, list[str]] = {}
    for name, message in failure.checks.items():
        by_message.setdefault(message, []).append(_short_name(name))
    return at_most([f"{first_few(names, 2)}: {message or 'failed'}" for message, names in by_message.items()], most)


def criteria(job: StoredJob, trial: TrialResult, *, every: bool = False) -> list[str]:
    """The deciding reviewer's words on the criteria that failed. With `every`, on the others too."""
    verdict = next((vote for vote in job.votes[trial.trial_name] if vote.id == trial.review), None)
    if not verdict or not (every or "fail" in verdict.values.values()):
        return []
    checks = verdict.report().checks
    return [one_line(judged(name, check)) for name, check in checks.items() if every or check.outcome == "fail"]


def judged(name: str, check: Check) -> str:
    return f"{name}: {show(check.value)}. {check.explanation}"


def _short_name(check: str) -> str:
    """Without pytest's path to the file, and with any step's name."""
    path, found, name = check.partition(".py::")
    step, separator, _ = path.rpartition(": ")
    return step + separator + name if found else check


def _shortened(text: str) -> str:
    """A message that quotes a log says what failed in its first line, and why in its last ones."""
    first, *rest = text.split("\n")
    return "\n".join([first, "...", *rest[-MAX_LINES:]]) if len(rest) > MAX_LINES else text
