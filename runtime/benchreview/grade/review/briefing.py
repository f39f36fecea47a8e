"""The reviewer's instructions, and the bounded digest that a review opens with."""

import json
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from threading import Thread

from benchreview.common import files, prompts
from benchreview.grade.review.citations import IMAGES
from benchreview.grade.review.digest import ALL_FILES_CHARS, LISTED_FILES, work_blocks
from benchreview.grade.review.evidence import CONTESTED, CONTESTED_TEST, SERVICES, Evidence, is_large
from benchreview.grade.review.excerpts import LINE_CHARS, cut, least_alike, lines, start, with_gaps
from benchreview.grade.review.page_digest import opening_picture, page_blocks
from benchreview.store.layout import TEST_OUTPUT
from benchreview.task.trajectory import Step, Trajectory, as_text

PROMPTS = Path(__file__).with_name("prompts")

TASK_CHARS, TEST_CHARS, LOG_CHARS, RESULT_CHARS = 12_000, 1_000, 400, 100
LISTED_STEPS = 16

NEW_SERVICES = (
    "The state in which the agent left the task's services was not saved. `rerun` starts them anew, so do not hold it "
    f"against the work that they lack its changes. Their output during the trial is in {SERVICES}/."
)


@cache
def preload() -> None:
    """Begin to compile the templates in a thread."""
    Thread(target=lambda: [prompts.load(PROMPTS / name) for name in ("instructions.md", "briefing.md")]).start()


@cache
def prompt_digest() -> str:
    """Changes with any word that we say to reviewers."""
    return files.folder_digest(PROMPTS)


def instructions(evidence: Evidence, *, open_network: bool, has_tool: bool = True) -> str:
    """Only those that apply to this evidence and this rubric."""
    subject, snapshot = evidence.subject, evidence.snapshot
    changed = [evidence.place(entry.path) for entry in snapshot.changes()] if snapshot else []
    return prompts.render(
        PROMPTS / "instructions.md",
        page=None if snapshot else evidence.recording,
        snapshot=snapshot,
        large=snapshot and is_large(snapshot),
        has_outside=any(place.startswith("outside/") for place in changed),
        has_images=any(place.lower().endswith(IMAGES) for place in changed),
        has_trajectory=bool(evidence.trajectory),
        has_test=bool(subject.task.test_dirs),
        has_output=subject.verifier.is_dir(),
        has_blocker=bool(subject.contested) or any(criterion.blocker for criterion in evidence.rubric.reviewed),
        open_network=open_network,
        has_tool=has_tool,
    )


def briefing(evidence: Evidence, flags: Sequence[str] = ()) -> str:
    blocks = [(files.valid_text(title), files.valid_text(text)) for title, text in _blocks(evidence, flags)]
    notes = list(evidence.subject.notes)
    if evidence.snapshot and evidence.subject.task.stage.sidecars:
        notes.append(NEW_SERVICES)
    return prompts.render(
        PROMPTS / "briefing.md",
        task=start(evidence.subject.task.prompt, TASK_CHARS, "task/prompt.md"),
        criteria=evidence.rubric.reviewed,
        notes=notes,
        optional=evidence.optional,
        contested=evidence.subject.contested,
        blocks=blocks,
        picture=opening_picture(evidence),
        code=files.digest(blocks)[:16],  # the work cannot contain a digest of itself, so it cannot forge a marker
    )


def _blocks(evidence: Evidence, flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    for path in (CONTESTED, CONTESTED_TEST):
        if path in evidence.own:
            yield path, start(evidence.text(path), ALL_FILES_CHARS, path)
    if flags:
        yield "what runs may differ from what you read or try", lines(list(flags), LISTED_FILES, "the files")
    if evidence.snapshot:
        yield from work_blocks(evidence, evidence.snapshot)
    if evidence.pdf_texts:
        rows = [f"{text}: {json.dumps(path, ensure_ascii=False)}" for path, text in evidence.pdf_texts.items()]
        yield "the text of each PDF, which may be quoted", lines(rows, LISTED_FILES, "pdf-text/")
    if evidence.trajectory:
        count = sum(path.startswith("trial/trajectory/page-") for path in evidence.own)
        yield f"outline of the trajectory, whole in {count} page(s)", _outline(evidence.trajectory)
    if (test_output := f"trial/verifier/{TEST_OUTPUT}") in evidence.own:
        yield test_output, _end(evidence.text(test_output), TEST_CHARS)
    for path in evidence.own:
        if path.startswith(f"{SERVICES}/"):
            yield path, _end(evidence.text(path), LOG_CHARS)
    yield from page_blocks(evidence)


def _end(text: str, most: int) -> str:
    text = text.strip()
    if len(text) <= most:
        return text
    return f"[first {len(text) - most:,} characters left out]\n{text[-most:]}"


def _outline(trajectory: Trajectory) -> str:
    """Each step's commands, and how their output ended. Of many steps, those that are least like the others."""
    steps = [step for step in trajectory.steps if step.step_id > 1 or step.source == "agent"]
    deeds = list(map(_deed, steps))
    rows = [f"{step.step_id} {deed}{_result(step)}" for step, deed in zip(steps, deeds, strict=True)]
    if len(rows) <= LISTED_STEPS:
        return "\n".join(rows) or "(none)"
    return with_gaps(rows, least_alike(deeds, LISTED_STEPS), "step(s)")


def _deed(step: Step) -> str:
    calls = [f"$ {call.arguments.get('command') or call.function_name}" for call in step.tool_calls or []]
    deed = " ".join(calls) or f"{step.source}: {as_text(step.message)}"
    return cut(" ".join(deed.split()), LINE_CHARS)


def _result(step: Step) -> str:
    ends = " ".join(output[-10 * RESULT_CHARS :] for output in step.outputs)
    text = " ".join(ends.split())
    if len(text) > RESULT_CHARS:
        text = f"[cut] {text[-RESULT_CHARS:]}"
    return f" => {text}" if text else ""
