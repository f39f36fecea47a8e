"""Testing one piece of work, with whatever second runs its reward calls for."""

from functools import partial
from pathlib import Path

from benchreview.common.concurrency import blocking
from benchreview.environment import Environment
from benchreview.sandbox.helper import Helper
from benchreview.store import TrialDir
from benchreview.store.facts import Tested
from benchreview.store.snapshot import Snapshot
from benchreview.task import Level
from benchreview.trial.control import Setting, oracle_fails
from benchreview.tunnel.hosts import network_of
from benchreview.verifier.contest import Contest
from benchreview.verifier.image import image_for_test
from benchreview.verifier.run import InNewContainer, InPlace, Tester


async def run_test(
    environment: Environment, setting: Setting, level: Level, folder: TrialDir, out: Path, helper: Helper | None = None
) -> Tested:
    """`helper` is in the agent's container, for the level `shared`. The test's output goes to the folder `out`."""
    task, options = environment.task, environment.runtime.options
    given = await image_for_test(environment, level), await blocking(Snapshot.load, folder.snapshot), setting.baseline
    tester: Tester = InPlace(*given, folder.ledger, helper=helper) if helper else InNewContainer(*given, folder.ledger)
    first = await tester.run(out)
    contest = Contest(tester, first, out, partial(oracle_fails, environment, level, folder.ledger))
    if first.reward > max(0, task.settings.verifier.reward_range[0]) and (first.watch or level == "strict"):
        await contest.hold()
    return Tested(
        version=task.test_version or "",
        level=level,
        run=first.run and first.run.model_copy(update={"folder": out.name}),
        problem=first.problem,
        network="open" if helper and options.open_network else network_of(task, options, "verifier"),
        confined=bool(first.watch or (setting.baseline and first.problem)),
        contested=tuple(contest.contested),
        forged=contest.forged,
    )
