"""The image in which a task's test runs, and how the agent's work is put into it."""

import logging
import posixpath
from collections.abc import Iterator
from collections.abc import Set as Paths
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, partial
from itertools import chain, product
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.grade.verifier import tools
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.verifier.conventions import is_program_file
from benchreview.grade.verifier.tools import Tools
from benchreview.sandbox import ROOT, Member, folder_members
from benchreview.sandbox.environment import Environment
from benchreview.sandbox.environment.images import stage_image, workspace_of
from benchreview.sandbox.environment.index import Index, lineage, outermost
from benchreview.sandbox.environment.placing import placement
from benchreview.sandbox.helper import Helper, Listed
from benchreview.sandbox.tunnel.hosts import network_of
from benchreview.store.snapshot import Entry, Snapshot, within
from benchreview.task import Level

log = logging.getLogger(__name__)


def _is_root(user: str | None) -> bool:
    return (user or ROOT).partition(":")[0] in ("0", "root")


@dataclass
class TestImage:
    __test__ = False  # not a class for pytest to collect

    environment: Environment
    """Where the test runs: the task's image, the test's own or a service's, perhaps with the test's tools added."""
    bundled: bool = False
    """Whether the image holds the test's files."""
    tools: Tools | None = None
    restored: Snapshot | None = None
    """The untouched version of `tools.altered`."""

    @property
    def folders(self) -> tuple[str, ...]:
        """Where the test's files are."""
        return ("/tests",) if self.bundled else self.environment.task.test_mounts

    @property
    def command(self) -> str:
        return f"{self.folders[0]}/test.sh"

    def test_files(self) -> Iterator[Member]:
        """A private file stays private, unless test.sh is private too, which suggests only a strict umask."""
        task = self.environment.task
        if task.test_dir and (task.test_dir / "test.sh").is_file() and not self.bundled:
            as_root = _is_root(task.settings.verifier.user or self.environment.image.user)
            private = as_root and bool((task.test_dir / "test.sh").stat().st_mode & 0o044)
            for mount, folder in product(task.test_mounts, task.test_dirs):
                yield from folder_members(folder, mount, private=private)

    def hidden(self, baseline: Baseline) -> set[str]:
        """What the test's image holds that the agent could not read in its own."""
        if self.environment.task.test_stage:
            return {path for path in baseline.foundation if not (is_program_file(path) or within(path, self.folders))}
        return self._private

    @cached_property
    def _private(self) -> set[str]:
        if _is_root(self.environment.agent_user):
            return set()
        roots = (listed for listed in map(Listed.parse, self.environment.index.lines) if listed.uid == listed.gid == 0)
        closed = (listed.path for listed in roots if not listed.mode & (0o001 if listed.kind == "dir" else 0o004))
        return set(outermost(closed))

    def put_work(
        self, helper: Helper, snapshot: Snapshot, index: Index, restored: Paths[str], strict: bool
    ) -> dict[str, Entry]:
        """Copy the work into a new container, whose files `index` lists. Returns the agent's changes that it now has.

        The test's tools win over the agent's files, as if the test had just installed them.
        """
        snapshot, own = _artifacts_only(self.environment, snapshot), self.tools or Tools()
        deleted_above = (folder for path in restored for folder in lineage(path) if folder not in snapshot.entries)
        kept = {*own.installed, *restored, *deleted_above}
        placed = placement(snapshot, index.under(snapshot.roots), kept.__contains__)
        leftovers = [path for path in own.leftovers if not within(path, snapshot.roots)]
        earlier = self.restored.members() if self.restored else ()
        untouched = (m for m in earlier if not within(m.path, snapshot.roots) and m.path not in snapshot.image_versions)
        sent = (_stale_bytecode(member, snapshot) if strict else member for member in snapshot.members(placed.send))
        helper.put(chain(untouched, sent), [*leftovers, *placed.remove])
        changes = (entry for entry in placed.send if entry.status != "unchanged")
        return {entry.path: entry for entry in changes if "/__pycache__/" not in entry.path}

    async def lend_tools(self, helper: Helper) -> Paths[str]:
        """Copy the test's tools into the container of an agent that has finished. Gives their paths."""
        if not self.tools:
            return frozenset()
        environment = self.environment
        copy = await environment.runtime.once(environment.task, "lent", partial(tools.copy, environment, self.tools))
        await blocking(helper.put, copy.members(), [tools.TOOLS])
        return copy.entries.keys()


