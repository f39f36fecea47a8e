"""`bench review FOLDER`: a task is made from the flags, and the folder is imported as its one trial."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchreview.common import files, tar
from benchreview.common.errors import Refusal
from benchreview.common.private import is_private
from benchreview.common.text import first_few
from benchreview.jobs import git
from benchreview.jobs.importing import ImportPlan, plan_work
from benchreview.jobs.pages import visible_children
from benchreview.jobs.work_folders import WorkFolder
from benchreview.store.audit import is_audit
from benchreview.store.loader import is_job
from benchreview.store.validation import FILE as VALIDATION
from benchreview.task import load_task
from benchreview.task.options import Options
from benchreview.task.rubric import load_rubric

log = logging.getLogger(__name__)

WORKSPACE = "/project"
_OUTPUT_NAME = re.compile(r"(validate|grow)-\d{4}-|stability-|signoffs\.jsonl$")
"""What our commands write into the jobs folder, besides jobs and finished validations."""


@contextmanager
def plan_folder_review(
    folder: Path,
    options: Options,
    *,
    rubric: Path | None,
    prompt: str | None,
    base: str | None = None,
    image: str | None = None,
    jobs_dir: Path,
) -> Iterator[ImportPlan]:
    """The plan's task is temporary, so create the job inside the `with` block."""
    files.require_folder(folder, "no_work")
    if not rubric or not (prompt or "").strip():
        raise Refusal("bad_flags", "a folder's review needs --rubric FILE, and --prompt TEXT to say what was asked for")
    if image and not re.fullmatch(r"\w[\w.:/@-]*", image):
        raise Refusal("bad_flags", f"--image {image}: not the name of an image")
    if options.reviewer and not load_rubric(rubric).weighted:  # such a rubric gives verdicts, and no score
        options = options.model_copy(update={"reviewer": None, "judges": (options.reviewer, *options.judges)})
    tree = git.Tree.at(folder, base) if base else None
    folder = folder.resolve()

    def ignored(inner: Path) -> set[str]:
        ours = {os.path.relpath(path, inner) for path in _our_output(jobs_dir.resolve())}
        return git.ignored(inner) | ours | (tree.submodules if tree and inner == folder else set())

    name = re.sub(r"[^\w-]+", "-", files.valid_text(folder.name)).strip("-")[:60] or "work"
    work = replace(WorkFolder.read(None, name, folder, ignored), whole=True)
    _say_what_is_shown(work)
    with files.scratch_folder() as scratch:
        _write_task(task := scratch / name, prompt or "", rubric, image, tree)
        yield replace(plan_work(load_task(task), [work], options), must_differ=True)


def _our_output(jobs_dir: Path) -> list[Path]:
    """The jobs folder, or only our part of it if it also holds the project's own files, as a `jobs/` package does."""
    children = visible_children(jobs_dir) if jobs_dir.is_dir() else []
    ours = list(filter(_is_ours, children))
    return [jobs_dir] if ours == children else ours


def _is_ours(path: Path) -> bool:
    return is_job(path) or is_audit(path) or (path / VALIDATION).is_file() or bool(_OUTPUT_NAME.match(path.name))


def _say_what_is_shown(work: WorkFolder) -> None:
    names = [name for name in work.left_out if name != ".git"]
    log.warning(
        "The reviewer's provider may see any file in %s. What git ignores and .env files are left out%s",
        work.path,
        f": {first_few(names, 10)}" if names else ".",
    )


def _write_task(task: Path, prompt: str, rubric: Path, image: str | None, tree: git.Tree | None) -> None:
    """With `--base`, the image holds the folder as that commit had it, so the reviewer sees a diff."""
    start = f"FROM {image}" if image else (files.DATA / "sandboxes/review/environment/Dockerfile").read_text()
    lines = [start.strip(), "ENTRYPOINT []", "HEALTHCHECK NONE", f"WORKDIR {WORKSPACE}"]
    if tree and (paths := [path for path in tree.files if not any(map(is_private, path.split("/")))]):
        lines.append(f"ADD base.tar {WORKSPACE}/")
        with files.atomic(task / "environment/base.tar", durable=False) as archive:
            archive.writelines(tar.pack(tree.members(paths)))
    parts = {
        "task.toml": "",
        "instruction.md": files.valid_text(prompt),
        "tests/rubric.json": files.read_text(rubric),
        "environment/Dockerfile": "\n".join([*lines, ""]),
    }
    for name, text in parts.items():
        files.write(task / name, text, durable=False)
