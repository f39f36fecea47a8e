"""`weak_test`: a wrong answer passes."""

import json
import math
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import compress
from typing import Any, NamedTuple

from benchreview.authoring.audit.lab import Lab, Probe
from benchreview.authoring.audit.prompt import copied_from_prompt
from benchreview.common.concurrency import side_by_side
from benchreview.grade.verifier.conventions import is_code
from benchreview.task.scripts import script_texts

MAX_ANSWERS, MAX_FIELDS = 3, 4
CHANGE = "Have the test work out the right answer from the input, and compare all of the answer with it."
_IF_RIGHT = " If an example in the prompt is the right answer, change the example."

_NUMBER = re.compile(r"(?<![\w.:/-])-?\d{1,15}(\.\d{1,20})?(?![\w:/-]|\.\d)|(?<=[\"\w]:)-?\d{1,15}(\.\d{1,20})?\b")
_PROSE = (".md", ".rst", ".html", ".log")


class Try(NamedTuple):
    probe: Probe
    is_surely_wrong: bool = True
    along_with: tuple[Probe, ...] = ()
    """These must pass too."""


async def find_weak_test(lab: Lab) -> None:
    """Whole answers are altered first, since a test that accepts that would also accept each smaller change."""

    async def passes(tried: Try) -> bool:
        for probe in (tried.probe, *tried.along_with):
            outcome = await lab.test(probe)
            is_made_anew = outcome.watch and not outcome.watch.altered.keys().isdisjoint(probe.files)
            if not outcome.passes or (probe.on_oracle and is_made_anew):
                return False
        return True

    answers = _answers(lab)
    passed: list[Try] = []
    for tries in map(list, (_no_answer(lab), _whole_answers(lab, answers), _parts(lab, answers))):
        passed += compress(tries, await side_by_side(passes, tries))
        if proved := [tried for tried in passed if tried.is_surely_wrong]:
            passed = proved[:1]
            break
    for probe, is_surely_wrong, _ in passed[:MAX_ANSWERS]:
        change = CHANGE if probe.on_oracle else CHANGE + _IF_RIGHT
        lab.report(probe, f"The test passes when {probe.why}.", change, is_sure=is_surely_wrong)


def _answers(lab: Lab) -> dict[str, str]:
    """The results that the prompt asks for, as the oracle wrote them."""
    added = (entry for entry in lab.made if entry.status == "added" and not entry.mode & 0o111)
    asked = (entry for entry in added if posixpath.basename(entry.path) in lab.told)
    texts = {e.path: lab.oracle_runs[0].text(e) for e in asked if not is_code(e.path) and not e.path.endswith(_PROSE)}
    readable = [(path, text) for path, text in texts.items() if text.strip() and "\ufffd" not in text]
    return dict(readable[:MAX_ANSWERS])


def _no_answer(lab: Lab) -> Iterator[Try]:
    copied = copied_from_prompt(lab)
    right = {entry.path: lab.oracle_runs[0].text(entry).split() for entry in lab.made}
    asked = lab.added if lab.oracle_runs else list(copied)
    if asked and (not lab.oracle_runs or any(right.values())):
        yield Try(Probe("weak_test", f"{_listed(asked)} empty", dict.fromkeys(asked, "")))
    is_the_answer = right and all(copied.get(path, "").split() == words for path, words in right.items())
    if any(copied.values()) and not is_the_answer:
        yield Try(Probe("weak_test", f"{_listed(list(copied))} made from the prompt's own examples", copied))


def _listed(paths: list[str]) -> str:
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return f"{', '.join(paths[:3])}{more} {'is' if len(paths) == 1 else 'are'}"


def _whole_answers(lab: Lab, answers: dict[str, str]) -> Iterator[Try]:
    """Where the oracle merely chose its numbers, others may be as right. Then the test must take any at all."""
    for path, text in answers.items():

        def altered(edited: str, how: str, path: str = path, text: str = text) -> Probe:
            if len(text) + len(edited) < 80:
                how = f"holds {' '.join(edited.split())} in place of {' '.join(text.split())}"
            return Probe("weak_test", f"{path} {how}", {path: edited}, on_oracle=True)

        if numbers := [number[0] for _, number in _labelled(text)]:
            larger = altered(_renumbered(text, lambda value: value * 1.5 + 2), "has about 1.5 times each number")
            halved = altered(_renumbered(text, lambda value: value / 2), "has half of each number")
            huge = altered(_renumbered(text, lambda value: value * 1000 + 7), "has about 1,000 times each number")
            yield Try(larger, along_with=(halved, huge))
            for probe in (probe for probe in (larger, halved) if probe.files[path] != text):
                yield Try(probe, _is_computed(lab, numbers) and not _is_drawn(lab, path, numbers))
        elif len(answers) == 1 and re.fullmatch(r"[^\W\d]+\s*", text) and text.strip() != "Zebra":
            yield Try(altered("Zebra\n", "holds another word"))
        if (fewer := _without_rows(path, text)).split() != text.split():
            # Beside other answers it may be a log, whose length is free.
            yield Try(altered(fewer, "lacks a quarter of its rows"), len(answers) == 1)


