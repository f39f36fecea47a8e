"""`test_crashes`: the test breaks in its own code, whatever the work is. It cannot if the oracle passes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from benchreview.authoring.audit.lab import Lab, Outcome, Probe
from benchreview.authoring.audit.prompt import copied_from_prompt
from benchreview.common.concurrency import side_by_side
from benchreview.grade.verifier.conventions import is_code
from benchreview.store.snapshot import within

CHANGE = "Mend the test, so that an oracle passes it."

_PLACE = re.compile(r'\s*(?:E\s+)?(?:File "(.+)", line (\d+)|(\S+\.\w+):(\d+)(?:: in \S+|: (\w+)|:? ?)$)')
_ERROR = re.compile(r"(?:E\s+)?(?:[\w.]+\.)?(\w+(?:Error|Exception)): (.*)")
_IN_SHELL = re.compile(r"(\S+): line (\d+): ((?:syntax error|unexpected EOF).*|\w+: unbound variable)")
_LOOKS_AROUND = re.compile(r"glob|listdir|iterdir|scandir|readdir|walk|subprocess|popen|socket|http|sql|environ")
_UNREADABLE = ("SyntaxError", "IndentationError", "TabError", "shell error")
_OF_ITS_DATA = ("IndexError", "KeyError", "TypeError", "ValueError", "ZeroDivisionError", "AttributeError")


class Crash(NamedTuple):
    file: str
    line: str
    error: str
    message: str

    def __str__(self) -> str:
        return f"Line {self.line} of {self.file} raises {self.error}: {self.message[:200]}"


async def find_crashes(lab: Lab) -> None:
    """A mistake that no work could prevent counts wherever it shows. Another error must be the same for each work."""
    if lab.oracle_runs:
        return
    copied = copied_from_prompt(lab)
    probes = [
        Probe("test_crashes", "files that hold one number", dict.fromkeys(copied, "1\n")),
        Probe("test_crashes", "the prompt's own examples", copied),
    ]
    if lab.task.oracle_dir:
        probes.append(Probe("test_crashes", "the oracle's work", {}, on_oracle=True, commands=":"))
    outcomes = await side_by_side(lab.test, probes)
    each = [set(_own_crashes(lab, outcome.output)) for outcome in outcomes]

    for probe, seen in zip(probes, each, strict=True):
        if mistakes := [crash for crash in seen if _is_own_mistake(lab, crash)]:
            lab.report(probe, str(min(mistakes)), CHANGE)
            return
    if common := set.intersection(*each):
        is_sure = bool(lab.task.oracle_dir or (copied and _sees_only_named_files(lab, outcomes)))
        common &= set(_own_crashes(lab, (await lab.test(Probe("test_crashes", "no work", {}))).output))
        if common:
            message = f"{min(common)}. It does so for each work tried, and for none."
            lab.report(probes[-1], message, CHANGE, is_sure=is_sure)
    elif all(outcome.gave_no_reward for outcome in outcomes):
        message = f"The test writes no reward, for any work tried. {outcomes[-1].output.strip()[-300:]}".strip()
        lab.report(probes[-1], message, CHANGE, is_sure=bool(lab.task.oracle_dir))


def _is_own_mistake(lab: Lab, crash: Crash) -> bool:
    """A missing file, module or name is one, unless the work may be meant to supply it."""
    missing = crash.message.partition("'")[2].partition("'")[0]
    if crash.error == "FileNotFoundError":
        return within(missing, lab.task.test_mounts)
    if crash.error in ("NameError", "ReferenceError"):
        return not re.search(r"import \*|\b(exec|eval)\(", lab.task.test_text)
    if crash.error == "ModuleNotFoundError":
        word = re.compile(rf"(?i)\b{re.escape(missing.rpartition('.')[2])}\b")
        return not any(map(word.search, (lab.told, *lab.given_texts, *lab.given_texts.values())))
    return crash.error in _UNREADABLE


def _sees_only_named_files(lab: Lab, outcomes: list[Outcome]) -> bool:
    """If it looks around, or runs a program of the image's, it may be missing work that no probe supplied."""
    if _LOOKS_AROUND.search(lab.task.test_text):
        return False
    watches = [outcome.watch for outcome in outcomes]
    programs = {path for path in lab.given.entries if is_code(path) or lab.given.entries[path].mode & 0o111}
    return all(watch and programs.isdisjoint(watch.trace.read) for watch in watches)


def _own_crashes(lab: Lab, output: str) -> Iterator[Crash]:
    for crash in crashes(output):
        file = "/" + re.sub(r"^(\.\./|/)+", "", crash.file)
        is_in_test = crash.file == "<stdin>" or any(file.startswith(f"{mount}/") for mount in lab.task.test_mounts)
        if is_in_test and (crash.error in _OF_ITS_DATA or _is_own_mistake(lab, crash)):
            yield crash._replace(file="the test's inline program" if crash.file == "<stdin>" else file)


def crashes(output: str) -> Iterator[Crash]:
    """Python and Node name the place before the error. pytest's long form names it after."""
    place, waiting = None, None
    for line in (line[:1000] for line in output.splitlines()):
        if found := _IN_SHELL.match(line):
            yield Crash(found[1], found[2], "shell error", found[3])
        elif found := _PLACE.match(line):
            place = found[1] or found[3], found[2] or found[4]
            if found[5] and waiting:
                yield Crash(*place, *waiting)
                place = None
            waiting = None
        elif found := _ERROR.match(line):
            waiting = found[1], found[2]
            if place:
                yield Crash(*place, *waiting)
            place = None
        elif line.startswith(("___", "_ _ ")):
            place = None
