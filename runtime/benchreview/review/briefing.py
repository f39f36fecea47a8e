"""The reviewer's instructions, and the bounded digest that a review opens with."""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import jinja2

from benchreview.common import files
from benchreview.review.evidence import CONTESTED, MANIFEST, Evidence, is_large
from benchreview.store.snapshot import Entry, Snapshot
from benchreview.task.trajectory import Trajectory, as_text

PROMPTS = Path(__file__).with_name("prompts")

# The digest's bounds, in characters and lines.
TASK_CHARS, FILE_CHARS, ALL_FILES_CHARS, TEST_CHARS = 12_000, 5_000, 12_000, 1_000
LISTED_FILES, LISTED_STEPS, LINE_CHARS = 40, 30, 160

_GENERATED = re.compile(
    r"/(__pycache__|node_modules|(site|dist)-packages|\.git|\.?venv|\.cache|\.npm|logs/agent)/"
    r"|^/(lib\w*|usr/(lib\w*|share|include|s?bin)|var/(lib|cache|log)|etc/(alternatives/|ld\.so\.cache))\b"
)


def is_generated(path: str) -> bool:
    """A cache, a log or an installed package, and not the work itself."""
    return bool(_GENERATED.search(path))


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(PROMPTS), undefined=jinja2.StrictUndefined, trim_blocks=True
    )


@cache
def prompt_digest() -> str:
    """Changes with any word that we say to reviewers."""
    return files.folder_digest(PROMPTS)


def instructions(evidence: Evidence, *, open_network: bool, has_tool: bool = True) -> str:
    workspace = evidence.snapshot.workspace if evidence.snapshot else None
    return (
        _templates()
        .get_template("instructions.md")
        .render(
            web=not workspace,
            workspace=workspace,
            open_network=open_network,
            has_tool=has_tool,
            large=evidence.snapshot and is_large(evidence.snapshot),
        )
    )


def briefing(evidence: Evidence) -> str:
    blocks = [(files.valid_text(title), files.valid_text(text)) for title, text in _blocks(evidence)]
    criteria = [
        {**item, "allowed": " | ".join(v if isinstance(v, str) else f"{v:g}" for v in item["values"])}
        for item in evidence.rubric.for_reviewer()
    ]
    return (
        _templates()
        .get_template("briefing.md")
        .render(
            task=_start(evidence.subject.task.prompt, TASK_CHARS, "task/prompt.md"),
            criteria=criteria,
            notes=evidence.subject.notes,
            optional=evidence.optional,
            contested=evidence.subject.contested,
            blocks=blocks,
            code=files.digest(blocks)[:16],  # the work cannot contain a digest of itself, so it cannot forge a marker
        )
    )


def _blocks(evidence: Evidence) -> Iterator[tuple[str, str]]:
    if contested := evidence.own.get(CONTESTED):
        yield CONTESTED, _start(contested.read().decode(), ALL_FILES_CHARS, CONTESTED)
    if evidence.snapshot:
        yield from _work(evidence, evidence.snapshot)
    if evidence.pdf_texts:
        rows = [f"{text}: {json.dumps(path, ensure_ascii=False)}" for path, text in evidence.pdf_texts.items()]
        yield "the text of each PDF, which may be quoted", _lines(rows, LISTED_FILES, "pdf-text/")
    if evidence.trajectory:
        count = sum(path.startswith("trial/trajectory/page-") for path in evidence.own)
        yield f"outline of the trajectory, whole in {count} page(s)", _outline(evidence.trajectory)
    if output := evidence.own.get(path := "trial/verifier/test-stdout.txt"):
        text = output.read().decode(errors="replace").strip()
        cut = len(text) - TEST_CHARS
        yield path, f"[first {cut:,} characters left out]\n{text[cut:]}" if cut > 0 else text
    if web := [path for path, member in evidence.own.items() if path.startswith("web/") and member.kind == "file"]:
        yield "browser evidence", _lines(web, LISTED_FILES, "web/")
        for path in ("web/capture.json", "web/console-errors.json", "web/interactions.json", "web/artifact.html"):
            if path in web:
                yield path, _start(evidence.own[path].read().decode(errors="replace"), FILE_CHARS, path)


def _work(evidence: Evidence, snapshot: Snapshot) -> Iterator[tuple[str, str]]:
    def rank(entry: Entry) -> tuple[bool, bool, int, str]:
        return (
            is_generated(entry.path),
            not entry.path.startswith(snapshot.workspace),
            entry.path.count("/"),
            entry.path,
        )

    def name(entry: Entry) -> str:
        return json.dumps(evidence.place(entry.path), ensure_ascii=False)[1:-1]  # keeps a line break from being one

    changes = sorted(snapshot.changes(), key=rank)
    rows = [
        f"{entry.status} {name(entry)} ({'link' if entry.kind == 'link' else f'{entry.size:,} bytes'})"
        for entry in changes
    ]
    same = sum(entry.kind != "dir" and entry.status == "unchanged" for entry in snapshot.entries.values())
    total = f"{len(changes):,} changed, {same:,} unchanged, {len(snapshot.left_out):,} left out"
    yield f"files: {total}", _lines(rows, LISTED_FILES, MANIFEST)
    room, skipped = ALL_FILES_CHARS, 0
    for entry in (entry for entry in changes if entry.kind == "file" and entry.status != "deleted"):
        wanted = 0 < entry.size <= min(FILE_CHARS, room) and not rank(entry)[0]
        if wanted and b"\0" not in (content := snapshot.member(entry).read()):
            room -= entry.size + 200
            yield name(entry)[:300], content.decode(errors="replace").rstrip()
        else:
            skipped += entry.size > 0
    if skipped:
        yield "not shown", f"{skipped:,} changed file(s) are too large, binary or generated. Read those that matter."


def _outline(trajectory: Trajectory) -> str:
    rows = []
    for step in (step for step in trajectory.steps if step.step_id > 1 or step.source == "agent"):
        calls = [f"$ {call.arguments.get('command') or call.function_name}" for call in step.tool_calls or []]
        rows.append(" ".join(f"{step.step_id} {step.source}: {' '.join(calls) or as_text(step.message)}".split()))
    return _lines(rows, LISTED_STEPS, "trial/trajectory/")


def _lines(rows: list[str], most: int, where: str) -> str:
    if len(rows) > most:
        rows = [*rows[: most - 10], f"[{len(rows) - most:,} more left out: see {where}]", *rows[-10:]]
    return "\n".join(row if len(row) <= LINE_CHARS else row[:LINE_CHARS] + " [cut]" for row in rows) or "(none)"


def _start(text: str, most: int, where: str) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[{len(text) - most:,} more characters left out: see {where}]"
