"""Finding tasks on disk and reading them."""

import stat
from collections.abc import Sequence
from dataclasses import replace
from os.path import relpath
from pathlib import Path

from pydantic import RootModel

from benchreview.common import files, harborignore
from benchreview.common.errors import Refusal
from benchreview.task.compose import NAMES
from benchreview.task.documents import read_instruction, read_markdown, read_toml
from benchreview.task.judged import JudgeSettings, judged_rubric
from benchreview.task.rubric import load_rubric
from benchreview.task.settings import Artifact, CollectHook, Settings
from benchreview.task.stage import read_stage
from benchreview.task.steps import TaskStep, settings_for
from benchreview.task.task import Task

PARTS = ("task.md", "task.toml", "instruction.md", "environment", "oracle", "solution", "verifier", "tests", "steps")
"""What makes up a task, with whatever its compose file builds from. The rest, such as notes, is not copied."""
MODES = "modes.json"
ORACLE_FOLDERS = ("oracle", "solution")
HARBOR_AGENT_SEC = 24 * 3600
"""Harbor gives an agent no time limit by default. This one only lets a job end."""


def copy_task(task: Task, destination: Path) -> Task:
    """Copy a task and load the copy. It gets a list of its run bits and folders, which a zip file would lose."""
    files.copy_folder(task.path, destination, task.parts or PARTS)
    real = (path for path, link in files.walk(destination) if not link)
    modes = {path.relative_to(destination).as_posix(): path.stat().st_mode for path in real}
    files.write_json(destination / MODES, modes, durable=False)
    if (copy := load_task(destination)).digest != task.digest:
        raise Refusal("task_changed", f"{task.path}: changed while it was being copied")
    return copy


def restore_modes(copy: Path) -> None:
    """Give a job's copy of a task the run bits and empty folders that it was made with."""
    recorded = files.read_model(RootModel[dict[str, int]], copy / MODES).root if (copy / MODES).is_file() else {}
    for name, mode in recorded.items():
        path = copy / name
        if not path.resolve().is_relative_to(copy.resolve()):
            continue
        if stat.S_ISDIR(mode):
            path.mkdir(exist_ok=True)
        elif path.is_file() and path.stat().st_mode != mode:
            path.chmod(mode & 0o777)


def is_task(path: Path) -> bool:
    return (path / "task.md").is_file() or (path / "task.toml").is_file()


def find_tasks(path: Path) -> list[Path]:
    """The task at `path`, or all tasks below it."""
    files.require_folder(path, "no_task")
    if not (found := _search(path, depth=4)):
        raise Refusal("no_task", f"{path}: holds no task. A task is a folder with a task.md or a task.toml.")
    return found


def _search(path: Path, depth: int) -> list[Path]:
    if is_task(path):
        return [path]
    if depth == 0 or (path / "job.json").exists():
        return []
    children = [child for child in sorted(path.iterdir()) if child.is_dir() and not child.name.startswith(".")]
    return [task for child in children for task in _search(child, depth - 1)]


def load_task(path: Path) -> Task:
    task = _load(path, PARTS)
    return task if _parts(task) == PARTS else _load(path, _parts(task))


def parts_of(path: Path) -> tuple[str, ...]:
    """The names in a task's folder that make it up. For one that does not load, the usual ones."""
    try:
        return _parts(_load(path, ()))  # so that no file is hashed
    except Refusal:
        return PARTS


def _parts(task: Task) -> tuple[str, ...]:
    built_from = {name for stage in task.stages for name in stage.parts}
    return *PARTS, *sorted(built_from.difference(PARTS))


def _load(path: Path, parts: tuple[str, ...]) -> Task:
    if not is_task(path):
        raise Refusal("no_task", f"{path}: not a task, since it has no task.md or task.toml")
    benchflow = (path / "task.md").is_file()
    source = path / ("task.md" if benchflow else "task.toml")
    raw, prompt = read_markdown(source) if benchflow else (read_toml(source), "")
    if not benchflow and isinstance(raw.get("environment"), dict) and (path / "environment/Dockerfile").is_file():
        raw["environment"].pop("image", None)  # BenchFlow's other name for docker_image, which Harbor does not read
    unknown: list[str] = []
    settings = files.parse(Settings, raw, source, context=None if benchflow else unknown)
    if not benchflow and "timeout_sec" not in settings.agent.model_fields_set:
        unhurried = settings.agent.model_copy(update={"timeout_sec": HARBOR_AGENT_SEC})
        settings = settings.model_copy(update={"agent": unhurried})
    stage = read_stage(path / "environment", settings.sandbox, path, NAMES if benchflow else NAMES[:1])
    if not stage.has_image:
        raise Refusal("bad_task", f"{path}: has neither {relpath(stage.dockerfile, path)} nor a docker_image setting")
    task = Task(
        name=path.resolve().name,
        path=path,
        layout="benchflow" if benchflow else "harbor",
        digest=files.folder_digest(path, parts),
        prompt=prompt,
        settings=settings.model_copy(update={"sandbox": stage.settings}),
        rubric=None,
        oracle_dir=_folder_with([path], "solve.sh", ORACLE_FOLDERS),
        test_dir=None,
        stage=stage,
        test_stage=None,
        parts=parts,
        unknown_keys=tuple(dict.fromkeys(unknown)),
    )
    _check_services(task, source)
    if settings.steps:
        return _with_rubric(_with_steps(task, source))
    task = _with_prompt(task, source if benchflow else path / "instruction.md")
    if settings.verifier.type == "llm-judge":
        return _with_judge(task)
    task = _with_rubric(_with_test(task, [path]))
    if not task.test_dir and not task.rubric:
        folder = task.test_folders[0]
        raise Refusal("bad_task", f"{path}: has neither {folder}/test.sh nor {folder}/rubric.json")
    return task


