"""An audit as a job: it has a folder, stores each task's findings when they are ready, and goes on where it stopped."""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import anyio

from benchreview import __version__
from benchreview.authoring.audit.task import TaskAudit, lint
from benchreview.common import files
from benchreview.common.concurrency import side_by_side
from benchreview.common.errors import BenchError, Refusal, explain
from benchreview.jobs.forecast import Batch, Forecast, PlannedTask, forecast
from benchreview.jobs.plan import check_name, check_task, new_folder
from benchreview.jobs.sweep import choose_tasks
from benchreview.sandbox.environment import Runtime, start_runtime
from benchreview.store import JobDir
from benchreview.store.audit import (
    RECORD,
    TASK_RECORD,
    Audit,
    AuditedTask,
    AuditRecord,
    is_audit,
    task_folder,
)
from benchreview.store.records import Cause
from benchreview.store.usage import spent_in
from benchreview.task import Task, load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.validation.cases import find_cases
from benchreview.validation.plan import load_case_set
from benchreview.work.agents import make_agent

_NO_EFFECT = {"agent", "concurrency", "max_cost_usd", "max_tokens", "prices", "allow_models"}
"""The options that make no earlier finding untrue."""


@dataclass
class AuditPlan:
    folder: Path
    record: AuditRecord
    found: dict[str, AuditedTask]
    """So far, what the files alone show."""
    to_run: dict[str, Task]
    again: bool

    def forecast(self) -> Forecast:
        """Each task takes two runs of the model, of which the second also reads the test."""
        options = self.record.options
        runs = {name: 2 if self.found[name].model else 0 for name in self.to_run}
        work = [Batch(self.to_run[name], count, agent=options.agent if count else None) for name, count in runs.items()]
        estimate = forecast(options, work)
        for found in (found for found in self.found.values() if found.refused):
            refusal = Cause(phase="task", code="bad_task", message=found.faults[0])
            estimate.tasks.append(PlannedTask(name=found.task, refused=refusal))
        return estimate


def audit_folder(path: Path, jobs_dir: Path, name: str | None) -> Path:
    """By default it is named after the tasks' folder, so that the same command finds it again."""
    check_name(name)
    folder = jobs_dir / (name or files.valid_text(f"audit-{path.resolve().name}"))
    source = is_audit(folder) and (folder / files.read_model(AuditRecord, folder / RECORD).source).resolve()
    if not name and source and source != path.resolve():
        return folder.with_name(f"{folder.name}-{files.digest(str(path.resolve()))[:6]}")
    return folder


def resumed(folder: Path, given: dict[str, object]) -> AuditRecord:
    """What the audit was asked for, with these options changed."""
    record = files.read_model(AuditRecord, folder / RECORD)
    return record.model_copy(update={"options": files.parse(Options, dict(record.options) | given, "the flags")})


def plan_audit(folder: Path, record: AuditRecord, *, again: bool = False) -> AuditPlan:
    """A bad task raises `Refusal` only if it is the only one."""
    path = _from_here(folder, record.source)
    cases = _from_here(folder, record.cases) if record.cases else None
    if model := record.options.agent.model:
        make_agent(record.options.agent).preflight(record.options, sealed=not record.options.open_network)
    paths = choose_tasks([path], record.include, record.exclude)
    is_a_part = is_audit(folder) and (record.include or record.exclude)
    earlier = files.read_model(AuditRecord, folder / RECORD).tasks if is_a_part else []
    plan = AuditPlan(folder, record.model_copy(update={"tasks": sorted({*earlier, *paths})}), {}, {}, again)
    for name, place in paths.items():
        found = plan.found[name] = AuditedTask(task=name)
        try:
            task = _read(place, found, record.options, find_cases(place, cases, alone=place == path))
        except Refusal as refusal:
            if len(paths) == 1:  # a warning may name the cause
                raise Refusal(refusal.code, "\n".join([refusal.message, *found.warnings])) from None
            found.refused, found.faults = True, [refusal.message]
            continue
        options = record.options.model_dump(mode="json", exclude=_NO_EFFECT)
        found.digest = files.digest(__version__, task.digest, str(place), options, found.model_dump())
        found.depth = record.depth
        if model and (task.steps or not task.test_dir):
            found.warnings.append("The model audits only a task that has a test and one prompt.")
        else:
            found.model = model
        stored = _stored(task_folder(folder, name))
        if stored and stored.covers(found) and not (again or record.options.pull):
            plan.found[name] = stored
        else:
            plan.to_run[name] = task
    return plan


