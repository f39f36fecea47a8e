"""A task made ready to run: its image, what that image holds, and sandboxes opened from it."""

import posixpath
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import anyio
from filelock import AsyncFileLock

from benchreview.common import files
from benchreview.common.concurrency import Once, blocking
from benchreview.common.errors import Refusal
from benchreview.environment import services
from benchreview.environment.changes import capture, outermost
from benchreview.environment.images import task_image, workspace_of
from benchreview.environment.outputs import Outputs
from benchreview.environment.probe import ImageFacts, probe
from benchreview.gateway import Gateway
from benchreview.sandbox import ROOT, Backend, Image, Mount, Sandbox, Spec, connect
from benchreview.sandbox.base import shell_source
from benchreview.store.snapshot import Snapshot, within
from benchreview.store.snapshot_writer import Writer
from benchreview.task import Stage, Task
from benchreview.task.options import Options
from benchreview.tunnel.variables import expand

T = TypeVar("T")

RESERVED = ("/tests", "/verifier", "/logs/verifier", "/oracle", "/solution", "/.bench", "/evidence")
"""Ours or the author's. Whatever an agent leaves there is not kept."""


@dataclass(frozen=True)
class Runtime:
    """What all trials and reviews of one command share."""

    options: Options
    backend: Backend
    gateway: Gateway
    work_slots: anyio.Semaphore
    """Held by a trial from its image to its test."""
    review_slots: anyio.Semaphore
    _done: Once[Any] = field(default_factory=Once)

    async def once(self, task: Task, what: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Work that a task's trials share."""
        outcome: T = await self._done.get((task.name, task.digest, what), make)
        return outcome

    async def environment(self, task: Task) -> "Environment":
        return await self.once(task, "environment", lambda: _prepare(self, task))


@asynccontextmanager
async def start_runtime(options: Options) -> AsyncIterator[Runtime]:
    async with connect(options) as backend, aclosing(Gateway(options)) as gateway:
        reviews = options.reviewer_concurrency or options.concurrency
        yield Runtime(options, backend, gateway, anyio.Semaphore(options.concurrency), anyio.Semaphore(reviews))


@dataclass
class Environment:
    runtime: Runtime
    task: Task
    stage: Stage
    image: Image
    workspace: str
    agent_user: str
    roots: list[str] = field(default_factory=list)
    """The paths that every snapshot keeps."""
    facts: ImageFacts = field(default_factory=ImageFacts)
    baseline: Snapshot | None = None
    """The roots as the image has them."""
    outputs: Outputs | None = None
    """None until it is known where else the work lands."""

    def variables(self, declared: Mapping[str, str]) -> dict[str, str]:
        return expand(declared, self.runtime.options, self.task)

    @property
    def setup(self) -> str:
        """Shell that gives the image its workspace and /logs."""
        workspace = shlex.quote(self.workspace)
        script = (
            f"mkdir -p {workspace} /logs/agent /logs/artifacts /logs/verifier\n"
            "chmod 777 /logs/agent /logs/artifacts /logs/verifier\n"
        )
        if self.agent_user != ROOT:
            script += f'[ -n "$(ls -A {workspace})" ] || chown {shlex.quote(self.agent_user)} {workspace}\n'
        return script + (services.SETUP if self.has_services else "")

    @asynccontextmanager
    async def open(
        self, role: str, *, open_network: bool = False, setup: str = "", mounts: Sequence[Mount] = ()
    ) -> AsyncIterator[Sandbox]:
        """A new sandbox from the untouched image, with the task's limits. Nothing of the task's runs in it yet."""
        settings = self.stage.settings
        spec = Spec(
            image=self.image,
            role=role,
            cpus=settings.cpus,
            memory_mb=settings.memory_mb,
            open_network=open_network,
            env=self.variables(settings.env),
            mounts=tuple(mounts),
            setup=self.setup + setup,
        )
        async with self.runtime.backend.open(spec) as sandbox:
            yield sandbox

    @property
    def has_services(self) -> bool:
        return services.needed(self.stage, self.image)

    async def start_services(self, sandbox: Sandbox) -> None:
        await services.start(sandbox, self.stage, self.workspace, self.variables)

    def writer(self, folder: Path, more: Sequence[str] = ()) -> Writer:
        return Writer(folder, self.workspace, outermost([*self.roots, *more]), self.baseline, RESERVED)

    @property
    def notes(self) -> list[str]:
        """Where the machine has less than the task asks for. The task then runs with what there is."""
        asked, has = self.stage.settings, self.facts
        sizes = [("CPUs", asked.cpus, has.cpus), ("MB of memory", asked.memory_mb, has.memory_mb)]
        return [
            f"{self.task.name} asks for {wanted:.10g} {unit}, and the machine has {there}"
            for unit, wanted, there in sizes
            if there and wanted > there
        ]

    def cache(self, *key: object) -> Path:
        """A folder for something that depends on the image and on `key`."""
        return files.cache_dir("images", files.digest(self.image.id, self.agent_user, *key)[:32])

    async def survey(self, paths: Sequence[str] | None = None) -> None:
        """Look at the untouched image, once. With `paths`, also `keep` them and the workspace."""
        record = self.cache(self.workspace, shell_source("probe.sh")) / "facts.json"
        lock = AsyncFileLock(record.with_name("lock"))
        async with lock, nullcontext() if record.exists() else self.open("survey") as sandbox:
            if sandbox:
                files.write_json(record, await probe(sandbox, self.workspace, self.task.name))
            self.facts = files.read_model(ImageFacts, record)
            self.workspace = self.facts.workspace
            if paths is not None:
                await self.keep([self.workspace, *paths], sandbox)

    async def keep(self, paths: Sequence[str], untouched: Sandbox | None = None) -> None:
        """Add to the roots. Relative paths start in the workspace."""
        if within(self.workspace, RESERVED):
            raise Refusal("bad_task", f"{self.task.name}: workdir {self.workspace} is kept for the test or the oracle")
        absolute = (posixpath.normpath(posixpath.join(self.workspace, path)) for path in paths)
        roots = outermost([*self.roots, *(path for path in absolute if not within(path, RESERVED))])
        if roots != self.roots:
            self.baseline, self.roots = await self.originals(roots, untouched), roots

    async def originals(self, roots: Sequence[str], untouched: Sandbox | None = None) -> Snapshot:
        """These paths as the image has them."""
        folder = self.cache(self.workspace, roots) / "baseline"
        async with AsyncFileLock(folder.with_name("lock")):
            if not folder.exists():
                async with nullcontext(untouched) if untouched else self.open("survey") as sandbox:
                    with Writer(folder, self.workspace, roots, None, RESERVED) as writer:
                        await capture(sandbox, writer)
        return await blocking(Snapshot.load, folder)


async def _prepare(runtime: Runtime, task: Task) -> Environment:
    options = runtime.options
    image = await task_image(runtime.backend, task, skills=options.skills)
    workspace, user = workspace_of(task.stage, image), task.settings.agent.user or image.user or ROOT
    environment = Environment(runtime, task, task.stage, image, workspace, user)
    await environment.survey(["/logs", *(artifact.source for artifact in task.settings.artifacts), *options.artifacts])
    return environment
