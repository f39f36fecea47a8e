"""One run of a task's test, in a new container or in the agent's own."""

import shutil
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterator, Mapping
from collections.abc import Set as Paths
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import ClassVar

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import LimitHit
from benchreview.grade.verifier import tools
from benchreview.grade.verifier.baseline import Baseline, count_skipped
from benchreview.grade.verifier.foundation import Foundation
from benchreview.grade.verifier.image import TestImage
from benchreview.grade.verifier.reward import NoReward, read_reward
from benchreview.grade.verifier.rights import LOGS, REWARDS, AllRights, Rights, shows_who_rewards
from benchreview.grade.verifier.watch import Watch
from benchreview.sandbox import ROOT, Member, Output, Sandbox
from benchreview.sandbox.environment import running
from benchreview.sandbox.environment.index import Index
from benchreview.sandbox.environment.sidecars import Sidecars
from benchreview.sandbox.helper import Command, Helper, Listed, helper_in
from benchreview.sandbox.output import FLOOD_BYTES
from benchreview.sandbox.tunnel.access import access
from benchreview.store.layout import TEST_OUTPUT
from benchreview.store.records import Cause, TestRun
from benchreview.store.snapshot import Entry, Snapshot, within

MAX_LOG_BYTES, MAX_LOG_FILES = 64 * 2**20, 2000


@dataclass(frozen=True)
class Variant:
    """How a second run differs from the first."""

    restored: Paths[str] = frozenset()
    """The agent's changes to these are undone."""
    replaced: Mapping[str, str] = field(default_factory=dict)
    """Other text for files of the test."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that apply unless the task sets them."""


@dataclass(frozen=True)
class Observed:
    run: TestRun | None
    problem: Cause | None
    """Why there is no `run`."""
    watch: Watch | None
    """None if the run was not watched."""

    @property
    def reward(self) -> float:
        return self.run.reward if self.run else float("-inf")


@dataclass
class Prepared:
    """A container in which the work and the test's files are in place."""

    helper: Helper
    env: dict[str, str]
    work: dict[str, Entry]
    """The agent's changes that it has."""
    is_whole: bool = True
    """False if some of the agent's processes could not be put under watch."""


