"""Agents and reviewers that need no model."""

import json

from benchreview.agents.base import Agent, Assignment
from benchreview.common.errors import Fault, LimitHit, Refusal
from benchreview.sandbox import Member, Output, folder_members
from benchreview.sandbox.output import FLOOD_BYTES, Capped
from benchreview.task.trajectory import ToolCall

PROGRAM = "/.bench/program"
"""Every script runs under this name, so that its own tells a reviewer nothing."""


async def _run(work: Assignment, command: str, *, merge: bool = True) -> Output:
    """Run a command as one step of the trajectory, which keeps the output so far if time runs out."""
    call = ToolCall(
        tool_call_id=f"call_{len(work.trajectory.steps)}", function_name="bash", arguments={"command": command}
    )
    step = work.trajectory.add("agent", calls=[call])
    so_far = Capped()
    try:
        output = await work.exec(command, timeout=None, merge=merge, into=so_far)
    except BaseException:
        work.trajectory.observe(step, call.tool_call_id, so_far.text())
        raise
    work.trajectory.observe(step, call.tool_call_id, output.render())
    if output.flooded:
        raise LimitHit("output", f"a command printed more than the output limit of {FLOOD_BYTES // 2**20} MiB")
    return output


class Nop(Agent):
    async def run(self, work: Assignment) -> None:
        work.trajectory.add("agent")


class Oracle(Agent):
    async def set_up(self, work: Assignment) -> None:
        if not work.task.oracle_dir:
            raise Refusal("no_oracle", f"{work.task.name} has no oracle/solve.sh or solution/solve.sh")
        await work.sandbox.upload(folder_members(work.task.oracle_dir, work.task.oracle_mount))

    async def run(self, work: Assignment) -> int | None:
        return (await _run(work, f"{work.task.oracle_mount}/solve.sh")).exit_code


class Steps(Agent):
    async def run(self, work: Assignment) -> int | None:
        return [await _run(work, command) for command in self.spec.steps][-1].exit_code


class Script(Agent):
    can_review = True

    async def set_up(self, work: Assignment) -> None:
        await work.sandbox.upload([Member.of(PROGRAM, self.spec.script or "", 0o755)])

    async def run(self, work: Assignment) -> int | None:
        output = await _run(work, PROGRAM, merge=not work.submission)
        if work.submission:
            if output.exit_code != 0:
                raise Fault(
                    "reviewer_failed", f"the script exited with {output.exit_code}: {output.stderr[-500:].strip()}"
                )
            try:
                verdict = json.loads(output.stdout)
            except (ValueError, RecursionError) as error:
                raise Fault("invalid_verdict", f"the script must print exactly one JSON verdict: {error}") from None
            await work.submission.offer(verdict, (), last=True)
        return output.exit_code
