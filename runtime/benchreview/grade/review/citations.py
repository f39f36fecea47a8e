"""Checking that what a verdict cites is really there."""

import codecs
import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from benchreview.common.files import valid_text
from benchreview.grade.review.digest import Mentions
from benchreview.grade.review.evidence import BROWSED, CONTESTED, MOUNT, Evidence
from benchreview.grade.review.excerpts import names_in
from benchreview.sandbox import Member
from benchreview.store.records import Citation
from benchreview.store.snapshot import within
from benchreview.task.trajectory import Trajectory, as_text

MAX_QUOTE = 10_000
MIN_QUOTE = 8
"""Characters other than white space, in a quote that supports a pass. The whole of a shorter text serves too."""
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp")

_OVERLAP = 20 * MAX_QUOTE  # characters kept between two pieces of a large file
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrtf])?")
_FOLDERS = ("workspace", "original", "outside", "outside-original", "trial", "task", "web")
_WORK = ("workspace", "outside", "trial/trajectory", CONTESTED, "pdf-text", "web", BROWSED)


class Ran(NamedTuple):
    """One of the reviewer's commands."""

    command: str
    output: str


def commands_in(trajectory: Trajectory) -> list[Ran]:
    """The reviewer's commands. Handing in a verdict is left out, since our answer to it quotes the verdict."""
    found = []
    for step in trajectory.steps:
        calls = {call.tool_call_id: call.arguments for call in step.tool_calls or []}
        for result in step.results:
            arguments = calls.get(result.source_call_id or "", {})
            if "checks" not in arguments:
                command = arguments.get("command")
                typed = command if isinstance(command, str) else json.dumps(arguments)
                found.append(Ran(typed, as_text(result.content)))
    return found


class FalseCitation(Exception):
    """Why a citation does not hold."""


def _squeeze(text: str) -> str:
    return "".join(text.split())


def _unescape(text: str) -> str:
    """Remove JSON escapes, nested ones too, and white space."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "", text)
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return _squeeze(text)


def find_quote(quote: str, chunks: Iterable[bytes]) -> int | None:
    """The line on which a quote starts, ignoring white space and JSON escaping."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text, lines_before = "", 0
    for chunk in chunks:
        lines_before += text[:-_OVERLAP].count("\n")
        text = text[-_OVERLAP:] + decoder.decode(chunk)
        for normal in (_squeeze, _unescape):
            if (wanted := normal(quote)) and (position := normal(text).find(wanted)) >= 0:
                for number, line in enumerate(text.split("\n"), lines_before + 1):
                    if (position := position - len(normal(line))) < 0:
                        return number
    return None


def check_citation(citation: Citation, evidence: Evidence, ran: Sequence[Ran]) -> None:
    """Raises `FalseCitation`, or notes in the citation where it was found."""
    if max(len(citation.quote or ""), len(citation.output or ""), len(citation.path or "")) > MAX_QUOTE:
        raise FalseCitation(f"a citation may have at most {MAX_QUOTE:,} characters")
    citation.output = citation.output or None  # some models fill in every field
    if citation.output:
        if citation.path or citation.quote or citation.absent:
            raise FalseCitation("a citation has either `output` or `path`, not both")
        sources = [each.command for each in ran if find_quote(citation.output, [each.output.encode()])]
        if not sources:
            raise FalseCitation(f"no command that you ran printed {citation.output[:200]!r}")
        citation.command = valid_text(sources[0][:MAX_QUOTE])
        return
    if not citation.path:
        raise FalseCitation("a citation needs `path` or `output`")
    places = _places(citation.path, evidence, absent=bool(citation.absent))
    citation.file = next(filter(evidence.find, places), places[-1])
    member = evidence.find(citation.file)
    if citation.absent:
        left_out = evidence.snapshot.left_out if evidence.snapshot else []
        if citation.quote:
            raise FalseCitation("an absent path has no quote")
        if member or any(evidence.place(item.path) in places for item in left_out):
            raise FalseCitation(f"{citation.path} exists, so it is not absent")
    elif not member:
        raise FalseCitation(f'{citation.path} does not exist. To cite its absence, give "absent": true and no quote')
    elif citation.quote or not _needs_no_quote(member, citation):
        text = evidence.pdf_texts.get(citation.file or "")
        if text and find_quote(citation.quote or "", evidence.own[text].chunks()):
            citation.file, member = text, evidence.own[text]
        citation.line = _quoted_line(member, citation)


