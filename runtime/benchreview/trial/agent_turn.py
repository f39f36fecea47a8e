"""An agent's turn at a task: its sandbox, its run, and the snapshot of what it left."""

import posixpath
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchreview.agents import Assignment, make_agent, perform
from benchreview.environment import RESERVED, Environment, outputs, services
from benchreview.environment.changes import capture, compare, paths_in
from benchreview.environment.images import skills_dir
from benchreview.sandbox import ROOT, Member, Sandbox
from benchreview.sandbox.base import Runaway, is_full
from benchreview.store import TrialDir
from benchreview.store.records import AgentRun
from benchreview.store.snapshot import LeftOut, within
from benchreview.task import Level
from benchreview.task.options import AgentSpec
from benchreview.tunnel.access import access
from benchreview.tunnel.hosts import allowed_hosts

_NO_LOGS = "/logs/agent /logs/artifacts /logs/verifier /logs/*/* /logs/.[!.]* /logs/*/.[!.]*\n"
"""What the shell makes of our patterns where /logs holds only the three empty folders."""


@asynccontextmanager
async def attempt(
    environment: Environment, spec: AgentSpec, level: Level | None, folder: TrialDir, *, control: Path | None = None
) -> AsyncIterator[tuple[Sandbox, AgentRun]]:
    """Store a trajectory and a snapshot in `folder`. The sandbox lasts for the block, which a `shared` test needs.

    `control` is the ledger for a run that is no trial. Such a run of the oracle shows where the work lands.
    """
    runtime, task, agent = environment.runtime, environment.task, make_agent(spec)
    settings, open_network = task.settings, runtime.options.open_network
    oracle = spec.kind == "oracle"
    reveals = oracle and control and not (environment.outputs and environment.outputs.paths)
    endpoint = (
        runtime.gateway.endpoint("agent", spec.model, folder.ledger, sealed=not open_network) if spec.model else None
    )
    mounts, setup = await agent.mounts(environment), outputs.MARK if reveals else ""
    async with environment.open("agent", open_network=open_network, mounts=mounts, setup=setup) as sandbox:
        if environment.has_services:
            await environment.start_services(sandbox)
            if reveals:
                await sandbox.exec(outputs.MARK, user=ROOT)
        ledger, role = (control, "control") if control else (folder.ledger, None)
        async with access(
            runtime.backend, runtime.gateway, sandbox, task, "agent", ledger, oracle=oracle, role=role
        ) as env:
            work = Assignment(
                sandbox=sandbox,
                task=task,
                instructions=_instructions(environment, level),
                prompt=task.prompt,
                cwd=environment.workspace,
                user=environment.agent_user,
                timeout_sec=(oracle and settings.oracle.timeout_sec) or settings.agent.timeout_sec,
                env=env,
                endpoint=endpoint,
            )
            run = await perform(agent, work, folder.trajectory)
        if reveals:
            await find_outputs(environment, sandbox)
        await services.collect(sandbox, settings.verifier.collect, environment.workspace)
        await _take_snapshot(environment, sandbox, folder, stop=level != "shared")
        yield sandbox, run


async def find_outputs(environment: Environment, oracle: Sandbox | None = None) -> None:
    """Learn where the work lands, from the sandbox in which the oracle has run or else from the task's words."""
    task, kept, found = environment.task, [*environment.roots, *RESERVED], outputs.Outputs()
    paths = await outputs.changed_by_oracle(oracle, kept) if oracle else outputs.named_outputs(task, kept)
    if paths:
        async with environment.open("survey") as untouched:
            changes = await compare(untouched, oracle, paths)
            found = outputs.choose(task, changes, environment.facts, by_oracle=bool(oracle), asked=paths)
            await environment.keep(found.paths, untouched)
    environment.outputs = found


def _instructions(environment: Environment, level: Level | None) -> str:
    options, task = environment.runtime.options, environment.task
    hosts, skills = allowed_hosts(task, options, "agent"), skills_dir(task, wanted=options.skills)
    reach = f"It reaches only these hosts, through the HTTP proxy in its environment: {', '.join(hosts)}."
    sentences = [
        f"Complete the task in a Linux sandbox, where commands start in {environment.workspace}.",
        "" if options.open_network else reach if hosts else "It has no network.",
        "Your work is checked in this same sandbox, and processes that you start in the background stay running."
        if level == "shared"
        else f"Only these paths are kept when you finish: {_kept(environment)}. "
        "Other changes and running processes are lost.",
        f"Each folder in {skills} is a skill, described by its SKILL.md: use those that apply." if skills else "",
        "Nobody can answer questions. When you have finished, say briefly what you did.",
    ]
    return " ".join(filter(None, sentences))


def _kept(environment: Environment) -> str:
    """The name of a file that the oracle wrote could give its solution away, so only the prompt may tell it."""
    found = environment.outputs or outputs.Outputs()
    untold = {path for path in found.paths if posixpath.basename(path) not in environment.task.prompt}
    roots = ("/logs/artifacts" if root == "/logs" else root for root in environment.roots if root not in untold)
    others = ["the files that the task asks you to change"] if untold else []
    return ", ".join([*roots, *(f"new files in {folder}" for folder in found.folders), *others])


async def _take_snapshot(environment: Environment, sandbox: Sandbox, folder: TrialDir, *, stop: bool) -> None:
    """With `stop`, leftover processes end first, so that files hold still."""
    found = environment.outputs or outputs.Outputs()
    questions = (
        'printf %s "$BENCH_KILLED";',
        found.listing_command(),
        f"find {shlex.join(environment.roots)} -type s -print0;",  # archives drop sockets without a word
        "echo /logs/* /logs/*/* /logs/.[!.]* /logs/*/.[!.]*;",
    )
    command = "printf '//\\0';".join(questions)
    said = await sandbox.exec(command, user=ROOT, timeout=120, merge=False, alone="before" if stop else None)
    killed, listed, sockets, logs, *_ = *said.stdout.split("//\0"), "", "", ""
    if said.timed_out or is_full(int(killed) if killed.isdecimal() and len(killed) < 9 else 0):
        raise Runaway
    if not logs and is_full(await sandbox.count_processes()):  # too full for our command to start
        raise Runaway
    new = sorted(path for path in found.new_among(paths_in(listed), environment.facts) if path not in environment.roots)
    with environment.writer(folder.snapshot, new[: outputs.MAX_BESIDE]) as writer:
        left_out, too_many = writer.snapshot.left_out, f"past the limit of {outputs.MAX_BESIDE} new paths of its kind"
        left_out += [LeftOut(path, too_many) for path in new[outputs.MAX_BESIDE :]]
        for path in sockets.split("\0")[:-1]:
            if within(path, environment.roots) and not within(path, RESERVED):
                left_out.append(LeftOut(path, "a socket"))
        if unused := logs == _NO_LOGS:  # as in most trials, so a transfer is saved
            writer.add(Member(path, "dir", 0o777) for path in ("/logs", "/logs/agent", "/logs/artifacts"))
        await capture(sandbox, writer, skip=["/logs"] if unused else [])
