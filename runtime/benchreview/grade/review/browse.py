"""`browse`: a judge plays the page that it judges. The steps and their pictures are stored, and can be cited."""

import shlex
import shutil
from collections import Counter
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import RootModel

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import LimitHit, Refusal
from benchreview.grade.review.evidence import BROWSED, Evidence
from benchreview.grade.review.excerpts import cut
from benchreview.grade.review.working_copy import WORKING_FOLDER
from benchreview.grade.web import Interaction, Recording, Site, web_settings
from benchreview.sandbox import Backend, Member, Output, Sandbox
from benchreview.sandbox.helper import Helper, helper_in
from benchreview.store.snapshot import Snapshot

if TYPE_CHECKING:
    from benchreview.grade.web.interactions import Outcome
    from benchreview.grade.web.session import Session

MAX_STEPS = 100
TEXT_CHARS, LISTED_CONTROLS = 1500, 40


@dataclass
class Browse:
    backend: Backend
    evidence: Evidence
    folder: Path
    _rows: list[Interaction] = field(default_factory=list)
    _session: "Session | None" = None

    def __post_init__(self) -> None:
        """A review that begins again keeps nothing of its first try."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.evidence.own = {path: one for path, one in self.evidence.own.items() if not path.startswith(f"{BROWSED}/")}

    async def play(self, sandbox: Sandbox, line: str) -> tuple[Output, bytes | None]:
        """What to tell the judge, and the last picture. The judge's sandbox gets a copy of each new file."""
        await blocking(import_module, "benchreview.grade.web.session")  # Playwright is slow to import
        from benchreview.grade.web.commands import USAGE, parse

        try:
            commands = parse(line)
        except ValueError as error:
            return _refused(f"{error}.\n{USAGE}")
        if len(commands) > (left := MAX_STEPS - len(self._rows)):
            return _refused(f"a review may take {MAX_STEPS} steps, and {left} are left")
        try:
            self._session = self._session or await blocking(self._open)
            outcomes = await self._session.play(commands)
        except (Refusal, LimitHit) as error:
            return _refused(error.message)
        async with helper_in(sandbox) as helper:
            lines = await blocking(self._store, outcomes, helper)
        if skipped := len(commands) - len(outcomes):
            lines.append(f"The {skipped} step(s) after that were not tried.")
        lines += _describe(outcomes[-1])
        return Output(0, files.valid_text("\n".join(lines)) + "\n", ""), outcomes[-1].shot

    async def as_command(self, sandbox: Sandbox, words: list[str], given: bytes) -> Output:
        return (await self.play(sandbox, words[0] if len(words) == 1 else _joined(words)))[0]

    def _open(self) -> "Session":
        from benchreview.grade.web.session import Session

        subject = self.evidence.subject
        settings = web_settings(subject.task)
        assert settings
        site = Site.in_snapshot(Snapshot.load(subject.snapshot), settings)
        return Session(self.backend, site, stepped=Recording.read(subject.web).capture.clock == "stepped")

    def _store(self, outcomes: list["Outcome"], helper: Helper) -> list[str]:
        lines = []
        new: dict[str, bytes] = {}
        for outcome in outcomes:
            row = Interaction(shot=None, action=outcome.action, effect=outcome.effect, detail=outcome.detail)
            self._rows.append(row)
            words = [f"{row.action}:"]
            if row.detail or row.effect != "none":
                words.append(f"{row.effect}. {row.detail}")
            if outcome.shot:
                row.shot = f"step-{len(self._rows)}.png"
                new[row.shot] = outcome.shot
                words.append(f"[{BROWSED}/{row.shot}]")
            lines.append(" ".join(words))
        new["steps.json"] = RootModel[list[Interaction]](self._rows).model_dump_json(indent=2).encode()
        for name, content in new.items():
            files.write(self.folder / name, content)
        self.evidence.add(Member.of(f"{BROWSED}/{name}", content) for name, content in new.items())
        copies = (Member.of(f"{WORKING_FOLDER}/{BROWSED}/{name}", content) for name, content in new.items())
        helper.put([Member(f"{WORKING_FOLDER}/{BROWSED}", "dir", 0o755), *copies])
        return lines


def _joined(words: list[str]) -> str:
    return " ".join(word if word == ";" else shlex.quote(word) for word in words)


def _refused(why: str) -> tuple[Output, None]:
    return Output(2, "", files.valid_text(f"browse: {why}\n")), None


def _describe(outcome: "Outcome") -> list[str]:
    if not outcome.shot:
        return []
    names = Counter(control.name for control in outcome.screen.controls if control.shown)
    controls = [f"{name} ({count} times)" if count > 1 else name for name, count in names.items()]
    controls += [f'the text "{text.words}" on a canvas at {text.x},{text.y}' for text in outcome.screen.texts]
    more = f"; and {len(controls) - LISTED_CONTROLS} more" if len(controls) > LISTED_CONTROLS else ""
    return [
        f"The page shows: {'; '.join(controls[:LISTED_CONTROLS]) or 'no control'}{more}",
        f"Its text: {cut(' | '.join(outcome.lines), TEXT_CHARS)}",
    ]
