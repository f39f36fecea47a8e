"""A reviewer that is the user's own program. It may run the work beside itself, so it runs under watch."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchreview.common.concurrency import blocking
from benchreview.common.errors import BenchError, Fault
from benchreview.grade.review.working_copy import WORKING_FOLDER
from benchreview.grade.verifier.foundation import Foundation
from benchreview.grade.verifier.processes import TracedProcess
from benchreview.grade.verifier.rights import AllRights, OwnProcessesOnly, Use
from benchreview.grade.verifier.watch import Watch
from benchreview.sandbox import Member, Output
from benchreview.sandbox.helper import Command, Helper
from benchreview.sandbox.output import Capped
from benchreview.store.snapshot import Entry
from benchreview.task.options import AgentSpec
from benchreview.task.trajectory import Trajectory
from benchreview.work.agents import Assignment
from benchreview.work.agents.base import Agent
from benchreview.work.agents.own import FOLDER
from benchreview.work.agents.scripts import PROGRAM, step_for

_SUMMARY = re.compile(r"""(["'](?=summary\\?["'](?:\s*:|\]\s*=[^=]))|[(,]\s*(?=summary=[^=]))summary""")
"""Where a script writes that key: `"summary": x`, `["summary"] = x` or `dict(summary=x)`."""


class Subverted(BenchError):
    """The script loaded the work's code into its own process, and that code ended it or printed the verdict."""


class _KeepsTheVerdict(OwnProcessesOnly):
    """For a program that calls a model. It reads the work without running it, and only it may write its verdict."""

    def allows(self, process: TracedProcess, use: Use) -> bool:
        is_verdict = use.path.startswith(f"{WORKING_FOLDER}/verdict-") or use.path == WORKING_FOLDER
        return not (use.changes and is_verdict and process.runs_work)

    def may_load(self, process: TracedProcess) -> bool:
        words = process.launch.words if process.launch else ()
        return not (process.is_reviewer or any(word.startswith((PROGRAM, FOLDER)) for word in words[:2]))

    def on_connect(self, process: TracedProcess) -> None:
        process.is_reviewer |= not process.runs_work


@dataclass
class Guard:
    helper: Helper
    foundation: Foundation
    changes: Mapping[str, Entry]
    """The work's files in the reviewer's sandbox."""

    async def run(
        self, work: Assignment, words: list[str], rights: AllRights, into: Capped, sealed: Sequence[str] = ()
    ) -> tuple[Output, Watch]:
        watch = Watch(self.foundation, rights, self.changes, sealed=sealed)
        command = Command(words, work.user, work.cwd, work.env, work.timeout_sec + 60, merge=False)
        return (await blocking(self.helper.run, command, watch, into))[0], watch

    async def __call__(self, work: Assignment, command: str, verdict: str, into: Capped) -> Output:
        """Run a command that is to write the file `verdict`."""
        output, watch = await self.run(work, ["bash", "-c", command], _KeepsTheVerdict(), into, [verdict])
        if watch.unaccounted:
            raise Fault("invalid_verdict", "something other than the reviewer wrote to its verdict's file")
        return output


class ScriptReviewer(Agent):
    def __init__(self, spec: AgentSpec, guard: Guard) -> None:
        super().__init__(spec)
        self._guard = guard

    async def run(self, work: Assignment) -> int | None:
        assert work.submission
        script = self.spec.script or ""
        output, watch = await self._run(work, script)
        verdict = _parsed(output.stdout)
        if watch.importers and isinstance(verdict, dict) and _SUMMARY.search(script):
            await self._require_its_own_words(work, script)
        ended = output.exit_code in (137, 143) or (output.exit_code == 0 and not output.stdout.strip())
        if ended and watch.first_process_loaded_work:
            raise Subverted("tampering", "The work's code ended the script that was reviewing it.")
        if output.exit_code != 0:
            raise Fault("reviewer_failed", f"the script exited with {output.exit_code}: {output.stderr[-500:].strip()}")
        if isinstance(verdict, Exception):
            rule = "the script must print exactly one JSON verdict, and anything else to standard error"
            raise Fault("invalid_verdict", f"{rule} ({verdict}). It printed: {output.stdout[:200]!r}")
        await work.submission.offer(verdict, Trajectory(agent=work.trajectory.agent), last=True)
        return 0

    async def _require_its_own_words(self, work: Assignment, script: str) -> None:
        """Run it again with one key of its verdict renamed. A verdict that the work prints keeps the old name."""
        key = f"summary_{secrets.token_hex(4)}"
        renamed = _SUMMARY.sub(rf"\g<1>{key}", script)
        verdict = _parsed((await self._run(work, renamed))[0].stdout)
        if isinstance(verdict, dict) and "summary" in verdict and key not in verdict:
            raise Subverted("tampering", "The work's code printed the verdict of the script that was reviewing it.")

    async def _run(self, work: Assignment, script: str) -> tuple[Output, Watch]:
        await blocking(self._guard.helper.put, [Member("/.bench", "dir", 0o755), Member.of(PROGRAM, script, 0o755)])
        with step_for(work, PROGRAM) as step:
            step.output, watch = await self._guard.run(work, [PROGRAM], OwnProcessesOnly(), step.so_far)
        return step.output, watch


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return error
