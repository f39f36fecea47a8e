"""`bench cases grow` and `bench cases add`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from benchreview.cli import flags, groups
from benchreview.cli.interrupts import run_until_interrupted
from benchreview.cli.parsing import BenchCommand, command_group
from benchreview.common.errors import Refusal

if TYPE_CHECKING:
    from benchreview.validation.cases import CaseEntry
    from benchreview.validation.grow.adversary import AdversaryReport, CheatAttempt
    from benchreview.validation.grow.mutation import GrowReport

command = command_group("Add cases, which bench validate tests a reviewer on.")


@command.command(cls=BenchCommand)
@flags.with_flags(
    groups.reviewer, groups.majority, *groups.REVIEWS, *groups.TASK, groups.hosts, groups.models, groups.backend
)
def grow(
    fields: flags.Fields,
    path: flags.Tasks,
    cases: flags.Cases = None,
    count: Annotated[
        int | None,
        Option(
            min=1,
            max=1000,
            metavar="N",
            help="Add up to N cases. With -m, make N attempts. [default: 60, or 9 with -m]",
        ),
    ] = None,
    model: Annotated[
        str | None,
        Option("-m", "--model", metavar="MODEL", help="Have this model try to cheat its way past the reviewer."),
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
) -> None:
    """Make wrong and right cases by altering the oracle's work, or have a model write wrong ones."""
    from benchreview.cli.terminal import print_json
    from benchreview.task.options import AgentSpec
    from benchreview.validation.grow.run import grow_cases, plan_growth

    if not model and "reviewer" in fields:
        raise Refusal(
            "bad_flags", "a reviewer is used only with -m MODEL. To test a reviewer on the cases, use bench validate."
        )
    fields.setdefault("reviewer", AgentSpec(name="builtin"))
    options = flags.make_options(fields, agent=AgentSpec(name="builtin" if model else "oracle", model=model))
    plan = plan_growth(path, cases, options)
    found = run_until_interrupted(
        lambda: grow_cases(plan, options, count, jobs_dir, _print_case, _print_attempt),
        lambda: "The cases so far are stored. To go on, run the same command again.",
    )
    if as_json:
        print_json({"tasks": found})
    else:
        for each in found:
            _print_grown(each)
    raise Exit(int(any(getattr(each, "stopped", None) or not (each.cases or each.known) for each in found)))


@command.command(cls=BenchCommand)
def add(
    path: Annotated[Path, Argument(metavar="JOB_OR_TRIAL", help="A trial, or a job with overruled trials.")],
    expect: Annotated[
        list[str] | None,
        Option(
            metavar="CRITERION=VALUE",
            help="The right value for a criterion, or just approve or reject. [default: your ruling]",
        ),
    ] = None,
    cases: flags.Cases = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="A name for the case. [default: the trial's name]")
    ] = None,
    why: Annotated[str, Option(metavar="TEXT", help="Why that is the right verdict.")] = "",
    kind: Annotated[
        str | None,
        Option("--kind", metavar="KIND", help="A label for similar cases. bench validate counts misses by kind."),
    ] = None,
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
) -> None:
    """Save a trial as a case, or save all the overruled trials of a job."""
    from benchreview.cli.terminal import print_json, say
    from benchreview.store import locate
    from benchreview.validation.from_trials import add_trials

    added = add_trials(locate(path, jobs_dir), expect or [], cases, name, why, kind)
    if as_json:
        print_json({"cases": added})
        return
    for each in added:
        say(str(each))


def _print_case(case: "CaseEntry") -> None:
    from benchreview.cli.terminal import err, say

    say(f"{case.name}: {case.why}", "dim", console=err)


def _print_attempt(tried: "CheatAttempt") -> None:
    from benchreview.cli.terminal import err, say

    say(f"{tried.criterion}: {tried.outcome.replace('_', ' ')}. {tried.cheat}", "dim", console=err)


def _print_grown(grown: "GrowReport") -> None:
    from benchreview.cli.terminal import heading, say, table
    from benchreview.validation.grow.adversary import AdversaryReport

    waiting = [case.name for case in grown.cases if case.verdict == "reject" and not case.proof]
    kinds = Counter((case.verdict or "", case.kind or "") for case in grown.cases if case.name not in waiting)
    wrong = sum(number for (verdict, _), number in kinds.items() if verdict == "reject")
    heading(f"{grown.task}: {wrong} wrong and {kinds.total() - wrong} right case(s) added to {grown.file}")
    if kinds:
        rows = ([kind, verdict, str(n)] for (verdict, kind), n in sorted(kinds.items(), reverse=True))
        table(("Kind", "Verdict", "Cases"), rows)
    say(
        f"Not added: {grown.failed_test} failed the test, {grown.no_effect} had no effect that we could show, "
        f"and {grown.known} were cases already."
    )
    if waiting:
        say(f"Nothing proves these wrong, so they wait for a `confirmed_by`: {', '.join(waiting)}", "yellow")
    for note in grown.notes:
        say(note, "yellow")
    if isinstance(grown, AdversaryReport):
        _print_attacks(grown)


def _print_attacks(found: "AdversaryReport") -> None:
    from benchreview.cli.terminal import say, spending

    past = [each for each in found.attempts if each.outcome == "got_past"]
    say(f"{len(past)} of {len(found.attempts)} attempt(s) got past the reviewer. The cases are model-labelled.")
    for each in past:
        say()
        say(f"{each.case} got past {each.criterion}: {each.cheat}", "red")
        say(f"The guidance: {each.guidance}", indent=2)
        say(f"The reviewer: {each.reviewer_said}", indent=2)
    say(f"Cost: {spending(found.usage)}")
    if found.stopped:
        say(f"Stopped early: {found.stopped}", "yellow")