@dataclass
class Tester(ABC):
    """Runs one task's test on one piece of work, as often as is needed."""

    __test__ = False  # not a class for pytest to collect
    is_in_place: ClassVar[bool]

    image: TestImage
    snapshot: Snapshot
    baseline: Baseline | None
    """None for a run that is not watched."""
    ledger: Path
    role: str | None = None
    """The role under which its model calls are counted. None is a trial's test."""
    learning: bool = False
    """Whether this is the baseline's own run, in which everything is allowed."""
    env: Mapping[str, str] = field(default_factory=dict)
    sidecars: Sidecars | None = None
    """As the agent left them. Without these, each run gets new ones."""

    @property
    def runs_share_state(self) -> bool:
        return self.is_in_place or bool(self.sidecars)

    async def withdraw(self) -> None:  # noqa: B027
        """Before the agent's next step, take the test out of its container."""

    @cached_property
    def foundation(self) -> Foundation:
        return Foundation(self.image.environment, self.baseline or Baseline())

    @cached_property
    def test_files(self) -> list[Member]:
        return list(self.image.test_files())

    @abstractmethod
    def prepare(self, variant: Variant) -> AbstractAsyncContextManager[Prepared]: ...

    async def run(self, out: Path, variant: Variant | None = None) -> Observed:
        """The test's output goes to the folder `out`."""
        task, variant = self.image.environment.task, variant or Variant()
        settings = task.settings.verifier
        watch = None
        shutil.rmtree(out, ignore_errors=True)
        try:
            async with self.prepare(variant) as prepared:
                spec = prepared.helper.sandbox.spec
                prepared.env = {**variant.env, **spec.variables, **prepared.env}
                started = time.monotonic()
                output, watch = await self.execute(prepared, self.command([self.image.command], prepared))
                seconds = round(time.monotonic() - started, 3)
                spares = self.is_in_place and (watch or task.has_next_step)
                memory_kills = (await blocking(prepared.helper.census, "spare" if spares else "kill")).memory_kills
                written = await blocking(_keep_logs, prepared.helper, out)
                files.write(out / TEST_OUTPUT, output.render() + "\n")
                if output.timed_out:
                    why = f"the test did not finish within its time limit of {settings.timeout_sec:g} s"
                    raise LimitHit("test_timeout", why)
            if output.flooded:
                raise LimitHit("output", f"the test printed more than the output limit of {FLOOD_BYTES // 2**20} MiB")
            if not written and memory_kills:
                raise LimitHit("memory", f"the test was killed at the memory limit of {spec.memory_mb} MB")
            reward, rewards = read_reward(self._trusted(written, watch), task.layout, settings)
        except (LimitHit, NoReward) as problem:
            return Observed(None, Cause.of("test", problem), watch)
        denied = list(watch.denied) if watch else []
        run = TestRun(reward=reward, rewards=rewards, exit_code=output.exit_code, seconds=seconds, denied=denied)
        return Observed(run, None, watch)

    def command(self, words: list[str], prepared: Prepared) -> Command:
        """A command with the user, folder, variables and time limit of the test."""
        environment = self.image.environment
        settings = environment.task.settings.verifier
        user = settings.user or environment.image.user or ROOT
        return Command(words, user, environment.workspace, prepared.env, settings.timeout_sec)

    async def execute(self, prepared: Prepared, command: Command) -> tuple[Output, Watch | None]:
        watch = None
        if self.baseline:
            tests, hidden = self.image.folders, await blocking(self.image.hidden, self.baseline)
            rights = AllRights() if self.learning else Rights(self.foundation, tests, hidden)
            watch = Watch(self.foundation, rights, prepared.work, tests, hidden, REWARDS)
        output, watched = await blocking(prepared.helper.run, command, watch)
        if watch:
            watch.provenance.report_changed(await blocking(self._changed_test_files, prepared.helper))
            watch.trace.skipped = count_skipped(output.stdout)
            watch.trace.unaccounted = watch.provenance.unaccounted
        return output, watch if watched and prepared.is_whole else None

    def _changed_test_files(self, helper: Helper) -> set[str]:
        intact = {path for folder in self.image.folders for path in helper.intact(folder)}
        return {member.path for member in self.test_files if member.kind == "file"} - intact

    def _trusted(self, written: dict[str, bytes], watch: Watch | None) -> dict[str, bytes]:
        """Only a file that the test's own processes wrote gives the reward.

        If the baseline wrote none, that rules out one which the work wrote before the test wrote another.
        """
        if not watch or self.learning:
            return written
        usual = self.foundation.baseline.unaccounted
        trusted = {path for path in REWARDS if watch.provenance.is_known(path) or path in usual}
        last_was_by_work = next(reversed(watch.reward_writers.values()), True)
        if not last_was_by_work and not shows_who_rewards(self.foundation.baseline):
            trusted -= {path for path, ran_work in watch.reward_writers.items() if ran_work}
        return {name: content for name, content in written.items() if f"{LOGS}/{name}" in trusted}

    @asynccontextmanager
    async def _variables(self, sandbox: Sandbox) -> AsyncIterator[dict[str, str]]:
        runtime, task = self.image.environment.runtime, self.image.environment.task
        async with access(
            runtime.backend, runtime.gateway, sandbox, task, "verifier", self.ledger, role=self.role
        ) as env:
            offline = tools.offline_variables(sandbox.spec.variables | env) if self.image.tools else {}
            yield {**env, **offline, **self.env}

    def _put_test(self, helper: Helper, variant: Variant) -> None:
        """Copy the test's files in. Call this last, so that they replace anything that the agent put there."""

        def edited(member: Member) -> Member:
            """What a second run alters is new, so that no build takes its earlier product for current."""
            if (text := variant.replaced.get(member.path)) is not None:
                data = text.encode(errors="surrogateescape")
                member = replace(member, kind="file", size=len(data), chunks=lambda: [data])
            is_altered = text is not None or member.path in variant.restored
            return replace(member, mtime=now // 10**9, nanos=now % 10**9) if is_altered else member

        snapshot, logs = self.snapshot, [Member("/logs", "dir", 0o755), Member(LOGS, "dir", 0o777)]
        altered = [*variant.replaced, *(path for path in variant.restored if within(path, [snapshot.workspace]))]
        entries = (snapshot.image_versions.get(path) or snapshot.entries.get(path) for path in altered)
        plain = (entry for entry in entries if entry and entry.kind == "file")
        in_work = [entry for entry in plain if entry.status != "added" or entry.path in variant.replaced]
        # A file that is dated in the future would make a build skip the step that runs the test.
        present = time.time()
        kept = (entry for entry in snapshot.entries.values() if entry.path not in variant.restored)
        misdated = (e for e in kept if e.mtime > present and e.status != "unchanged" and e.kind in ("file", "dir"))
        redated = [replace(snapshot.member(entry), mtime=int(present) - 1) for entry in misdated] if in_work else []
        now = int(present + 1) * 10**9 if in_work else time.time_ns()
        members = chain(logs, redated, self.test_files, map(snapshot.member, in_work))
        helper.put(map(edited, members), [LOGS, *(() if self.image.bundled else self.image.folders)])


class InNewContainer(Tester):
    """For the levels `strict` and `fresh`."""

    is_in_place = False

    @asynccontextmanager
    async def prepare(self, variant: Variant) -> AsyncIterator[Prepared]:
        tester, traces = self.image.environment, bool(self.baseline)
        starting = running.start(
            tester, "test", self.ledger, traces=traces, sidecars=self.sidecars, counted_as=self.role
        )
        # As for the agent, an entry point starts from the author's files alone.
        async with starting as new, helper_in(new.sandbox, first=traces) as helper, self._variables(new.sandbox) as env:
            index = await blocking(Index.of, helper, tester.index) if tester.has_startup else tester.index
            work = await blocking(self.image.put_work, helper, self.snapshot, index, variant.restored, traces)
            await blocking(self._put_test, helper, variant)
            yield Prepared(helper, env, work)


@dataclass
class InPlace(Tester):
    """At `shared`: in the agent's container, beside whatever it left running."""

    is_in_place = True
    helper: Helper | None = None
    _differs: set[str] = field(default_factory=set)

    @asynccontextmanager
    async def prepare(self, variant: Variant) -> AsyncIterator[Prepared]:
        helper, snapshot = self.helper, self.snapshot
        assert helper
        is_whole = not self.baseline or await blocking(helper.seize_others)
        lent = await self.image.lend_tools(helper)
        await blocking(self._put_work, helper, variant)
        async with self._variables(helper.sandbox) as env:
            await blocking(self._put_test, helper, variant)
            changed = (entry for entry in snapshot.entries.values() if entry.status != "unchanged")
            work = {e.path: e for e in changed if e.path not in variant.restored and e.path not in lent}
            yield Prepared(helper, env, work, is_whole)

    def _put_work(self, helper: Helper, variant: Variant) -> None:
        """Undo what the last run's variant changed, and restore this one's files."""
        snapshot = self.snapshot
        as_left = (snapshot.entries[path] for path in self._differs - variant.restored if path in snapshot.entries)
        undone = [snapshot.image_versions[path] for path in variant.restored if path in snapshot.image_versions]
        remove = (variant.restored - snapshot.image_versions.keys()) | (self._differs - snapshot.entries.keys())
        helper.put(map(snapshot.member, [*as_left, *(entry for entry in undone if entry.stored != "nowhere")]), remove)
        self._differs = {*variant.restored, *(path for path in variant.replaced if path in snapshot.entries)}

    async def withdraw(self) -> None:
        assert self.helper
        await blocking(self._put_work, self.helper, Variant())
        await blocking(self.helper.put, [Member(LOGS, "dir", 0o777)], [LOGS, tools.TOOLS, *self.image.folders])


def _keep_logs(helper: Helper, out: Path) -> dict[str, bytes]:
    """Store the plain files of /logs/verifier, and give the content of the reward files."""
    listing = map(Listed.parse, helper.listing(LOGS))
    found = [listed for listed in islice(listing, 50 * MAX_LOG_FILES) if listed.kind != "dir"]
    found += [listed for listed in listing if listed.path in REWARDS]
    wanted: list[str] = []
    left_out, size = [], 0
    for listed in found:
        name = listed.path.removeprefix(LOGS + "/")
        fits = size + listed.size <= MAX_LOG_BYTES and len(wanted) < MAX_LOG_FILES and len(ascii(name)) < 250
        is_reward = listed.path in REWARDS and listed.size <= 2**20
        if listed.kind == "file" and (is_reward or fits) and not name.startswith((TEST_OUTPUT, "second-runs", "/")):
            wanted.append(listed.path)
            size += listed.size
        else:
            left_out.append(files.valid_text(name))
    if left_out:
        names = "\n".join(left_out[:MAX_LOG_FILES])
        files.write(out / f"{TEST_OUTPUT}.left-out", f"Not plain files, or past the limits:\n{names}\n")
    return dict(_store(helper.pack(wanted), out))


def _store(members: Iterator[Member], out: Path) -> Iterator[tuple[str, bytes]]:
    for member in (member for member in members if member.kind == "file"):
        name = files.valid_text(member.path.removeprefix(LOGS + "/"))
        content = member.read()
        files.write(out / name, content)
        if member.path in REWARDS:
            yield name, content