def shows_the_work(citation: Citation, evidence: Evidence, ran: Sequence[Ran]) -> bool:
    """Whether a true citation can support a pass: it quotes the work, the trajectory or a run, and at some length."""
    if citation.output:
        return _shows_a_run(citation.output, evidence, ran)
    member = None if citation.absent else evidence.find(citation.file or "")
    if not member or not within(citation.file or "", _WORK):
        return False
    if not citation.quote or len(_squeeze(citation.quote)) >= MIN_QUOTE:
        return True
    return member.size < 1000 and _squeeze(citation.quote) == _squeeze(member.read().decode(errors="replace"))


def _shows_a_run(quote: str, evidence: Evidence, ran: Sequence[Ran]) -> bool:
    """True if a command printed the quote, and it is not merely what the reviewer typed or was told."""
    if any(find_quote(quote, evidence.own[path].chunks()) for path in ("criteria.json", "task/prompt.md")):
        return False
    is_long = len(_squeeze(quote)) >= MIN_QUOTE
    typed = ""
    for command, output in ran:
        typed += f"{command}\n"
        number = find_quote(quote, [output.encode()])
        if not number or output == "[no output]" or not (is_long or _squeeze(quote) == _squeeze(output)):
            continue
        line = output.split("\n")[number - 1]
        is_echo = is_long and all(find_quote(text, [typed.encode(errors="replace")]) for text in (quote, line))
        has_new_words = not names_in(quote) <= names_in(command)
        if not is_echo and (has_new_words or _uses_the_work(command, evidence)):
            return True
    return False


def _uses_the_work(command: str, evidence: Evidence) -> bool:
    mentioned = Mentions(command)
    return bool(evidence.snapshot and any(entry in mentioned for entry in evidence.snapshot.changes()))


def _places(path: str, evidence: Evidence, *, absent: bool) -> list[str]:
    """What a path may mean under /evidence."""
    path, snapshot = posixpath.normpath(path.strip()), evidence.snapshot
    if path.startswith(MOUNT + "/"):
        return [path.removeprefix(MOUNT + "/")]
    if path.startswith("/") and snapshot and (within(path, snapshot.roots) or path in snapshot.entries):
        return [evidence.place(path)]
    if path.startswith(("/", "..")) or path == ".":
        raise FalseCitation(f"{path} is not part of the evidence")
    home = "workspace" if snapshot else "web"
    if absent and within(path, [home]):  # or a folder of that name in the work could make a true citation false
        return [path]
    if path.partition("/")[0] in _FOLDERS and not evidence.find(path):
        return [f"{home}/{path}", path]
    return [path, f"{home}/{path}"]


def _needs_no_quote(member: Member, citation: Citation) -> bool:
    """An image needs no quote, and an empty file has none to give."""
    if member.kind != "file":
        return False
    return (citation.file or "").lower().endswith(IMAGES) or (member.size < 1000 and not member.read().strip())


def _quoted_line(member: Member, citation: Citation) -> int:
    if member.kind == "dir":
        raise FalseCitation(f"{citation.path} is a folder: quote a file")
    if not (citation.quote or "").strip():
        raise FalseCitation(f"{citation.path} needs a quote; only an image is cited by its path alone")
    content = [member.target.encode(errors="replace")] if member.kind == "link" else member.chunks()
    if not (line := find_quote(citation.quote or "", content)):
        raise FalseCitation(f"{citation.path} does not contain the quote {(citation.quote or '')[:200]!r}")
    return line
