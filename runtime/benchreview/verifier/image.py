"""The image in which a task's test runs, and how the agent's work is put into it."""

import logging
import posixpath
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from benchreview.common import files
from benchreview.common.tar import file_chunks
from benchreview.environment import Environment
from benchreview.environment.changes import lineage, matching, outermost
from benchreview.environment.images import stage_image, workspace_of
from benchreview.sandbox import ROOT, Member, Sandbox, folder_members
from benchreview.store.records import SetAside
from benchreview.store.snapshot import Entry, Snapshot, within
from benchreview.task import Level
from benchreview.tunnel.hosts import network_of
from benchreview.verifier import tools
from benchreview.verifier.tools import Tools

log = logging.getLogger(__name__)

MAX_REPORTED = 50


@dataclass(frozen=True)
class TestImage:
    environment: Environment
    """The test's: on the task's image, on the test's own, or on either with the test's tools."""
    bundled: bool = False
    """Whether the image holds the test's files."""
    tools: Tools | None = None
    restored: Snapshot | None = None
    """The untouched version of `tools.altered`."""

    @property
    def tool_folders(self) -> list[str]:
        """They stay as the test's image has them, even among a snapshot's roots."""
        return self.tools.own if self.tools else []

    @property
    def command(self) -> str:
        return "/tests/test.sh" if self.bundled else f"{self.environment.task.test_mounts[0]}/test.sh"

    def test_files(self) -> Iterator[Member]:
        task = self.environment.task
        if task.test_dir and task.test_dir.is_dir() and not self.bundled:
            for mount in task.test_mounts:
                yield from folder_members(task.test_dir, mount)

    def admit(self, snapshot: Snapshot, level: Level) -> tuple[Snapshot, list[SetAside]]:
        """The part of a snapshot that the test gets. At `strict`, none of it lands among the test's tools."""
        snapshot, own = _artifacts_only(self.environment, snapshot), self.tool_folders
        if level != "strict" or not own:
            return snapshot, []
        above = {folder for path in own for folder in lineage(path)}

        def intrudes(entry: Entry) -> bool:
            return within(entry.path, own) or (entry.path in above and entry.kind != "dir")

        aside = [files.valid_text(entry.path) for entry in snapshot.changes() if intrudes(entry)][:MAX_REPORTED]
        entries = {path: entry for path, entry in snapshot.entries.items() if not intrudes(entry)}
        originals = {path: entry for path, entry in snapshot.originals.items() if not intrudes(entry)}
        reports = [SetAside(path=path, reason="where the test keeps its tools") for path in aside]
        return replace(snapshot, entries=entries, originals=originals), reports

    def clearing(self, roots: Sequence[str]) -> str:
        """Shell that makes room for a snapshot. The workspace's folder stays for a service that has it open."""
        own = self.tool_folders
        stay = {folder for path in own for folder in lineage(path)}
        stay |= set(lineage(self.environment.workspace)) if self.environment.has_services else set()
        roots = [root for root in roots if not within(root, own)]
        script = emptying([*(root for root in roots if root not in stay), *(self.tools.litter if self.tools else ())])
        if searched := stay.intersection(roots):
            spared = f"{matching(own)} -prune -o " if own else ""
            script += f"find {shlex.join(searched)} {spared}{matching(stay)} -o -prune -exec rm -rf {{}} + || true\n"
        return script + ("rm -rf /logs/agent/* /logs/artifacts/*\n" if self.tools else "")

    def restoring(self, roots: Sequence[str]) -> Iterator[Member]:
        if self.restored:
            yield from self.restored.members(e for e in self.restored.entries.values() if not within(e.path, roots))

    async def lend_tools(self, sandbox: Sandbox) -> None:
        """Copy the test's tools into the container of an agent that has finished."""
        if self.tools:
            environment = self.environment
            pack = partial(tools.archive, environment, self.tools)
            path = await environment.runtime.once(environment.task, "archive", pack)
            size, place = path.stat().st_size, "/.bench/tools.tar"
            await sandbox.upload([Member(place, size=size, chunks=partial(file_chunks, path, 0, size))])
            await sandbox.exec(f"rm -rf {tools.TOOLS}; tar -xpf {place}; rm {place}", user=ROOT)


