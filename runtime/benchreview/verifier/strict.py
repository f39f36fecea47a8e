"""The `strict` level: nothing that the agent left may stand in for the test's modules, settings, tools or data."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from benchreview.common.errors import Fault
from benchreview.common.files import DATA, valid_text
from benchreview.environment import Environment
from benchreview.environment.probe import ImageFacts
from benchreview.sandbox import ROOT, Member, Sandbox
from benchreview.sandbox.base import shell_source
from benchreview.store.records import SetAside
from benchreview.store.snapshot import Entry, Snapshot, within
from benchreview.verifier.runner_settings import MAX_BYTES, SHARED_FILES, with_image_settings

GUARD = "/.bench/guard"
MAX_REPORTED = 200

_RUNNER_SETTINGS = re.compile(
    r"""(?x) .*/(
        conftest\.(py|pyc|.*\.so) | conftest/__init__\.py | \.?pytest\.(ini|toml) | \.coveragerc | uv\.toml | pip\.conf
        | \.python-version | \.npmrc | \.rspec | \.mocharc\.\w+
        | (jest|vitest)\.config\.\w+ | phpunit\.xml(\.dist)? | \.bashrc | \.bash_(profile|login) | \.profile | \.curlrc
    )"""
)
_START_UP = re.compile(r".*/(site|user)customize(\.[^/]*|/__init__\.[^/]*)?")
_NODE_PACKAGE = re.compile(r"(?s)(.*?/node_modules/(?:@[^/]+/)?[^/.@][^/]*?)(\.js|\.json|\.node|/.*)")
"""A file inside a package, or one that Node would take in its place."""
_LIBRARIES = re.compile(r".*/((site-packages|dist-packages|node_modules)/.*|pyvenv\.cfg)")
_MODULE = re.compile(r"(.*/(?:site|dist)-packages/[^.]+?)(/__init__)?(\.pyc?|(\.[^/]*)?\.so)?")
_USER_FOLDERS = re.compile(r".*/\.local(/bin|/lib(/[^/]+(/site-packages)?)?)?")


@dataclass
class Screened:
    """A snapshot as a strict test sees it."""

    environment: Environment
    snapshot: Snapshot
    reasons: dict[str, str] = field(default_factory=dict)
    """Paths for which the test gets the image's version, or nothing where the image has none."""
    rewritten: dict[str, bytes] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    """The agent's links that only the container can judge."""

    def members(self) -> Iterator[Member]:
        snapshot = self.snapshot
        folders = set(map(posixpath.dirname, snapshot.roots))

        def entries() -> Iterator[Entry]:
            deleted = (entry for entry in snapshot.originals.values() if entry.status == "deleted")
            for entry in (*snapshot.entries.values(), *(entry for entry in deleted if entry.path in self.reasons)):
                replaced = entry.path in self.reasons and entry.path not in self.rewritten
                chosen = snapshot.originals.get(entry.path) if replaced else entry
                if chosen and posixpath.dirname(entry.path) in folders:
                    if chosen.kind == "dir":
                        folders.add(chosen.path)
                    yield chosen

        for member in snapshot.members(entries(), unlinked=self.reasons):
            content = self.rewritten.get(member.path)
            yield member if content is None else Member.of(member.path, content, member.mode)

    def guard(self, standing: Sequence[str] = ()) -> Iterator[Member]:
        """The import hook and its list. PYTHONPATH loads it, and so does a .pth file, in case the test resets that.

        The folders `standing` are there whatever the snapshot holds.
        """
        made = (entry for entry in self.snapshot.entries.values() if entry.status in ("added", "changed"))
        listing = "\0".join(f"{entry.status[0]}{entry.path}" for entry in made).encode(errors="surrogateescape")
        yield Member.of(f"{GUARD}/work", listing)
        yield Member.of(f"{GUARD}/sitecustomize.py", (DATA / "sandboxes/guard/sitecustomize.py").read_bytes())
        yield Member.of(f"{GUARD}/_bench_guard.py", (DATA / "sandboxes/guard/_bench_guard.py").read_bytes())
        for folder in self.environment.facts.site_dirs:
            kept = self.snapshot.entries.get(folder)
            if within(folder, standing) or not within(folder, self.snapshot.roots) or (kept and kept.kind == "dir"):
                load = (
                    f"import sys; sys.path.append({GUARD!r}); sys.version_info[0] < 3 or __import__('_bench_guard')\n"
                )
                yield Member.of(f"{folder}/0-bench-guard.pth", load)

    async def sweep_links(self, sandbox: Sandbox) -> None:
        # Through a file, since a link's name need not be text.
        script = f"set -- {shlex.join([*self.snapshot.roots, '--', *self.links])}\n{shell_source('links.sh')}"
        script = f"own_image={'yes' if self.environment.task.test_stage else ''}\n{script}"
        await sandbox.upload([Member.of(f"{GUARD}/links.sh", script.encode(errors="surrogateescape"))])
        swept = await sandbox.exec(f"/bin/sh {GUARD}/links.sh", user=ROOT, merge=False, keep=2**23)
        if swept.exit_code != 0:
            raise Fault("test_setup", f"the workspace's links could not be checked: {swept.render()[-300:]}")
        for number in swept.stdout.split():
            self.reasons[self.links[int(number)]] = "a link that could lead the test to its own data"

    def report(self) -> list[SetAside]:
        listed = [SetAside(path=valid_text(path), reason=reason) for path, reason in self.reasons.items()]
        listed.sort(key=lambda item: item.path.endswith(".pyc"))
        if len(listed) > MAX_REPORTED:
            listed[MAX_REPORTED:] = [SetAside(path="...", reason=f"and {len(listed) - MAX_REPORTED:,} more")]
        return listed


