"""What runs in a task's container before and after the agent: its entry point, health check and hooks."""

import logging
import re
import shlex
from collections.abc import Mapping

import anyio

from benchreview.common.errors import Fault, LimitHit
from benchreview.sandbox import Image, Sandbox
from benchreview.sandbox.base import shell_source
from benchreview.task import Stage
from benchreview.task.compose import ComposeHealthcheck, health_command
from benchreview.task.compose_file import LOG_VOLUMES
from benchreview.task.settings import CollectHook, Healthcheck, SetupCommand

log = logging.getLogger(__name__)

STATE = "/.bench/entrypoint"
SETUP = f"mkdir -p {STATE}\nchmod 777 {STATE}\n"
"""What a sandbox needs before `start_entry_point`."""
PATIENCE_SEC = 5
"""For an entry point to hand over to its command, where no health check says when it is ready."""

_IDLE = re.compile(r"(\S*sh -l?c )?(\S*sleep \S+|\S*tail -f /dev/null|\S*sh)")


def _command(stage: Stage) -> list[str]:
    """A compose file's command, unless it only keeps the container alive."""
    words = stage.service.command or []
    return [] if _IDLE.fullmatch(" ".join(words)) else words


def runs_programs(stage: Stage, image: Image) -> bool:
    """Whether a new sandbox runs something of the task's, other than a health check, before the work begins."""
    own_setup = any(not step.service for step in stage.settings.setup_commands)
    return bool(image.entrypoint or _command(stage) or own_setup)


def compose_setup(stage: Stage) -> str:
    """Shell for the folders and host names that a compose file gives."""
    volumes = [volume for volume in stage.service.volumes if volume.target not in stage.copies]
    lines = [["mkdir", "-p", volume.target] for volume in volumes]
    lines += [["chmod", "777", each.target] for each in volumes if each.source in LOG_VOLUMES and not each.read_only]
    scratch = [path.partition(":")[0] for path in stage.service.tmpfs]
    scratch += [volume.target for volume in volumes if volume.type == "tmpfs"]
    lines += [[*command, path] for path in scratch for command in (["mkdir", "-p"], ["chmod", "1777"])]
    hosts = (shlex.quote(f"{address} {name}") for name, address in stage.service.extra_hosts.items())
    return "".join([*(f"{shlex.join(words)}\n" for words in lines), *(f"echo {host} >>/etc/hosts\n" for host in hosts)])


async def start_entry_point(sandbox: Sandbox, stage: Stage, workspace: str) -> None:
    """Then wait until the sandbox is healthy."""
    image, command, check = sandbox.spec.image, _command(stage), stage.settings.healthcheck
    if image.entrypoint or command:
        check = health_check(stage, image)
        argv = [*image.entrypoint, *(command or ["sh", "-c", f": >{STATE}/ready; exec sleep 2147483647"])]
        patience_sec = 1 if command else PATIENCE_SEC
        tenths = 0 if check else patience_sec * 10
        script = f"set -- {shlex.join([STATE, str(tenths), *argv])}\n{shell_source('entrypoint.sh')}"
        ended = await sandbox.exec(script, cwd=stage.service.working_dir or image.workdir or "/")
        if ended.exit_code:
            log.warning("%s: the entry point failed: %s", stage.folder, ended.render()[-300:])
    if check and (problem := await await_health(sandbox, check, workspace)):
        printed = (await sandbox.exec(f"tail -c 500 {STATE}/log 2>/dev/null")).stdout.strip()
        more = f"\nThe entry point printed:\n{printed}" if printed else ""
        raise Fault("unhealthy", f"healthcheck: {problem}{more}")


async def run_setup_command(sandbox: Sandbox, step: SetupCommand, cwd: str, env: Mapping[str, str]) -> None:
    done = await sandbox.exec(step.command, user=step.user, cwd=step.cwd or cwd, env=env, timeout=step.timeout_sec)
    if done.exit_code != 0:
        raise Fault("setup_failed", f"setup_commands: `{step.command}` failed: {done.render()[-500:]}")


def health_check(stage: Stage, image: Image) -> Healthcheck | None:
    """The task's own, or else the image's with the compose file's timings, unless that file turns it off."""
    given, own = image.healthcheck, stage.service.healthcheck or ComposeHealthcheck()
    if stage.settings.healthcheck or own.disable or own.test:
        return stage.settings.healthcheck
    if not (command := health_command(given.get("Test") or [])):
        return None
    return Healthcheck(
        command=command,
        interval_sec=given.get("Interval", 0) / 1e9 or 30,
        timeout_sec=given.get("Timeout", 0) / 1e9 or 30,
        start_period_sec=given.get("StartPeriod", 0) / 1e9,
        retries=given.get("Retries") or 3,
    ).model_copy(update=own.timings(given_only=True))


async def await_health(sandbox: Sandbox, check: Healthcheck, cwd: str, pause: float | None = None) -> str | None:
    """Says what is wrong if the check never passes. It has as long as the author's intervals add up to.

    With no fixed `pause`, it is tried often at first.
    """
    deadline = anyio.current_time() + check.start_period_sec + check.interval_sec * check.retries
    tries = 0
    while (said := await sandbox.exec(check.command, cwd=cwd, timeout=check.timeout_sec)).exit_code != 0:
        if (tries := tries + 1) >= check.retries and anyio.current_time() >= deadline:
            return f"`{check.command}` never passed: {said.render()[-500:]}"
        await anyio.sleep(pause or min(0.05 * 2 ** min(tries, 6), 2, check.interval_sec))
    return None


async def collect(sandbox: Sandbox, hook: CollectHook, cwd: str) -> None:
    """As in Harbor, a hook that fails stops nothing: the agent's work may be why."""
    try:
        done = await sandbox.exec(hook.command, user=hook.user, cwd=cwd or "/", timeout=hook.timeout_sec)
        problem = done.exit_code != 0 and done.render()[-300:]
    except LimitHit as limit:  # the container has gone
        problem = limit.message
    if problem:
        log.warning("the collect hook `%s` failed: %s", hook.command, problem)
