"""Tests that install things: the test runs once while an image is built, and sealed runs find its tools there."""

import json
import math
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchreview.common import files
from benchreview.common.concurrency import blocking
from benchreview.common.errors import Fault, Refusal
from benchreview.sandbox import ROOT, Image, Member
from benchreview.sandbox.environment import Environment
from benchreview.sandbox.environment.images import derive
from benchreview.sandbox.environment.index import SYSTEM, lineage, outermost
from benchreview.sandbox.helper import Listed, helper_in
from benchreview.sandbox.tunnel.variables import WITHHELD, expand
from benchreview.store.snapshot import Snapshot, within

TOOLS = "/.bench/tools"
MISSES = "/logs/verifier/offline.log"
REPORT_MISSES = {"BENCH_MISSES": MISSES, "PIP_LOG": MISSES}
"""Variables with which a failed install shows even where the test hides its output."""

_OFFLINE = {
    "UV_OFFLINE": "1",
    "PIP_NO_INDEX": "1",
    "npm_config_offline": "true",
    "CARGO_NET_OFFLINE": "true",
    "CONDA_OFFLINE": "true",
    "GOPROXY": "off",
    "MAVEN_ARGS": "--offline",
}
_MISSING = re.compile(
    r"""(?xim) ^.{0,500}? (?:
        not\ available\ offline | could\ not\ resolve\ host | unable\ to\ resolve\ host | network\ is\ unreachable
        | temporary\ failure\ (?:resolving|in\ name\ resolution) | name\ or\ service\ not\ known | bad\ address\ '
        | no\ matching\ distribution\ found | unable\ to\ locate\ package | network\ (?:was|connectivity\ is)\ disabled
        | ENOTCACHED | EAI_AGAIN | lookup\ disabled\ by\ GOPROXY | in\ offline\ mode
        | \b(?:pytest|uvx?|pip3?|npm|npx):\ (?:command\ )?not\ found | no\ module\ named\ '?(?:pytest|pip)\b
    ).{0,200}"""
)
_HOME_TOOLS = re.compile(
    r"(/root|/home/[^/]+)/(\.(local|cache|npm|nvm|yarn|bun|deno|cargo|rustup|m2|gradle|gem|pyenv|conda|elan)|go/pkg)(?=/|$)"
)
_VIRTUAL_ENVIRONMENT = re.compile(r".+(?=/pyvenv\.cfg$|/lib/python[^/]*/site-packages/[^/]+\.dist-info$)")
_NOT_FOR_AN_AGENT = r"^/etc/(g?shadow|passwd|group|hosts|hostname|resolv\.conf)-?$|^/var/lib/dpkg/status"
"""What a copy of the tools must not replace in an agent's container."""


@dataclass(frozen=True)
class Tools:
    """What the test changed when it ran during the image's build."""

    installed: frozenset[str] = frozenset()
    """Its tools. They stay, even in the workspace."""
    state: frozenset[str] = frozenset()
    """What installing them changed under /etc and /var, where the agent's version wins."""
    leftovers: list[str] = field(default_factory=list)
    """Whatever else it added, which each test starts without."""
    altered: list[str] = field(default_factory=list)
    """The image's other files that it changed or deleted, which each test gets back."""


def missing_tool(out: Path) -> str | None:
    """A line, among the files that a test left in `out`, that says it could not fetch or find a tool."""
    logs = (path for path in sorted(out.glob("*")) if path.suffix in (".txt", ".log") and path.is_file())
    found = (_MISSING.search(path.read_text(errors="replace")) for path in logs)
    return next((match[0].strip() for match in found if match), None)


def offline_variables(env: Mapping[str, str]) -> dict[str, str]:
    return _OFFLINE | {"PATH": f"{TOOLS}/bin:{env.get('PATH', '/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin')}"}


