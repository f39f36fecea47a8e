"""Printing what `--dry-run` found."""

from benchreview.cli.terminal import say, spending, table
from benchreview.jobs.forecast import Forecast


def print_forecast(forecast: Forecast, *, as_json: bool) -> None:
    if as_json:
        print(forecast.model_dump_json(indent=2))
        return
    say("Dry run: nothing is started, stored or spent.", "bold")
    say()
    columns = ["trials", *(["tests"] if any(task.tests is not None for task in forecast.tasks) else []), "reviews"]
    table(
        ["Task", *map(str.capitalize, columns)],
        ([task.name, *(str(getattr(task, name)) for name in columns)] for task in forecast.tasks if not task.refused),
    )
    for task in forecast.tasks:
        if task.refused:
            say(f"{task.name} would be unscored: {task.refused.message}", "yellow")
    say()
    table(
        ["Role", "Who", "Runs", "Estimate"],
        (
            [row.role, row.name, str(row.runs), spending(row.usage) if row.usage.estimated else "no model"]
            for row in forecast.roles
        ),
    )
    say()
    total = forecast.estimate
    say(f"Estimate: {spending(total)}", "bold")
    say(forecast.basis, "dim")
    for flag, cap, expected in (
        ("--max-cost-usd", forecast.max_cost_usd, total.cost_usd or 0),
        ("--max-tokens", forecast.max_tokens, total.total_tokens),
    ):
        if cap:
            say(f"The estimate is {'above' if expected > cap else 'within'} the cap {flag} {cap}.")
