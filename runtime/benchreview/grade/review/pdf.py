"""The text of the PDFs among the work, for a reviewer to read and quote whatever tools the task's image has.

An agent wrote them, so each is parsed in a process of its own, with little time and memory and no environment.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchreview.sandbox import Member
from benchreview.store.snapshot import Entry, Snapshot

MAX_FILES, MAX_INPUTS, MAX_BYTES = 50, 10, 64 * 2**20
SECONDS_EACH, SECONDS_IN_ALL = 30, 120

_PARSER = Path(__file__).with_name("pdf_text.py")


def texts(snapshot: Snapshot) -> Iterator[tuple[Entry, str]]:
    """Each PDF with its text, the agent's own first. If some text is missing, a note in its place says why."""
    named = (entry for entry in snapshot.entries.values() if entry.path.lower().endswith(".pdf"))
    found = sorted((entry for entry in named if entry.kind == "file"), key=lambda entry: entry.status == "unchanged")
    most = min(MAX_FILES, MAX_INPUTS + sum(entry.status != "unchanged" for entry in found))
    deadline = time.monotonic() + SECONDS_IN_ALL
    for number, entry in enumerate(found):
        if number >= most or (left := deadline - time.monotonic()) <= 0:
            yield entry, f"[not read: past the limit of {most} PDFs or {SECONDS_IN_ALL} s for all of them]\n"
        elif entry.size > MAX_BYTES:
            yield entry, f"[not read: larger than {MAX_BYTES // 2**20} MiB]\n"
        else:
            yield entry, text_of(snapshot.member(entry), min(left, SECONDS_EACH))


def text_of(pdf: Member, seconds: float = SECONDS_EACH) -> str:
    command = [sys.executable, "-I", str(_PARSER), *sys.path]
    try:
        done = subprocess.run(command, input=pdf.read(), capture_output=True, timeout=seconds, env={}, check=False)
        text, ending = done.stdout, "[the rest could not be read as a PDF]\n" if done.returncode else ""
    except subprocess.TimeoutExpired as late:
        text, ending = late.stdout or b"", f"[the rest was not read within {seconds:.0f} s]\n"
    return text.decode(errors="replace") + ending