async def build(base: Environment, test_files: Iterable[Member], start: str, attempt: int) -> Image:
    """The image after the test has run in it. Another `attempt` is another build."""
    settings = base.task.settings.verifier
    test_files = list(test_files)
    seconds = math.ceil(2 * settings.timeout_sec) + 60  # a run that is cut short leaves half of the tools
    uploaded = outermost(member.path for member in test_files)
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in _own_variables(base).items())
    steps = {
        "before": f"""# {attempt}
            {base.setup}
            mkdir -p {TOOLS}/bin
            chmod 777 {TOOLS} {TOOLS}/bin""",
        "run": f"""{exports}
            {TOOLS}/shim.sh
            cd {shlex.quote(base.workspace)}
            ! command -v timeout >/dev/null || limit='timeout -s KILL {seconds}'
            ! command -v bash >/dev/null || shell=bash
            BENCH_RECORD=1 PATH={TOOLS}/bin:$PATH $limit ${{shell:-sh}} -c {start} </dev/null
            exit 0""",
        "after": f"""rm -rf /logs/verifier /.bench/entrypoint {TOOLS}/*.step {shlex.join(uploaded)}
            chmod 755 {TOOLS} {TOOLS}/bin
            exit 0""",
    }
    users = (ROOT, settings.user or base.image.user or ROOT, ROOT)
    members = [
        *test_files,
        Member.of(f"{TOOLS}/shim.sh", (files.DATA / "sandboxes/offline/shim.sh").read_bytes(), 0o755),
        *(Member.of(f"{TOOLS}/{name}.step", script) for name, script in steps.items()),
    ]
    lines = (
        f"USER {user}\nRUN {json.dumps(['/bin/sh', f'{TOOLS}/{name}.step'])}"
        for name, user in zip(steps, users, strict=True)
    )
    timeout = base.stage.settings.build_timeout_sec + seconds
    try:
        return await derive(base.runtime.backend, base.image, members, lines, timeout=timeout)
    except Fault as fault:
        if not fault.code.startswith("image_"):
            raise
        advice = "To run it with the network instead, add --test-open-network."
        raise Fault(fault.code, f"the test's tools could not be installed. {advice} {fault.message}") from None


def _own_variables(base: Environment) -> dict[str, str]:
    """The test's variables, without those from the controller's environment, which an image must not keep."""
    options = base.runtime.options.model_copy(update={"pass_env": ()})
    found: dict[str, str] = {}
    for name, value in (base.stage.settings.env | base.task.test_env).items():
        with suppress(Refusal):
            if name.isidentifier() and (given := expand({name: value}, options, base.task)) != {name: WITHHELD}:
                found |= given
    return found


def find_tools(base: Environment, prepared: Environment) -> Tools:
    """Sort what the test left in the image into its tools and the rest."""
    difference, workspace = prepared.index.difference_from(base.index), base.workspace
    changed, before = difference.now, difference.before
    matches = (_HOME_TOOLS.match(path) or _VIRTUAL_ENVIRONMENT.match(path) for path in changed)
    own = {match[0] for match in matches if match} - {"/usr", "/usr/local"}
    libraries = [path for path in changed if path.endswith((".dist-info", "/node_modules"))]
    outside = outermost(path for path in changed if path not in before and not within(path, [workspace]))
    own.update(path for path in outside if any(within(library, [path]) for library in libraries))
    for_tools = (*SYSTEM, "/opt", "/go", *own, *base.facts.tool_dirs)
    places = [place for place in for_tools if not within(workspace, [place])]
    above = {folder for place in own for folder in lineage(place)}
    folders = tuple(f"{place}/" for place in outermost(places))
    tools = {path for path in changed if f"{path}/".startswith(folders) or (path in above and path not in before)}
    state = {path for path in tools if path.startswith(("/etc/", "/var/"))}
    leftovers = outermost(path for path in changed if path not in tools and path not in before)
    altered = [path for path in before if not f"{path}/".startswith(folders)]
    return Tools(frozenset(tools - state), frozenset(state), leftovers, altered)


async def copy(prepared: Environment, tools: Tools) -> Snapshot:
    """The test's tools, for a test that runs in the agent's container."""
    async with prepared.open("survey") as sandbox, helper_in(sandbox) as helper:
        ours = await blocking(lambda: [Listed.parse(line).path for line in helper.listing(TOOLS)])
    state = (path for path in tools.state if not re.search(_NOT_FOR_AN_AGENT, path))
    return await prepared.copy_of(["tools"], sorted([*ours, *tools.installed, *state]))
