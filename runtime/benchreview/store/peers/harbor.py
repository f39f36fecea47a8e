"""A trial as Harbor 0.26 writes it."""

import hashlib
import re
from itertools import dropwhile
from math import isfinite
from pathlib import Path
from typing import Any, ClassVar

from pydantic import AliasPath, BaseModel, Field, RootModel

from benchreview.common import files
from benchreview.store.peers.base import WHOLE_RUN, PeerTrial, Saved, Tokens, read_theirs, unfinished
from benchreview.store.records import AgentRun, Cause, Isolation, TestRun, TrialResult
from benchreview.store.snapshot import LeftOut
from benchreview.store.usage import Usage
from benchreview.task import scoring, trajectory
from benchreview.task.trajectory import AgentInfo, ToolCall, Trajectory

_AGENT_ERRORS = ("AgentTimeoutError", "NonZeroAgentExitCodeError", "ContextLengthExceededError")


class _Error(BaseModel):
    exception_type: str
    exception_message: str = ""


class _Step(BaseModel):
    step_name: str = ""
    agent_result: Tokens | None = None
    rewards: dict[str, float] | None = Field(None, validation_alias=AliasPath("verifier_result", "rewards"))
    exception_info: _Error | None = None
    agent_execution: dict[str, Any] | None = None
    verifier: dict[str, Any] | None = None


class _Result(_Step):
    task_name: str
    task_checksum: str | None = None
    agent: str = Field(validation_alias=AliasPath("agent_info", "name"))
    provider: str | None = Field(None, validation_alias=AliasPath("agent_info", "model_info", "provider"))
    model: str | None = Field(None, validation_alias=AliasPath("agent_info", "model_info", "name"))
    step_results: list[_Step] | None = None
    reward_valid: bool | None = None
    """Older versions do not say."""
    verifier_environment_mode: str | None = None
    started_at: str | None = None
    finished_at: str | None = None


class _Artifact(BaseModel):
    source: str
    destination: str
    status: str = "ok"
    exclude: list[str] | None = None


class _Job(BaseModel):
    n_total_trials: int = 0


class _Atif(Trajectory):
    continued_trajectory_ref: str | None = None
    subagent_trajectories: list["_Atif"] | None = None

    def all_steps(self) -> list[trajectory.Step]:
        """Without the system prompt, which says who the agent is and nothing of what it did."""
        own = dropwhile(lambda step: step.source == "system", self.steps)
        return [*own, *(step for part in self.subagent_trajectories or [] for step in part.all_steps())]