def stored_path(folder: Path, path: Path) -> str:
    """A relative path is stored as it is from the audit's folder, so that the audit can go on from anywhere."""
    return str(path) if path.is_absolute() else os.path.relpath(path, folder)


def _from_here(folder: Path, stored: str) -> Path:
    return Path(stored if os.path.isabs(stored) else os.path.relpath(folder / stored))


def _read(place: Path, found: AuditedTask, options: Options, cases: Path) -> Task:
    task = load_task(place)
    # With these roles, a refusal can only be the task's fault.
    roles = {"agent": AgentSpec(name="nop"), "reviewer": None if task.test_dir else AgentSpec(name="builtin")}
    check_task(task, options.model_copy(update=roles))
    found.warnings += lint(task)
    if task.rubric and cases.exists():
        case_set = load_case_set(task, cases)
        found.cases = len(case_set.cases)
        found.warnings += case_set.gaps()
    elif task.rubric:
        found.warnings.append(
            "It has no cases, so no reviewer can be validated on it. If they lie elsewhere, give --cases."
        )
    return task


def _stored(out: Path) -> AuditedTask | None:
    try:
        return files.read_model(AuditedTask, out / TASK_RECORD)
    except Refusal:
        return None


async def run_audit(plan: AuditPlan, on_task: Callable[[AuditedTask], None]) -> Audit:
    folder, options = plan.folder, plan.record.options
    if not is_audit(folder):
        new_folder(folder.parent, folder.name)
    with JobDir(folder).lock():
        files.write_json(folder / RECORD, plan.record)
        for name, found in plan.found.items():
            out = task_folder(folder, name)
            if name in plan.to_run:
                _clear(out, found.digest, again=plan.again)
            elif found.refused:
                files.write_json(out / TASK_RECORD, found)
        if plan.to_run:
            async with start_runtime(options) as runtime:
                runtime.gateway.budget.include(folder.glob("tasks/**/calls.jsonl"))
                turns = anyio.Semaphore(options.concurrency)

                async def audit(name: str) -> None:
                    async with turns:
                        on_task(await _audit_task(runtime, plan, name))

                await side_by_side(audit, plan.to_run)
    return Audit(path=folder, tasks=list(plan.found.values()))


def _clear(out: Path, digest: str, *, again: bool) -> None:
    """The model's trials stay if they are of this version of the task, so that they are not paid for twice."""
    mark = out / "digest"
    if again or not mark.exists() or mark.read_text() != digest:
        shutil.rmtree(out, ignore_errors=True)
        files.write(mark, digest, durable=False)
    (out / TASK_RECORD).unlink(missing_ok=True)


async def _audit_task(runtime: Runtime, plan: AuditPlan, name: str) -> AuditedTask:
    found, out, started = plan.found[name], task_folder(plan.folder, name), time.monotonic()
    with files.scratch_folder() as scratch:
        try:
            await TaskAudit(runtime, plan.record, plan.to_run[name], found, out, scratch).run()
        except (BenchError, ExceptionGroup) as error:
            found.faults.append(explain(error).message)
    found.findings.sort(key=lambda finding: (finding.kind == "forgeable", finding.kind))
    found.warnings = list(dict.fromkeys(found.warnings))
    found.usage = spent_in(out.rglob("calls.jsonl"))
    found.seconds = round(time.monotonic() - started, 1)
    files.write_json(out / TASK_RECORD, found)
    return found
