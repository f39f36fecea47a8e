"""Choosing a task's isolation: the strictest level at which its oracle passes its test."""

import json
import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from benchreview import __version__
from benchreview.common import files
from benchreview.common.errors import Fault, Refusal
from benchreview.common.text import quoted
from benchreview.grade.control import Controls
from benchreview.grade.plan import TestPlan
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.verifier.image import image_for_test, is_sealed, want_tools
from benchreview.grade.verifier.run import Observed
from benchreview.grade.verifier.tools import missing_tool
from benchreview.sandbox.environment import Environment, startup
from benchreview.sandbox.tunnel.hosts import allowed_hosts
from benchreview.store import TrialDir
from benchreview.task import Level, Task
from benchreview.task.options import Options
from benchreview.task.scripts import installs, names_a_host, script_texts
from benchreview.task.trajectory import Trajectory

log = logging.getLogger(__name__)


class Mode(NamedTuple):
    """One way to run a test."""

    level: Level
    watched: bool


MODES = (Mode("strict", True), Mode("fresh", False), Mode("shared", True), Mode("shared", False))
CONFIRMATIONS, FLAKY_TRIES = 2, 6


class _Found(BaseModel):
    """What the controls showed. It is cached, and becomes a `TestPlan`."""

    level: Level
    baseline: Baseline | None = None
    notes: list[str] = []


class OracleFails(Fault):
    pass


def needs_network_choice(task: Task) -> bool:
    """Whether the task declares the public network, and has no oracle to show that it can do without."""
    return not task.oracle_dir and "public" in (task.network("agent")[0], task.network("verifier")[0])


def check_control(task: Task, options: Options) -> None:
    """Refuse a task if these options do not say which network it gets, or give a level that it cannot use."""
    opened = options.open_network or (options.test_open_network and not task.declares_public_network)
    if needs_network_choice(task) and not (options.sealed or opened):
        raise Refusal(
            "network_undecided",
            f"{task.path}: declares the public network, and has no oracle to show that it can be solved without. "
            "Add --sealed to run it with no network, or --open-network.",
        )
    if any(each.test_stage for each in task.each_step) and options.test_isolation == "shared":
        raise Refusal("bad_task", f"{task.path}: its test has an image of its own, so it cannot run at shared")
    why = next(filter(None, (each.why_in_place for each in task.each_step)), None)
    if why and options.test_isolation not in (None, "shared"):
        raise Refusal("bad_task", f"{task.path}: {why}, so its test cannot run at {options.test_isolation}")


async def plan_test(environment: Environment, ledger: Path | None = None, level: Level | None = None) -> TestPlan:
    """Decide how to test this task's work, at `level` if one is given. Gives the plan of its last step.

    The controls' model calls go into `ledger`.
    """
    plans: tuple[TestPlan, ...] = ()
    for step in environment.steps:
        given = level or step.runtime.options.test_isolation
        if not given and _stays_in_place(step):
            given = "shared"
        key = "plan", given, *(plan.level for plan in plans)
        plan = await step.runtime.once(step.task, key, partial(_plan_step, step, plans, ledger, given))
        plans = plan.steps
    return plans[-1]


async def _plan_step(
    environment: Environment, earlier: tuple[TestPlan, ...], ledger: Path | None, given: Level | None
) -> TestPlan:
    task = environment.task
    await environment.base()  # first, so that no agent is blamed if the image itself is past a limit
    if not task.test_dir:
        return TestPlan(environment, None)
    try:
        found = await _recall_or_decide(environment, earlier, ledger, given)
    except OracleFails:
        if task.reward_counts:
            raise
        found = _Found(level="strict", notes=[f"{task.name}: the oracle fails this step, whose reward does not count"])
    for note in found.notes:
        log.warning("%s", note)
    may_lower = not given and not task.settings.verifier.separate and found.level != "shared"
    baseline = found.baseline
    expects_processes = may_lower and (baseline.looks_outside if baseline else not task.oracle_dir)
    return TestPlan(environment, found.level, earlier, baseline, expects_processes, found.notes, may_lower)


