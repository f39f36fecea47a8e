"""The judges against people, for the terminal."""

from collections.abc import Iterator

from benchreview.analysis.agreement import Agreement
from benchreview.analysis.agreement.tables import Table, figure, tables
from benchreview.cli.terminal import heading, say, say_next, table

MAX_ROWS = 50


def print_agreement(report: Agreement) -> None:
    if report.per_attempt.n:
        _headlines(report)
    for note in report.notes:
        say(note, "yellow")
    say_next("bench view  # score trials there, or sign off the ranking")
    for title, headers, rows in (*tables(report), *_corrected(report)):
        heading(f"{title}: the first {MAX_ROWS} of {len(rows)} (--json has all)" if len(rows) > MAX_ROWS else title)
        table(headers, rows[:MAX_ROWS])


def _headlines(report: Agreement) -> None:
    criteria, attempts, models = report.criteria, report.per_attempt, report.per_model
    say(f"People and judges both scored {criteria.n:,} criteria of {attempts.n:,} trial(s), in points of 100.", "bold")
    say(
        f"Per model:      mean gap {figure(models.mean_abs_diff_pp)}, largest {figure(models.max_abs_diff_pp)}, "
        f"Spearman {figure(models.spearman, '.2f')}; {len(models.moved)} of {models.n} move in rank"
    )
    say(
        f"Per trial:      mean gap {figure(attempts.mean_abs_diff_pp)}, "
        f"median {figure(attempts.median_abs_diff_pp)}; "
        f"{attempts.share_within_10:.0%} within 10 points, {attempts.share_beyond_30:.0%} beyond 30"
    )
    say(
        f"Judges' offset: {attempts.judge_minus_human_pp:+.1f}; harsher on {attempts.share_judge_harsher:.0%} of "
        f"trials, kinder on {attempts.share_judge_kinder:.0%}"
    )
    say(f"Per criterion:  exact agreement {criteria.exact_agreement:.1%}, kappa {figure(criteria.kappa, '.2f')}")


def _corrected(report: Agreement) -> Iterator[Table]:
    rows = []
    for row in report.corrected:
        cells = ["-", "too few labels"]
        if estimate := row.estimate:
            cells = [f"{100 * estimate.value:.1f}", f"{100 * estimate.low:.1f} to {100 * estimate.high:.1f}"]
        rows.append([row.model, str(row.trials), str(row.labels), f"{100 * row.judges:.1f}", *cells])
    if any(row.labels for row in report.corrected):
        headers = ["Model", "Trials", "Labels", "Judges", "Corrected", "95% interval"]
        yield Table("What a person would have given, from the random sample", headers, rows)
