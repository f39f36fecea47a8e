"""`path_mismatch`: the test wants a file at a path that neither the prompt nor the image has."""

import posixpath
import re

from benchreview.authoring.audit.lab import Lab, Probe
from benchreview.authoring.audit.prompt import copied_from_prompt, files_named
from benchreview.common import files
from benchreview.grade.verifier.conventions import is_code
from benchreview.sandbox.environment.index import RESERVED, SYSTEM
from benchreview.store.snapshot import within

MAX_PATHS = 10
CHANGE = "Use one path in the prompt, the image and the test."


async def find_mismatches(lab: Lab) -> None:
    await (_in_oracles_work if lab.oracle_runs else _in_tests_text)(lab)


async def _in_oracles_work(lab: Lab) -> None:
    """The oracle's author knew the test, so the oracle may make a file that nothing tells an agent to make."""
    untold = [path for path in lab.added if lab.foundation.names(path) and not _is_told(lab, path)]
    for path in untold[:3]:
        probe = Probe("path_mismatch", f"the oracle's work without {path}", {path: None}, on_oracle=True)
        if not (await lab.test(probe)).passes:
            is_sure = bool(_twin(lab, path)) or not _may_be_derived(lab, path)
            message = f"The test needs {path}, {_instead(lab, path)}. The oracle's work fails without it."
            lab.report(probe, message, CHANGE, is_sure=is_sure)


async def _in_tests_text(lab: Lab) -> None:
    """Put a file at each such path that the test's text has, and watch which of them it opens."""
    own = {path.name for folder in lab.task.test_dirs for path, _ in files.walk(folder)}
    text = lab.task.test_text
    named = dict.fromkeys(path for _, path in files_named(text, lab.workspace))
    outside = (path for path in named if not within(path, [*RESERVED, *SYSTEM, "/proc", "/dev", "/logs"]))
    unknown = (path for path in outside if posixpath.basename(path) not in own and not _is_told(lab, path))
    absent = (path for path in unknown if not lab.image_has(path))
    # A test that also names the other path may accept either.
    twins = {path: _twin(lab, path) for path in absent}
    wanted = [path for path, twin in twins.items() if not (twin and _has_word(text, twin))][:MAX_PATHS]
    if not wanted:
        return
    asked = copied_from_prompt(lab)
    known = lab.given_texts | asked
    planted = {path: known.get(twins[path] or "", "") for path in wanted}
    watch = (await lab.test(Probe("path_mismatch", "", asked | planted))).watch
    if not watch:
        return
    runs_programs = any(is_code(path) for path in watch.trace.read.intersection(known))
    as_told = Probe("path_mismatch", "files at the prompt's paths. The test's output shows what it misses", asked)
    for path in (path for path in wanted if path in watch.used_by_test and path not in watch.altered):
        # A program of the work's may be meant to write it, at a path that the test gives it.
        is_sure = bool(_twin(lab, path)) or not (runs_programs or _may_be_derived(lab, path))
        if is_sure or not runs_programs:
            lab.report(as_told, f"The test reads {path}, {_instead(lab, path)}.", CHANGE, is_sure=is_sure)


def _is_told(lab: Lab, path: str) -> bool:
    """Whether the prompt or a file of the image leads an agent to this path."""
    folder, name = posixpath.split(path)
    if any(named == path for _, named in files_named(lab.told, lab.workspace)) or _has_word(lab.told, path):
        return True
    if _twin(lab, path) and not _names_folder(lab.told, folder, lab.workspace):
        return any(_has_word(text, path) for text in lab.given_texts.values())
    word = name.partition(".")[0] if is_code(name) else name  # a module is named without its suffix
    return any(word in text for text in (lab.told, *lab.given_texts.values())) and not _twin(lab, path)


def _has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<![\w/]){re.escape(word)}(?!/?\w)", text))


def _names_folder(text: str, folder: str, workspace: str) -> bool:
    return folder != workspace and (_has_word(text, folder) or _has_word(text, posixpath.relpath(folder, workspace)))


def _twin(lab: Lab, path: str) -> str | None:
    """Another path with the same name, which the prompt gives in full or the image has."""
    in_full = [named for at, named in files_named(lab.told, lab.workspace) if lab.told[at] == "/"]
    name = posixpath.basename(path)
    return next((it for it in (*in_full, *lab.given_texts) if posixpath.basename(it) == name and it != path), None)


def _may_be_derived(lab: Lab, path: str) -> bool:
    """Whether the prompt may give a rule for such names, as in "one file for each input, in out/"."""
    folder, name = posixpath.split(path)
    words = re.findall(r"[A-Za-z]{3,}", name.partition(".")[0])
    has_pattern = re.search(rf"[>}}*\]]{re.escape(posixpath.splitext(name)[1])}", lab.told)
    names_none = not any(not lab.image_has(named) for _, named in files_named(lab.told, lab.workspace))
    has_words = names_none and bool(words) and all(word.lower() in lab.told.lower() for word in words)
    return bool(has_pattern) or has_words or _names_folder(lab.told, folder, lab.workspace)


def _instead(lab: Lab, path: str) -> str:
    if not (twin := _twin(lab, path)):
        return "which neither the prompt nor the image has"
    return f"but the {'image has' if twin in lab.given_texts else 'prompt says'} {twin}"
