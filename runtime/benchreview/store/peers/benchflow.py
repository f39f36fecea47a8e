"""A trial as BenchFlow 0.7 writes it."""

import hashlib
import json
from collections.abc import Iterator
from math import isfinite
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store.peers.base import PeerTrial, Saved, Tokens, read_theirs
from benchreview.store.records import (
    AgentRun,
    Cause,
    Check,
    Isolation,
    ReviewerInfo,
    ReviewReport,
    TestRun,
    TrialResult,
)
from benchreview.store.snapshot import LeftOut
from benchreview.store.usage import Usage
from benchreview.task import scoring, trajectory
from benchreview.task.trajectory import AgentInfo, ToolCall, Trajectory

EVENTS = "trajectory/acp_trajectory.jsonl"


class _Scoring(BaseModel):
    status: str
    passed: bool | None = None
    tests_pass: bool | None = None
    all_blockers_pass: bool | None = None
    failed_blockers: list[str] = []
    verifier_reward: float | None = None
    rubric_reward: float | None = None
    revision: str | None = None
    error: str | None = None

    @property
    def ours(self) -> scoring.Scoring | None:
        if self.status != "complete" or self.passed is None:
            return None
        return scoring.Scoring(
            policy="tests-blockers-quality-v1", **self.model_dump(exclude={"status", "revision", "error"})
        )


class _Result(BaseModel):
    task_name: str
    task_digest: str | None = None
    agent: str
    model: str | None = None
    rewards: dict[str, Any] | None = None
    scoring: _Scoring | None = None
    agent_result: Tokens | None = None
    error: str | None = None
    error_category: str | None = None
    verifier_error: str | None = None
    verifier_error_category: str | None = None
    agent_timeout_info: Any = None
    started_at: str | None = None
    finished_at: str | None = None

    @property
    def usage(self) -> Usage:
        return Usage() if self.agent in ("oracle", "nop") else (self.agent_result or Tokens()).usage

    @property
    def cause(self) -> Cause:
        tested = self.scoring and self.scoring.verifier_reward is not None  # it files a missing reward under scoring
        for phase, code, message in (
            ("agent", self.error_category, self.error),
            ("test", self.verifier_error_category, self.verifier_error),
            ("review" if tested else "test", None, self.scoring.error if self.scoring else None),
        ):
            if message:
                return Cause(phase=phase, code=code or f"{phase}_error", message=message[:2000])
        return Cause(phase="test", code="no_reward", message="BenchFlow recorded no reward")


class _Report(BaseModel):
    reviewer: ReviewerInfo
    summary: str | None = None
    checks: dict[str, Check] | None = None
    scoring: _Scoring | None = None


class _Exclusion(BaseModel):
    original_path: str
    reason: str


class _Bundle(BaseModel):
    bundle_path: str | None = None


class _Manifest(BaseModel):
    workspace: str
    exclusions: list[_Exclusion] = []
    artifacts: list[_Bundle] = []


class _Event(BaseModel):
    """One line of the Agent Client Protocol log, which unlike BenchFlow's ATIF export has each tool's input."""

    type: str = ""
    text: str | None = None
    kind: str | None = None
    title: str | None = None
    raw_input: Any = None
    content: Any = None
    raw_output: Any = None
    command: str | None = None
    stdout: str | None = None


