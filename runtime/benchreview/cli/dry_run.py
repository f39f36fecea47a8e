"""Printing what `--dry-run` found."""

from benchreview.cli.terminal import print_json, say, say_next, spending, table
from benchreview.jobs.forecast import Forecast
from benchreview.store.usage import Usage


def print_forecast(forecast: Forecast, *, as_json: bool) -> None:
    if as_json:
        print_json(forecast)
        return
    total = forecast.estimate
    say(f"Estimate: {spending(total)}. This is a dry run: nothing is started, stored or spent.", "bold")
    say(forecast.basis, "dim")
    for flag, cap, expected in (
        ("--max-cost-usd", forecast.max_cost_usd, total.cost_usd or 0),
        ("--max-tokens", forecast.max_tokens, total.total_tokens),
    ):
        if cap:
            say(f"The estimate is {'above' if expected > cap else 'within'} the cap {flag} {cap}.")
    for task in forecast.tasks:
        if task.refused:
            say(f"{task.name} would be unscored: {task.refused.message}", "yellow")
    say_next("the same command, without --dry-run")

    tasks = [task for task in forecast.tasks if not task.refused]
    has_tests = any(task.tests is not None for task in tasks)
    counts = ["trials", "tests", "reviews"] if has_tests else ["trials", "reviews"]
    say()
    table(["Task", *map(str.capitalize, counts)], ([t.name, *(str(getattr(t, c)) for c in counts)] for t in tasks))
    say()
    table(["Role", "Who", "Runs", "Estimate"], ([r.role, r.name, str(r.runs), _cost(r.usage)] for r in forecast.roles))


def _cost(usage: Usage) -> str:
    return spending(usage) if usage.estimated else "no model"