def emptying(roots: Sequence[str]) -> str:
    """Shell that clears the image's version of a snapshot's roots, or deleted files would come back."""
    return f"rm -rf {shlex.join(root for root in roots if root != '/logs')} 2>/dev/null || true\n"


def _artifacts_only(environment: Environment, snapshot: Snapshot) -> Snapshot:
    task = environment.task
    if not task.tests_artifacts_only:
        return snapshot
    declared: dict[str, list[str]] = {path: [] for path in ("/logs/artifacts", *environment.runtime.options.artifacts)}
    declared |= {artifact.source: artifact.exclude for artifact in task.settings.artifacts}
    excluded = {posixpath.normpath(posixpath.join(snapshot.workspace, path)): declared[path] for path in declared}

    def wanted(path: str) -> bool:
        return any(
            within(path, [root])
            and not any(
                fnmatchcase(f"/{path[len(root) :]}/", f"*/{glob.removeprefix('./').strip('/')}/*") for glob in globs
            )
            for root, globs in excluded.items()
        )

    entries = {path: entry for path, entry in snapshot.entries.items() if wanted(path)}
    originals = {path: entry for path, entry in snapshot.originals.items() if wanted(path)}
    return replace(snapshot, roots=outermost(excluded), entries=entries, originals=originals)


def is_sealed(environment: Environment, level: Level) -> bool:
    options = environment.runtime.options
    in_open_container = level == "shared" and options.open_network
    return network_of(environment.task, options, "verifier") == "none" and not in_open_container


def _builds(environment: Environment) -> Path:
    """Is there once a test is known to need tools, and counts the builds that did not bring them."""
    return environment.cache("builds", environment.task.digest) / "builds"


def want_tools(environment: Environment, *, anew: bool = False) -> None:
    """Have the test's tools installed ahead. With `anew`, the next command builds again: the network may be back."""
    record = _builds(environment)
    files.write(record, str(int(record.read_text()) + anew if record.exists() else 0))


async def image_for_test(environment: Environment, level: Level) -> TestImage:
    runtime, task = environment.runtime, environment.task
    plain = await runtime.once(task, "test_image", lambda: _plain(environment))
    if not is_sealed(environment, level) or not (task.test_installs or _builds(environment).exists()):
        return plain
    return await runtime.once(task, "tools", lambda: _with_tools(environment, plain))


async def _plain(environment: Environment) -> TestImage:
    runtime, task = environment.runtime, environment.task
    if not task.test_stage:
        own = task.settings.verifier.sandbox
        return TestImage(replace(environment, stage=replace(environment.stage, settings=own)) if own else environment)
    image = await stage_image(runtime.backend, task.test_stage)
    user = task.settings.verifier.user or image.user or ROOT
    separate = Environment(runtime, task, task.test_stage, image, workspace_of(task.test_stage, image), user)
    await separate.survey()
    return TestImage(separate, bundled=separate.facts.holds_test)


async def _with_tools(environment: Environment, plain: TestImage) -> TestImage:
    want_tools(environment)
    base, attempt = plain.environment, int(_builds(environment).read_text())
    if not (told := _builds(environment).with_name(f"told-{attempt}")).exists():
        log.info("%s: preparing the tools that the test installs, so that it can run sealed", base.task.name)
        told.touch()
    prepared = replace(base, image=await tools.build(base, plain.test_files(), plain.command, attempt))
    await prepared.survey()
    found = await tools.sort_out(base, prepared)
    return TestImage(prepared, plain.bundled, found, await base.originals(found.altered) if found.altered else None)
