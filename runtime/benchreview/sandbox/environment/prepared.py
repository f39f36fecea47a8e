"""A task made ready to run: its image, what that image holds, and sandboxes opened from it."""

import posixpath
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

import anyio
from filelock import AsyncFileLock

from benchreview.common import files
from benchreview.common.backends import OPTIONAL_CAPABILITIES
from benchreview.common.concurrency import Once, blocking
from benchreview.common.errors import Refusal
from benchreview.gateway import Gateway
from benchreview.sandbox import ROOT, Backend, Image, Mount, Sandbox, Spec, connect, helper
from benchreview.sandbox.base import HOSTNAME, Link, shell_source
from benchreview.sandbox.environment import startup
from benchreview.sandbox.environment.arguments import with_build_args
from benchreview.sandbox.environment.gpus import check_test_gpus, gpus_for
from benchreview.sandbox.environment.images import skills_notes, task_image, workspace_of
from benchreview.sandbox.environment.index import RESERVED, Index, outermost
from benchreview.sandbox.environment.probe import ImageFacts, probe
from benchreview.sandbox.helper import MARK, Helper, helper_in
from benchreview.sandbox.network import write_hosts
from benchreview.sandbox.tunnel.variables import expand
from benchreview.store.snapshot import Snapshot, within
from benchreview.store.snapshot_writer import Writer
from benchreview.task import Stage, Task
from benchreview.task.compose import MAIN
from benchreview.task.options import Options

T = TypeVar("T")

IMAGES_IN_MEMORY = 16
"""An image's list of files takes tens of MB, and a job may have hundreds of images. The others stay on disk."""


