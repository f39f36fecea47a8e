"""`bench export`: each trial as an example for training."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from benchreview.common import files
from benchreview.common.errors import BenchError
from benchreview.jobs.subjects import job_with_work, require_no_link
from benchreview.store import StoredJob, TrialDir
from benchreview.store.records import TrialResult
from benchreview.store.transcript import MESSAGES, Message, RecordedConversation, Tokens, Tool, conversations
from benchreview.task.chat import arguments_of
from benchreview.task.rubric import Value
from benchreview.task.trajectory import Trajectory, as_text
from benchreview.work.agents.driven import ROLLOUT

Origin = Literal["gateway", "caller", "trajectory"]


class Example(BaseModel):
    job: str
    trial: str
    task: str
    agent: str
    model: str | None
    status: str
    reward: float | None
    """None for an unscored trial."""
    test_reward: float | None
    rubric_reward: float | None
    criteria: dict[str, Value]
    source: Origin
    """From the gateway, the messages are what the model got. A trajectory lacks the system prompt and the tools."""
    messages: list[Message]
    tools: list[Tool]
    tokens: list[Tokens]
    other_conversations: list[RecordedConversation]


def examples(job: StoredJob, trials: list[TrialResult], *, object_arguments: bool = False) -> Iterator[Example]:
    """For a folder of reviews, the scores are that folder's and the messages are the reviewed job's."""
    work = job_with_work(job)
    for trial in trials:
        recorded, trajectory = _transcripts(work, trial)
        main, *others = recorded or [_as_conversation(trajectory)]
        if object_arguments:
            for conversation in (main, *others):
                conversation.messages = list(map(_for_templates, conversation.messages))
        recorded_by: Origin = "caller" if trial.agent == ROLLOUT else "gateway"
        yield Example(
            job=job.name,
            trial=trial.trial_name,
            task=trial.task_name,
            agent=trial.agent,
            model=trial.model,
            status=trial.status,
            reward=trial.reward,
            test_reward=trial.rewards.verifier_reward if trial.rewards else None,
            rubric_reward=trial.rewards.rubric_reward if trial.rewards else None,
            criteria=_criteria(job, trial),
            source=recorded_by if recorded else "trajectory",
            messages=main.messages,
            tools=main.tools,
            tokens=main.tokens,
            other_conversations=others,
        )


def _criteria(job: StoredJob, trial: TrialResult) -> dict[str, Value]:
    """The deciding verdict's values, as people have overruled them."""
    verdict = next((vote for vote in job.verdicts[trial.trial_name] if vote.id == trial.review), None)
    ruled = {name: value for ruling in trial.rulings for name, value in ruling.values.items()}
    return {**(verdict.values if verdict else {}), **ruled}


def _transcripts(job: StoredJob, trial: TrialResult) -> tuple[list[RecordedConversation], Trajectory | None]:
    """The conversations that the gateway recorded, and the trajectory. Either may be missing."""
    folder = TrialDir(job.path / trial.trial_name)
    if job.peer:
        with suppress(BenchError, ValueError):  # an unfinished trial, or a log that its agent damaged
            return [], job.peer(folder.path).trajectory()
        return [], None
    require_no_link(folder.path)
    paths = sorted(folder.trajectory.parent.rglob(MESSAGES), key=lambda path: (len(str(path)), path))  # by step
    if recorded := [each for path in paths for each in _work_first(path)]:
        return recorded, None
    return [], files.read_model(Trajectory, folder.trajectory) if folder.trajectory.is_file() else None


def _work_first(path: Path) -> list[RecordedConversation]:
    """The one that did the work was given the task and tools. A title request has no tools, a subagent no task."""
    beside = path.with_name("trajectory.json")
    steps = files.read_model(Trajectory, beside).steps if beside.is_file() else []
    prompt = as_text(steps[0].message).strip() if steps else ""

    def rank(conversation: RecordedConversation) -> tuple[int, int]:
        has_task = any(prompt in as_text(message.get("content")) for message in conversation.messages)
        replies = sum(message.get("role") == "assistant" for message in conversation.messages)
        return has_task + bool(conversation.tools), replies

    return sorted(conversations(path), key=rank)[::-1]  # of equals, the latest


def _for_templates(message: Message) -> Message:
    """Chat templates want a call's arguments as an object, and many fail on content that is null."""
    calls = [
        call | {"function": function | {"arguments": arguments_of(function.get("arguments"))}}
        for call in message.get("tool_calls") or []
        if (function := call.get("function"))
    ]
    rest = {name: value for name, value in message.items() if value is not None and name != "tool_calls"}
    return {"content": ""} | rest | ({"tool_calls": calls} if calls else {})


def _as_conversation(trajectory: Trajectory | None) -> RecordedConversation:
    messages: list[Message] = []
    for step in trajectory.steps if trajectory else []:
        message: Message = {"role": "assistant" if step.source == "agent" else step.source}
        calls = [
            {
                "id": call.tool_call_id,
                "type": "function",
                "function": {"name": call.function_name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            }
            for call in step.tool_calls or []
        ]
        more = {"tool_calls": calls, "reasoning_content": step.reasoning_content}
        messages.append(message | {"content": as_text(step.message)} | {k: v for k, v in more.items() if v})
        for result in step.results:
            role = {"role": "tool", "tool_call_id": call} if (call := result.source_call_id) else {"role": "user"}
            messages.append(role | {"content": as_text(result.content)})
    return RecordedConversation(messages, [])
