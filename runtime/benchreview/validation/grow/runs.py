"""Finding out how the oracle's program is run, what it outputs, and which other inputs change that output."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from benchreview.validation.grow.languages import as_text
from benchreview.validation.grow.probes import LOG, NUMBER, Probe, Prober, differs
from benchreview.validation.grow.work import OracleWork, Program

MAX_REQUESTS, SHOWN_BYTES = 12, 20_000


@dataclass(frozen=True)
class Invocation:
    """The arguments and the standard input of one run of a program."""

    arguments: tuple[str, ...] = ()
    stdin: str = ""

    @property
    def key(self) -> str:
        return " ".join(self.arguments) + "|" + self.stdin.rstrip("\n")

    def command(self, program: Program) -> str:
        feed = f"printf %s {shlex.quote(self.stdin)} | " if self.stdin else ""
        return feed + shlex.join([program.language.runner, program.path, *self.arguments])


@dataclass(frozen=True)
class Runs:
    program: Program
    command: str
    outputs: dict[str, bytes]
    """The files that it writes."""
    printed: dict[Invocation, str]
    """For a program that writes none."""
    probes: list[Probe]
    """The first runs on the original input. Each of the others changes what the oracle's program gives."""


def shifted(text: str) -> str:
    """Other input of the same form: digits are replaced by the next one or, if there are none, letters are."""
    if re.search(r"[0-9]", text):
        return text.translate(str.maketrans("123456789", "234567891"))
    return text.translate(str.maketrans("aeioubcdlnrst", "eiouacdlnrstb"))


async def find_runs(prober: Prober, work: OracleWork, program: Program) -> Runs | None:
    """None for a file that gives no result by itself, such as a module, or whose result depends on no input."""
    guesses = [[Invocation()], *([Invocation((path,))] for path in work.inputs if not program.needs)]
    asked = await _requests(prober, work, program) if program.is_tested else []
    for requests in [asked] if asked else guesses:
        command = requests[0].command(program)
        (written,) = await prober.run([_showing("ls -d", work.left, command)], program.needs)
        outputs = {path: work.content[path] for path in work.left if path in written.splitlines()}
        # Of a binary file, or one that differs from run to run, we can tell only that it is made.
        ways = [f"head -v -c {SHOWN_BYTES}"] if all(map(as_text, outputs.values())) else []
        for show in [*ways, "ls -d"] if outputs else ways:
            commands = [_showing(show, list(outputs), request.command(program)) for request in requests]
            usual = await prober.probes(dict.fromkeys(commands), program.needs)
            if not usual[0].oracle or usual != await prober.probes(dict.fromkeys(commands), program.needs):
                continue
            altered = {_showing(show, list(outputs), run): what for run, what in _other_input(work, program, requests)}
            moved = [
                each for each in await prober.probes(altered, program.needs) if differs(each.oracle, usual[0].oracle)
            ]
            printed = {request: probe.oracle for request, probe in zip(requests, usual, strict=True) if not outputs}
            return Runs(program, command, outputs, printed, [usual[0], *moved]) if moved else None
    return None


async def _requests(prober: Prober, work: OracleWork, program: Program) -> list[Invocation]:
    head, rest = program.split()
    (log,) = await prober.run([f"{work.run_test}; cat {LOG}"], {program.path: head + program.language.trace + rest})
    seen = (entry.split("\x1f") for entry in log.split("\x1d")[:-1] if len(entry) < 10_000 and "\0" not in entry)
    return list(dict.fromkeys(Invocation(tuple(words[:-1]), words[-1]) for words in seen))[:MAX_REQUESTS]


def _showing(show: str, outputs: list[str], command: str) -> str:
    """Shell that runs the command, and shows the files that it makes anew, or else what it prints."""
    names = shlex.join(outputs)
    return f"rm -f {names}; {command} >/dev/null; {show} {names}" if outputs else command


def _other_input(work: OracleWork, program: Program, requests: list[Invocation]) -> Iterator[tuple[str, str]]:
    """Commands, each with the input that it alters."""
    run = requests[0].command(program)
    for path in work.inputs:
        name = shlex.quote(path)
        for edit in _edits(as_text(work.content[path])):
            yield f"{edit} {name} >/tmp/altered; cat /tmp/altered >{name}; {run}", path
    for request in requests[:3]:
        words = tuple(word if re.search(r"^-\D|/|\.[a-z]", word) else shifted(word) for word in request.arguments)
        for other in (Invocation(words, shifted(request.stdin)), Invocation(request.arguments, request.stdin * 2)):
            if other not in requests:
                yield other.command(program), "the request"


def _edits(text: str) -> Iterator[str]:
    """Filters that double a column of measurements, drop rows, or leave nothing."""
    rows = [row.split(",") for row in text.splitlines()[1:]]
    columns = list(zip(*rows, strict=True)) if len({len(row) for row in rows}) == 1 else []
    numeric = [n for n, cells in enumerate(columns, 1) if len(set(cells)) > 2 and all(map(NUMBER.fullmatch, cells))]
    for number in numeric[:2]:
        yield f"awk -F, -v OFS=, 'NR > 1 {{ ${number} *= 2 }} 1'"
    yield "awk 'NR % 3 != 0'" if numeric else "head -c 0"
