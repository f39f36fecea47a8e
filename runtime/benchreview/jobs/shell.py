"""`bench shell`: a sandbox as an agent found it or left it, for a person."""

import logging
import shlex
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from typing import Any

from benchreview.common import files
from benchreview.common.concurrency import background
from benchreview.common.errors import BenchError, Refusal
from benchreview.grade.grading import grading_of
from benchreview.grade.planning import plan_test
from benchreview.grade.testing import run_test
from benchreview.jobs.own_job import TASK_OPTIONS, JobTasks, only_trial, own_job
from benchreview.sandbox import ROOT, Member, Sandbox
from benchreview.sandbox.docker.terminal import interact
from benchreview.sandbox.environment import Environment, Runtime
from benchreview.sandbox.environment.placing import placement
from benchreview.sandbox.helper import DEFAULT_PATH
from benchreview.sandbox.tunnel.access import access, check_access
from benchreview.store import TrialDir, open_job
from benchreview.store.decide import Decision, by_test_alone
from benchreview.store.facts import Tested
from benchreview.store.records import AgentRun
from benchreview.store.snapshot import Snapshot
from benchreview.task import Task, load_task
from benchreview.task.load import is_task
from benchreview.task.options import AgentSpec, Options
from benchreview.task.trajectory import AgentInfo, Trajectory, as_text
from benchreview.work.agents import Assignment, make_agent
from benchreview.work.workshop import Workshop

log = logging.getLogger(__name__)

HOME = "/.bench/shell"
RUN_TEST = f"""#!/bin/sh
echo "Testing the files as they are now..." >&2
echo >{HOME}/ask && read -r code <{HOME}/answer && cat {HOME}/output && exit "$code"
"""
NEW_SERVICES = "The services start anew, without what the agent did to them. A test may give another reward."


@dataclass(frozen=True)
class ShellPlan:
    task: Task
    options: Options
    work: Snapshot | None
    step: int
    """Of a task with steps, from 0: the first, or the last that the trial reached."""


def plan_shell(path: Path, fields: Mapping[str, Any]) -> ShellPlan:
    task, work, stored = (load_task(path), None, {}) if is_task(path) else _open_trial(path)
    options = files.parse(Options, stored | {name: value for name, value in fields.items() if value}, "the flags")
    check_access(task, options)
    return ShellPlan(task, options, work, len(TrialDir(path).step_snapshots()))


def _open_trial(path: Path) -> tuple[Task, Snapshot, dict[str, Any]]:
    try:
        found = open_job(path)
    except Refusal as refusal:
        raise Refusal("no_task", f"{refusal.message.rstrip('.')}. Name a task's folder, or JOB/TRIAL.") from None
    job, trial = own_job(found, "open a shell on"), only_trial(found)
    if not trial.agent_run:
        raise Refusal("no_work", f"{path}: has no stored work. For the untouched sandbox, name the task.")
    tasks = JobTasks(job)
    tasks.restore()
    grading = found.gradings.get(trial.trial_name) or tasks.first_grading(trial.trial_name)
    stored = {name: getattr(tasks.record.options, name) for name in TASK_OPTIONS}
    stored |= {**dict(grading.lists), "contested": grading.contested}
    return tasks.at(grading.task or ""), Snapshot.load(job.trial(trial.trial_name).snapshot), stored


async def run_shell(plan: ShellPlan, runtime: Runtime, command: str | None, *, test: bool) -> tuple[int, str]:
    """Return an exit status, and the test's report if the test ran at the end. Nothing is stored."""
    whole = await runtime.environment(plan.task)
    environment = whole.steps[plan.step]
    with files.scratch_folder() as scratch:
        folder = TrialDir(scratch / "trial")
        async with Workshop.open(environment, make_agent(AgentSpec(name="nop")), folder, traces=True) as box:
            session = _Session(whole, environment, box, test)
            sandbox = box.running.sandbox
            if plan.work:
                await session.place_work(plan.work)
                if environment.stage.sidecars:
                    log.warning("%s", NEW_SERVICES)
            else:
                await box.begin_step(environment.task)
            async with (
                access(runtime.backend, runtime.gateway, sandbox, environment.task, "agent", folder.ledger) as granted,
                _mcp_servers(environment, box, granted) as env,
            ):
                code = await session.interact(env, command)
            return await session.test(at_the_end=True) if session.tests_at_the_end else (code, "")


