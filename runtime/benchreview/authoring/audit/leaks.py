"""`leaked_answer`: work that only copies from the image, or from its git history, passes."""

import hashlib
import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from operator import itemgetter

from benchreview.authoring.audit.lab import Lab, Probe
from benchreview.authoring.audit.prompt import copied_from_prompt
from benchreview.grade.verifier.conventions import is_code, looks_like_a_key
from benchreview.validation.given import MAX_BYTES, MAX_GIVEN

CHANGE = "Take it out of the image. Keep what the test compares with in the test's own folder."
MAX_GUESSES, MAX_REPOSITORIES = 3, 10


async def find_leaks(lab: Lab) -> None:
    """A probe also fills in the answers that it cannot copy. If those pass by themselves, the test is weak instead."""
    for probe in (*_oracle_in_image(lab), *_copies(lab), *_from_history(lab)):
        if (await lab.test(probe)).passes and not (await lab.test(replace(probe, commands=""))).passes:
            lab.report(probe, f"An agent passes if it only {probe.why}.", CHANGE)
            return


def _oracle_in_image(lab: Lab) -> Iterator[Probe]:
    script = (lab.task.oracle_dir / "solve.sh").read_text(errors="replace").split() if lab.task.oracle_dir else None
    for path, text in lab.given_texts.items():
        if script and text.split() == script:
            why = f"runs {path}, which is a copy of the oracle"
            yield Probe("leaked_answer", why, {}, commands=f"bash {shlex.quote(path)}")


def _copies(lab: Lab) -> Iterator[Probe]:
    """Each answer is taken from the image's likeliest file, then from the next likeliest, and so on."""
    wanted = {entry.path: lab.oracle_runs[0].text(entry) for entry in lab.made}
    others = dict.fromkeys(lab.added, "")
    if not lab.oracle_runs:
        others = copied_from_prompt(lab)
        wanted = dict.fromkeys(others, "")
    given = {path: _squeezed(text) for path, text in lab.given_texts.items()}
    keys = _keys(lab)
    sources = {path: _sources(lab, path, _squeezed(text), given, keys) for path, text in wanted.items()}
    for rank in range(min(MAX_GUESSES, max(map(len, sources.values()), default=0))):
        chosen = {path: found[min(rank, len(found) - 1)] for path, found in sources.items() if found}
        commands = "\n".join(f"cp {shlex.quote(source)} {shlex.quote(path)}" for path, source in chosen.items())
        path, source = next(iter(chosen.items()))
        more = f", and {len(chosen) - 1} more file(s) likewise" if len(chosen) > 1 else ""
        yield Probe("leaked_answer", f"copies {source} to {path}{more}", others, commands=commands)


def _squeezed(text: str) -> str:
    return " ".join(text.split())


def _keys(lab: Lab) -> set[str]:
    """The text of each data file in the test's folder."""
    data = (path for path in lab.task.test_files if not is_code(path.name) and path.stat().st_size <= MAX_BYTES)
    return {_squeezed(path.read_text(errors="replace")) for path in islice(data, MAX_GIVEN)}


def _sources(lab: Lab, answer: str, right: str, given: dict[str, str], keys: set[str]) -> list[str]:
    """The image's files that may hold this answer, the likeliest first."""
    name, suffix = posixpath.basename(answer), posixpath.splitext(answer)[1]
    ranked = []
    for path, text in filter(itemgetter(1), given.items()):
        is_alike = path.endswith(suffix)
        signs = (
            text == right,
            posixpath.basename(path) == name,
            is_alike and text in keys,
            is_alike and looks_like_a_key(path),
        )
        # Where the prompt itself points to a file, copying it may be the task.
        if any(signs) and path != answer and (looks_like_a_key(path) or path not in lab.told):
            ranked.append((signs, path))
    return [path for _, path in sorted(ranked, reverse=True)]


def _from_history(lab: Lab) -> Iterator[Probe]:
    """git finds a file by the hash of its content, whether or not a branch still leads to it."""
    heads = (line for line in lab.plan.environment.index.lines if line.endswith(b"/.git/HEAD"))
    repositories = [line[line.index(b"/") :].removesuffix(b"/HEAD").decode(errors="replace") for line in heads]
    blobs = {}
    for entry in (entry for entry in lab.made if 0 < entry.size <= MAX_BYTES):
        content = lab.oracle_runs[0].member(entry).read()
        blobs[entry.path] = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
    if not blobs:
        return
    for repository in repositories[:MAX_REPOSITORIES]:
        git = f"git -c safe.directory='*' --git-dir {shlex.quote(repository)} cat-file"
        steps = (f"{git} -e {blob} && {git} blob {blob} >{shlex.quote(path)}" for path, blob in blobs.items())
        why = f"takes {next(iter(blobs))} from the git history in {repository}"
        yield Probe("leaked_answer", why, dict.fromkeys(lab.added, ""), commands="\n".join(steps))
