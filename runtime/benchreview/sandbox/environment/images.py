"""A task's image, and images derived from one."""

import json
import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from benchreview.common import files, tar
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault
from benchreview.sandbox import Backend, Image, Member, folder_members
from benchreview.sandbox.base import shell_source
from benchreview.store.snapshot import within
from benchreview.task import Stage, Task
from benchreview.task.dockerfile import with_arguments
from benchreview.task.options import Options
from benchreview.task.skills import Skills

log = logging.getLogger(__name__)

SKILLS = "/skills"

_MAY_COPY_SKILLS = re.compile(r"(?im)^\s*(COPY|ADD)\b.*(skills|\*|[\s\"]\./?[\s\"])")
"""A COPY that names the skills folder, a pattern or the whole context."""
_COPIES_SKILLS = re.compile(r"(?im)^[ \t]*(COPY|ADD)([ \t]+--(?!from)\S+)*[ \t\[\"]+(\./)?skills[/\s\"](.*\\\n)*.*$")
"""A whole COPY instruction whose first source is the skills folder."""


def skills_dir(task: Task, options: Options) -> str | None:
    """Where the agent finds its skills, if it gets any."""
    given = options.skills_dir or (options.skills and (task.stage.folder / "skills").is_dir())
    return task.stage.settings.skills_dir or (SKILLS if given else None)


def skills_notes(task: Task, options: Options) -> list[str]:
    if given := options.skills_dir:
        return [f"{task.name} had the skills in {given.name} ({given.digest[:12]})"]
    if task.stage.awaits_skills and not task.stage.settings.docker_image:
        return [f"{task.name} was built with an empty skills folder, since no --skills-dir was given"]
    return []


def workspace_of(stage: Stage, image: Image) -> str:
    return next(path for path in (stage.settings.workdir, image.workdir, "/app") if path and path != "/")


async def task_image(backend: Backend, task: Task, options: Options) -> Image:
    """The image that the agent and the reviewer get."""
    stage, given = task.stage, options.skills_dir
    bundled, place = stage.folder / "skills", skills_dir(task, options)
    withheld = bool(given) or (task.layout == "benchflow" and bundled.is_dir() and not place)
    image = await stage_image(backend, stage, without_skills=withheld, skills=given)
    more = _workspace_files(stage, image, without_skills=withheld)
    with _scratch() as copy:
        if place and given:
            await blocking(given.copy_to, copy)
            more += folder_members(copy, place)
        elif place and bundled.is_dir() and not re.search(rf"(?<![\w.}}~]){re.escape(place)}\b", stage.dockerfile_text):
            more += folder_members(bundled, place)
        return await derive(backend, image, more, timeout=stage.settings.build_timeout_sec) if more else image


def _workspace_files(stage: Stage, image: Image, *, without_skills: bool) -> list[Member]:
    """With a prebuilt image and nothing to build, the files in environment/ go into the workspace."""
    if not stage.folder.is_dir() or stage.has_dockerfile or stage.root:
        return []
    workspace = workspace_of(stage, image)
    _, *members = folder_members(stage.folder, workspace)
    return [each for each in members if not (without_skills and f"{each.path}/".startswith(f"{workspace}/skills/"))]


async def stage_image(
    backend: Backend, stage: Stage, *, without_skills: bool = False, skills: Skills | None = None
) -> Image:
    """`without_skills` builds without the task's skills folder. If `skills` are given, they replace it."""
    service = stage.service
    image = await _pull(backend, stage) or await _build(backend, stage, without_skills, skills)
    entrypoint = image.entrypoint if service.entrypoint is None else tuple(service.entrypoint)
    if stage.copies:
        timeout = stage.settings.build_timeout_sec
        image = await derive(backend, image, _copied(stage), first=_emptied(stage), timeout=timeout)
    return replace(image, user=service.user or image.user, entrypoint=entrypoint)