class HarborTrial(PeerTrial):
    harness = "harbor"
    marks: ClassVar = {"config.json": {"task", "trial_name"}, "result.json": {"trial_name", "agent_info"}}

    @staticmethod
    def count(job: Path, trials: list[TrialResult]) -> list[TrialResult]:
        """A trial that never started has no folder. The job's own result.json says how many were planned."""
        planned = read_theirs(_Job, job / "result.json").n_total_trials if (job / "result.json").is_file() else 0
        return trials + [unfinished(f"not-started__{n + 1}") for n in range(len(trials), min(planned, 10**6))]

    @staticmethod
    def task_digest(task: Path, without: Path | None = None) -> str:
        """The Dirhash standard, over names and data. Empty folders do not count."""
        entries = []
        for path in task.iterdir():
            if path.is_dir() and (inner := HarborTrial.task_digest(path, without)):
                entries.append(f"dirhash:{inner}\0name:{path.name}")
            elif path.is_file() and path != without:
                entries.append(f"data:{files.file_hash(path).hex()}\0name:{path.name}")
        text = "\0\0".join(sorted(entries))
        return text and hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()

    def _read(self, path: Path) -> TrialResult:
        found = read_theirs(_Result, path)
        parts = [found, *(found.step_results or [])]
        errors = [part.exception_info for part in parts if part.exception_info]
        mode = found.verifier_environment_mode
        result = TrialResult(
            task_name=found.task_name,
            trial_name=self.path.name,
            task_digest=found.task_checksum,
            agent=found.agent,
            model="/".join(filter(None, [found.provider, found.model])) or None,
            isolation=Isolation(network="unknown", test_network="unknown", test="shared" if mode == "shared" else None),
            started_at=found.started_at,
            finished_at=found.finished_at,
        )
        if result.agent not in ("oracle", "nop"):
            counted = [part.agent_result.usage for part in parts if part.agent_result]
            result.usage["agent"] = Usage.sum(counted[:1] if found.agent_result else counted or [Usage(cost_usd=None)])
        rewards = found.rewards or {}
        if rewards or any(part.agent_execution is not None for part in parts):
            result.agent_run = AgentRun(timed_out=any(error.exception_type == "AgentTimeoutError" for error in errors))
        reward = next(iter(rewards.values())) if len(rewards) == 1 else rewards.get("reward")
        is_valid = found.reward_valid
        if is_valid is None:
            is_valid = all(error.exception_type in _AGENT_ERRORS for error in errors)
        if is_valid and reward is not None and isfinite(reward):
            result.test_run = TestRun(reward=reward, rewards={k: v for k, v in rewards.items() if isfinite(v)})
            result.set_score(scoring.tests_only(reward))
        elif errors:
            phase = "test" if found.verifier and not rewards else "agent"
            if not result.agent_run:
                phase = "image"
            message = errors[0].exception_message[:2000]
            result.set_unscored(Cause(phase=phase, code=errors[0].exception_type, message=message))
        else:
            result.set_unscored(Cause(phase="test", code="no_reward", message="Harbor recorded no single reward"))
        return result

    def _parts(self) -> list[str]:
        """Where agent/, verifier/ and artifacts/ lie: at the top, or once for each step."""
        steps = read_theirs(_Result, self.path / "result.json").step_results or []
        return [f"steps/{step.step_name}/" for step in steps] or [""]

    def test_output(self) -> Path | None:
        return self._inside(self._parts()[-1] + "verifier")

    def _saved(self) -> Saved:
        saved = Saved()
        for part in self._parts():
            manifest = self._inside(part + "artifacts/manifest.json")
            unlisted = [_Artifact(source="/logs/artifacts", destination="artifacts")]
            for item in read_theirs(RootModel[list[_Artifact]], manifest).root if manifest else unlisted:
                source = self._inside(part + item.destination) if item.destination.startswith("artifacts") else None
                if source:
                    saved.places[item.source] = source
                    saved.left_out += [LeftOut(f"{item.source}/{name}", "excluded") for name in item.exclude or []]
                elif item.status == "failed":
                    saved.left_out.append(LeftOut(item.source, "it was asked for, and could not be collected"))
        return saved

    def trajectory(self) -> Trajectory | None:
        result = self.read()
        return self.trajectory_so_far(AgentInfo(name=result.agent, model_name=result.model), self._parts())

    def trajectory_so_far(self, agent: AgentInfo, parts: list[str]) -> Trajectory | None:
        """Needs no result.json, so it serves while the trial runs."""
        whole = Trajectory(agent=agent)
        for part in parts:
            read: list[Path] = []
            name: str | None = "trajectory.json"
            while name and (path := self._inside(f"{part}agent/{name}")) and path not in read:
                piece = read_theirs(_Atif, path, trajectory.MAX_BYTES)
                whole.steps += piece.all_steps()
                read.append(path)
                name = piece.continued_trajectory_ref
            if not read and (log := self._inside(f"{part}agent/{agent.name}.txt")):  # all that some agents leave
                call = ToolCall(tool_call_id=part or "log", function_name="bash", arguments=WHOLE_RUN)
                with log.open("rb") as file:
                    text = file.read(trajectory.MAX_BYTES + 1).decode(errors="replace")
                if agent.name != "oracle":
                    text = re.sub(rf"(?i)\b{re.escape(agent.name)}\b", "[agent]", text)
                whole.observe(whole.add("agent", calls=[call]), call.tool_call_id, text)
        for number, step in enumerate(whole.steps, 1):
            step.step_id = number
        return whole if whole.steps else None