class BenchFlowTrial(PeerTrial):
    harness = "benchflow"
    marks: ClassVar = {"config.json": {"task_path", "agent"}, "result.json": {"task_name", "rollout_name"}}

    @staticmethod
    def count(job: Path, trials: list[TrialResult]) -> list[TrialResult]:
        """BenchFlow retries an error in a new folder. The retry takes over the error's place and its cost."""
        counted: list[TrialResult] = []
        errors: dict[tuple[str, str, str | None], TrialResult] = {}
        for trial in sorted(trials, key=lambda trial: trial.started_at or ""):
            key = trial.task_name, trial.agent, trial.model
            before = errors.pop(key, None)
            if before and before.finished_at and before.finished_at <= (trial.started_at or ""):
                trial.usage = {role: Usage.sum([usage, before.usage[role]]) for role, usage in trial.usage.items()}
                trial.notes += [*before.notes, f"BenchFlow retried {before.trial_name}: only its cost is counted"]
            elif before:
                counted.append(before)
            if trial.unscored:
                errors[key] = trial
            else:
                counted.append(trial)
        return sorted([*counted, *errors.values()], key=lambda trial: trial.trial_name)

    @staticmethod
    def task_digest(task: Path, without: Path | None = None) -> str:
        paths = (path for path in task.rglob("*") if path.is_file() and not path.is_symlink() and path != without)
        names = (path.relative_to(task).as_posix() for path in paths if path.name != ".benchflow-source.json")
        digest = hashlib.sha256()
        for name in sorted(names):
            digest.update(name.encode(errors="surrogateescape") + b"\0" + files.file_hash(task / name))
        return f"sha256:{digest.hexdigest()}"

    def _read(self, path: Path) -> TrialResult:
        found = read_theirs(_Result, path)
        result = TrialResult(
            task_name=found.task_name,
            trial_name=self.path.name,
            task_digest=found.task_digest,
            agent=found.agent,
            model=found.model or None,
            isolation=Isolation(network="unknown", test_network="unknown", reviewer_network="unknown"),
            started_at=found.started_at,
            finished_at=found.finished_at,
        )
        result.usage["agent"] = found.usage
        reward = found.scoring.verifier_reward if found.scoring else (found.rewards or {}).get("reward")
        if isinstance(reward, int | float) and isfinite(reward):
            result.test_run = TestRun(reward=reward)
        has_steps = (log := self._inside(EVENTS)) and log.stat().st_size
        if result.test_run or has_steps or self._inside("evidence") or any(self.path.glob("artifacts/*")):
            result.agent_run = AgentRun(timed_out=bool(found.agent_timeout_info))
        score = scoring.tests_only(result.test_run.reward) if result.test_run else None
        if found.scoring:
            score = found.scoring.ours
            runs = [read_theirs(_Result, run) for run in self.path.glob("reviews/*/runtime/*/*/*/*/result.json")]
            result.usage["reviewer"] = Usage.sum(run.usage for run in runs) if runs else Usage(cost_usd=None)
            result.review = Path(found.scoring.revision).stem if found.scoring.revision else None
        if score:
            result.set_score(score)
        else:
            result.set_unscored(found.cause)
        return result

    def reports(self) -> list[ReviewReport]:
        result = self.read()
        paths = self.path.glob("reviews/*/review_report.json")
        deciding_last = sorted(paths, key=lambda path: path.parent.name == result.review)
        found = {path.parent.name: read_theirs(_Report, path) for path in deciding_last}
        return [
            ReviewReport(
                id=name,
                trial_name=result.trial_name,
                task_name=result.task_name,
                role="reviewer",
                reviewer=report.reviewer,
                summary=report.summary,
                checks=report.checks,
                scoring=report.scoring.ours if report.scoring else None,
                usage=Usage(cost_usd=None),
                started_at=result.finished_at or "",
            )
            for name, report in found.items()
            if report.checks
        ]

    def task_copies(self) -> list[Path]:
        found = (path.relative_to(self.path) for path in sorted(self.path.glob("reviews/*/task-input")))
        return [copy for path in found if (copy := self._inside(str(path)))]

    def _saved(self) -> Saved:
        saved, bundles = Saved(), ["evidence"]
        if logs := self._inside("artifacts"):
            saved.places["/logs/artifacts"] = logs
        for bundle in bundles:
            if (path := self._inside(f"{bundle}/manifest.json")) and (source := self._inside(f"{bundle}/workspace")):
                manifest = read_theirs(_Manifest, path)
                saved.workspace = saved.workspace or manifest.workspace
                if manifest.workspace in saved.places:  # two single files from one folder
                    saved.places |= {f"{manifest.workspace}/{child.name}": child for child in source.iterdir()}
                saved.places.setdefault(manifest.workspace, source)
                saved.left_out += [LeftOut(item.original_path, item.reason) for item in manifest.exclusions]
                if bundle == "evidence":
                    bundles += [f"{bundle}/{item.bundle_path}" for item in manifest.artifacts if item.bundle_path]
        return saved

    def trajectory(self) -> Trajectory | None:
        result = self.read()
        whole = Trajectory(agent=AgentInfo(name=result.agent, model_name=result.model))
        events = list(self._events())
        if not events and (path := self._inside("trainer/atif.json")):
            whole.steps = read_theirs(Trajectory, path, trajectory.MAX_BYTES).steps
            return whole
        if (path := self._inside("prompts.json")) and not any(event.type == "user_message" for event in events):
            prompts = files.read_json(path)
            for prompt in prompts if isinstance(prompts, list) else []:
                whole.add("user", str(prompt))
        for number, event in enumerate(events):
            if event.type in ("user_message", "agent_message"):
                whole.add("user" if event.type == "user_message" else "agent", event.text or "")
            elif event.type == "agent_thought":
                whole.add("agent", reasoning=event.text)
            elif event.type == "agent_timeout":
                whole.add("system", "Stopped at the time limit.")
            elif event.type in ("tool_call", "oracle"):
                given = event.raw_input if isinstance(event.raw_input, dict) else {}
                call = ToolCall(
                    tool_call_id=f"call_{number}",
                    function_name=event.kind or "bash",
                    arguments=given or {"command": event.command or event.title or ""},
                )
                output = event.stdout or _text(event.content) or _text(event.raw_output)
                whole.observe(whole.add("agent", calls=[call]), call.tool_call_id, output)
        return whole if events else None

    def _events(self) -> Iterator[_Event]:
        path = self._inside(EVENTS)
        text = files.read_text(path, trajectory.MAX_BYTES) if path else ""
        lines = [line for line in text.split("\n") if line.strip()]
        for number, line in enumerate(lines, 1):
            try:
                yield _Event.model_validate(files.outside_json(line))
            except (ValueError, RecursionError):
                if number < len(lines):  # the last line of an interrupted run may be cut short
                    raise Refusal("bad_file", f"{path}, line {number}: not an event") from None


def _text(content: Any) -> str:
    """A tool's content blocks. One that is not text, such as a diff, is shown as JSON."""
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if isinstance(content, dict):
        if inner := content.get("text") or content.get("content"):
            return _text(inner)
        return "[image]" if content.get("type") == "image" else json.dumps(content)
    return "" if content is None else str(content)
