"""The viewer's pages as a static site."""

import gc
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchreview.common.errors import Refusal
from benchreview.viewer.library import Library
from benchreview.viewer.publishing import is_answer
from benchreview.viewer.scores import with_jobs
from benchreview.viewer.site import ViewerSite

MARKER = ".benchreview-site"


@dataclass(frozen=True)
class Exported:
    files: int
    signed_by: str | None
    trials: int
    """Those whose work is published."""
    answers: int
    """The oracle's trials and validations' cases, of which only the scores are published."""
    without_task: int
    """Trials whose test is not at hand, so that their reviewers' words are not published."""
    problems: list[str]


def export_site(library: Library, out: Path) -> Exported:
    """`out` must be new, empty or an earlier export. Other files in an earlier export, such as .git, are kept."""
    if not library.read().validations:
        with_jobs(library)
    if out.exists() and (not out.is_dir() or (any(out.iterdir()) and not (out / MARKER).exists())):
        raise Refusal("exists", f"{out}: is neither empty nor an earlier export. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    (out / MARKER).touch()
    site = ViewerSite(library)
    gc.freeze()  # or each full collection would walk every trial again
    with tempfile.TemporaryDirectory(dir=out, prefix=".partial") as scratch:
        count = _write(site, Path(scratch))
        for name in ("board", "job", "static", "trial", "validation"):
            shutil.rmtree(out / name, ignore_errors=True)
        for made in Path(scratch).iterdir():
            made.replace(out / made.name)
    catalog = site.catalog()
    board = site.board(catalog, None)
    signature = board.signature(board.default_metric())
    answers = sum(map(is_answer, catalog.by_id.values()))
    problems = list(dict.fromkeys([*catalog.problems, *site.problems]))
    without_task = sum(not trial.form.task for trial in catalog.trials)
    signed_by = signature.name if signature else None
    return Exported(count, signed_by, len(catalog.by_id) - answers, answers, without_task, problems)


def _write(site: ViewerSite, folder: Path) -> int:
    """Write every page that links lead to. Going depth first reads each trial's evidence once."""
    pending, known = ["index.html"], {"index.html"}
    while pending:
        page = site.get(path := pending.pop())
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(page.body)
        new = [link for link in dict.fromkeys(page.links) if link not in known]
        pending += new
        known.update(new)
    return len(known)
