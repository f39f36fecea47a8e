"""An agent's turn at a task: its sandbox, its run, and the snapshot of what it left."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchreview.agents import Assignment, make_agent, perform
from benchreview.environment import RESERVED, Environment
from benchreview.errors import LimitHit
from benchreview.options import AgentSpec
from benchreview.results import AgentRun
from benchreview.sandbox import ROOT, Sandbox
from benchreview.sandbox.base import MAX_PROCESSES
from benchreview.snapshot import LeftOut, capture, within
from benchreview.store import TrialDir
from benchreview.task import Level


@asynccontextmanager
async def attempt(
    environment: Environment, spec: AgentSpec, level: Level | None, folder: TrialDir
) -> AsyncIterator[tuple[Sandbox, AgentRun]]:
    """Store a trajectory and a snapshot in `folder`. The sandbox lasts for the block, which a `shared` test needs."""
    runtime, task, agent = environment.runtime, environment.task, make_agent(spec)
    settings, open_network = task.settings, runtime.options.open_network
    oracle = spec.kind == "oracle"
    door = runtime.gateway.door("agent", spec.model, folder.ledger, sealed=not open_network) if spec.model else None
    async with environment.open("agent", open_network=open_network, mounts=await agent.mounts(environment)) as sandbox:
        work = Assignment(
            sandbox=sandbox,
            task=task,
            instructions=_instructions(environment, level),
            prompt=task.prompt,
            cwd=environment.workspace,
            user=environment.agent_user,
            timeout_sec=(oracle and settings.oracle.timeout_sec) or settings.agent.timeout_sec,
            env=environment.variables(settings.agent.env | (settings.oracle.env if oracle else {})),
            door=door,
        )
        run = await perform(agent, work, folder.trajectory)
        sockets = await _settle(sandbox, environment.roots, stop=level != "shared")
        with environment.writer(folder.snapshot) as writer:
            writer.snapshot.left_out += [LeftOut(path, "a socket") for path in sockets]
            await capture(sandbox, writer)
        yield sandbox, run


def _instructions(environment: Environment, level: Level | None) -> str:
    options = environment.runtime.options
    network = "" if options.open_network else " It has no network."
    kept = ", ".join("/logs/artifacts" if root == "/logs" else root for root in environment.roots)
    lasts = (
        "Your work is checked in this same sandbox, and processes that you start in the background stay running."
        if level == "shared"
        else f"Only these paths are kept when you finish: {kept}. Other changes and running processes are lost."
    )
    return (
        f"Complete the task in a Linux sandbox, where commands start in {environment.workspace}.{network} {lasts} "
        "Nobody can answer questions. When you have finished, say briefly what you did."
    )


async def _settle(sandbox: Sandbox, roots: list[str], *, stop: bool) -> list[str]:
    """End leftover processes, so that files hold still, and list the sockets, which archives drop without a word."""
    command = f"find {shlex.join(roots)} -type s -print0"
    output = await sandbox.exec(command, user=ROOT, timeout=120, merge=False, alone="before" if stop else None)
    if output.timed_out:
        raise LimitHit(
            "processes", f"the agent left its sandbox too busy to answer (at most {MAX_PROCESSES} processes)"
        )
    return [path for path in output.stdout.split("\0")[:-1] if within(path, roots) and not within(path, RESERVED)]
