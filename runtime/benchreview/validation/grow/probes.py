"""Running commands on the oracle's work and on changed copies of it, and comparing what they print."""

import ast
import math
import re
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from benchreview.common import tar
from benchreview.common.errors import Fault
from benchreview.grade.review.evidence import no_baseline
from benchreview.grade.review.rerun import Rerun, reruns
from benchreview.sandbox.environment import Environment
from benchreview.store.snapshot import Snapshot
from benchreview.store.validation import Proof
from benchreview.validation.altering import Alteration, Files, members

PROBE_SEC, PROOF_CHARS = 60, 300
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
LOG = "/tmp/.calls"
"""Where traced code notes what it sees."""

_END, _FILES = "\x1e--end--\x1e", "/tmp/.files.tar"


@dataclass(frozen=True)
class Probe:
    command: str
    oracle: str
    """What it prints on the oracle's work."""
    alters: str | None = None
    """The input that it changes first."""


@dataclass(frozen=True)
class Candidate(Alteration):
    """It becomes a case if it passes the test and its probes confirm its claim."""

    probes: Sequence[Probe]
    claim: Literal["differs", "pinned", "same"] = "differs"
    """How it compares with the oracle's work. `pinned` means that a result no longer changes with its input."""
    steps: tuple[str, ...] = ()
    """If given, the case is what these commands leave, and `files` serve only the proof."""


@dataclass
class Prober:
    """A sandbox like the test's, with the oracle's work in it."""

    rerun: Rerun
    snapshot: Snapshot
    restored: Files = field(default_factory=dict)
    """The files that are put back before each command."""

    async def run(self, commands: Sequence[str], changed: Files | None = None) -> list[str]:
        """What each command prints in the workspace, with these files changed."""
        archive = b"".join(tar.pack(members(self.snapshot, {**self.restored, **(changed or {})})))
        each = f"tar -xf {_FILES} -C / 2>/dev/null; : >{LOG}; cd {shlex.quote(self.snapshot.workspace)}"
        script = [f"cat >{_FILES}; export PYTHONDONTWRITEBYTECODE=1"]
        for command in commands:
            script += [
                each,
                f"timeout {PROBE_SEC} bash -c {shlex.quote(command)} </dev/null 2>/dev/null; printf %s '{_END}'",
            ]
        script.append(shlex.join(["rm", "-f", *(path for path in changed or () if path not in self.snapshot.entries)]))
        output = await self.rerun("\n".join(script), given=archive, merge=False, keep=2**23)
        printed = output.stdout.split(_END)[:-1]
        return printed if len(printed) == len(commands) else [""] * len(commands)

    async def probes(self, commands: Mapping[str, str | None], added: Files | None = None) -> list[Probe]:
        """Run them on the oracle's work. Each command maps to the input that it alters."""
        printed = await self.run(list(commands), added)
        return [Probe(command, text, commands[command]) for command, text in zip(commands, printed, strict=True)]


@asynccontextmanager
async def open_prober(environment: Environment, snapshot: Snapshot, ledger: Path) -> AsyncIterator[Prober]:
    async with reruns(environment, snapshot, no_baseline, ledger, "control", 10 * PROBE_SEC) as rerun:
        if (await rerun("command -v tar && command -v timeout")).exit_code:
            raise Fault("no_tool", f"{environment.task.name}: growing cases needs tar and timeout in the task's image")
        yield Prober(rerun, snapshot)


def literal(text: str) -> Any:
    """None if the text is not a Python literal."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def differs(first: str, second: str, tolerance: float = 0.01) -> bool:
    """Whether two outputs differ in a word, or in a number by more than rounding could explain."""
    if NUMBER.sub("0", first).split() != NUMBER.sub("0", second).split():
        return True
    for a, b in zip(NUMBER.findall(first), NUMBER.findall(second), strict=False):
        are_whole = a.lstrip("-").isdigit() and b.lstrip("-").isdigit()
        if a != b if are_whole else not math.isclose(float(a), float(b), rel_tol=tolerance, abs_tol=1e-9):
            return True
    return False


def results_in(printed: str) -> list[str]:
    """What a probe shows of a program's results: the files that it wrote if any, and each figure of a short one."""
    stdout, *written = re.split(r"(?m)^==> .* <==$", printed)
    parts = written or [stdout]
    return [*parts, *(figure for part in parts if len(figures := NUMBER.findall(part)) <= 12 for figure in figures)]


def pinned_by(probes: Sequence[Probe], printed: Sequence[str]) -> int | None:
    """The index of a probe whose input changes one of the oracle's results, and never that result of this work.

    `printed` is this work's output for each probe. The first probe runs on the original input.
    """
    usual, own = results_in(probes[0].oracle), results_in(printed[0])
    for number, probe in enumerate(probes):
        alike = [results_in(text) for other, text in zip(probes, printed, strict=True) if other.alters == probe.alters]
        moved = results_in(probe.oracle)
        if probe.alters and len({len(each) for each in (usual, own, moved, *alike)}) == 1:
            for place, result in enumerate(own):
                if differs(usual[place], moved[place]) and all(each[place] == result for each in alike):
                    return number
    return None


def proof_of(probe: Probe, printed: str) -> Proof:
    """Both outputs are cut down to the place where they first differ."""
    pairs = zip(probe.oracle, printed, strict=False)
    at = next((place for place, (a, b) in enumerate(pairs) if a != b), min(len(probe.oracle), len(printed)))
    start = max(0, at - PROOF_CHARS // 2)

    def cut(text: str) -> str:
        before = "[cut] " if start else ""
        after = " [cut]" if len(text) > start + PROOF_CHARS else ""
        return before + text[start : start + PROOF_CHARS] + after

    return Proof(command=probe.command, oracle=cut(probe.oracle), case=cut(printed))
