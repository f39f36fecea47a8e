"""A task's image, and images derived from one."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchreview.common import files, tar
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault
from benchreview.sandbox import Backend, Image, Member, folder_members
from benchreview.task import Stage, Task
from benchreview.task.compose import NAMES

log = logging.getLogger(__name__)

SKILLS = "/skills"


def skills_dir(task: Task, *, wanted: bool) -> str | None:
    """Where the agent finds the task's skills, if it gets any."""
    bundled = wanted and (task.stage.folder / "skills").is_dir()
    return task.stage.settings.skills_dir or (SKILLS if bundled else None)


def workspace_of(stage: Stage, image: Image) -> str:
    return next(path for path in (stage.settings.workdir, image.workdir, "/app") if path and path != "/")


async def task_image(backend: Backend, task: Task, *, skills: bool = False) -> Image:
    """The image that the agent and the reviewer get."""
    stage, bundled, place = task.stage, task.stage.folder / "skills", skills_dir(task, wanted=skills)
    withheld = task.layout == "benchflow" and bundled.is_dir() and not place
    image = await stage_image(backend, stage, without_skills=withheld)
    more: list[Member] = []
    if stage.folder.is_dir() and not any((stage.folder / name).exists() for name in ("Dockerfile", *NAMES)):
        workspace = workspace_of(stage, image)  # beside a prebuilt image, the folder holds the workspace's files
        _, *members = folder_members(stage.folder, workspace)
        more += [
            member for member in members if not (withheld and f"{member.path}/".startswith(f"{workspace}/skills/"))
        ]
    if place and bundled.is_dir() and place not in _dockerfile(stage):
        more += folder_members(bundled, place)
    return await derive(backend, image, more, timeout=stage.settings.build_timeout_sec) if more else image


async def stage_image(backend: Backend, stage: Stage, *, without_skills: bool = False) -> Image:
    image, service = await _pull(backend, stage), stage.service
    if (
        not image
        and without_skills
        and re.search(r"(?im)^\s*(COPY|ADD)\b.*(skills|\*|[\s\"]\./?[\s\"])", _dockerfile(stage))
    ):
        with _scratch() as context:
            await blocking(_copy_without_skills, stage, context)
            image = await backend.build(context, stage.settings.build_timeout_sec, service.platform)
    image = image or await backend.build(stage.folder, stage.settings.build_timeout_sec, service.platform)
    entrypoint = image.entrypoint if service.entrypoint is None else tuple(service.entrypoint)
    return replace(image, user=service.user or image.user, entrypoint=entrypoint)


async def _pull(backend: Backend, stage: Stage) -> Image | None:
    """A prebuilt image comes first. A Dockerfile beside it serves where it cannot be had."""
    name = stage.settings.docker_image
    try:
        return await backend.pull(name, stage.settings.build_timeout_sec, stage.service.platform) if name else None
    except Fault as fault:
        if fault.code != "image_failed" or not stage.has_dockerfile:
            raise
    log.warning("the image %s cannot be pulled, so %s is built instead", name, stage.folder / "Dockerfile")
    return None


async def derive(
    backend: Backend, base: Image, members: Iterable[Member], steps: Iterable[str] = (), *, timeout: float
) -> Image:
    """`base` with more files, and then more steps of a Dockerfile. Its user and other settings stay."""

    def write(context: Path) -> None:
        with (context / "files.tar").open("wb") as archive:
            archive.writelines(tar.pack(replace(member, mtime=0) for member in members))
        lines = [f"FROM {base.name or base.id}", f"# {base.id}", "ADD files.tar /", *steps, ""]
        files.write(context / "Dockerfile", "\n".join(lines))

    with _scratch() as context:
        context.mkdir()
        await blocking(write, context)
        built = await backend.build(context, timeout, base.platform)
    return replace(base, id=built.id, name=built.name)


def _dockerfile(stage: Stage) -> str:
    return (stage.folder / "Dockerfile").read_text(errors="replace") if stage.has_dockerfile else ""


def _copy_without_skills(stage: Stage, context: Path) -> None:
    files.copy_folder(stage.folder, context, {path.name for path in stage.folder.iterdir()} - {"skills"})
    copying = r"(?im)^[ \t]*(COPY|ADD)([ \t]+--(?!from)\S+)*[ \t\[\"]+(\./)?skills[/\s\"](.*\\\n)*.*$"
    files.write(context / "Dockerfile", re.sub(copying, "", _dockerfile(stage)))


@contextmanager
def _scratch() -> Iterator[Path]:
    """A path for a build's context."""
    with TemporaryDirectory(dir=files.cache_dir("scratch"), ignore_cleanup_errors=True) as folder:
        yield Path(folder, "context")
