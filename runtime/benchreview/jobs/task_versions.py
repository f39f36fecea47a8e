"""Finding the task that a finished trial ran, and telling it from a later version of itself."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.common.grouping import grouped
from benchreview.common.text import first_few
from benchreview.store import JobDir, StoredJob
from benchreview.store.records import JobRecord, TrialResult
from benchreview.task import Task, find_tasks, load_task
from benchreview.task.load import parts_of
from benchreview.task.rubric import Rubric, load_rubric


def _contents(task: Path) -> set[tuple[str, str]]:
    """Each file's name and hash. Run bits and empty folders do not count, since a zip file drops them."""
    found = ((path, target) for path, target in files.walk(task, parts_of(task)) if target or path.is_file())
    return {(path.relative_to(task).as_posix(), target or files.file_hash(path).hex()) for path, target in found}


def task_digest(task: Path, without: Path | None = None) -> str:
    """In the form of a peer's. Our own jobs have no use for `without`."""
    return files.folder_digest(task, parts_of(task))


def content_digest(task: Path) -> str:
    return files.digest(sorted(_contents(task)))


def changed_files(before: Path, after: Path) -> list[str]:
    """The files in which two versions of a task differ."""
    return sorted({name for name, _ in _contents(before) ^ _contents(after)})


def _is_part_of_rubric(task: Task, name: str) -> bool:
    """An llm-judge has no test, and its rubric is made from the files in the test's folder."""
    is_for_judge = task.settings.verifier.type == "llm-judge" and name.partition("/")[0] in task.test_folders
    return is_for_judge or posixpath.basename(name) == "rubric.json"


@dataclass(frozen=True)
class TaskVersion:
    task: Task | None
    """As the trial ran it. None if that version is not available."""
    rubric: Rubric | None = None
    """The task's own rubric. It is set only if the task was found under `--tasks-root`."""
    remark: str | None = None
    """A note to print for the user."""
    changed: bool = False


class TaskVersions:
    """Finds each trial's task among the job's own copies and under `root`, which is `--tasks-root`."""

    def __init__(self, job: StoredJob, root: Path | None) -> None:
        self._job, self._root = job, root
        self._under_root = {path: path.resolve() for path in find_tasks(root)} if root else {}
        self._by_name = grouped(self._under_root, lambda path: self._under_root[path].name)
        self._found: dict[tuple[str, str | None], TaskVersion] = {}
        self._content_digest = cache(content_digest)
        self._digest = cache(job.peer.task_digest if job.peer else task_digest)
        records = job.record.tasks if isinstance(job.record, JobRecord) else []
        self._content_digests = {task.digest: task.content_digest for task in records}
        self._sources = {task.name: (job.path / task.source).resolve() for task in records}

    def require_some_under_root(self, trials: Sequence[TrialResult]) -> None:
        """Refuse a root that holds the task of none of these trials, which is likely the wrong folder."""
        if self._root and trials and not any(map(self.under_root, trials)):
            raise Refusal("no_task", f"{self._root}: holds none of this job's tasks, such as {trials[0].task_name}")

    def of(self, trial: TrialResult) -> TaskVersion:
        key = trial.task_name, trial.task_digest
        if key not in self._found:
            self._found[key] = self._find(trial)
        return self._found[key]

    def _find(self, trial: TrialResult) -> TaskVersion:
        name, copies = trial.task_name, self._copies(trial)
        kept = next((task for path in copies if self._ran(trial, path) and (task := _loaded(path))), None)
        current = self.under_root(trial)
        if not current:
            remark = f"{name} is not under {self._root}" if self._root else None
            if kept:
                return TaskVersion(kept, None, remark)
            why = f"the job's copy of {name} has changed since the run" if copies else f"the job has no copy of {name}"
            remark = f"{remark or why}, so the reviewer does not get its test or its image (see --tasks-root)"
            return TaskVersion(None, None, remark)
        if self._ran(trial, current):
            if self._job.peer and not _loaded(current):  # Harbor and BenchFlow run some tasks that we refuse
                rubric = next(map(load_rubric, sorted(current.glob("*/rubric.json"))), None)
                remark = f"{current} cannot be loaded, so its test and image are not used. `bench check` says why"
                return TaskVersion(None, rubric, remark)
            task = load_task(current)
            return TaskVersion(kept or task, task.rubric)
        changed = changed_files(kept.path, current) if kept else []
        if kept and all(_is_part_of_rubric(kept, path) for path in changed):
            remark = f"the rubric of {name} has changed since the run, and the new one applies" if changed else None
            return TaskVersion(kept, load_task(current).rubric, remark)
        used = "The job's copy is used instead" if kept else "It is not used"
        where = f" ({first_few(changed)})" if changed else ""
        remark = f"the task {name} has changed since the run{where}. {used}; to apply a new rubric, give --rubric"
        return TaskVersion(kept, kept.rubric if kept else None, remark, changed=True)

    def _copies(self, trial: TrialResult) -> list[Path]:
        if self._job.peer:
            return self._job.peer(self._job.path / trial.trial_name).task_copies()
        return JobDir(self._job.path).task_copies(posixpath.basename(trial.task_name))

    def under_root(self, trial: TrialResult) -> Path | None:
        """The trial's task under the root: found by name, or by content if it has been renamed."""
        name = trial.task_name
        names = {name, name.rpartition("/")[2], name.rpartition("--")[2], trial.trial_name.rpartition("__")[0]}
        named = sorted(path for each in names for path in self._by_name.get(each, ()))
        if source := next((path for path in named if self._under_root[path] == self._sources.get(name)), None):
            return source  # the job read it from here, so a namesake elsewhere is another task or a backup
        named.sort(key=lambda path: not "--".join(path.parts).endswith(name))
        unchanged = (path for path in named or self._under_root if self._ran(trial, path))
        return next(unchanged, named[0] if named else None)

    def _ran(self, trial: TrialResult, path: Path) -> bool:
        """Whether this is the trial's version of the task. A rubric may have been added to a peer's task since."""
        added = path.glob("*/rubric.json") if self._job.peer else ()
        if any(self._digest(path, without) == trial.task_digest for without in (None, *added)):
            return True
        if path.parent.name == (trial.task_digest or "")[:12] and path.parent.parent.name == "revisions":
            return True
        recorded = self._content_digests.get(trial.task_digest)  # this one matches after a move that lost run bits
        return bool(recorded) and recorded == self._content_digest(path)


def _loaded(path: Path) -> Task | None:
    with suppress(Refusal):
        return load_task(path)
    return None
