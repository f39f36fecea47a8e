"""What each task needs in order to run, as far as its files tell. No engine is asked."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.task import Task, find_tasks, load_task
from benchreview.trial.isolation import needs_a_word
from benchreview.tunnel.access import flags_needed
from benchreview.tunnel.hosts import Allowlist
from benchreview.web import web_settings


class Inspected(BaseModel):
    task: str
    path: str
    runs: bool
    flags: list[str] = []
    """What `bench run` needs besides the task."""
    refused: str | None = None
    """The file, the setting and why."""
    notes: list[str] = []


def inspect_tasks(path: Path) -> list[Inspected]:
    return [inspect_task(folder) for folder in find_tasks(path)]


def inspect_task(path: Path) -> Inspected:
    name, shown = files.valid_text(path.resolve().name), files.valid_text(str(path))
    try:
        task = load_task(path)
        web_settings(task)
        Allowlist([*task.network("agent")[1], *task.network("verifier")[1]])
        if task.rubric and not task.rubric.weighted and not task.test_dir:
            raise Refusal("bad_rubric", f"{path}: has no test, and its rubric.json has no blocker and no weight")
        return Inspected(task=name, path=shown, runs=True, flags=list(_flags(task)), notes=list(_notes(task)))
    except Refusal as refusal:
        return Inspected(task=name, path=shown, runs=False, refused=files.valid_text(refusal.message))


def _flags(task: Task) -> Iterator[str]:
    if not task.oracle_dir:
        yield "-a AGENT"
    if needs_a_word(task):
        yield "--sealed"
    if task.rubric:
        yield "--reviewer-model MODEL" if task.rubric.weighted else "--no-review"
    yield from flags_needed(task)


def _notes(task: Task) -> Iterator[str]:
    if needs_a_word(task):
        yield "It declares the public network and has no oracle: give --sealed, or else --open-network."
    elif task.declares_public_network:
        yield "It declares the public network, and runs sealed if its oracle passes so."
    if task.test_installs:
        yield "Its test installs tools. That is done once, in an image, and the test then runs sealed."
    if task.test_stage:
        yield "Its test has an image of its own, and gets only the declared artifacts."
    if task.settings.verifier.mode == "shared":
        yield "It declares that its test runs in the agent's container, where a reward can be forged."
    if task.layout == "benchflow" and (task.stage.folder / "skills").is_dir() and not task.stage.settings.skills_dir:
        yield "It has skills, which the agent gets only with --skills."
