"""The audit of one task: its controls, then the probes of each step, then a model's claims."""

import posixpath
import shlex
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from benchreview.authoring.audit import model
from benchreview.authoring.audit.controls import Controls
from benchreview.authoring.audit.crashes import find_crashes
from benchreview.authoring.audit.forgeries import find_forgeries
from benchreview.authoring.audit.lab import Lab
from benchreview.authoring.audit.leaks import find_leaks
from benchreview.authoring.audit.paths import find_mismatches
from benchreview.authoring.audit.weak import find_weak_test
from benchreview.common import files
from benchreview.common.concurrency import blocking, side_by_side
from benchreview.common.errors import Fault
from benchreview.grade.grading import grading_of
from benchreview.grade.planning import OracleFails, plan_test
from benchreview.grade.trial import Trial
from benchreview.grade.verifier.baseline import Baseline
from benchreview.sandbox.environment import Runtime
from benchreview.store import TrialDir
from benchreview.store.audit import AuditedTask, AuditRecord
from benchreview.store.snapshot import Snapshot
from benchreview.task import Task, load_task
from benchreview.task.misplaced import unused_files
from benchreview.task.options import Options
from benchreview.validation.given import given_files
from benchreview.work.sources import ORACLE, ByAgent

MAX_LISTED = 20
_SETUP = """test_isolation sandbox_user skills build_args artifacts pass_env open_network test_open_network sealed
    allow_hosts test_allow_hosts accept_task_hosts sandbox"""
_WEAKER = {
    "shared": "Its test runs in a container that the agent used (shared), so it is easier to forge.",
    "fresh": "Its test is not watched (fresh), so the agent's code runs with the test's rights.",
}


def lint(task: Task) -> Iterator[str]:
    if not task.oracle_dir:
        yield "It has no oracle, so nothing shows that it can be solved."
    if not task.rubric:
        yield "It has no rubric.json, so a model reviewer looks only for tampering, and a script reviewer does not run."
    elif task.settings.verifier.type != "llm-judge" and not any(c.blocker for c in task.rubric.reviewed):
        yield "Its rubric has no blocker, so a review can lower a reward but cannot fail a trial."
    yield from unused_files(task)
    folders = {"solve.sh": task.oracle_dir, "test.sh": task.test_dir, "rubric.json": task.test_dir}
    secrets = {name: folder / name for name, folder in folders.items() if folder and (folder / name).is_file()}
    for path, _ in files.walk(task.path, ["environment"]):
        if (secret := secrets.get(path.name)) and path.is_file() and path.read_bytes() == secret.read_bytes():
            yield f"{path} is a copy of {secret}. If the image includes it, the agent can read it."


