"""The summary of a job: the outcome, its causes and the next command, and then the figures and the cost."""

import os
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from benchreview.analysis.failures import Tally
from benchreview.analysis.findings import Findings, Share, authors
from benchreview.analysis.intervals import Interval
from benchreview.analysis.summary import Summary, left_to_resume, resuming_command
from benchreview.cli.causes import FEW_TRIALS, MAX_CAUSES, print_causes, print_patterns, print_waiting
from benchreview.cli.terminal import at_most, number, say, say_next, spending, table
from benchreview.common.grouping import grouped
from benchreview.store import StoredJob
from benchreview.store.records import JobRecord, TrialResult
from benchreview.store.usage import Usage
from benchreview.store.validation import percent

MAX_ROWS, MAX_AGENTS = 50, 8
_STOPPED = ("unfinished", "cap_reached", "engine_lost", "sandbox_lost")
"""The causes that no change to a task, an agent or a reviewer would mend."""

Columns = dict[str, list[str]]


def print_job(found: Findings, job: StoredJob) -> None:
    print_outcome(found, judged=found.judges_scores)
    for rater in found.raters:
        if rater.at_fault:
            say(f"At fault, by {rater.name}: {_counts(rater.at_fault)}", "bold")
    print_causes(found, job)
    print_waiting(found, str(job.path) if isinstance(job.record, JobRecord) else None)
    if not job.is_review:  # which may hold only a part of the trials
        print_patterns(found)
    say_next(*_next_commands(found, job))
    if found.total <= MAX_ROWS:
        say()
        print_trials(found)

    is_post_mortem = job.is_review and any(rater.at_fault for rater in found.raters)
    if not is_post_mortem:  # which would give rates over failures alone
        _print_tasks(found)
        if len(found.models) > 1 or found.judges_scores:
            print_columns(share_columns(author_heading(found.trials), found.models))
    has_judges = any(rater.role == "judge" for rater in found.raters)
    if found.raters and (has_judges or job.is_review or found.total > FEW_TRIALS):
        _print_raters(found)
    say()
    print_figures(found)
    say(f"{'Reviews' if job.is_review else 'Job'}: {job.path}")
    for folder in job.review_jobs:
        say(f"Reviewed later in: {os.path.relpath(folder)}")


def _next_commands(found: Findings, job: StoredJob) -> Iterator[str]:
    path = shlex.quote(str(job.path))
    if left := left_to_resume(job):
        yield resuming_command(job)
        faults = [trial.unscored for trial in left if trial.unscored and trial.unscored.code not in _STOPPED]
        if any(fault.phase == "review" for fault in faults):
            yield f"bench regrade {path} --reviewer-agent AGENT=MODEL  # for another reviewer, or a mended script"
        if any(fault.phase != "review" for fault in faults):
            yield "start a new job  # if you mend a task, an agent or a flag, since this one keeps its own"
    if waiting := next((trial for trial in job.trials if trial.needs_ruling), None):
        yield from ruling_command(job, waiting)
    if failed := [trial for trial in job.trials if trial.status == "failed"]:
        telling = min(failed, key=lambda trial: trial.agent == "nop")
        yield f"bench results {shlex.quote(str(job.path / telling.trial_name))}"
    if job.is_review:
        return
    if found.failures:
        yield f"bench review {path} --failing -r fault -m MODEL  # was the agent at fault, or the task?"
    if any(trial.awaits_review for trial in job.trials) and not found.raters:
        yield f"bench review {path} --judge AGENT=MODEL"


def ruling_command(job: StoredJob, trial: TrialResult) -> Iterator[str]:
    if isinstance(job.record, JobRecord):
        folder = shlex.quote(str(job.path / trial.trial_name))
        yield f"bench overrule {folder} --set tampering=pass --why TEXT  # or =fail, if it is not honest work"