def _stale_bytecode(member: Member, snapshot: Snapshot) -> Member:
    """Empty the agent's bytecode, so that Python compiles the source that a reviewer reads."""
    is_bytecode = member.path.endswith(".pyc") and "/__pycache__/" in member.path and member.kind != "dir"
    if is_bytecode and snapshot.entries[member.path].status != "unchanged":
        return replace(member, kind="file", size=0, mode=0o644)
    return member


def _artifacts_only(environment: Environment, snapshot: Snapshot) -> Snapshot:
    task = environment.task
    if not task.tests_artifacts_only:
        return snapshot
    declared: dict[str, list[str]] = {path: [] for path in ("/logs/artifacts", *environment.runtime.options.artifacts)}
    declared |= {artifact.source: artifact.exclude for artifact in task.settings.artifacts}
    excluded = {posixpath.normpath(posixpath.join(snapshot.workspace, path)): declared[path] for path in declared}

    def wanted(path: str) -> bool:
        for root, globs in excluded.items():
            patterns = (f"*/{glob.removeprefix('./').strip('/')}/*" for glob in globs)
            if within(path, [root]) and not any(fnmatchcase(f"/{path[len(root) :]}/", each) for each in patterns):
                return True
        return False

    entries = {path: entry for path, entry in snapshot.entries.items() if wanted(path)}
    image_versions = {path: entry for path, entry in snapshot.image_versions.items() if wanted(path)}
    return replace(snapshot, roots=outermost(excluded), entries=entries, image_versions=image_versions)


def is_sealed(environment: Environment, level: Level) -> bool:
    options = environment.runtime.options
    in_open_container = level == "shared" and options.open_network
    return network_of(environment.task, options, "verifier") == "none" and not in_open_container


def _builds(environment: Environment) -> Path:
    """This file exists once a test is known to need tools. It counts the builds that failed to install them."""
    return environment.cache("builds", environment.task.digest) / "builds"


def want_tools(environment: Environment, *, anew: bool = False) -> None:
    """Note that the test needs an image with its tools. With `anew`, the next command builds that image again."""
    record = _builds(environment)
    files.write(record, str(int(record.read_text()) + anew if record.exists() else 0))


async def image_for_test(environment: Environment, level: Level) -> TestImage:
    """For a task with steps, that of the last step's test."""
    environment = environment.steps[-1]
    runtime, task = environment.runtime, environment.task
    plain = await runtime.once(task, "test_image", lambda: _plain(environment))
    if not is_sealed(environment, level) or not (task.test_installs or _builds(environment).exists()):
        return plain
    return await runtime.once(task, "tools", lambda: _with_tools(environment, plain))


async def _plain(environment: Environment) -> TestImage:
    runtime, task = environment.runtime, environment.task
    if stage := next((it for it in task.stage.sidecars if it.name == task.settings.verifier.service), None):
        image = await stage_image(runtime.backend, stage)
        service = Environment(runtime, task, stage, image, workspace_of(stage, image), ROOT)
        await service.survey()
        return TestImage(service)
    if not task.test_stage:
        own = task.settings.verifier.sandbox
        return TestImage(replace(environment, stage=replace(environment.stage, settings=own)) if own else environment)
    image = await stage_image(runtime.backend, task.test_stage)
    user = task.settings.verifier.user or image.user or ROOT
    workspace = workspace_of(task.test_stage, image)
    separate = Environment(runtime, task, task.test_stage, image, workspace, user, earlier=environment.earlier)
    await separate.survey()
    return TestImage(separate, bundled=separate.facts.holds_test)


async def _with_tools(environment: Environment, plain: TestImage) -> TestImage:
    want_tools(environment)
    base, attempt = plain.environment, int(_builds(environment).read_text())
    if not (told := _builds(environment).with_name(f"told-{attempt}")).exists():
        log.info("%s: preparing the tools that the test installs, so that it can run sealed", base.task.name)
        told.touch()
    prepared = replace(base, image=await tools.build(base, plain.test_files(), plain.command, attempt))
    await prepared.survey(base.roots)
    found = await blocking(tools.find_tools, base, prepared)
    restored = await base.copy_of(found.altered, found.altered) if found.altered else None
    return TestImage(prepared, plain.bundled, found, restored)