@asynccontextmanager
async def _mcp_servers(
    environment: Environment, box: Workshop, env: Mapping[str, str]
) -> AsyncIterator[Mapping[str, str]]:
    """Start the task's servers, and yield `env` with the variable that leads to them."""
    task = environment.task
    if not task.settings.sandbox.mcp_servers:
        yield env
        return
    from benchreview.work.agents.mcp import serving

    work = Assignment(box.running.sandbox, task, "", task.prompt, environment.workspace, box.user(task), inf, env)
    work.trajectory = Trajectory(agent=AgentInfo(name="shell"))
    box.agent.has_worked = True  # so that the shell opens even if a server does not start, and can show why
    async with serving(box.agent, work):
        for failure in work.trajectory.steps:
            log.warning("%s", as_text(failure.message))
        yield work.env


@dataclass
class _Session:
    whole: Environment
    environment: Environment
    box: Workshop
    tests_at_the_end: bool

    @property
    def sandbox(self) -> Sandbox:
        return self.box.running.sandbox

    async def place_work(self, work: Snapshot) -> None:
        placed = placement(work, (self.box.at_start or self.environment.index).under(work.roots), lambda path: False)
        await self.box.put(work.members(placed.send), placed.remove)

    async def interact(self, env: Mapping[str, str], command: str | None) -> int:
        """Attach the user's terminal to a shell, or run `command`. Return its exit status."""
        environment, spec = self.environment, self.sandbox.spec
        path = {**spec.image.env, **spec.env, **env}.get("PATH", DEFAULT_PATH)
        env = {**env, "PATH": f"{path}:{HOME}/bin", "BENCH_PROMPT_FILE": f"{HOME}/prompt.md"}
        start = [
            shlex.join(["export", *(f"{name}={value}" for name, value in env.items())]),
            f"cd {shlex.quote(environment.workspace)}",
            'exec "$(command -v bash || echo sh)"' + ("" if command is None else f" -c {shlex.quote(command)}"),
        ]
        parts = {"start": "\n".join(start), "prompt.md": environment.task.prompt, "bin/run-test": RUN_TEST}
        members = [Member.of(f"{HOME}/{name}", text, 0o755) for name, text in parts.items()]
        await self.sandbox.upload([*members, *(Member(f"{HOME}/{name}", "pipe", 0o666) for name in ("ask", "answer"))])
        async with background() as group:
            group.start_soon(self._serve)
            return await interact(self.sandbox, ["/bin/sh", f"{HOME}/start"], self.box.user(environment.task))

    async def _serve(self) -> None:
        """Run the test whenever `run-test` asks for it through its named pipe."""
        while (await self.sandbox.exec(f"read -r _ <{HOME}/ask", user=ROOT, timeout=None)).exit_code == 0:
            code, report = await self.test(at_the_end=False)
            await self.sandbox.upload([Member.of(f"{HOME}/output", files.valid_text(report) + "\n")])
            await self.sandbox.exec(f"echo {code} >{HOME}/answer", user=ROOT, timeout=5)  # run-test may have gone

    async def test(self, *, at_the_end: bool) -> tuple[int, str]:
        """Test the files as a trial would. The status is 0 for a pass, 1 for a failure and 2 if no test ran."""
        environment, folder = self.environment, self.box.folder
        try:
            plan = (await plan_test(self.whole, folder.ledger)).steps[len(environment.earlier)]
            if not plan.level:
                return 2, f"{environment.task.name} has no test."
            if plan.may_test_in_place and not at_the_end:
                self.tests_at_the_end = True
                return 2, "This test may take over the sandbox (level shared), so it will run when you exit."
            grading = grading_of(self.whole.task, self.whole.runtime.options)
            may_stay = plan.level == "shared" or not at_the_end
            plan = plan if at_the_end else replace(plan, may_lower=False)  # the shell itself is still running
            async with self.box.hand_in(environment.task, AgentRun(), may_stay=may_stay) as work:
                tested = await run_test(plan, work, folder.verifier, folder.ledger, grading.lists)
            return _report(tested, by_test_alone(tested, grading), folder)
        except BenchError as error:
            return 2, f"The test could not run: {error.message}"


def _report(tested: Tested, decision: Decision, folder: TrialDir) -> tuple[int, str]:
    lines = [folder.printed_by_test().rstrip(), *(f"Contested: {doubt}" for doubt in decision.contested)]
    if decision.failure:
        lines.append(decision.failure.message)
    if tested.run:
        lines += [f"The work was not allowed to {attempt}" for attempt in tested.run.denied]
        lines.append(f"Test reward: {tested.run.reward:g}, at the level {tested.level}")
    passed = decision.scoring and decision.scoring.passed
    return 0 if passed else 1, "\n".join(filter(None, lines))
