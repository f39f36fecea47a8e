"""Which agents, reviewers and tasks a command takes."""

import os
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

from benchreview.common import files
from benchreview.common.agent_kinds import OWN
from benchreview.common.errors import Refusal
from benchreview.common.text import first_few
from benchreview.task import find_tasks
from benchreview.task.options import AgentSpec
from benchreview.work.agents import make_agent


def choose_agents(
    labels: Sequence[str], models: Sequence[str] = (), effort: str | None = None, temperature: float | None = None
) -> list[AgentSpec]:
    """Pair each agent with each model. One given as AGENT=MODEL, or one that uses no model, is not paired."""
    named = [AgentSpec.from_label(label) for label in dict.fromkeys(labels)]
    if not named:
        raise Refusal("bad_agent", "name at least one agent")
    open_to_models = [spec for spec in named if not spec.model and (spec.kind in OWN or make_agent(spec).uses_model)]
    if models and not open_to_models:
        why = "has its own" if named[0].model else "uses no model"
        raise Refusal("bad_agent", f"the agent {named[0].name} {why}. Leave out -m, or choose -a builtin.")
    settings = {"effort": effort, "temperature": temperature}
    found = [
        files.parse(AgentSpec, dict(spec) | ({"model": model, **settings} if model else {}), "the agent's settings")
        for spec in named
        for model in (models if models and spec in open_to_models else [spec.model])
    ]
    if temperature is not None and not any(spec.model for spec in found):
        raise Refusal("bad_agent", "--temperature is for an agent's model, and none is given: add -m provider/name")
    found = list(dict.fromkeys(found))
    (title, _), count = Counter((spec.title, spec.model) for spec in found).most_common(1)[0]
    if count > 1:
        raise Refusal("bad_agent", f"two agents are called {title}. Give each its own `name` in its agent.toml.")
    return found


def choose_reviewers(agents: list[str], models: Sequence[str | None], efforts: Sequence[str | None]) -> list[AgentSpec]:
    """Each agent with each model and each effort.

    An agent that is written AGENT=MODEL keeps that model. A script that is listed beside other agents gets neither.
    """
    named = [AgentSpec.from_label(text) for text in agents]
    if models and all(spec.kind == "script" or spec.model for spec in named):
        raise Refusal("bad_agent", f"no reviewer here would use {models[0]}. Add --reviewer-agent builtin.")
    found, mixed = [], any(spec.kind != "script" for spec in named)
    for spec in named:
        choices = product([spec.model] if spec.model or not models else models, efforts or [None])
        variants = [spec.model_copy(update={"model": model, "effort": effort}) for model, effort in choices]
        found += [spec] if spec.kind == "script" and mixed else variants
    return found


def choose_tasks(paths: Sequence[Path], include: Sequence[str] = (), exclude: Sequence[str] = ()) -> dict[str, Path]:
    """The tasks to run, by their names in the job. Tasks whose folders share a name are named like `group--task`."""
    if not paths:
        raise Refusal("no_task", "name a task, or a folder of tasks")
    found: dict[str, Path] = {}
    for task in (task for path in paths for task in find_tasks(path)):
        found.setdefault(str(task.resolve()), task)
    root = os.path.commonpath([os.path.abspath(path) for path in paths])
    counts, tasks = Counter(map(os.path.basename, found)), dict[str, Path]()
    for real, task in found.items():
        name = os.path.basename(real)
        name = files.valid_text(name if counts[name] == 1 else "--".join(Path(os.path.relpath(task, root)).parts))
        if tasks.setdefault(name, task) != task:
            raise Refusal("bad_task", f"{task} and {tasks[name]} would both be called {name}. Rename one.")

    def matching(flag: str, glob: str) -> set[str]:
        if names := {name for name, task in tasks.items() if _matches(glob.rstrip("/"), name, task)}:
            return names
        where = ", ".join(map(str, paths))
        raise Refusal("no_task", f"{flag} {glob}: matches no task in {where}, which has {first_few(tasks)}")

    wanted = {name for glob in include for name in matching("--include", glob)} if include else set(tasks)
    wanted -= {name for glob in exclude for name in matching("--exclude", glob)}
    if not wanted:
        raise Refusal("no_task", f"--exclude {' '.join(exclude)}: leaves no task to run")
    return {name: task for name, task in tasks.items() if name in wanted}


def _matches(glob: str, name: str, task: Path) -> bool:
    """Only a glob with a slash is matched with the path. Otherwise `*a*` would match every task under tasks/."""
    tails = ["/".join(task.parts[start:]) for start in range(len(task.parts))] if "/" in glob else [task.name]
    return any(fnmatchcase(text, glob) for text in (name, *tails))
