"""Control runs of the oracle and of `nop`. They show what the test does, and whose fault a failure is."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import LimitHit
from benchreview.grade.plan import TestPlan, what_snapshots_lack
from benchreview.grade.steps import at_last_step
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.verifier.image import image_for_test, is_sealed, want_tools
from benchreview.grade.verifier.run import Observed, Variant
from benchreview.grade.verifier.suspects import content_of
from benchreview.grade.verifier.tools import REPORT_MISSES, missing_tool
from benchreview.sandbox.environment import Environment
from benchreview.store import TrialDir
from benchreview.store.records import Cause
from benchreview.store.snapshot import Snapshot
from benchreview.task import Level
from benchreview.work.base import Work
from benchreview.work.sources import NOP, ORACLE, ByAgent


@dataclass
class Controls:
    environment: Environment
    earlier: tuple[TestPlan, ...]
    folder: TrialDir
    """Where the latest control run stored its files."""
    _work: Snapshot | None = None
    """The snapshot of the oracle's latest run."""

    @staticmethod
    @contextmanager
    def of(environment: Environment, earlier: tuple[TestPlan, ...], ledger: Path | None) -> Iterator["Controls"]:
        """Model calls that the oracle or the test make go into `ledger`."""
        with files.scratch_folder() as scratch:
            yield Controls(environment, earlier, TrialDir(scratch / "control", ledger))

    def forget_work(self) -> None:
        self._work = None

    async def oracle(self, level: Level, *, watched: bool, replaced: Mapping[str, str] | None = None) -> Observed:
        """Test the oracle's work. Its last snapshot is reused, unless the test needs the oracle's containers."""
        return await self._with_tools(level, watched, Variant(replaced=replaced or {}), by_oracle=True)

    async def nop(self, level: Level, *, watched: bool) -> Observed:
        return await self._with_tools(level, watched, Variant(), by_oracle=False)

    def baseline(self, observed: Observed, *, by_oracle: bool) -> Baseline | None:
        if not observed.watch:
            return None
        baseline = Baseline(**dict(observed.watch.trace), by_oracle=by_oracle)
        if by_oracle and (work := self._work):
            changes, foundation = work.changes(), observed.watch.foundation
            used = [entry for entry in changes if entry.path in baseline.read or entry.status != "added"]
            baseline.changed = {entry.path: content_of(entry) for entry in used}
            baseline.added = {entry.path for entry in used if entry.status == "added"}
            stood_on = (work.entries.get(path) for path in baseline.changed if foundation.by_convention(path))
            texts = {entry.path: work.text(entry, 2**18) for entry in stood_on if entry}
            baseline.versions = {path: text for path, text in texts.items() if text and "\ufffd" not in text}
        return baseline

    async def _with_tools(self, level: Level, watched: bool, variant: Variant, *, by_oracle: bool) -> Observed:
        """If the test fails for lack of a tool, install its tools and run it again."""
        environment = self.environment
        plan = TestPlan(environment, level, self.earlier, Baseline() if watched else None)
        may_lack_tools = not (await image_for_test(environment, level)).tools and is_sealed(environment, level)
        observed = await self._test(plan, variant, by_oracle)
        if observed.reward != 1 and may_lack_tools and missing_tool(self.folder.verifier):
            want_tools(environment)
            return await self._test(plan, variant, by_oracle)
        return observed

    async def _test(self, plan: TestPlan, variant: Variant, by_oracle: bool) -> Observed:
        async def test(work: Work) -> Observed:
            if by_oracle:
                self._work = work.snapshot
            tester = await plan.tester(work, self.folder.ledger, "control", REPORT_MISSES)
            return await replace(tester, learning=True).run(self.folder.verifier, variant)

        snapshot = self._work if by_oracle else await self._no_work()
        if snapshot and not what_snapshots_lack(plan.task, plan.level):
            return await test(Work(snapshot))
        try:
            source = ByAgent(ORACLE if by_oracle else NOP, counted_as="control")
            return await at_last_step(plan, source, self.folder, test)
        except LimitHit as limit:
            return Observed(None, Cause.of("agent", limit), None)

    async def _no_work(self) -> Snapshot:
        base = await self.environment.base()
        with self.environment.writer(self.folder.snapshot.with_name("no-work"), base) as writer:
            return await blocking(writer.finish)


async def attribute(plan: TestPlan, problem: Cause, ledger: Path) -> Literal["work", "task", "unknown"]:
    """Run a control now, to find whose fault it is that a test hit a limit or left no reward.

    The machine's load may cause a limit, so each trial that hits one gets a control of its own.
    """
    task, level = plan.task, plan.level or "strict"
    hit_a_limit = problem.code not in ("no_reward", "bad_reward")

    async def control() -> Literal["work", "task", "unknown"]:
        with Controls.of(plan.environment, plan.earlier, ledger) as controls:
            if task.oracle_dir:
                return "work" if (await controls.oracle(level, watched=bool(plan.baseline))).reward == 1 else "task"
            return "work" if (await controls.nop(level, watched=False)).run else "unknown"

    if not hit_a_limit:
        return await plan.environment.runtime.once(task, ("control", level), control)
    return await control() if task.oracle_dir else "unknown"


async def oracle_reward(plan: TestPlan, ledger: Path, replaced: Mapping[str, str]) -> float:
    """What the oracle's work earns when these files of the test are replaced."""
    level = plan.level or "strict"

    async def control() -> float:
        with Controls.of(plan.environment, plan.earlier, ledger) as controls:
            return (await controls.oracle(level, watched=False, replaced=replaced)).reward

    return await plan.environment.runtime.once(plan.task, (level, *sorted(replaced.items())), control)