def _copied(stage: Stage) -> Iterator[Member]:
    """What the compose file mounts from the task's folder goes into the image, since a sandbox mounts nothing."""
    for target, path in sorted(stage.copies.items()):
        if path.is_dir():
            yield from folder_members(path, target)
        elif not path.exists():
            yield Member(target, "dir", 0o755)
        else:
            yield Member.of(target, path.read_bytes(), 0o755 if path.stat().st_mode & 0o100 else 0o644)


def _emptied(stage: Stage) -> Iterator[str]:
    """Dockerfile steps that hide what the image has under a mounted folder, except under a volume inside it."""
    volumes = [volume.target for volume in stage.service.volumes if not volume.is_path]
    for target in (target for target, path in stage.copies.items() if not path.is_file()):
        inner = [volume for volume in volumes if within(volume, [target])]
        yield f"USER 0:0\nRUN {json.dumps(['/bin/sh', '-ec', shell_source('empty.sh'), 'sh', target, *inner])}"


async def _build(backend: Backend, stage: Stage, without_skills: bool, skills: Skills | None) -> Image:
    other_skills = stage.awaits_skills or bool(without_skills and _MAY_COPY_SKILLS.search(stage.dockerfile_text))
    is_plain = stage.dockerfile == stage.context / "Dockerfile" and stage.context != stage.root
    if is_plain and not (other_skills or stage.build_args or stage.build.target):
        return await _build_in(backend, stage, stage.context)
    with _scratch() as context:
        await blocking(_write_context, stage, context, other_skills, skills)
        return await _build_in(backend, stage, context)


async def _build_in(backend: Backend, stage: Stage, context: Path) -> Image:
    try:
        return await backend.build(context, stage.settings.build_timeout_sec, stage.service.platform)
    except Fault as fault:
        fault.message = fault.message.replace(str(context / "Dockerfile"), stage.dockerfile_name)
        fault.args = (fault.message,)
        raise


async def _pull(backend: Backend, stage: Stage) -> Image | None:
    """The task's prebuilt image. None if it names none, or if the pull fails and there is a Dockerfile to build."""
    name = stage.settings.docker_image
    try:
        return await backend.pull(name, stage.settings.build_timeout_sec, stage.service.platform) if name else None
    except Fault as fault:
        if fault.code != "image_failed" or not stage.has_dockerfile:
            raise
    log.warning("the image %s cannot be pulled, so %s is built instead", name, stage.dockerfile_name)
    return None


async def derive(
    backend: Backend,
    base: Image,
    members: Iterable[Member],
    steps: Iterable[str] = (),
    *,
    first: Iterable[str] = (),
    timeout: float,
) -> Image:
    """`base` after the Dockerfile steps `first`, more files, and then `steps`. Its user and other settings stay."""

    def write(context: Path) -> None:
        with (context / "files.tar").open("wb") as archive:
            archive.writelines(tar.pack(replace(member, mtime=0) for member in members))
        lines = [f"FROM {base.name or base.id}", f"# {base.id}", *first, "ADD files.tar /", *steps, ""]
        files.write(context / "Dockerfile", "\n".join(lines))

    with _scratch() as context:
        context.mkdir()
        await blocking(write, context)
        built = await backend.build(context, timeout, base.platform)
    return replace(base, id=built.id, name=built.name)


def _write_context(stage: Stage, context: Path, other_skills: bool, skills: Skills | None) -> None:
    names, text = stage.context_names, stage.dockerfile_text
    files.copy_folder(stage.context, context, names - {"skills"} if other_skills else names)
    if other_skills and stage.context == stage.root and (bundled := context / stage.folder.name / "skills").is_dir():
        shutil.rmtree(bundled)
        bundled.mkdir()
    if other_skills and skills:
        skills.copy_to(context / "skills")
    elif stage.awaits_skills:
        (context / "skills").mkdir()
    elif other_skills:
        text = _COPIES_SKILLS.sub("", text)
    files.write(context / "Dockerfile", with_arguments(text, stage.build_args))
    if (ignored := Path(f"{stage.dockerfile}.dockerignore")).is_file():
        files.write(context / ".dockerignore", ignored.read_bytes())


@contextmanager
def _scratch() -> Iterator[Path]:
    """A path for a build's context."""
    with files.scratch_folder() as folder:
        yield folder / "context"
