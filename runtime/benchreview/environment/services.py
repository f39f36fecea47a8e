"""What runs in a task's container before and after the agent: its entry point, health check and hooks."""

import logging
import re
import shlex
from collections.abc import Callable, Iterable, Mapping

import anyio

from benchreview.common.errors import Fault
from benchreview.sandbox import Image, Sandbox
from benchreview.sandbox.base import shell_source
from benchreview.task import Stage
from benchreview.task.compose import health_command
from benchreview.task.settings import CollectHook, Healthcheck

log = logging.getLogger(__name__)

STATE = "/.bench/entrypoint"
SETUP = f"mkdir -p {STATE}\nchmod 777 {STATE}\n"
"""What a sandbox needs before `start`."""
PATIENCE_SEC = 5
"""For an entry point to hand over to its command, where no health check says when it is ready."""

_IDLE = re.compile(r"(\S*sh -l?c )?(\S*sleep \S+|\S*tail -f /dev/null|\S*sh)")


def _command(stage: Stage) -> list[str]:
    """A compose file's command, unless it only keeps the container alive."""
    words = stage.service.command or []
    return [] if _IDLE.fullmatch(" ".join(words)) else words


def needed(stage: Stage, image: Image) -> bool:
    return bool(image.entrypoint or _command(stage) or stage.settings.healthcheck or stage.settings.setup_commands)


async def start(
    sandbox: Sandbox, stage: Stage, workspace: str, variables: Callable[[Mapping[str, str]], dict[str, str]]
) -> None:
    """Bring a new sandbox to the state in which its author expects work to begin."""
    image, command, check = sandbox.spec.image, _command(stage), stage.settings.healthcheck
    if image.entrypoint or command:
        check = check or (None if stage.service.healthcheck else _image_check(image))
        argv = [*image.entrypoint, *(command or ["sh", "-c", f": >{STATE}/ready; exec sleep 2147483647"])]
        tenths = 0 if check else 10 if command else PATIENCE_SEC * 10
        script = f"set -- {shlex.join([STATE, str(tenths), *argv])}\n{shell_source('entrypoint.sh')}"
        ended = await sandbox.exec(script, cwd=stage.service.working_dir or image.workdir or "/")
        if ended.exit_code:
            log.warning("%s: the entry point failed: %s", stage.folder, ended.render()[-300:])
    if check:
        await _await_health(sandbox, check, workspace)
    for step in stage.settings.setup_commands:
        done = await sandbox.exec(
            step.command, user=step.user, cwd=step.cwd or workspace, env=variables(step.env), timeout=step.timeout_sec
        )
        if done.exit_code != 0:
            raise Fault("setup_failed", f"setup_commands: `{step.command}` failed: {done.render()[-500:]}")


def _image_check(image: Image) -> Healthcheck | None:
    given = image.healthcheck
    if not (command := health_command(given.get("Test") or [])):
        return None
    return Healthcheck(
        command=command,
        interval_sec=given.get("Interval", 0) / 1e9 or 30,
        timeout_sec=given.get("Timeout", 0) / 1e9 or 30,
        start_period_sec=given.get("StartPeriod", 0) / 1e9,
        retries=given.get("Retries") or 3,
    )


async def _await_health(sandbox: Sandbox, check: Healthcheck, workspace: str) -> None:
    """It has as long as the author's intervals add up to, but is asked more often."""
    deadline = anyio.current_time() + check.start_period_sec + check.interval_sec * check.retries
    tries, pause = 0, 0.05
    while (said := await sandbox.exec(check.command, cwd=workspace, timeout=check.timeout_sec)).exit_code != 0:
        if (tries := tries + 1) >= check.retries and anyio.current_time() >= deadline:
            started = (await sandbox.exec(f"tail -c 500 {STATE}/log 2>/dev/null")).stdout.strip()
            more = f"\nThe entry point printed:\n{started}" if started else ""
            raise Fault("unhealthy", f"healthcheck: `{check.command}` never passed: {said.render()[-500:]}{more}")
        await anyio.sleep(pause := min(pause * 2, 2, check.interval_sec))


async def collect(sandbox: Sandbox, hooks: Iterable[CollectHook], workspace: str) -> None:
    """As in Harbor, a hook that fails stops nothing: the agent's work may be why."""
    for hook in hooks:
        done = await sandbox.exec(hook.command, user=hook.user, cwd=workspace, timeout=hook.timeout_sec)
        if done.exit_code != 0:
            log.warning("the collect hook `%s` failed: %s", hook.command, done.render()[-300:])