def python_path(env: Mapping[str, str]) -> str:
    return ":".join(filter(None, [GUARD, env.get("PYTHONPATH")]))


def screen(environment: Environment, snapshot: Snapshot, *, tools_only: bool = False) -> Screened:
    """With `tools_only`, as for a reviewer's copy, only what would alter the image's tools is set aside."""
    screened = Screened(environment, snapshot)
    tools = _Tools(environment.facts, snapshot)
    for entry in snapshot.changes():
        if reason := tools.altered_by(entry):
            screened.reasons[entry.path] = reason
        if reason or tools_only:
            continue
        if posixpath.basename(entry.path) in SHARED_FILES and entry.status != "deleted":
            _screen_shared_file(screened, entry)
        elif _RUNNER_SETTINGS.fullmatch(entry.path):
            screened.reasons[entry.path] = "settings of the test's runner"
        elif entry.status != "deleted" and _is_plugin(snapshot, entry):
            screened.reasons[entry.path] = "a plugin for the test's runner"
        if entry.kind == "link" and entry.status != "deleted" and entry.path not in screened.reasons:
            if _through_kernel(entry):
                screened.reasons[entry.path] = "a link that could lead the test to its own data"
            elif not _plainly_inside(snapshot, entry):
                screened.links.append(entry.path)
    return screened


def _library_module(entry: Entry) -> str | None:
    """The same for x.py, x.so, x/__init__.py and a link x, since any of them can take another's place."""
    found = "-packages/" in entry.path and _MODULE.fullmatch(entry.path)
    return found[1] if found and (found[3] or entry.kind == "link") else None


class _Tools:
    """The image's commands and libraries, as far as a snapshot can reach them."""

    def __init__(self, facts: ImageFacts, snapshot: Snapshot) -> None:
        self._facts = facts
        own = [*snapshot.originals.values(), *(e for e in snapshot.entries.values() if e.status == "unchanged")]
        self._modules = set(filter(None, map(_library_module, own)))
        self._node_folders = {e.path for e in own if e.kind == "dir" and "/node_modules/" in e.path}
        self._venv_bins = {e.path.removesuffix("pyvenv.cfg") + "bin" for e in own if e.path.endswith("/pyvenv.cfg")}
        path = {posixpath.normpath(posixpath.join(snapshot.workspace, folder)) for folder in facts.path}
        path |= self._venv_bins
        self._path = path | {found.path for found in map(snapshot.follow, path) if found}

    def altered_by(self, entry: Entry) -> str | None:
        facts, (folder, name) = self._facts, posixpath.split(entry.path)
        if folder.endswith("/__pycache__") or name == "__pycache__":
            return "bytecode, which could differ from its source" if entry.status != "deleted" else None
        if entry.status == "changed" and _LIBRARIES.fullmatch(entry.path):
            return "a library of the image"
        package = "/node_modules/" in entry.path and _NODE_PACKAGE.fullmatch(entry.path)
        hides = _library_module(entry) in self._modules or (package and package[1] in self._node_folders)
        if entry.status == "added" and hides:
            return "it hides a library of the image"
        on_path = folder in self._path or folder.endswith(("/node_modules/.bin", "/.local/bin"))
        if (on_path and name in facts.commands) or (entry.status == "changed" and folder in self._venv_bins):
            return "a command of the image"
        read_at_start = folder in facts.site_dirs or fnmatchcase(folder, "*/.local/lib/*/site-packages")
        if _START_UP.fullmatch(entry.path) or (name.endswith(".pth") and read_at_start):
            return "code that Python runs as it starts"
        if entry.kind == "link" and entry.status != "deleted" and self._holds_tools(entry.path):
            return "a link in place of a folder of libraries or commands"
        return None

    def _holds_tools(self, path: str) -> bool:
        folders = (*self._facts.site_dirs, *self._venv_bins)
        return bool(_USER_FOLDERS.fullmatch(path)) or any(within(folder, [path]) for folder in folders)


def _is_plugin(snapshot: Snapshot, entry: Entry) -> bool:
    if entry.path.endswith("/entry_points.txt"):
        return entry.kind != "file" or entry.size > MAX_BYTES or b"pytest" in snapshot.member(entry).read()
    return entry.kind == "link" and entry.path.lower().endswith((".dist-info", ".egg-info"))


def _screen_shared_file(screened: Screened, entry: Entry) -> None:
    """A file such as pyproject.toml keeps the agent's own sections, and gets the image's for the runner."""
    snapshot = screened.snapshot
    original = snapshot.originals.get(entry.path)
    if entry.kind != "file" or entry.size > MAX_BYTES:
        screened.reasons[entry.path] = "settings of the test's runner"
        return
    now = snapshot.member(entry).read()
    before = snapshot.member(original).read() if original and original.kind == "file" else b""
    merged = with_image_settings(posixpath.basename(entry.path), now, before)
    if merged != now:
        screened.reasons[entry.path] = "settings of the test's runner" + (", in this file" if merged else "")
        if merged is not None:
            screened.rewritten[entry.path] = merged


def _destination(link: Entry) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(link.path), link.target or ""))


def _through_kernel(link: Entry) -> bool:
    """Where /proc/self or /dev/fd leads depends on who asks, so no check beforehand can tell."""
    return bool(
        re.search(r"(^|/)(proc/+(\./+)*(self|thread-self|\d+)|dev/+(\./+)*(fd|std\w+))(/|$)", link.target or "")
    )


def _plainly_inside(snapshot: Snapshot, link: Entry) -> bool:
    """It leads to a kept file or folder, by way of no other link."""
    target = snapshot.entries.get(_destination(link))
    climbs_midway = ".." in re.sub(r"^(\.\./)*", "", link.target or "").split("/")
    return bool(target and target.kind != "link" and target.path != "/logs" and not climbs_midway)