def _stays_in_place(environment: Environment) -> bool:
    """A new container runs the start-up programs again. Only an oracle can show that they leave the services alone."""
    task = environment.task
    may_undo_work = task.tested_services and startup.runs_programs(environment.stage, environment.image)
    return task.settings.verifier.mode == "shared" or bool(task.why_in_place or (may_undo_work and not task.oracle_dir))


async def _record(environment: Environment, given: Level | None, level: Level) -> Path:
    """The file in which a plan is cached. It is valid as long as the task, the images and the engine are the same."""
    task, options = environment.task, environment.runtime.options
    hosts = [allowed_hosts(task, options, phase) for phase in ("agent", "verifier")]
    access = (options.open_network, options.test_open_network, hosts, options.pass_env, options.artifacts)
    images = environment.image.id, (await image_for_test(environment, level)).environment.image.id
    engine = options.sandbox, environment.helper and environment.helper.key, options.timeout_multiplier
    return files.cache_dir("settings") / files.digest(
        __version__, list(Baseline.model_fields), task.digest, images, access, engine, given, level
    )


async def _recall_or_decide(
    environment: Environment, earlier: tuple[TestPlan, ...], ledger: Path | None, given: Level | None
) -> _Found:
    task = environment.task
    allowed = MODES[:2] if task.settings.verifier.separate and not given else MODES
    modes = [mode for mode in allowed if given in (None, mode.level)]
    for level in dict.fromkeys(mode.level for mode in modes):
        if (record := await _record(environment, given, level)).exists():
            return _Found.model_validate(json.loads(record.read_text()))
    with Controls.of(environment, earlier, ledger) as controls:
        must_pass = not given or _withholds_network(task, environment.runtime.options)
        if task.oracle_dir and must_pass:
            plan, lasts = await _search(controls, modes), True
        else:
            plan, lasts = await _learn(controls, modes)
    if lasts:
        text = json.dumps(plan.model_dump(), default=sorted)  # a path need not be text, which pydantic's JSON must
        for asked in {given, plan.level}:
            files.write(await _record(environment, asked, plan.level), text, durable=False)
    return plan


def _withholds_network(task: Task, options: Options) -> bool:
    """True if the task asks for the network and we withhold it. Its oracle must then pass before any agent runs."""
    return task.declares_public_network and not (options.sealed or options.open_network)


def _may_fetch(task: Task) -> bool:
    text = task.test_text
    if installs(text) or re.search(r"\b(cargo|go|mvnw?|gradlew?|dotnet|sbt) +[^\n]*\b(test|build|run|verify)\b", text):
        return True
    return task.network("verifier")[0] != "no-network" and names_a_host(text)


def _plan(controls: Controls, mode: Mode, observed: Observed, *, by_oracle: bool) -> _Found:
    plan = _Found(level=mode.level, baseline=controls.baseline(observed, by_oracle=by_oracle))
    if mode.watched and not plan.baseline:
        plan.notes.append(
            f"{controls.environment.task.name}: this engine does not let a test be watched (that takes Linux 5.3, "
            "ptrace and seccomp), so code of the agent's that the test runs has the test's rights"
        )
    return plan


async def _learn(controls: Controls, modes: Sequence[Mode]) -> tuple[_Found, bool]:
    """Record a baseline when the level is given or there is no oracle. Also returns whether the plan may be cached."""
    environment, task, top = controls.environment, controls.environment.task, modes[0]
    may_miss_tools = _may_fetch(task) and is_sealed(environment, top.level)
    if not top.watched and not may_miss_tools:
        return _Found(level=top.level), False
    if task.oracle_dir:
        try:
            return await _search(controls, modes), True
        except OracleFails as fault:
            if fault.code == "oracle_flaky":  # it may need an unwatched test, and so would honest work
                raise
    observed = await controls.nop(top.level, watched=top.watched)
    if may_miss_tools and observed.reward != 1 and (line := missing_tool(controls.folder.verifier)):
        want_tools(environment, anew=True)
        raise Fault(
            "test_needs_network",
            f"the test of {task.name} cannot get its tools while sealed, so it would fail any work. "
            f"Add --test-open-network, or install them in the image. The test said: {line}",
        )
    return _plan(controls, top, observed, by_oracle=False), not task.oracle_dir


