"""What an agent is given, and the timekeeping around its one `run`."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Protocol

import anyio

from benchreview import __version__
from benchreview.common.concurrency import background, blocking
from benchreview.common.errors import Fault, Refusal
from benchreview.gateway import Api, Endpoint, admit
from benchreview.sandbox import Mount, Output, Sandbox, programs
from benchreview.sandbox.base import Runaway, is_full, shell_source
from benchreview.sandbox.environment import Environment, Runtime
from benchreview.sandbox.output import Capped
from benchreview.sandbox.tunnel import relay
from benchreview.store.records import AgentRun
from benchreview.store.snapshot import Snapshot
from benchreview.store.transcript import MESSAGES
from benchreview.task import Task
from benchreview.task.options import AgentSpec, Options
from benchreview.task.trajectory import AgentInfo, Trajectory
from benchreview.work.agents.transcript import Transcript

_SAVED_BYTES_A_SECOND = 20_000
_OF_ONE_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "LINES", "COLUMNS")


class Submission(Protocol):
    """Where a reviewer hands in its verdict."""

    @property
    def schema(self) -> dict[str, Any]:
        """The verdict's JSON Schema."""

    async def offer(self, verdict: object, trajectory: Trajectory, *, last: bool = False) -> str | None:
        """None if accepted, else what to tell the reviewer. Raises `Fault` once no repair turn is left.

        `verdict` is None where the reviewer stopped without one. It may cite the output of its `trajectory`.
        """


@dataclass(frozen=True)
class Function:
    """An MCP tool, for an agent that runs in the controller."""

    description: str
    schema: dict[str, Any]
    call: Callable[[dict[str, Any]], Awaitable[tuple[str, list[bytes]]]]
    """Takes the arguments. Gives the result's text and images."""


@dataclass(frozen=True)
class McpServers:
    """The task's servers, once they have started. A reviewer gets none."""

    urls: Mapping[str, str] = field(default_factory=dict)
    """By name, where a program in the sandbox reaches each one over streamable HTTP."""
    functions: Mapping[str, Function] = field(default_factory=dict)
    instructions: Sequence[str] = ()


@dataclass
class Assignment:
    sandbox: Sandbox
    task: Task
    instructions: str
    """Our system prompt, for an agent that uses a model."""
    prompt: str
    cwd: str
    user: str
    timeout_sec: float
    env: Mapping[str, str] = field(default_factory=dict)
    endpoint: Endpoint | None = None
    submission: Submission | None = None
    rerun: Callable[..., Awaitable[Output]] | None = None
    """For a reviewer: runs a command on the work, in a sandbox like the test's."""
    browse: Callable[[str], Awaitable[tuple[Output, bytes | None]]] | None = None
    """For the judge of a page: plays steps on it. Also gives the last PNG."""
    picture: bytes = b""
    """For the judge of a page: a PNG that goes with the prompt."""
    guard: Callable[["Assignment", str, str, Capped], Awaitable[Output]] | None = None
    """For a reviewer that is the user's own: runs its command so that the work cannot write the verdict's file."""
    shell: Callable[..., Awaitable[Output]] | None = None
    """Runs its commands in place of `sandbox.exec`."""
    mcp: McpServers = field(init=False, default_factory=McpServers)
    trajectory: Trajectory = field(init=False)
    transcript: Transcript = field(init=False)

    async def exec(self, command: str, **options: Any) -> Output:
        return await (self.shell or self.sandbox.exec)(command, user=self.user, cwd=self.cwd, env=self.env, **options)


class Agent(ABC):
    uses_model: bool = False
    reads_bashrc: ClassVar[bool] = False
    """Whether its commands get the variables that the image's ~/.bashrc exports."""
    records_mcp_calls: ClassVar[bool] = False
    """Whether it puts its MCP calls in the trajectory. If not, we do."""
    efforts: ClassVar[Sequence[str] | None] = None
    """Its levels of reasoning effort. None if it takes any."""
    speaks: ClassVar[Api | None] = None
    """Its model API, if it knows only one."""
    version = __version__
    has_worked = False
    """True from a task's second step on. What then fails to start, the agent itself may have broken."""
    runtime: Runtime
    """Set by `environment`."""

    def __init__(self, spec: AgentSpec) -> None:
        self.spec = spec

    @property
    def needs_relay(self) -> bool:
        """Whether it calls its model from inside the sandbox."""
        return bool(self.spec.model)

    def preflight(self, options: Options, *, sealed: bool) -> None:
        """Raise `Refusal` if this agent cannot run. Called before any container starts."""
        name, effort = self.spec.name, self.spec.effort
        if effort and self.efforts and effort not in self.efforts:
            raise Refusal("bad_effort", f"{effort}: the reasoning effort of {name} is one of {', '.join(self.efforts)}")
        if self.spec.model:
            admit(self.spec.model, options, sealed=sealed, speaks=self.speaks)

    async def environment(self, environment: Environment) -> Environment:
        """The environment to open its sandbox from."""
        self.runtime, task = environment.runtime, environment.task
        if self.needs_relay or task.settings.sandbox.mcp_servers:
            # Building the relay may take a sandbox, and a full cluster has no room for that once ours is open.
            machine = environment.facts.platform.partition(" ")[0]
            await self.runtime.once(task, "relay", partial(programs.obtain, self.runtime.backend, "relay", machine))
        return environment

    async def mounts(self, environment: Environment) -> Sequence[Mount]:
        """What its sandbox needs besides the task's image."""
        return ()

    async def set_up(self, work: Assignment) -> None:  # noqa: B027
        """Whatever must happen before the clock starts."""

    @abstractmethod
    async def run(self, work: Assignment) -> int | None:
        """Do the work, adding to `work.trajectory` on the way, since a timeout cancels it. Gives any exit code."""

    def require_started(self, run: AgentRun, snapshot: Snapshot) -> None:  # noqa: B027
        """Raise `Fault` if the run shows that it could not start, so that its empty work gets no score."""


