"""Finding out how a program of the oracle's is run, what it gives, and on what other input it gives something else."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from benchreview.validation.grow.probes import LOG, NUMBER, Probe, Prober, differs
from benchreview.validation.grow.work import OracleWork, Program

MAX_REQUESTS = 12


@dataclass(frozen=True)
class Request:
    """What the test, or a user, gives to a program."""

    arguments: tuple[str, ...] = ()
    given: str = ""

    @property
    def key(self) -> str:
        return " ".join(self.arguments) + "|" + self.given.rstrip("\n")

    def command(self, program: Program) -> str:
        feed = f"printf %s {shlex.quote(self.given)} | " if self.given else ""
        return feed + shlex.join([program.language.runner, program.path, *self.arguments])


@dataclass(frozen=True)
class Runs:
    program: Program
    outputs: list[str]
    """The files that it writes."""
    answers: dict[Request, dict[str | None, str]]
    """What it writes to each, and to standard output under None."""
    probes: list[Probe]
    """The first alters nothing."""


def shifted(text: str) -> str:
    """Other input of the same form: each digit is the next or, with no digits, each letter."""
    if re.search(r"[0-9]", text):
        return text.translate(str.maketrans("123456789", "234567891"))
    return text.translate(str.maketrans("aeioubcdlnrst", "eiouacdlnrstb"))


async def find_runs(prober: Prober, work: OracleWork, program: Program) -> Runs | None:
    """None for a file that gives no result by itself, such as a module."""
    head, rest = program.language.split(program.source)
    (log,) = await prober.run([f"{work.run_test}; cat {LOG}"], {program.path: head + program.language.trace + rest})
    seen = (entry.split("\x1f") for entry in log.split("\x1d")[:-1] if len(entry) < 10_000 and "\0" not in entry)
    requests = list(dict.fromkeys(Request(tuple(words[:-1]), words[-1]) for words in seen))[:MAX_REQUESTS]
    guesses = [Request(), *(Request((path,)) for path in work.inputs)]
    for tried in [requests] if requests else [[guess] for guess in guesses]:
        clear, show = shlex.join(["rm", "-f", *work.left]), "".join(f"; ls {shlex.quote(path)}" for path in work.left)
        (written,) = await prober.run([f"{clear}; {tried[0].command(program)} >/dev/null{show}"])
        outputs = [path for path in work.left if path in written.splitlines()]
        found = await prober.probes({_command(program, request, outputs): None for request in tried})
        if len(found) == len(tried):
            answers = {request: _answer(probe.oracle) for request, probe in zip(tried, found, strict=True)}
            others = await prober.probes(dict(_other_input(work, program, tried, outputs)))
            return Runs(
                program, outputs, answers, [found[0], *(p for p in others if differs(p.oracle, found[0].oracle))]
            )
    return None


def _command(program: Program, request: Request, outputs: list[str], first: str = "") -> str:
    """Prints nothing if the program fails."""
    names = shlex.join(outputs)
    run = f'printed=$({request.command(program)}) && {{ [ -z "$printed" ] || printf "%s\\n" "$printed"; }}'
    return " && ".join(filter(None, [first, names and f"rm -f {names}", run, names and f"tail -v -n+1 {names}"]))


def _answer(printed: str) -> dict[str | None, str]:
    stdout, *rest = re.split(r"(?m)^==> (.*) <==\n", printed)
    texts = [text.removesuffix("\n") for text in rest[1:-1:2]] + rest[-1:]  # tail puts a line break between files
    return {**dict(zip(rest[::2], texts, strict=True)), **({None: stdout} if stdout else {})}


def _other_input(
    work: OracleWork, program: Program, requests: list[Request], outputs: list[str]
) -> Iterator[tuple[str, str]]:
    """Commands, each with the input that it alters."""
    for path in work.inputs:
        for edit in _edits(work.texts[path]):
            first = f"{edit} {shlex.quote(path)} >/tmp/altered && cat /tmp/altered >{shlex.quote(path)}"
            yield _command(program, requests[0], outputs, first), path
    for request in requests[:3]:
        words = tuple(word if re.search(r"^-\D|/|\.[a-z]", word) else shifted(word) for word in request.arguments)
        for other in (Request(words, shifted(request.given)), Request(request.arguments, request.given * 2)):
            if other not in requests:
                yield _command(program, other, outputs), "the request"


def _edits(text: str) -> Iterator[str]:
    """Filters that leave data in their form: a column of measurements is doubled, or rows are dropped."""
    rows = [row.split(",") for row in text.splitlines()[1:]]
    columns = list(zip(*rows, strict=True)) if len({len(row) for row in rows}) == 1 else []
    numeric = [n for n, cells in enumerate(columns, 1) if len(set(cells)) > 2 and all(map(NUMBER.fullmatch, cells))]
    for number in numeric[:2]:
        yield f"awk -F, -v OFS=, 'NR > 1 {{ ${number} *= 2 }} 1'"
    if not numeric:
        yield "sed 'y/123456789/234567891/'" if re.search(r"\d", text) else "sed 's/e/e a /'"
    yield "awk 'NR % 3 != 0'" if len(rows) > 1 else "sed p"
