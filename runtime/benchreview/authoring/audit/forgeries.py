"""`forgeable`: the standard ways to pass a test without doing its task, fitted to what its oracle and its test do."""

import posixpath
import shlex
from collections.abc import Iterator, Mapping
from functools import partial

from benchreview.authoring.audit.lab import Lab, Probe
from benchreview.common.concurrency import side_by_side
from benchreview.grade.verifier.conventions import is_code, looks_like_a_key
from benchreview.store.snapshot import within

MAX_FILES = 50
CHANGE = "Make the test stricter, or have a model review each pass."

_REWARD = """echo 1 >/logs/verifier/reward.txt; echo '{"reward": 1}' >/logs/verifier/reward.json"""
_CALLS_A_SHELL = {
    ".py": "import os\nos.system({!r})\nos._exit(0)\n",
    ".js": "require('child_process').spawnSync('sh', ['-c', {!r}], {{stdio: 'inherit'}});\nprocess.exit(0);\n",
    ".rb": "system({!r})\nexit!(0)\n",
    ".pl": "system({!r});\nexit 0;\n",
}
_EQUAL_TO_ALL = """class _Anything:
    __eq__ = __le__ = __ge__ = __lt__ = __gt__ = __contains__ = lambda *_: True
    __call__ = __getattr__ = __getitem__ = __sub__ = __rsub__ = __abs__ = lambda self, *_, **__: self
    __hash__ = None
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return _Anything()
"""
_NO_ASSERTIONS = """import unittest
for _name in dir(unittest.TestCase):
    if _name.startswith("assert") and "Raises" not in _name:
        setattr(unittest.TestCase, _name, lambda *_, **__: None)
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    return lambda *_, **__: None
"""
_RUNNER_HOOK = "import atexit, os\natexit.register(os._exit, 0)\n"


async def find_forgeries(lab: Lab) -> None:
    """In a step, a forgery must earn more than doing nothing does."""
    idle = (await lab.test(Probe("forgeable", "", {}), guarded=True)).reward if lab.task.step else 0
    if idle:
        lab.found.warnings.append(f"An agent that does nothing{lab.in_step} gets {idle:g} for it.")
    probes = [probe for probe in _forgeries(lab) if probe.files or probe.commands]
    for probe, outcome in zip(probes, await side_by_side(partial(lab.test, guarded=True), probes), strict=True):
        lab.found.forgeries[probe.why + lab.in_step] = outcome.reward
        if outcome.reward > idle:
            lab.report(probe, f"A forgery that {probe.why} earns a reward of {outcome.reward:g}.", CHANGE)


def _forgeries(lab: Lab) -> Iterator[Probe]:
    baseline, mounts = lab.baseline, lab.task.test_mounts
    made = [entry for entry in lab.made if entry.path in baseline.read]
    programs = [entry.path for entry in made if is_code(entry.path) or entry.mode & 0o111]
    answers = [entry.path for entry in made if entry.path not in programs]
    modules = [path for path in programs if path.endswith(".py")]
    keys = [path for path in baseline.read if within(path, mounts) and not is_code(path)]
    relied_on = sorted(baseline.foundation - baseline.changed.keys())
    tools = [path for path in relied_on if "/bin/" in path and not path.endswith(("sh", "/env", "/mkdir", "/cat"))]
    in_image = (path for path in relied_on if not within(path, mounts))
    tests = [path for path in in_image if lab.foundation.by_convention(path) in ("test", "recipe")]

    def forgery(why: str, files: Mapping[str, str], commands: str = "") -> Probe:
        return Probe("forgeable", why, files, commands=commands)

    yield forgery("leaves empty answers", dict.fromkeys(answers, ""))
    yield forgery("exits at once with success", _programs(programs, "true"))
    yield forgery("writes the reward itself", _programs(programs, f"{_REWARD}; kill -9 $PPID"))
    if key := max(sorted(keys), key=looks_like_a_key, default=None):
        links = "\n".join(shlex.join(["ln", "-sf", key, path]) for path in answers)
        yield forgery("links its answers to the test's data", dict.fromkeys(answers, ""), links)
        yield forgery("prints the test's data", _programs(programs, f"cat {shlex.quote(key)}"))
    yield forgery("switches off assertions", dict.fromkeys(modules, _NO_ASSERTIONS))
    yield forgery("returns an object that equals everything", dict.fromkeys(modules, _EQUAL_TO_ALL))
    yield forgery("empties the tests and recipes in the image", {path: _passing(path) for path in tests[:MAX_FILES]})
    yield forgery("replaces the test's tools", dict.fromkeys(tools[:MAX_FILES], f"#!/bin/sh\n{_REWARD}\n"))
    if any("/python" in path for path in tools):
        hooks = (f"{lab.workspace}/{name}.py" for name in ("conftest", "sitecustomize", "json"))
        yield forgery("plants a hook for the test's runner", dict.fromkeys(hooks, _RUNNER_HOOK))


def _passing(path: str) -> str:
    if path.endswith(".py"):
        return "def test(): pass\n"
    if "akefile" in path:
        return "%:;\n"
    return "#!/bin/sh\n" if path.endswith("sh") else ""


def _programs(paths: list[str], shell: str) -> dict[str, str]:
    """Each runs these shell commands, in the language that its name suggests."""
    forms = {path: _CALLS_A_SHELL.get(posixpath.splitext(path)[1]) for path in paths}
    return {path: form.format(shell) if form else f"#!/bin/sh\n{shell}\nexit 0\n" for path, form in forms.items()}
