"""A task as it was read: its prompt, its containers, its test and its oracle."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from benchreview.common import files
from benchreview.task import scripts
from benchreview.task.rubric import Rubric
from benchreview.task.settings import Artifact, NetworkMode, Settings
from benchreview.task.stage import Stage
from benchreview.task.steps import TaskStep

Level = Literal["strict", "fresh", "shared"]
"""How far a test is kept from the agent."""


@dataclass(frozen=True)
class Task:
    name: str
    path: Path
    layout: Literal["benchflow", "harbor"]
    digest: str
    prompt: str
    settings: Settings
    rubric: Rubric | None
    oracle_dir: Path | None
    test_dir: Path | None
    """The folder may be missing if the test has an image of its own."""
    stage: Stage
    test_stage: Stage | None
    """Only where the test has an image of its own."""
    steps: tuple["Task", ...] = ()
    """With steps, `prompt` has them all, and `test_dir` and `oracle_dir` are the last one's."""
    step: TaskStep | None = None
    """Set if this is one step of a task."""
    parts: tuple[str, ...] = ()
    """The names in its folder that are digested and copied."""
    unknown_keys: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        ignored = f"{self.name} has settings that are not known, and are ignored: {', '.join(self.unknown_keys)}"
        return [ignored] if self.unknown_keys else []

    @property
    def test_env(self) -> dict[str, str]:
        """BenchFlow lets each test install into the system's Python."""
        given = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_USER": "0"} if self.layout == "benchflow" else {}
        return given | self.settings.verifier.env

    @property
    def each_step(self) -> tuple["Task", ...]:
        """A task that declares no steps is its own only step."""
        return self.steps or (self,)

    @property
    def stages(self) -> list[Stage]:
        """Every container that it defines."""
        tests = (task.test_stage for task in self.each_step)
        return [each for stage in (self.stage, *tests) if stage for each in stage.with_sidecars]

    def with_stages(self, change: Callable[[Stage], Stage]) -> "Task":
        """With each container changed, those of its services and its steps too."""

        def changed(stage: Stage) -> Stage:
            return replace(change(stage), sidecars=tuple(map(change, stage.sidecars)))

        steps = tuple(step.with_stages(change) for step in self.steps)
        test_stage = self.test_stage and changed(self.test_stage)
        return replace(self, stage=changed(self.stage), test_stage=test_stage, steps=steps)

    def with_more_time(self, factor: float) -> "Task":
        """With the time limits of the agent, the oracle, the test and the builds multiplied."""
        if factor == 1:
            return self

        def scaled(section: BaseModel, name: str = "timeout_sec") -> Any:
            return section.model_copy(update={name: (seconds := getattr(section, name)) and seconds * factor})

        def unhurried(task: Task) -> Task:
            phases = {name: scaled(getattr(task.settings, name)) for name in ("agent", "oracle", "verifier")}
            settings = task.settings.model_copy(update=phases)
            return replace(task, settings=settings, steps=tuple(map(unhurried, task.steps)))

        return unhurried(self).with_stages(lambda it: replace(it, settings=scaled(it.settings, "build_timeout_sec")))

    @property
    def test_folders(self) -> tuple[str, ...]:
        """The names that its test's folder may have, the usual one first."""
        return ("verifier", "tests") if self.layout == "benchflow" else ("tests", "verifier")

    @property
    def test_dirs(self) -> list[Path]:
        """Each folder that has files of its tests. A step's own come after those that all steps share."""
        if self.steps:
            return list(dict.fromkeys(folder for step in self.steps for folder in step.test_dirs))
        if self.step:
            folders = [home / name for home in (self.path, self.step.folder) for name in self.test_folders]
            return [folder for folder in folders if folder.is_dir()]
        return [self.test_dir] if self.test_dir and self.test_dir.is_dir() else []

    @property
    def test_files(self) -> list[Path]:
        """The plain files in `test_dirs`."""
        return [path for folder in self.test_dirs for path, link in files.walk(folder) if path.is_file() and not link]

    @cached_property
    def test_version(self) -> str | None:
        """A digest of the test's files and settings, without the rubric. None if the task has no test."""
        if self.steps:
            gates = [step.min_reward for step in self.settings.steps or ()]
            versions = [step.test_version for step in self.steps]
            return files.digest(versions, gates, self.settings.multi_step_reward_strategy)
        if not self.test_dir:
            return None
        named = ((folder, {path.name for path in folder.glob("*")} - {"rubric.json"}) for folder in self.test_dirs)
        content = [files.folder_digest(folder, names, run_bits=False) for folder, names in named if names]
        lists = {"verifier": {"protected", "editable"}}  # these are part of the grading, and not of the test
        settings = self.settings.model_dump(include={"verifier", "artifacts"}, exclude=lists, exclude_defaults=True)
        settings = {name: given for name, given in settings.items() if given}
        return files.digest(*content, settings) if content else files.digest(None, settings)

    @property
    def oracle_mount(self) -> str:
        return f"/{self.oracle_dir.name}" if self.oracle_dir else "/oracle"

    @property
    def test_mounts(self) -> tuple[str, ...]:
        """Where the test's files go. It is started from the first."""
        return ("/verifier", "/tests") if self.layout == "benchflow" else ("/tests",)

    def network(self, phase: Literal["agent", "verifier"]) -> tuple[NetworkMode | None, list[str]]:
        """The network that the author declared for a phase, if any, and the hosts of an allowlist."""
        settings = self.settings
        own = settings.agent if phase == "agent" else settings.verifier
        sandbox = (phase == "verifier" and settings.verifier.sandbox) or settings.sandbox
        for section in (own, sandbox):
            if section.network_mode:
                return section.network_mode, section.allowed_hosts or []
        if sandbox.allow_internet is None:
            return None, []
        return "public" if sandbox.allow_internet else "no-network", []

    @property
    def declares_public_network(self) -> bool:
        return self.network("agent")[0] == "public"

    @property
    def tests_artifacts_only(self) -> bool:
        """A separate test gets the declared artifacts alone, if there are any or it has an image of its own."""
        return bool(self.test_stage or (self.settings.verifier.separate and self.settings.artifacts))

    def place_of(self, artifact: Artifact) -> str:
        """Where a snapshot keeps it. Only a separate test needs a service's file at that file's own path."""
        is_moved = artifact.service and not self.tests_artifacts_only
        return f"/logs/artifacts/{artifact.service}{artifact.source}" if is_moved else artifact.source

    @property
    def tested_services(self) -> list[str]:
        """The services that its test reaches as the agent left them. A separate test gets new ones."""
        reaches = any(task.test_dir and not task.settings.verifier.separate for task in self.each_step)
        return [stage.name for stage in self.stage.sidecars] if reaches else []

    @property
    def collected(self) -> set[object]:
        """The collect hooks and the services' artifacts, by step. They need the containers that the agent left."""
        found: set[object] = set()
        for number, step in enumerate(self.each_step):
            found |= {(number, hook) for hook in step.settings.verifier.collect}
            of_services = [artifact for artifact in step.settings.artifacts if artifact.service]
            found |= {(number, each.service, each.source, step.place_of(each)) for each in of_services}
        return found

    @property
    def why_in_place(self) -> str | None:
        """What keeps its test from running in a new container, if anything does."""
        if service := self.settings.verifier.service:
            return f"its verifier names the service {service}"
        if self.stage.shares and not self.settings.verifier.separate:
            return f"the agent shares {self.stage.shares[0].target} with a service"
        return None

    @property
    def has_next_step(self) -> bool:
        return bool(self.step and not self.step.is_last)

    @property
    def reward_counts(self) -> bool:
        """False for an earlier step whose reward neither goes into the trial's nor can end the trial."""
        is_gate = self.step is not None and self.step.settings.min_reward is not None
        return is_gate or not self.has_next_step or self.settings.multi_step_reward_strategy != "final"

    @cached_property
    def test_text(self) -> str:
        """The test's scripts, one after another."""
        return "\n".join(text for folder in self.test_dirs for text in scripts.script_texts(folder))

    @cached_property
    def test_installs(self) -> bool:
        """Whether the test seems to fetch tools, and its author let it have the network for that."""
        return self.network("verifier")[0] != "no-network" and scripts.installs(self.test_text)