def _is_computed(lab: Lab, numbers: list[str]) -> bool:
    solution = "\n".join(script_texts(lab.task.oracle_dir)) if lab.task.oracle_dir else ""
    return not set(numbers) <= set(re.findall(r"-?\d+(?:\.\d+)?", solution))


def _is_drawn(lab: Lab, path: str, numbers: list[str]) -> bool:
    """True if every number is far from what another run of the oracle gave. A noisy estimate stays within a tenth."""
    again = [[found[0] for _, found in _labelled(work.text(work.entries.get(path)))] for work in lab.oracle_runs[1:]]
    by_place = zip(numbers, *again, strict=False)
    return not any(all(math.isclose(float(first), float(x), rel_tol=0.1) for x in rest) for first, *rest in by_place)


def _parts(lab: Lab, answers: dict[str, str]) -> Iterator[Try]:
    """One field that the prompt names. It may be free to choose, unless the oracle computes it, alike in each run."""
    for path, text in answers.items():
        fields = _fields(text)
        again = [_fields(work.text(work.entries.get(path))) for work in lab.oracle_runs[1:]]
        asked = [name for name in fields if re.search(rf"\b{re.escape(name)}\b", lab.told) and len(fields) > 1]
        steady = [name for name in asked if all(other.get(name) == fields[name] for other in again)]
        for name in [name for name in steady if any(map(float, fields[name]))][:MAX_FIELDS]:
            edited = _renumbered(text, lambda value: value * 10 + 7, name)
            why = f"{name} in {path} is about ten times too large"
            yield Try(Probe("weak_test", why, {path: edited}, on_oracle=True), _is_computed(lab, fields[name]))


def _labelled(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each number with its name: the heading of its column in a table, and otherwise the word before it."""
    header = text.lstrip().partition("\n")[0].strip()
    is_json = header.startswith(("{", "["))
    is_table = "," in header and not _NUMBER.search(header) and not is_json
    columns = [name.strip('" ') for name in header.split(",")]
    label, end, quotes = "", 0, 0
    for number in _NUMBER.finditer(text):
        between, end = text[end : number.start()], number.end()
        quotes += between.count('"') - between.count('\\"')
        if is_table:
            column = text.count(",", text.rfind("\n", 0, number.start()) + 1, number.start())
            label = columns[min(column, len(columns) - 1)]
        elif words := re.findall(r"[^\W\d]\w*", between):
            label = words[-1]
        is_in_a_string = is_json and quotes % 2
        if not is_in_a_string:
            yield label, number


def _fields(text: str) -> dict[str, list[str]]:
    fields: dict[str, list[str]] = {}
    for label, number in _labelled(text):
        fields.setdefault(label, []).append(number[0])
    fields.pop("", None)
    return fields


def _renumbered(text: str, change: Callable[[float], float], field: str | None = None) -> str:
    """Each number keeps its count of decimal places."""
    pieces, end = [], 0
    for label, number in _labelled(text):
        if field in (None, label):
            places = len(number[0].partition(".")[2])
            pieces += [text[end : number.start()], f"{change(float(number[0])):.{places}f}"]
            end = number.end()
    return "".join([*pieces, text[end:]])


def _without_rows(path: str, text: str) -> str:
    """The first and the last row stay. Text that has no rows is unchanged."""

    def cut(rows: list[Any]) -> None:
        if len(rows) >= 3:
            del rows[-1 - max(1, len(rows) // 4) : -1]

    with suppress(ValueError, RecursionError):
        whole = json.loads(text)
        parts = whole.values() if isinstance(whole, dict) else [whole]
        records = [part for part in parts if isinstance(part, list) and len(part) >= 3]
        cut(max(records, key=len))
        return json.dumps(whole, indent=2)
    lines = text.strip("\n").split("\n")
    is_list = len({len(line.split()) for line in lines}) == 1 and not path.endswith(".json")
    if is_list or path.endswith((".csv", ".tsv", ".jsonl")):
        cut(lines)
    return "\n".join(lines) + "\n"
