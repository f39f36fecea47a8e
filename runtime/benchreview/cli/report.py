"""The summary of a job: each trial's score and why, the totals and the cost."""

from collections import Counter
from collections.abc import Iterator

from benchreview import files
from benchreview.cli.terminal import number, say, spending, table
from benchreview.results import Check, ReviewReport, TrialResult
from benchreview.results.summary import Summary
from benchreview.store import JobDir

MAX_ROWS, MAX_REASONS = 50, 30


def print_summary(summary: Summary, job: JobDir) -> None:
    trials = summary.trials
    if len(trials) <= MAX_ROWS:
        table(("Trial", "Status", "Test", "Blockers", "Rubric", "Reward", "Isolation"), map(_row, trials))
    groups: dict[tuple[str, ...], list[str]] = {}
    for trial in trials:
        if reasons := tuple(_reasons(trial, job, scores=len(trials) <= 5)):
            groups.setdefault(reasons, []).append(trial.trial_name)
    for reasons, names in list(groups.items())[:MAX_REASONS]:
        say()
        say(names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else ""), "bold")
        for reason in reasons:
            say(reason, indent=2)
    if len(groups) > MAX_REASONS:
        say(f"{len(groups) - MAX_REASONS} more reasons are in the trials' result.json files.")
    say()
    print_totals(summary)
    say(f"Job: {job.path}")


def print_totals(summary: Summary) -> None:
    rate = (
        ""
        if summary.pass_rate is None
        else f"{summary.passed} passed ({summary.pass_rate:.0%}), {summary.failed} failed, "
    )
    say(
        f"{summary.total} trial(s): {rate}{summary.unscored} unscored. Mean reward {number(summary.mean_reward)}.",
        "bold",
    )
    for role, usage in summary.usage.items():
        if usage.total_tokens or role in ("agent", "reviewer"):
            say(f"{role.capitalize()} cost: {spending(usage)}")
    reviewers = Counter((t.reviewer.label, t.reviewer.validation) for t in summary.trials if t.reviewer)
    for (label, validation), count in reviewers.items():
        say(f"Reviewer {label}: {validation}, on {count} trial(s)")
    for note in dict.fromkeys(note for trial in summary.trials for note in trial.notes):
        say(f"Note: {note}")


def _row(trial: TrialResult) -> list[str]:
    scoring = trial.scoring
    blockers = (
        "-" if not scoring or scoring.all_blockers_pass is None else "pass" if scoring.all_blockers_pass else "fail"
    )
    return [
        trial.trial_name,
        trial.status,
        number(scoring.verifier_reward if scoring else trial.test_run.reward if trial.test_run else None),
        blockers,
        number(scoring.rubric_reward if scoring else None),
        number(scoring.reward if scoring else None),
        trial.isolation.test or "-",
    ]


def _reasons(trial: TrialResult, job: JobDir, *, scores: bool) -> Iterator[str]:
    if trial.unscored:
        yield f"unscored in its {trial.unscored.phase} phase ({trial.unscored.code}): {trial.unscored.message}"
        return
    if trial.failure:
        yield f"failed ({trial.failure.code}): {trial.failure.message}"
    elif trial.scoring and trial.scoring.tests_pass is False:
        yield f"the test failed, with reward {number(trial.scoring.verifier_reward)}"
        for item in [item for item in trial.isolation.set_aside if not item.path.endswith(".pyc")][:5]:
            yield f"the test did not see {item.path}: {item.reason}"
    if trial.agent_run and trial.agent_run.timed_out:
        yield "the agent ran out of time"
    if trial.review and trial.scoring and (scores or trial.scoring.failed_blockers):
        report = files.read_model(ReviewReport, job.trial(trial.trial_name).review(trial.review).report)
        for name, check in report.checks.items():
            if scores or name in trial.scoring.failed_blockers:
                yield f"{name}: {_verdict(check)}"
    for error in trial.review_errors:
        yield f"no verdict from {error.message}"


def _verdict(check: Check) -> str:
    words = " ".join(check.explanation.split())
    value = check.outcome or f"{check.score:g}"
    return f"{value}. {words if len(words) <= 400 else words[:400] + ' [cut]'}"
