"""A container as the task's author defined it, and the compose services beside it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from benchreview.common.errors import Refusal
from benchreview.common.private import is_private
from benchreview.task import topology
from benchreview.task.compose import MAIN, Build, Service, Volume
from benchreview.task.compose_file import read_services, with_service
from benchreview.task.dockerfile import copied
from benchreview.task.settings import SandboxSettings

_NOT_FOR_IMAGES = ("oracle", "solution", "verifier", "tests", "steps", "cases", "jobs", "modes.json")


@dataclass(frozen=True)
class Stage:
    folder: Path
    """Where its compose file or its Dockerfile is."""
    settings: SandboxSettings
    service: Service
    name: str = MAIN
    copies: dict[str, Path] = field(default_factory=dict)
    """By path in the container, the task's files mounted there. A missing one is an empty folder."""
    shares: tuple[Volume, ...] = ()
    """The folders that it has in common with other services."""
    sidecars: tuple["Stage", ...] = ()
    """The compose file's other services, each after those that it depends on."""
    build_args: dict[str, str] = field(default_factory=dict)
    """Filled in when a command prepares the task."""
    root: Path | None = None
    """The task's folder, if the stage comes from a compose file."""

    @property
    def build(self) -> Build:
        return self.service.build or Build()

    @property
    def context(self) -> Path:
        return Path(os.path.normpath(self.folder / self.build.paths[0]))

    @property
    def context_names(self) -> set[str]:
        """From the task's own folder, a build gets answers, keys and jobs only if its Dockerfile names them."""
        paths = list(self.context.iterdir())
        if self.context != self.root:
            return {path.name for path in paths}
        named = {source.partition("/")[0] for source in copied(self.dockerfile_text)}
        return {path.name for path in paths if path.name in named or not _is_kept_back(path)}

    @property
    def parts(self) -> set[str]:
        """The files and folders at the top of the task's folder that a compose file builds from."""
        if not self.root or not self.has_dockerfile:
            return set()
        paths = [self.dockerfile, self.context, *(self.context / name for name in self.context_names)]
        return {os.path.relpath(path, self.root).partition("/")[0] for path in paths} - {"."}

    @property
    def dockerfile(self) -> Path:
        return Path(os.path.normpath(self.folder / self.build.paths[1]))

    @property
    def dockerfile_name(self) -> str:
        """Such as my-task/environment/Dockerfile. The whole path could lead the user to edit a job's copy."""
        return os.path.relpath(self.dockerfile, (self.root or self.folder.parent) / "..")

    @property
    def has_dockerfile(self) -> bool:
        return self.dockerfile.is_file()

    @property
    def dockerfile_text(self) -> str:
        """With a last stage added if the compose file asks for an earlier one."""
        text = self.dockerfile.read_text("utf-8-sig", errors="replace") if self.has_dockerfile else ""
        return f"{text}\nFROM {self.build.target}\n" if self.build.target else text

    @property
    def awaits_skills(self) -> bool:
        """Whether the Dockerfile copies a skills folder that is supplied at run time."""
        return "skills" in copied(self.dockerfile_text) and not (self.context / "skills").exists()

    @property
    def has_image(self) -> bool:
        return bool(self.settings.docker_image) or self.has_dockerfile

    @property
    def with_sidecars(self) -> tuple["Stage", ...]:
        return self, *self.sidecars

    @property
    def services(self) -> dict[str, Service]:
        return {stage.name: stage.service for stage in self.with_sidecars}


def _is_kept_back(path: Path) -> bool:
    return path.name in _NOT_FOR_IMAGES or is_private(path.name) or any(path.glob("*/job.json"))


def read_stage(folder: Path, settings: SandboxSettings, root: Path, names: Sequence[str]) -> Stage:
    """From the folder's Dockerfile, the first compose file of these `names`, and the settings of the task at `root`."""
    source = next((folder / name for name in names if (folder / name).is_file()), None)
    if not source:
        return Stage(folder, settings, Service())
    has_dockerfile = (folder / "Dockerfile").is_file()
    declared = read_services(source, settings.env)
    services = topology.completed(_with_main(declared, has_image=has_dockerfile or bool(settings.docker_image)))
    if problem := next(topology.problems(services), None):
        raise Refusal("bad_task", f"{source}: services.{problem}")
    for name, build in ((name, service.build) for name, service in services.items() if service.build):
        for key, path in zip(("context", "dockerfile"), build.paths, strict=True):
            if os.path.normpath(folder.relative_to(root) / path).split("/")[0] in ("", ".."):
                raise Refusal("bad_task", f"{source}: services.{name}.build.{key}: {path} is outside the task's folder")
        if not os.path.isdir(os.path.normpath(folder / build.paths[0])):
            raise Refusal("bad_task", f"{source}: services.{name}.build.context: there is no folder {build.paths[0]}")
    main, root = services[MAIN], Path(os.path.normpath(root))
    settings = with_service(settings, main, source, builds=bool(main.build) or has_dockerfile)
    sidecars = tuple(_sidecar(source, name, services, root) for name in topology.in_order(services) if name != MAIN)
    shares = topology.shared_volumes(services, MAIN, folder)
    return Stage(folder, settings, main, copies=_copies(source, main), shares=shares, sidecars=sidecars, root=root)


def _with_main(services: dict[str, Service], *, has_image: bool) -> dict[str, Service]:
    """Harbor supplies `main`. A file's only service is `main` under any name, if it has the task's image."""
    if len(services) == 1 and MAIN not in services:
        (only,) = services.values()
        builds_here = only.build and (only.build.paths[0] == "." or only.build.paths[1] == "Dockerfile")
        if builds_here or not (only.build or has_image):
            return {MAIN: only}
    return {MAIN: Service()} | services


def _sidecar(source: Path, name: str, services: dict[str, Service], root: Path) -> Stage:
    """It may name an image that another service builds. With no image of its own, it gets the task's."""
    service = services[name]
    same_image = [each for each in services.values() if service.image and each.image == service.image]
    build = next((each.build for each in (service, *same_image) if each.build), None)
    settings = with_service(SandboxSettings(), service, source, builds=bool(build))
    stage = Stage(source.parent, settings, service.model_copy(update={"build": build}), name, root=root)
    if not stage.has_image:
        raise Refusal("bad_task", f"{source}: services.{name}: has neither an image nor the file {stage.dockerfile}")
    if settings.gpus:
        raise Refusal("bad_task", f"{source}: services.{name}: a GPU for a service other than main cannot be honoured")
    shares = topology.shared_volumes(services, name, source.parent)
    return replace(stage, copies=_copies(source, service), shares=shares)


def _copies(source: Path, service: Service) -> dict[str, Path]:
    folder = source.parent.resolve()
    paths = {volume.target: (folder / str(volume.source)).resolve() for volume in service.volumes if volume.is_path}
    if outside := next((path for path in paths.values() if not path.is_relative_to(folder)), None):
        raise Refusal("bad_task", f"{source}: volumes: a mount of the host's {outside} cannot be honoured")
    return paths