def print_outcome(summary: Summary, judged: Collection[str] = ()) -> None:
    """`judged` names the trials that have a judges' score. If that is a trial's only score, it counts as judged."""
    advised = sum(trial.awaits_review and trial.trial_name in judged for trial in summary.trials)
    counts = []
    if summary.pass_rate is not None:
        counts += [f"{summary.passed} passed ({summary.pass_rate:.0%})", f"{summary.failed} failed"]
    if advised:
        counts.append(f"{advised} judged")
    if summary.running:
        counts.append(f"{summary.running} running")
    counts.append(f"{summary.unscored - advised - summary.running} unscored")
    say(f"{summary.total} trial(s): {', '.join(counts)}.{_mean_reward(summary)}", "bold")

    if causes := Counter(summary.unscored_causes) - Counter(running=summary.running, not_reviewed=advised):
        say(f"Unscored: {_counts(causes)}")
    if summary.overruled:
        say(f"Overruled by a person: {summary.overruled} trial(s)")
    if summary.contested:
        say(f"Contested: {summary.contested} trial(s) pass only with something that honest work may not need")
    if summary.failed_blockers:
        say(f"Blockers that failed: {_counts(summary.failed_blockers)}")
    if len(summary.policies) > 1:
        say(f"These trials are scored under different policies: {', '.join(summary.policies)}", "yellow")


def _mean_reward(summary: Summary) -> str:
    if summary.mean_reward is None:
        return ""
    text = f" Mean reward {number(summary.mean_reward)}"
    if summary.unscored:
        text += f" over {summary.passed + summary.failed} of {summary.total} trials"
        text += f", and {number(summary.mean_reward_of_all)} with the other {summary.unscored} at 0"
    return f"{text}."


def print_trials(found: Findings) -> None:
    headers = ["Trial", "Status", "Test", "Blockers", "Rubric", "Reward", "Isolation"]
    rows = {trial.trial_name: _cells(trial) for trial in found.trials}
    if len(found.models) > 1:
        headers.append(author_heading(found.trials))
        author = authors(found.trials)
        for trial in found.trials:
            rows[trial.trial_name].append(author(trial))
    if found.judges_scores:
        headers.append("Judges' score")
        for name, row in rows.items():
            row.append(number(found.judges_scores.get(name)))
    table(headers, rows.values())


def _cells(trial: TrialResult) -> list[str]:
    status = "running" if trial.is_running else trial.status
    if scoring := trial.scoring:
        blockers = {None: "-", True: "pass", False: "fail"}[scoring.all_blockers_pass]
        scores = [number(scoring.verifier_reward), blockers, number(scoring.rubric_reward), number(scoring.reward)]
    else:
        scores = [number(trial.test_run.reward if trial.test_run else None), "-", "-", "-"]
    return [trial.trial_name, status, *scores, trial.isolation.test or "-"]


def author_heading(trials: Sequence[TrialResult]) -> str:
    return "Model" if all(trial.model for trial in trials) else "Agent"


def _print_tasks(found: Findings) -> None:
    """The hardest first. With a few agents, each has a column of its passes."""
    if not 1 < len(found.tasks) < found.total:
        return
    tasks = sorted(found.tasks, key=lambda task: task.passed / task.total)[:MAX_ROWS]
    columns = share_columns("Task", tasks)
    if 1 < len(found.models) <= MAX_AGENTS and found.pass_rate is not None:
        tallies = [found.tasks_by_agents[task.name] for task in tasks]
        passes = {agent.name: [_passes(each.get(agent.name)) for each in tallies] for agent in found.models}
        columns = {"Passes by task": columns["Task"], **passes, "Mean reward": [span(t.mean_reward) for t in tasks]}
    print_columns(columns)
    if len(found.tasks) > MAX_ROWS:
        say(f"These are the {MAX_ROWS} hardest of {len(found.tasks)} tasks. --json has them all.")


def _passes(tally: Tally | None) -> str:
    if not tally:
        return "-"
    return f"{tally.passed}/{tally.total}" + (f" ({tally.unscored} unscored)" if tally.unscored else "")


def print_columns(columns: Columns) -> None:
    say()
    table(list(columns), zip(*columns.values(), strict=True))