async def _run(agent: Agent, work: Assignment) -> int | None:
    """A program just exits when a provider or a cap cuts it off, so we ask the endpoint why it ended."""
    try:
        exit_code = await agent.run(work)
    except Fault as fault:
        raise (work.endpoint and work.endpoint.waits.after_exit(failed=True)) or fault from None
    if work.endpoint and (cause := work.endpoint.waits.after_exit(failed=bool(exit_code))):
        raise cause
    return exit_code


async def perform(agent: Agent, work: Assignment, trajectory: Path) -> AgentRun:
    """Run an agent within its time, and save its trajectory on the way and however it ends."""
    info = AgentInfo(name=agent.spec.title, version=agent.version, model_name=agent.spec.model)
    work.trajectory = Trajectory(agent=info)
    work.trajectory.add("user", work.prompt)
    work.transcript = Transcript(None if work.submission else trajectory.with_name(MESSAGES))
    if work.endpoint:
        work.endpoint.listener = work.transcript
        work.endpoint.settings = {} if agent.spec.temperature is None else {"temperature": agent.spec.temperature}
    if work.endpoint and agent.needs_relay:
        await relay.install(agent.runtime.backend, work.sandbox)
    if agent.reads_bashrc and not work.submission:
        work.env = {**work.env, **await _bashrc_variables(work)}
    await agent.set_up(work)
    async with AsyncExitStack() as stack:
        if work.task.settings.sandbox.mcp_servers and not work.submission:
            mcp = await blocking(import_module, "benchreview.work.agents.mcp")  # the SDK is slow to import
            await stack.enter_async_context(mcp.serving(agent, work))
        run = await _timed(agent, work, trajectory)
    agent.has_worked = True
    return run


async def _bashrc_variables(work: Assignment) -> dict[str, str]:
    """SWE-bench's images activate their Python there. It is read once, so no command waits for it or echoes it."""
    said = await work.exec(shell_source("activated.sh"), timeout=30, merge=False)
    plain, _, interactive = (part.split("\0") for part in said.stdout.partition("\0\0"))
    changed = dict(entry.split("=", 1) for entry in interactive if "=" in entry and entry not in plain)
    return {name: value for name, value in changed.items() if name not in _OF_ONE_SHELL}


async def _timed(agent: Agent, work: Assignment, trajectory: Path) -> AgentRun:
    started, exit_code = time.monotonic(), None
    try:
        with anyio.move_on_after(work.timeout_sec) as clock:
            async with background() as group:
                group.start_soon(_stop_runaways, work.sandbox)
                group.start_soon(_keep_saved, work.trajectory, trajectory)
                exit_code = await _run(agent, work)
        if clock.cancelled_caught:
            if work.endpoint and (fault := work.endpoint.waits.after_timeout(work.timeout_sec)):
                raise fault
            work.trajectory.add("system", f"Stopped at the time limit of {work.timeout_sec:g} s.")
    finally:
        work.trajectory.save(trajectory)
    return AgentRun(timed_out=clock.cancelled_caught, exit_code=exit_code, seconds=round(time.monotonic() - started, 3))


async def _stop_runaways(sandbox: Sandbox) -> None:
    """End the run if the process table is full at two checks in a row. A short burst of processes is allowed."""
    was_full = False
    while True:
        await anyio.sleep(3)
        full = is_full(await sandbox.count_processes())
        if full and was_full:
            raise Runaway
        was_full = full


async def _keep_saved(trajectory: Trajectory, path: Path) -> None:
    """For the viewer, and in case we are killed. Each save writes it whole, so a long one is saved less often."""
    saved_size, saved_at = 0, 0.0
    while True:
        await anyio.sleep(0.1)
        has_grown_much = trajectory.size > 1.1 * saved_size
        has_waited = time.monotonic() - saved_at > trajectory.size / _SAVED_BYTES_A_SECOND
        if has_grown_much or (has_waited and trajectory.size != saved_size):
            saved_size, saved_at = trajectory.size, time.monotonic()
            trajectory.save(path, durable=False)