def _with_prompt(task: Task, source: Path) -> Task:
    prompt = task.prompt if source.name == "task.md" else read_instruction(source)
    if not prompt.strip():
        raise Refusal("bad_task", f"{source}: the prompt is empty")
    texts = filter(None, [task.settings.agent.prompt_prefix, prompt])
    return replace(task, prompt="\n\n".join(map(str.strip, texts)))


def _with_judge(task: Task) -> Task:
    settings = task.settings
    judge = files.parse(JudgeSettings, settings.verifier.judge or {}, f"{task.path}: verifier.judge")
    artifacts = [*settings.artifacts, Artifact(source=judge.input_dir)]
    verifier = settings.verifier.model_copy(update={"env": {}})  # it holds the keys for the task's own judge
    settings = settings.model_copy(update={"artifacts": artifacts, "verifier": verifier})
    return replace(task, settings=settings, rubric=judged_rubric(task.path, judge))


def _with_rubric(task: Task) -> Task:
    folder = _folder_with([task.path], "rubric.json", task.test_folders)
    return replace(task, rubric=load_rubric(folder / "rubric.json") if folder else None)


def _with_test(task: Task, homes: list[Path]) -> Task:
    """From the first of `homes` that has one. A separate test's own image may hold test.sh itself."""
    found, verifier = _folder_with(homes, "test.sh", task.test_folders), task.settings.verifier
    if verifier.separate:
        settings = verifier.sandbox or task.settings.sandbox.model_copy(update={"docker_image": None})
        for home in homes:
            folder = _folder_with([home], "test.sh", task.test_folders) or home / task.test_folders[0]
            stage = read_stage(folder, settings, task.path, NAMES if task.layout == "benchflow" else NAMES[:1])
            if stage.has_image:
                return replace(task, test_dir=found or folder, test_stage=stage)
    return replace(task, test_dir=found)


def _with_steps(whole: Task, source: Path) -> Task:
    """Each step is a task of its own, on the same image."""
    listed = whole.settings.steps or []
    steps, prompts = [], []
    if len({step.name.casefold() for step in listed}) < len(listed):
        raise Refusal("bad_task", f"{source}: steps: two steps have the same name")
    for number, step in enumerate(listed, 1):
        homes = [whole.path / "steps" / step.name, whole.path]
        task = replace(
            whole,
            name=f"{whole.name} (step {step.name})",
            digest=files.digest(whole.digest, step.name),
            settings=settings_for(step, whole.settings),
            oracle_dir=_folder_with(homes, "solve.sh", ORACLE_FOLDERS),
            step=TaskStep(step, number, number == len(listed), homes[0]),
        )
        _check_services(task, source)
        task = _with_test(_with_prompt(task, homes[0] / "instruction.md"), homes)
        if task.settings.verifier.type == "llm-judge":
            raise Refusal("bad_task", f"{source}: steps: an llm-judge for a step cannot be honoured")
        if not task.test_dir:
            raise Refusal("bad_task", f"{homes[0]}: has no tests/test.sh, and the task has none for all its steps")
        steps.append(task)
        prompts.append(f"## Step {number}: {step.name}\n\n{task.prompt}")
    last, prompt = steps[-1], "\n\n".join(prompts)
    return replace(whole, prompt=prompt, oracle_dir=last.oracle_dir, test_dir=last.test_dir, steps=tuple(steps))


def _check_services(task: Task, source: Path) -> None:
    settings, known = task.settings, {None, *(stage.name for stage in task.stage.sidecars)}
    lists: dict[str, Sequence[Artifact | CollectHook]] = {
        "artifacts": settings.artifacts,
        "verifier.collect": settings.verifier.collect,
        "setup_commands": settings.sandbox.setup_commands,
    }
    named = {f"{where}.{number}": item.service for where in lists for number, item in enumerate(lists[where])}
    for where, name in (named | {"verifier": settings.verifier.service}).items():
        if name not in known:
            raise Refusal("bad_task", f"{source}: {where}.service: the task has no compose service {name}")


def _folder_with(homes: list[Path], name: str, folders: tuple[str, ...]) -> Path | None:
    """A broken link is refused, or a task would be graded without its rubric or its test."""
    for path in (home / folder / name for home in homes for folder in folders):
        if path.is_file():
            if path.suffix == ".sh" and path not in dict(harborignore.included(path.parent)):
                raise Refusal("bad_task", f"{path}: the task needs it, and {harborignore.NAME} leaves it out")
            return path.parent
        if path.is_symlink():
            raise Refusal("bad_task", f"{path}: a link to {path.readlink()}, which does not exist")
    return None
