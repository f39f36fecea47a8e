"""What an export may hold. Anyone can read it, a future agent included, so it must not give a task's answer away."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from benchreview.sandbox import Member, folder_members
from benchreview.store.layout import TEST_OUTPUT
from benchreview.store.records import Check, Citation, ReviewReport
from benchreview.store.snapshot import Snapshot, within
from benchreview.task import Task
from benchreview.viewer.catalog import TrialView

WITHHELD = "[not published]"
RUN = 4
"""This many words in a row from the test count as a quote. So does a whole shorter line of `LETTERS` letters."""
LETTERS = 12
MAX_TEXT_BYTES = 2**20
"""A larger test file counts as data, so quotes of it are not removed. A larger test output is not published."""

_WORD = re.compile(r"\w+")
_OPEN = re.compile(r"(workspace|original|outside|outside-original|web|trial/trajectory)/.*|task/prompt\.md", re.DOTALL)
Phrases = frozenset[tuple[str, ...]]


def is_answer(trial: TrialView) -> bool:
    """The oracle's work, or a validation's case. Most cases are the oracle's work, or that with one change."""
    return trial.result.agent == "oracle" or bool(trial.job.validation)


def phrases(texts: Iterable[str]) -> Phrases:
    found = set()
    for line in (line for text in texts for line in text.splitlines()):
        words = tuple(_WORD.findall(line))
        if len(words) >= RUN or sum(map(len, words)) >= LETTERS:
            found |= {words[start : start + RUN] for start in range(max(len(words) - RUN, 0) + 1)}
    return frozenset(found)


@lru_cache(8)
def _test_phrases(folders: tuple[Path, ...], digest: str) -> Phrases:
    members = (member for folder in folders for member in folder_members(folder, "test"))
    texts = (m for m in members if m.kind == "file" and m.size <= MAX_TEXT_BYTES)
    return phrases(m.read().decode(errors="replace") for m in texts if not re.search(r"/rubrics?\.\w+$", m.path))


def _service_artifacts(task: Task) -> list[str]:
    """Where a snapshot keeps the files that were taken from services, which the agent could not look inside."""
    places = (each.place_of(it) for each in task.each_step for it in each.settings.artifacts if it.service)
    return list(map(posixpath.normpath, places))


def without(text: str, *secrets: Phrases) -> str:
    """Each stretch of the text that repeats a phrase is replaced, whatever its spacing and punctuation."""
    words = _WORD.findall(text)
    hidden = set[int]()
    for size in range(1, RUN + 1):
        runs = list(zip(*(words[shift:] for shift in range(size)), strict=False))
        quoted = {run for known in secrets for run in known.intersection(runs)}
        hidden.update(start + shift for start, run in enumerate(runs) if run in quoted for shift in range(size))
    matches = list(_WORD.finditer(text)) if hidden else []
    starts = [0, *(matches[at].end() for at in sorted(hidden) if at + 1 not in hidden)]
    ends = [*(matches[at].start() for at in sorted(hidden) if at - 1 not in hidden), len(text)]
    return WITHHELD.join(text[start:end] for start, end in zip(starts, ends, strict=True))


class Censor:
    """Decides for one trial. `TrialEvidence` passes every file and review through it, so no page can get round it."""

    def __init__(self, trial: TrialView) -> None:
        self.is_answer, task = is_answer(trial), trial.form.task
        run = trial.result.test_run
        self._hides_words = self.is_answer or not task
        """Without the task, as on a peer's trial, there is no telling which words quote its test."""
        self._passed = bool(run and run.reward == 1 and all(step.reward == 1 for step in run.steps))
        self._test: Phrases = frozenset()
        self.hides_guidance = not task or task.settings.verifier.type == "llm-judge"
        """A judge's rubric is the task's test. It holds the expected answer, and the text of any context file."""
        self._from_services = _service_artifacts(task) if task else []
        if task and not self.is_answer:
            judged = task.rubric.criteria if task.rubric and self.hides_guidance else ()
            secret = _test_phrases(tuple(task.test_dirs), task.digest) | phrases(each.guidance for each in judged)
            self._test = secret - phrases([task.prompt])

    def test_output(self, members: Iterable[Member]) -> Iterator[Member]:
        """Only the output of a test that passed. Failed runs print the test's source and its expected values."""
        if self._hides_words or not self._passed:
            return
        for member in members:
            if member.path == f"trial/verifier/{TEST_OUTPUT}" and member.size <= MAX_TEXT_BYTES:
                yield Member.of(member.path, without(member.read().decode(errors="replace"), self._test))

    def allows(self, path: str, member: Member, snapshot: Snapshot | None) -> bool:
        """Files outside the snapshot's roots are never published: the agent's home folder may hold tokens."""
        if member.path.startswith("/"):  # a file of the snapshot, by its real path after any links
            is_kept = snapshot and within(member.path, snapshot.roots)
            return bool(is_kept) and not within(member.path, self._from_services)
        return bool(_OPEN.fullmatch(path)) or path in ("trial/trajectory.txt", f"trial/verifier/{TEST_OUTPUT}")

    def review(self, report: ReviewReport, shown: set[str]) -> ReviewReport:
        """`shown` has the cited files that are published. Only a quote from one of those stays."""

        def is_open(citation: Citation) -> bool:
            return citation.file in shown and not (citation.file or "").startswith("trial/verifier/")

        cited = [citation for check in report.checks.values() for citation in check.evidence]
        quoted = phrases(c.quote or c.output or "" for c in cited if not is_open(c))

        def words(text: str | None) -> str:
            return WITHHELD if self._hides_words else without(text or "", self._test, quoted)

        def censored(check: Check) -> Check:
            of_test = any((c.file or "").startswith("task/") and not is_open(c) for c in check.evidence)
            evidence = [c if is_open(c) else Citation(path=c.file or c.path, absent=c.absent) for c in check.evidence]
            explanation = WITHHELD if of_test else words(check.explanation)
            return check.model_copy(update={"explanation": explanation, "evidence": [] if self.is_answer else evidence})

        checks = {name: censored(check) for name, check in report.checks.items()}
        return report.model_copy(update={"summary": words(report.summary), "checks": checks, "repairs": []})