async def _search(controls: Controls, modes: Sequence[Mode]) -> _Found:
    """A level is lowered only if the oracle keeps passing at the lower one, and keeps failing at the highest."""
    task, top = controls.environment.task, modes[0]
    log.info("%s: running the oracle to learn what the test does", task.name)
    mode, observed, steady = await _first_pass(controls, modes)
    plan = _plan(controls, mode, observed, by_oracle=True)
    tries, failure = 0, ""
    while mode != top and tries < (CONFIRMATIONS if steady else FLAKY_TRIES):
        tries += 1
        controls.forget_work()
        steady = steady and (await controls.oracle(mode.level, watched=mode.watched)).reward == 1
        for _ in range(2):
            if mode != top and (observed := await controls.oracle(top.level, watched=top.watched)).reward == 1:
                mode, steady, plan = top, False, _plan(controls, top, observed, by_oracle=True)
        failure = _failure(observed)
    if mode != top and not steady:
        where = "when watched" if mode.level == top.level else f"at {top.level}"
        advice = "" if mode.level == top.level else ", or give --test-isolation"
        why = f"passes only sometimes, and never {where} ({failure}). Mend it{advice}."
        raise OracleFails("oracle_flaky", f"the oracle of {task.name} {why}")
    if mode != top:
        to = mode.level if mode.level != top.level else "a run that is not watched"
        log.warning("%s: the oracle keeps failing at %s (%s); stepping down to %s", task.name, top.level, failure, to)
    if not steady:
        plan.notes.append(f"the oracle of {task.name} is flaky: it passes its test only sometimes")
    return plan


async def _first_pass(controls: Controls, modes: Sequence[Mode]) -> tuple[Mode, Observed, bool]:
    """Try each mode, and then each again, until the oracle passes. The flag is True if one round was enough."""
    environment = controls.environment
    for is_first in (True, False):
        controls.forget_work()
        for mode in modes:
            if (observed := await controls.oracle(mode.level, watched=mode.watched)).reward == 1:
                return mode, observed, is_first
    if is_sealed(environment, mode.level) and missing_tool(controls.folder.verifier):
        want_tools(environment, anew=True)
    why = f"fails its own test, however that is isolated ({_failure(observed)}).{_advice(environment, controls.folder)}"
    raise OracleFails("oracle_fails", f"the oracle of {environment.task.name} {why}")


def _failure(observed: Observed) -> str:
    return observed.problem.message if observed.problem else f"reward {observed.reward:g}"


def _advice(environment: Environment, folder: TrialDir) -> str:
    task, options = environment.task, environment.runtime.options
    listed = any(task.network(phase)[1] for phase in ("agent", "verifier")) and not options.accept_task_hosts
    missed = missing_tool(folder.verifier)
    solution = "\n".join(script_texts(task.oracle_dir)) if task.oracle_dir else ""
    asks = task.declares_public_network
    test_may_need = not options.test_open_network and (missed or asks or _may_fetch(task))
    oracle_may_need = not options.open_network and (asks or installs(solution) or names_a_host(solution))
    flags = [
        f"The test could not get a tool ({missed})." if missed else "",
        "If the test needs the network, add --test-open-network." if test_may_need else "",
        "If the oracle needs the network, add --open-network." if oracle_may_need else "",
        "The task lists hosts that it needs: --accept-task-hosts allows just those." if listed else "",
    ]
    trajectory = folder.step_trajectory(task.step.number) if task.step else folder.trajectory
    steps = files.read_model(Trajectory, trajectory).steps if trajectory.exists() else []
    said = "\n".join(output for step in steps for output in step.outputs)
    advice = "".join(f" {sentence}" for sentence in flags if sentence)
    return advice + quoted("The oracle", said, 800) + quoted("The test", folder.printed_by_test(), 1200)
