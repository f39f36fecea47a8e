"""An agent's turn at a task: its sandbox, its run, and the snapshot of what it left."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from benchreview.agents import Assignment, make_agent, perform
from benchreview.common.concurrency import blocking
from benchreview.environment import Environment, services
from benchreview.environment.changes import take_snapshot
from benchreview.environment.images import skills_dir
from benchreview.environment.index import Index
from benchreview.sandbox import ROOT, Sandbox
from benchreview.sandbox.base import Runaway, is_full
from benchreview.sandbox.helper import MARK, Helper, helper_in
from benchreview.store import TrialDir
from benchreview.store.records import AgentRun
from benchreview.store.snapshot import Snapshot
from benchreview.task import Level
from benchreview.task.options import AgentSpec
from benchreview.tunnel.access import access
from benchreview.tunnel.hosts import allowed_hosts


@dataclass(frozen=True)
class Turn:
    run: AgentRun
    snapshot: Snapshot
    level: Level | None
    helper: Helper
    """In the agent's container, which a `shared` test needs."""


@asynccontextmanager
async def attempt(
    environment: Environment,
    spec: AgentSpec,
    level: Level | None,
    folder: TrialDir,
    *,
    serves_processes: bool = False,
    control: Path | None = None,
) -> AsyncIterator[Turn]:
    """Store a trajectory and a snapshot in `folder`. The agent's container lasts for the block.

    With `serves_processes`, an agent that leaves a process running gets the level `shared`. `control` is the ledger for
    a run that is no trial.
    """
    runtime, task, agent = environment.runtime, environment.task, make_agent(spec)
    settings, open_network = task.settings, runtime.options.open_network
    oracle, may_stay = spec.kind == "oracle", level == "shared" or serves_processes
    endpoint = (
        runtime.gateway.endpoint("agent", spec.model, folder.ledger, sealed=not open_network) if spec.model else None
    )
    task_image, environment = environment.image, await agent.environment(environment)
    mounts = await agent.mounts(environment)
    async with environment.open("agent", open_network=open_network, mounts=mounts, traces=may_stay) as sandbox:
        at_start = await start_services(environment, sandbox)
        ledger, role = (control, "control") if control else (folder.ledger, None)
        async with access(
            runtime.backend, runtime.gateway, sandbox, task, "agent", ledger, oracle=oracle, role=role
        ) as env:
            work = Assignment(
                sandbox=sandbox,
                task=task,
                instructions=_instructions(environment, may_stay),
                prompt=task.prompt,
                cwd=environment.workspace,
                user=environment.agent_user,
                timeout_sec=(oracle and settings.oracle.timeout_sec) or settings.agent.timeout_sec,
                env=env,
                endpoint=endpoint,
            )
            run = await perform(agent, work, folder.trajectory)
        await services.collect(sandbox, settings.verifier.collect, environment.workspace)
        async with helper_in(sandbox) as helper:
            census = await blocking(helper.census, kill=not may_stay)  # so that files hold still
            if is_full(census.processes):
                raise Runaway
            run.out_of_memory, run.image_id = census.memory_kills > 0, task_image.id
            snapshot = await take_snapshot(environment, helper, folder.snapshot, at_start)
            agent.require_started(run, snapshot)
            yield Turn(run, snapshot, "shared" if may_stay and census.left_running else level, helper)


async def start_services(environment: Environment, sandbox: Sandbox) -> Index | None:
    """Gives the container's paths as the agent finds them, if they are not the image's."""
    if not environment.has_services:
        return None
    await environment.start_services(sandbox)
    await sandbox.exec(MARK, user=ROOT)
    async with helper_in(sandbox) as helper:
        return await blocking(Index.of, helper)


def _instructions(environment: Environment, may_stay: bool) -> str:
    options, task = environment.runtime.options, environment.task
    hosts, skills = allowed_hosts(task, options, "agent"), skills_dir(task, options)
    reach = f"It reaches only these hosts, through the HTTP proxy in its environment: {', '.join(hosts)}."
    sentences = [
        f"Complete the task in a Linux sandbox, where commands start in {environment.workspace}.",
        "" if options.open_network else reach if hosts else "It has no network.",
        "Your files are kept, and processes that you start in the background stay running while your work is checked."
        if may_stay
        else "Your files are kept when you finish, wherever they are. Running processes are not.",
        f"Each folder in {skills} is a skill, described by its SKILL.md: use those that apply." if skills else "",
        "Nobody can answer questions. When you have finished, say briefly what you did.",
    ]
    return " ".join(filter(None, sentences))