def share_columns(title: str, shares: Sequence[Share]) -> Columns:
    """A table's columns, without the empty ones. pass@k and pass^k use the largest k that every row has."""
    k = min((len(share.pass_at_k) for share in shares if share.pass_at_k), default=0)

    def chance(by_k: dict[int, float]) -> str:
        return f"{by_k[k]:.0%}" if k > 1 and by_k else "-"

    columns = {
        "Trials": [str(share.total) for share in shares],
        "Unscored": [str(share.unscored) for share in shares],
        "Pass rate": [span(share.pass_rate, ".0%") for share in shares],
        f"pass@{k}": [chance(share.pass_at_k) for share in shares],
        f"pass^{k}": [chance(share.pass_hat_k) for share in shares],
        "Mean reward": [span(share.mean_reward) for share in shares],
        "Judges' score": [span(share.judges_score) for share in shares],
        "Agent cost": [f"${cost:.4f}" if (cost := share.agent_usage.cost_usd) else "-" for share in shares],
    }
    filled = {header: cells for header, cells in columns.items() if set(cells) != {"-"}}
    return {title: [share.name for share in shares], **filled}


def _print_raters(found: Findings) -> None:
    names = list(dict.fromkeys(name for rater in found.raters for name in rater.criteria))[:MAX_ROWS]
    columns = {"Criterion": names}
    for rater in found.raters:
        columns[f"{rater.role} {rater.name}"] = [_counts(rater.criteria.get(name, {})) or "-" for name in names]
    print_columns(columns)


def print_figures(summary: Summary) -> None:
    intervals = {"pass rate": (summary.pass_rate_interval, ".0%"), "mean reward": (summary.mean_reward_interval, ".2f")}
    any_scored = summary.unscored < summary.total
    for name, (interval, form) in intervals.items():
        if any_scored and interval and interval.n > 1:
            say(f"95% interval of the {name}: {interval.low:{form}} to {interval.high:{form}}, {scope(interval)}")
    k = len(summary.pass_at_k)
    has_one_agent = len({(trial.agent, trial.model) for trial in summary.trials}) == 1
    if k > 1 and has_one_agent and any_scored:
        say(f"pass@{k}: {summary.pass_at_k[k]:.0%}. pass^{k}: {summary.pass_hat_k[k]:.0%}.")

    for role, usage in summary.usage.items():
        if usage.total_tokens or role in ("agent", "reviewer"):
            say(f"{role.replace('_', ' ').capitalize()} cost: {spending(usage)}")
    if sum(bool(usage.total_tokens) for usage in summary.usage.values()) > 1:
        say(f"Total cost: {spending(Usage.sum(summary.usage.values()))}")
    _print_reviewers(summary.trials)
    notes = dict.fromkeys(f"Note: {note}" for trial in summary.trials for note in trial.notes)
    for line in at_most(list(notes), MAX_CAUSES):
        say(line)


def _print_reviewers(trials: Sequence[TrialResult]) -> None:
    """A reviewer has error bounds for each task. The widest is shown."""
    reviewers = (trial.reviewer for trial in trials if trial.reviewer)
    for title, infos in grouped(reviewers, lambda info: f"Reviewer {info.label}: {info.validation}").items():
        text = f"{title}, on {len(infos)} trial(s)"
        passes = [info.false_pass_bound.upper_95 for info in infos if info.false_pass_bound]
        fails = [info.false_fail_bound.upper_95 for info in infos if info.false_fail_bound]
        if len(passes) == len(fails) == len(infos):
            text += f". At most {percent(max(passes))} false passes and {percent(max(fails))} false fails (95% bounds)"
        elif infos[0].validation == "validated":
            text += ". Its record has no bound on false passes"
        say(text)
    splits = []
    for trial in trials:
        if (vote := trial.majority) and vote.split:
            how = f"{vote.passes} of {len(vote.reviews)} passed it"
            if vote.passes == len(vote.reviews):
                how += ", with different scores"
            splits.append(f"The reviews of {trial.trial_name} were split: {how}")
    for line in at_most(splits, MAX_CAUSES):
        say(line, "yellow")


def span(interval: Interval | None, form: str = ".2f") -> str:
    return f"{interval.value:{form}} ({interval.low:{form}} to {interval.high:{form}})" if interval else "-"


def scope(interval: Interval) -> str:
    return f"over {interval.n} tasks" if interval.over == "tasks" else f"over {interval.n} trials of this one task"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(at_most([f"{name} ({count})" for name, count in counts.items()], 10))
