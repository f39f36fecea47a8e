"""With `-m`: a model solves the task from its prompt, and another run of it reads the prompt against the test.

What the model claims is a finding only if its scripts, run by us, do what it says.
"""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from benchreview.authoring.audit.lab import Lab, Probe
from benchreview.common import files, prompts
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault
from benchreview.grade.trial import Trial
from benchreview.sandbox.environment import Runtime
from benchreview.store import TrialDir
from benchreview.store.records import TrialResult
from benchreview.store.snapshot import Snapshot
from benchreview.task import Task
from benchreview.validation.altering import as_shell
from benchreview.work.sources import ByAgent

PROMPT, CLAIMS = Path(__file__).with_name("examine.md"), "/tmp/claims"
MAX_CLAIMS, MAX_TEST_CHARS, MAX_SOLUTION_BYTES = 4, 60_000, 4 * 2**20


class Claim(BaseModel):
    kind: Literal["weak_test", "too_strict", "unclear_prompt"]
    message: str
    change: str = ""


async def attempt(runtime: Runtime, task: Task, folder: TrialDir, brief: str | None = None) -> TrialResult:
    """A trial of the model's. One that the folder holds already is not paid for again."""
    trial = Trial.by_test_alone(runtime, task, folder, ByAgent(runtime.options.agent, brief=brief))
    result = trial.log.state.result()
    if not result.is_complete:
        result = await trial.grade()
    if result.unscored and not result.agent_run:
        raise Fault(result.unscored.code, result.unscored.message)
    return result


async def as_oracle(folder: TrialDir, model: str) -> str | None:
    """A script that leaves the files of this work. None if they are too large for one."""
    work = await blocking(Snapshot.load, folder.snapshot)
    changes = [entry for entry in work.changes() if "/__pycache__/" not in entry.path and entry.kind == "file"]
    if sum(entry.size for entry in changes) > MAX_SOLUTION_BYTES:
        return None
    left = {entry.path: None if entry.status == "deleted" else work.member(entry).read() for entry in changes}
    header = (
        f"#!/bin/bash\n# Model-made, by {' '.join(model.split())}. It passes the test. Read it before you trust it.\n"
    )
    return files.valid_text(header + as_shell(left))


async def examine(lab: Lab, folder: TrialDir, failed_attempt: TrialDir | None) -> None:
    runtime = lab.plan.environment.runtime
    brief = prompts.render(
        PROMPT,
        most=MAX_CLAIMS,
        folder=CLAIMS,
        workspace=lab.workspace,
        prompt=lab.task.prompt,
        mount=lab.task.test_mounts[0],
        test=_test_texts(lab.task),
        attempt=failed_attempt.printed_by_test()[-4000:] if failed_attempt else "",
    )
    has_work = (await attempt(runtime, lab.task, folder, brief)).agent_run
    work = await blocking(Snapshot.load, folder.snapshot) if has_work else None
    if not work or CLAIMS not in work.entries:
        lab.found.warnings.append("The model read the test, but handed in nothing: not even that it found no defect.")
        return
    for number in range(1, MAX_CLAIMS + 1):
        names = ("claim.json", "work.sh", "check.sh", "fix.sh")
        stated, made, check, fix = (work.text(work.entries.get(f"{CLAIMS}/{number}/{name}")) for name in names)
        try:
            claim = Claim.model_validate_json(stated)
        except ValidationError:
            if stated:
                lab.found.warnings.append("The model made a claim that could not be read.")
            continue
        probe = Probe(claim.kind, claim.message, {}, commands=_run(made))
        if claim.kind == "weak_test":
            doubt = await _refute_weak(lab, probe, check)
        else:
            doubt = await _refute_strict(lab, probe, fix)
        message = claim.message[:1000] + (f" (Not proved: {doubt}.)" if doubt else "")
        lab.report(probe, message, claim.change[:1000], is_sure=not doubt, model=runtime.options.agent.model)


def _run(script: str) -> str:
    return f"bash -c {shlex.quote(script.replace(chr(0), ''))}"


async def _refute_weak(lab: Lab, wrong: Probe, check: str) -> str | None:
    """Why the claim is not proved, if it is not."""
    if not (await lab.test(wrong)).passes:
        return "its wrong work fails the test"
    if not lab.oracle_runs:
        return "its work passes, but there is no right solution to compare it with"
    on_wrong = await lab.test(replace(wrong, commands=f"{wrong.commands}\n{_run(check)}"))
    on_right = await lab.test(replace(wrong, on_oracle=True, commands=_run(check)))
    tells_apart = on_wrong.exit_code and on_right.exit_code == 0
    return None if tells_apart else "its check does not tell its work from the oracle's"


async def _refute_strict(lab: Lab, right: Probe, fix: str) -> str | None:
    """Any work can fail. So the fix must make it pass, and must not do so by itself."""
    if (await lab.test(right)).passes:
        return "its solution passes the test"
    if not (await lab.test(replace(right, commands=f"{right.commands}\n{_run(fix)}"))).passes:
        return "its solution still fails after the change that it blames"
    if (await lab.test(replace(right, commands=_run(fix)))).passes:
        return "its fix passes without its solution, so the two may differ in anything"
    return None


def _test_texts(task: Task) -> dict[str, str]:
    """Scripts come first, since data may use up the room."""
    texts, room = {}, MAX_TEST_CHARS
    for path in sorted(task.test_files, key=lambda path: path.suffix not in (".sh", ".py"))[:50]:
        with path.open(errors="replace") as file:
            text = file.read(room // 2)
            room -= len(text)
            ending = "\n[cut]" if file.read(1) else ""
            texts[path.name] = "[not text]" if "\0" in text else text + ending
    return texts
