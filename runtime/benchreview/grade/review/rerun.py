"""`rerun`: a reviewer's commands in a sandbox that is made like the test's, and that cannot reach the reviewer's."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import anyio
from anyio.abc import TaskGroup, TaskStatus

from benchreview.common.concurrency import background, blocking
from benchreview.grade.review.evidence import BaselineOf
from benchreview.grade.verifier.image import TestImage, image_for_test
from benchreview.grade.verifier.run import InNewContainer, Prepared, Tester, Variant
from benchreview.sandbox import Member, Output
from benchreview.sandbox.environment import Environment
from benchreview.sandbox.helper import HelperEnded
from benchreview.sandbox.output import KEEP_BYTES
from benchreview.store.snapshot import Snapshot

INPUT = "/.bench/input"


async def _image_for_all_work(environment: Environment) -> TestImage:
    """The test's image, or the agent's if the test runs in one that the work was not made for.

    It takes the whole snapshot, even where the test gets only the declared artifacts.
    """
    environment = environment.steps[-1]
    task, verifier = environment.task, environment.task.settings.verifier
    if task.test_stage or verifier.service:
        image, verifier = TestImage(environment), verifier.model_copy(update={"user": None})
    else:
        image = await image_for_test(environment, "strict")
    settings = task.settings.model_copy(update={"artifacts": [], "verifier": verifier})
    whole = replace(task, settings=settings, test_stage=None)
    return replace(image, environment=replace(image.environment, task=whole))


@dataclass
class Rerun:
    """Its sandbox opens with the first command, and keeps its files until the review ends."""

    environment: Environment
    snapshot: Snapshot
    baseline: BaselineOf
    ledger: Path
    role: str
    timeout_sec: float
    chores: TaskGroup
    _open: tuple[Tester, Prepared, anyio.Event] | None = None

    async def __call__(self, command: str, *, given: bytes = b"", merge: bool = True, keep: int = KEEP_BYTES) -> Output:
        """If the work breaks the sandbox, only this command fails, and the next gets a new sandbox."""
        self._open = self._open or await self.chores.start(self._hold)
        tester, prepared, wrecked = self._open
        try:
            if given:
                await blocking(prepared.helper.put, [Member.of(INPUT, given)])
            how = replace(tester.command(["bash", "-c", command], prepared), merge=merge, keep=keep)
            how = replace(how, timeout_sec=self.timeout_sec, input_file=INPUT if given else how.input_file)
            return (await tester.execute(prepared, how))[0]
        except HelperEnded:
            self._open = None
            wrecked.set()
            return Output(137, "", "the sandbox broke down. The next command gets a new one")

    async def _hold(self, task_status: TaskStatus[tuple[Tester, Prepared, anyio.Event]]) -> None:
        image, wrecked = await _image_for_all_work(self.environment), anyio.Event()
        tester = InNewContainer(image, self.snapshot, await self.baseline(), self.ledger, self.role)
        async with tester.prepare(Variant()) as prepared:
            task_status.started((tester, prepared, wrecked))
            await wrecked.wait()

    async def as_command(self, words: list[str], given: bytes) -> Output:
        return await self(words[0] if len(words) == 1 else shlex.join(words), given=given, merge=False)


@asynccontextmanager
async def reruns(
    environment: Environment, snapshot: Snapshot, baseline: BaselineOf, ledger: Path, role: str, timeout_sec: float
) -> AsyncIterator[Rerun]:
    async with background() as chores:
        yield Rerun(environment, snapshot, baseline, ledger, role, timeout_sec, chores)