@dataclass(frozen=True)
class Runtime:
    """What all trials and reviews of one command share."""

    options: Options
    backend: Backend
    gateway: Gateway
    work_slots: anyio.Semaphore
    """Held by a trial from its image to its test, and by a rubric's author. The holder may wait for a review."""
    review_slots: anyio.Semaphore
    """Held by a review alone, which never waits for another slot. So the two kinds cannot deadlock."""
    indexes: Callable[[Path], Index] = field(default_factory=lambda: lru_cache(IMAGES_IN_MEMORY)(Index.load))
    bases: Once[Snapshot] = field(default_factory=lambda: Once(IMAGES_IN_MEMORY))
    _done: Once[Any] = field(default_factory=Once)

    async def once(self, task: Task, what: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        """Do a piece of work once for all of a task's trials."""
        return await self.shared((task.name, task.digest, what), make)

    async def shared(self, key: Hashable, make: Callable[[], Awaitable[T]]) -> T:
        outcome: T = await self._done.get(key, make)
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
    """The paths that every snapshot keeps whole."""
    facts: ImageFacts = field(default_factory=ImageFacts)
    index_file: Path = Path()
    helper: Mount | None = None
    earlier: Sequence[Task] = ()
    """Where `task` is a step, the steps before it."""

    @property
    def index(self) -> Index:
        """Every path of the untouched image."""
        return self.runtime.indexes(self.index_file)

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
        return script + startup.compose_setup(self.stage) + (startup.SETUP if self.has_startup else "")

    @asynccontextmanager
    async def open(
        self,
        role: str,
        *,
        open_network: bool = False,
        setup: str = "",
        mounts: Sequence[Mount] = (),
        traces: bool = False,
        link: Link | None = None,
    ) -> AsyncIterator[Sandbox]:
        """A new sandbox from the untouched image, with the task's limits. Nothing of the task's runs in it yet."""
        settings, service = self.stage.settings, self.stage.service
        if role == "agent":
            check = partial(check_test_gpus, self.runtime.backend, self.task, self.image)
            await self.runtime.once(self.task, "gpus", check)
        # Harbor applies no limit that a task does not declare.
        limited = settings.model_fields_set if self.task.layout == "harbor" else {"cpus", "memory_mb"}
        spec = Spec(
            image=self.image,
            role=role,
            cpus=settings.cpus if "cpus" in limited else None,
            memory_mb=settings.memory_mb if "memory_mb" in limited else None,
            shm_mb=service.shm_size,
            hostname=service.hostname or HOSTNAME,
            open_network=open_network,
            env=self.variables(settings.env),
            mounts=(*mounts, *filter(None, [self.helper])),
            capabilities=[name for name in OPTIONAL_CAPABILITIES if name not in service.cap_drop],
            traces=traces or (role in ("agent", "test") and "SYS_PTRACE" in service.cap_add),
            sudo=role == "agent" and "sudo" in self.facts.commands and not service.security_opt,
            setup=(write_hosts(link) if link else "") + self.setup + setup + MARK,
            link=link,
            gpus=gpus_for(role, settings),
        )
        async with self.runtime.backend.open(spec) as sandbox:
            yield sandbox

    @asynccontextmanager
    async def untouched(self) -> AsyncIterator[Helper]:
        """For reading the image's own files."""
        async with self.open("survey") as sandbox, helper_in(sandbox, first=True) as opened:
            yield opened

    @property
    def has_startup(self) -> bool:
        return startup.runs_programs(self.stage, self.image) or bool(self.stage.settings.healthcheck)

    async def start_entry_point(self, sandbox: Sandbox) -> None:
        await startup.start_entry_point(sandbox, self.stage, self.workspace)

    async def run_setup_commands(self, sandboxes: Mapping[str, Sandbox]) -> None:
        """Those for the services that `sandboxes` names."""
        for step in self.stage.settings.setup_commands:
            if sandbox := sandboxes.get(step.service or MAIN):
                cwd = (sandbox.spec.image.workdir or "/") if step.service else self.workspace
                await startup.run_setup_command(sandbox, step, cwd, self.variables(step.env))

    @property
    def steps(self) -> list["Environment"]:
        """For each of the task's one or more steps."""
        steps = self.task.steps
        return [replace(self, task=step, earlier=steps[:at]) for at, step in enumerate(steps)] or [self]

    def writer(self, folder: Path, base: Snapshot) -> Writer:
        return Writer(folder, self.workspace, self.roots, base)

    @property
    def notes(self) -> list[str]:
        """Notes for the result: which skills the task had, and what it asks for that the machine lacks."""
        asked, has = self.stage.settings, self.facts
        sizes = [("CPUs", asked.cpus, has.cpus), ("MB of memory", asked.memory_mb, has.memory_mb)]
        given = self.task.notes + skills_notes(self.task, self.runtime.options)
        return given + [
            f"{self.task.name} asks for {wanted:.10g} {unit}, and the machine has {there}"
            for unit, wanted, there in sizes
            if there and wanted > there
        ]

    def cache(self, *key: object) -> Path:
        """A folder for something that depends on the image and on `key`."""
        return files.cache_dir("images", files.digest(self.image.id, self.agent_user, *key)[:32])

    async def survey(self, kept: Sequence[str] = ()) -> None:
        """List the untouched image, or load that from the cache. `kept` are more roots, relative to the workspace."""
        folder = self.cache(self.workspace, shell_source("probe.sh"), self.runtime.options.sandbox, self.setup)
        async with AsyncFileLock(folder / "lock"):
            if not (folder / "facts.json").exists():
                async with self.open("survey") as sandbox:
                    files.write_json(folder / "facts.json", await probe(sandbox, self.workspace, self.task.name))
            self.facts = files.read_model(ImageFacts, folder / "facts.json")
            self.workspace = self.facts.workspace
            if within(self.workspace, RESERVED):
                why = f"workdir {self.workspace} is kept for the test"
                raise Refusal("bad_task", f"{self.task.name}: {why}")
            machine = self.facts.platform.partition(" ")[0]
            self.helper = await self.runtime.shared(machine, lambda: helper.mount(self.runtime.backend, machine))
            self.index_file = folder / f"index-of-{self.helper.key}"  # the helper decides the form of its lines
            if not self.index_file.exists():
                async with self.untouched() as opened:
                    (await blocking(Index.of, opened)).save(self.index_file)
        absolute = (posixpath.normpath(posixpath.join(self.workspace, path)) for path in (self.workspace, *kept))
        self.roots = outermost(path for path in absolute if not within(path, RESERVED))

    async def base(self) -> Snapshot:
        """The roots as the image has them."""

        async def load() -> Snapshot:
            whole = await self.copy_of(["base", *self.roots], (listed.path for listed in self.index.under(self.roots)))
            return await blocking(whole.as_base)

        return await self.runtime.bases.get((self.image.id, self.setup, *self.roots), load)

    async def copy_of(self, name: Sequence[str], paths: Iterable[str]) -> Snapshot:
        """These paths as the image has them. The copy is cached under `name`."""
        folder = self.cache(self.setup, "copy", name) / "copy"
        async with AsyncFileLock(folder.with_name("lock")):
            if not folder.exists():
                async with self.untouched() as opened:
                    with Writer(folder, self.workspace, self.roots, None) as writer:
                        await blocking(writer.add, opened.pack(paths))
                        return await blocking(writer.finish)
        return await blocking(Snapshot.load, folder)


async def _prepare(runtime: Runtime, task: Task) -> Environment:
    options = runtime.options
    task = with_build_args(task.with_more_time(options.timeout_multiplier), options)
    image = await task_image(runtime.backend, task, options)
    workspace, user = workspace_of(task.stage, image), task.settings.agent.user or image.user or ROOT
    environment = Environment(runtime, task, task.stage, image, workspace, user)
    artifacts = (each.place_of(artifact) for each in task.each_step for artifact in each.settings.artifacts)
    await environment.survey(["/logs", *artifacts, *options.artifacts])
    return environment
