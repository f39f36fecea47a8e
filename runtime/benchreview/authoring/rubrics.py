"""Having a model write criteria. It works sealed, with a reviewer's evidence and tools."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchreview.common import files, prompts
from benchreview.common.errors import Fault, Refusal
from benchreview.grade.review.evidence import Evidence
from benchreview.grade.review.verdict import REPAIR_TURNS
from benchreview.sandbox import Mount
from benchreview.sandbox.environment import Environment
from benchreview.store import ReviewDir
from benchreview.task import Task
from benchreview.task.options import AgentSpec
from benchreview.task.rubric import Rubric
from benchreview.task.trajectory import Trajectory
from benchreview.work.agents import Assignment, make_agent, perform

PROMPTS = Path(__file__).with_name("rubric_prompts")


@dataclass
class Author:
    """A model that hands in criteria as a reviewer hands in a verdict, with the same turns for repairs."""

    spec: AgentSpec
    keys: dict[str, str]
    """Those of a criterion, with their JSON types."""
    accept: Callable[[Any], Awaitable[Rubric]]
    """Makes a rubric of what is handed in. A `Refusal` tells the model what to mend."""
    _rubric: Rubric | None = None
    _refusals: int = 0

    @property
    def schema(self) -> dict[str, Any]:
        properties = {key: {"type": kind} for key, kind in self.keys.items()}
        criteria = {"type": "array", "items": {"type": "object", "properties": properties}}
        return {"type": "object", "properties": {"criteria": criteria}, "required": ["criteria"]}

    async def offer(self, verdict: object, trajectory: Trajectory, *, last: bool = False) -> str | None:
        try:
            self._rubric = await self.accept(verdict or {})
        except Refusal as refusal:
            self._refusals += 1
            if self._refusals > REPAIR_TURNS:
                raise Fault(refusal.code, refusal.message) from None
            return f"Not accepted: {refusal.message}\nMend this and hand in the criteria again."
        return None

    async def write(
        self, environment: Environment, evidence: Mapping[str, Evidence], out: ReviewDir, prompt: str, **facts: object
    ) -> Rubric:
        """`evidence` is by the folder in which the model finds it. `facts` go into the template named `prompt`."""
        runtime, agent = environment.runtime, make_agent(self.spec)
        mounts = [Mount(folder, each.members) for folder, each in evidence.items()]
        async with runtime.work_slots, environment.open("reviewer", mounts=mounts) as sandbox:
            work = Assignment(
                sandbox=sandbox,
                task=environment.task,
                instructions=prompts.render(PROMPTS / "instructions.md"),
                prompt=prompts.render(PROMPTS / prompt, task=environment.task, **facts),
                cwd=environment.workspace,
                user=environment.agent_user,
                timeout_sec=runtime.options.reviewer_timeout_sec,
                endpoint=runtime.gateway.endpoint("reviewer", self.spec.model or "", out.ledger, sealed=True),
                submission=self,
            )
            await perform(agent, work, out.trajectory)
        if not self._rubric:
            raise Fault("reviewer_timeout", f"no criteria within {work.timeout_sec:g} s (--reviewer-timeout-sec)")
        return self._rubric


def place_of_rubric(task: Task) -> Path:
    folders = [task.path / name for name in task.test_folders]
    taken = [folder for folder in folders if (folder / "rubric.json").exists()]
    return next(filter(Path.is_dir, taken + folders), folders[0]) / "rubric.json"


def save(rubric: Rubric, author: AgentSpec, path: Path) -> None:
    written = rubric.model_dump(mode="json", exclude_defaults=True)
    for criterion in (each for each in written["criteria"] if "blocker" in each):
        criterion["blocker"] = int(criterion["blocker"])
    files.write_json(path, {"model_written": author.model, **written})
