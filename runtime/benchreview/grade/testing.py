"""Testing one step's work. Our reward differs from the plain test's only for a reason that the result names.

The plain test is the author's, run unwatched in the agent's own container. It is needed only if the guarded test paid
less than all, and something was denied, left running or left out.
"""

import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchreview.common.concurrency import blocking
from benchreview.common.files import valid_text
from benchreview.grade.control import oracle_reward
from benchreview.grade.plan import TestPlan
from benchreview.grade.verifier.confirm import MAX_CONTESTED, Confirmation, wrote_the_reward
from benchreview.grade.verifier.foundation import REASONS
from benchreview.grade.verifier.run import Observed, Tester
from benchreview.grade.verifier.suspects import Suspects
from benchreview.sandbox.tunnel.hosts import network_of
from benchreview.store.facts import GUARDS, Tested
from benchreview.store.records import Cause, Contested
from benchreview.task.settings import PathLists
from benchreview.work.base import Work

MAX_RAN = 200


async def run_test(plan: TestPlan, work: Work, out: Path, ledger: Path, lists: PathLists) -> Tested:
    """The output goes to the folder `out`."""
    if work.containers and work.containers.sidecars:
        work.containers.sidecars.note(f"the test of {plan.task.name} begins")
    tester = await plan.tester(work, ledger)
    test = _Test(plan, work, out, ledger, lists, tester, await tester.run(out))
    tested = await test.settle()
    if plan.task.has_next_step:
        await test.tester.withdraw()
    return tested


@dataclass
class _Test:
    plan: TestPlan
    work: Work
    out: Path
    ledger: Path
    lists: PathLists
    tester: Tester
    seen: Observed
    """The run that counts so far, which `tester` made."""

    async def settle(self) -> Tested:
        if self._may_gain and self.plan.may_look_beside(self.work) and self.plan.expects_processes:
            await self._test_beside_the_processes()
        if forged := wrote_the_reward(self.seen.watch):
            return self._result([], forged)
        if self._may_gain and (doubts := await self._test_plainly()):
            return self._result(doubts)
        if not self._pays(self.seen):
            return self._result([])

        tester = self.tester
        if self.plan.task.has_next_step:  # the next step must find the containers as one run of the test leaves them
            stored = replace(self.work, containers=None)
            tester = await replace(self.plan, level="strict").tester(stored, self.ledger, anew=True)
        on_the_oracle = partial(oracle_reward, self.plan, self.ledger)
        confirmation = Confirmation(tester, self.seen, self._suspects, self.out, on_the_oracle)
        await confirmation.make()
        unaccounted = self.seen.watch.unaccounted if self.seen.watch else ()
        changed = sorted(unaccounted)[:MAX_CONTESTED]
        doubts = [Contested(path=path, reason="it changed behind the test's back") for path in changed]
        was_lowered = self.tester.is_in_place and self.plan.level != "shared"
        if was_lowered and self.plan.baseline and not self.seen.watch:
            doubts.append(Contested(path="(processes)", reason="the agent left some that could not be watched"))
        return self._result([*doubts, *confirmation.contested], confirmation.forged)

    @property
    def _may_gain(self) -> bool:
        return self.seen.reward < 1 and not wrote_the_reward(self.seen.watch)

    @property
    def _suspects(self) -> Suspects:
        return Suspects(self.tester.snapshot, self.tester.foundation, self.lists, self.seen.watch)

    def _pays(self, run: Observed) -> bool:
        return run.reward > max(0, self.plan.task.settings.verifier.reward_range[0])

    async def _in_place(self) -> Tester:
        assert self.work.containers
        await blocking(self.work.containers.helper.census, "resume")
        return await replace(self.plan, level="shared").tester(self.work, self.ledger)

    async def _test_beside_the_processes(self) -> None:
        """If a server that the agent left running was all that was missing, a watched run beside it settles it."""
        tester = await self._in_place()
        beside = await tester.run(self.out / "second-runs/beside")
        if beside.reward >= self.seen.reward:
            self._count_instead("beside", "apart", tester, beside)

    async def _test_plainly(self) -> list[Contested]:
        """Gives the doubts, if the plain test pays more. Its run then counts, once somebody has ruled on them."""
        guarded, suspects = self.seen, self._suspects
        denied = guarded.watch.denied if guarded.watch else {}
        doubts = {path: f"the test pays more if the work is allowed to {what}" for what, path in denied.items()}
        tester = self.tester
        if not tester.is_in_place and self.plan.may_look_beside(self.work) and not self.plan.expects_processes:
            left = [item.path for item in self.work.snapshot.left_out] or ["(processes)"]
            doubts |= dict.fromkeys(left, "the test pays more in the agent's own container, where this is left")
            tester = await self._in_place()
        if not doubts or (tester.is_in_place and self.plan.task.has_next_step):  # it would expose the test's files
            return []

        tester = replace(tester, baseline=None)
        plain = await tester.run(self.out / "second-runs/plain")
        if plain.reward <= guarded.reward or not plain.run or not self._pays(plain):
            return []
        run = plain.run.model_copy(update={"denied": list(denied)})
        self._count_instead("plain", "guarded", tester, replace(plain, run=run))
        doubts |= {path: REASONS[kind] for path, kind in suspects.found.items()}
        is_alone = len(doubts) == 1
        first = list(doubts.items())[:MAX_CONTESTED]
        return [Contested(path=valid_text(path), reason=reason, alone=is_alone) for path, reason in first]

    def _count_instead(self, name: str, earlier: str, tester: Tester, seen: Observed) -> None:
        """Make the second run `name` the one that counts, and keep the output so far as the second run `earlier`."""
        runs = self.out / "second-runs"
        (runs / earlier).mkdir()
        for path in (path for path in list(self.out.iterdir()) if path != runs):
            shutil.move(path, runs / earlier)
        for path in list(runs.glob(f"{name}/*")):
            shutil.move(path, self.out)
        shutil.rmtree(runs / name, ignore_errors=True)
        self.tester, self.seen = tester, seen

    def _result(self, contested: list[Contested], forged: Cause | None = None) -> Tested:
        task, options, seen = self.plan.task, self.plan.environment.runtime.options, self.seen
        is_open = self.tester.is_in_place and options.open_network
        return Tested(
            version=task.test_version or "",
            level="shared" if self.tester.is_in_place else self.plan.level,
            run=seen.run and seen.run.model_copy(update={"folder": self.out.name}),
            problem=seen.problem,
            network="open" if is_open else network_of(task, options, "verifier"),
            confined=bool(seen.watch or (self.plan.baseline and seen.problem)),
            contested=tuple(contested),
            forged=forged,
            ran=tuple(map(valid_text, seen.watch.ran))[:MAX_RAN] if seen.watch else (),
            workspace=self.work.snapshot.workspace,
            guards=GUARDS,
        )