@dataclass
class TaskAudit:
    runtime: Runtime
    record: AuditRecord
    task: Task
    found: AuditedTask
    out: Path
    """Gets the proofs, and the model's trials."""
    scratch: Path

    async def run(self) -> None:
        found, task = self.found, self.task
        is_solved = bool(found.model) and await self._is_solved_by_model()
        if is_solved and not task.oracle_dir:
            task = await self._with_models_oracle()
        controls = Controls(self.runtime, task, found, self.scratch, self._command)
        oracle_runs = await controls.oracle(repeat=self.record.depth != "controls") if task.oracle_dir else []
        if found.oracle != "unscored" and (task.test_dir or task.settings.web is not None):
            await controls.nop()
        if weaker := _WEAKER.get(found.isolation or ""):
            found.warnings.append(weaker)
        found.unproven = self._why_unproven(task, bool(oracle_runs))

        is_meaningless = any(finding.kind in ("flaky", "nop_passes") for finding in found.findings)
        if self.record.depth == "controls" or not task.test_dir or is_meaningless:
            return
        async for lab in self._labs(task, oracle_runs):
            await self._probe(lab)
            if found.model and not found.faults:
                failed_attempt = None if is_solved else self._models_trial("solved")
                await model.examine(lab, self._models_trial("examined"), failed_attempt)

    async def _probe(self, lab: Lab) -> None:
        finders = [find_crashes, find_mismatches, find_leaks, find_weak_test]
        if self.record.depth == "forgeries" and (lab.oracle_runs or not lab.task.oracle_dir):
            finders.append(find_forgeries)
        await side_by_side(lambda find: find(lab), finders)
        _offer_lists(lab)

    def _why_unproven(self, task: Task, is_solved: bool) -> str | None:
        if not is_solved:
            return "Nothing shows that it can be solved." if task.oracle_dir else "It has no oracle."
        if not task.test_dir and task.settings.web is None:
            return "It has no test, so only a reviewer can say that its oracle passes."
        return "Only the oracle and nop were tried." if self.record.depth == "controls" and task.test_dir else None

    async def _labs(self, task: Task, oracle_runs: list[TrialDir]) -> AsyncIterator[Lab]:
        """One for each step whose reward counts."""
        environment = await self.runtime.environment(task)
        try:
            whole = await plan_test(environment)
        except OracleFails:  # then nothing shows what the test needs, as in a task that has no oracle
            if task.steps:
                return
            unsolved = await self.runtime.environment(replace(task, oracle_dir=None, digest=files.digest(task.digest)))
            whole = replace(await plan_test(unsolved), environment=replace(unsolved, task=task))
        given = await given_files(environment)
        for number, plan in enumerate(whole.steps):
            if not plan.task.reward_counts:
                continue
            baseline = plan.baseline
            if not baseline:  # the test is not watched in trials, but one watched run shows which files it uses
                with suppress(Fault):
                    baseline = (await plan_test(environment, level="strict")).steps[number].baseline
            folders = [[*trial.step_snapshots(), trial.snapshot][number] for trial in oracle_runs[:3]]
            works = [await blocking(Snapshot.load, folder) for folder in folders]
            yield Lab(plan, baseline or Baseline(), works, given, self.found, self.out, self._command)

    def _models_trial(self, name: str) -> TrialDir:
        return TrialDir(self.out / f"model-{files.digest(self.found.model)[:6]}" / name)

    async def _is_solved_by_model(self) -> bool:
        try:
            result = await model.attempt(self.runtime, self.task, self._models_trial("solved"))
        except Fault as fault:  # such as a cap. The rest of the audit needs no model
            self.found.faults.append(fault.message)
            return False
        if result.status != "passed":
            self.found.warnings.append("The model did not solve it from the prompt alone.")
        return result.status == "passed"

    async def _with_models_oracle(self) -> Task:
        """A copy of the task whose oracle is the model's solution, if that passes as a script too."""
        script = await model.as_oracle(self._models_trial("solved"), self.found.model or "")
        if not script:
            return self.task
        copy = self.scratch / self.task.path.resolve().name
        files.copy_folder(self.task.path, copy, self.task.parts)
        files.write(copy / ("oracle" if self.task.layout == "benchflow" else "solution") / "solve.sh", script)
        task = load_task(copy)
        trial = Trial.by_test_alone(self.runtime, task, TrialDir(self.scratch / "as-script"), ByAgent(ORACLE))
        if (await trial.grade()).status != "passed":
            return self.task
        files.write(offered := self.out / "solve.sh", script)
        self.found.offered_oracle = str(offered)
        self.found.warnings = [warning for warning in self.found.warnings if "no oracle" not in warning]
        return task

    def _command(self, flags: str) -> str:
        if self.found.offered_oracle and not flags.startswith("-a"):
            flags = f"-a {shlex.quote(f'script:{self.found.offered_oracle}')} {flags}"
        words = ["bench run", shlex.quote(str(self.task.path)), flags, "--no-review", *self._setup_flags]
        words += ["--jobs-dir", shlex.quote(str(self.out / "runs"))]  # so that no proof is ranked beside real agents
        return files.valid_text(" ".join(filter(None, words)))

    @cached_property
    def _setup_flags(self) -> list[str]:
        return list(_flags(self.runtime.options, self.out))


def _flags(options: Options, out: Path) -> Iterator[str]:
    """Those that a proof needs, to run the task as the audit did. A cluster's settings are saved in `out`."""
    if options.skills_dir:
        yield f"--skills-dir {shlex.quote(str(options.skills_dir.copy_path))}"
    for name, given in options.model_dump(include=set(_SETUP.split()), exclude_defaults=True).items():
        flag = "--" + name.replace("_", "-")
        if isinstance(given, tuple):
            values = ("=".join(value) if isinstance(value, tuple) else value for value in given)
            yield from (f"{flag.removesuffix('s')} {shlex.quote(value)}" for value in values)
        else:
            yield flag if given is True else f"{flag} {shlex.quote(given)}"
    if options.sandbox_settings:
        files.write_json(cluster := out / "cluster.yaml", options.sandbox_settings)
        yield f"--kube-settings {shlex.quote(str(cluster))}"


def _offer_lists(lab: Lab) -> None:
    """The image's files that the test stands on. A change to one is a doubt, until a list settles it."""
    lists = grading_of(lab.task, lab.plan.environment.runtime.options).lists
    used = sorted(lab.baseline.read.intersection(lab.given.entries))
    for path in (path for path in used if not lists.of(path, lab.workspace)):
        # With no oracle, changing a data file may be the task.
        kind = lab.foundation.of_changed(path, has_answer=False)
        is_named = kind in ("recipe", "settings") and posixpath.basename(path) in lab.told
        is_to_be_edited = path in lab.baseline.changed if lab.oracle_runs else is_named
        listed = lab.found.editable if is_to_be_edited else lab.found.protected
        if kind and path not in listed and len(listed) < MAX_LISTED:
            listed.append(files.valid_text(path))
