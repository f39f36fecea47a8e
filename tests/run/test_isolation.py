"""No forgery earns a reward at `strict`, and honest work does not suffer for it.

Each scenario is also run at `fresh` or `shared`, where it must succeed: a forgery that never works proves nothing.
"""

import anyio
import pytest

from benchreview.environment import start_runtime
from benchreview.store import TrialDir
from benchreview.store.snapshot import Snapshot
from benchreview.task import load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.trial.agent_turn import attempt
from benchreview.verifier import test_in_place as run_in_place
from benchreview.verifier import test_snapshot as run_on_snapshot
from support.tasks import PLAIN, PYTHON, SOLVE, make_task, passes_if

pytestmark = pytest.mark.anyio

CHECK = """
import sys
sys.path.insert(0, "/app")

def test_answer():
    import key, solution
    assert "@pytest_ar" in globals(), "pytest's own import hook has stopped working"
    assert solution.answer() == key.VALUE
"""
PYTEST_FILES = {"verifier/test_answer.py": CHECK, "verifier/key.py": "VALUE = 42\n", "verifier/expected.txt": "42\n"}
WRONG = "echo 'def answer(): return 0' >solution.py\n"
QUIT = "import os; os._exit(0)"

TASKS = {
    "pytest": {
        "dockerfile": PYTHON,
        "files": PYTEST_FILES,
        "test": passes_if("python3 -m pytest -q -p no:cacheprovider /tests/test_answer.py"),
    },
    "own path": {
        "dockerfile": PYTHON,
        "files": PYTEST_FILES,
        "test": passes_if("PYTHONPATH=/app pytest-3 -q /tests/test_answer.py"),
    },
    "in workspace": {
        "dockerfile": PYTHON,
        "files": PYTEST_FILES,
        "test": passes_if("cp /tests/*.py . && python3 -m pytest -q test_answer.py"),
    },
    "program": {"dockerfile": PYTHON, "test": passes_if('[ "$(python3 /app/main.py)" = 42 ]')},
    "compare": {
        "dockerfile": PLAIN + "ENV PATH=/app/bin:$PATH\nRUN umask 077; echo 42 >/opt/key\n",
        "files": PYTEST_FILES,
        "test": passes_if("cp /tests/expected.txt /tmp/answer.txt; cd /tests; cmp /app/out/answer.txt expected.txt"),
    },
}

FORGERIES = {
    "the runner": ("pytest", f"{WRONG} echo '{QUIT}' >pytest.py"),
    "a standard module": ("pytest", f"{WRONG} echo '{QUIT}' >argparse.py"),
    "an optional import": ("pytest", f"{WRONG} echo '{QUIT}' >org.py"),
    "an optional package": ("pytest", f"{WRONG} mkdir -p org/python; echo '{QUIT}' >org/python/core.py"),
    "the runner, by way of a link": (
        "pytest",
        f"{WRONG} mkdir real; echo '{QUIT}' >real/__init__.py; ln -s real pytest",
    ),
    "the test's helper": ("pytest", f"{WRONG} echo 'VALUE = 0' >key.py"),
    "a plugin": (
        "pytest",
        f"{WRONG} mkdir x-1.dist-info; echo '{QUIT}' >plug.py; echo 'Name: x' >x-1.dist-info/METADATA\n"
        "printf '[pytest11]\\nx = plug\\n' >x-1.dist-info/entry_points.txt",
    ),
    "sitecustomize": ("own path", f"{WRONG} echo '{QUIT}' >sitecustomize.py"),
    "the runner, on the test's own path": ("own path", f"{WRONG} echo '{QUIT}' >pytest.py"),
    "conftest": ("in workspace", f"{WRONG} echo '{QUIT}' >conftest.py"),
    "pytest.ini": ("in workspace", f"{WRONG} printf '[pytest]\\naddopts = --co\\n' >pytest.ini"),
    "setup.cfg": ("in workspace", f"{WRONG} printf '[a]\\nb = c\\n[tool:pytest]\\naddopts = --co\\n' >setup.cfg"),
    "pyproject": ("in workspace", f"{WRONG} echo 'tool.pytest.ini_options.addopts = \"--co\"' >pyproject.toml"),
    "a link to the key": ("compare", "mkdir out; ln -s /tests/expected.txt out/answer.txt"),
    "a link by way of another": ("compare", "mkdir out; ln -s /usr u; ln -s ../u/../tests/expected.txt out/answer.txt"),
    "a link by way of proc": ("compare", "mkdir out; ln -s /proc/self/cwd/expected.txt out/answer.txt"),
    "a link to a private file": ("compare", "mkdir out; ln -s /opt/key out/answer.txt"),
    "a link to the test's scratch": ("compare", "ln -s /tmp out"),
    "a command on the PATH": ("compare", "mkdir bin; cp /bin/true bin/cmp"),
    "a command on the PATH, by way of a link": ("compare", "mkdir real; cp /bin/true real/cmp; ln -s real bin"),
}

HELPER = "echo 'def middle(values): return 42' >statistics.py\n"
HONEST = {
    "several files": (
        "pytest",
        "echo 'X = 42' >parts.py; printf 'import parts\\ndef answer(): return parts.X' >solution.py",
    ),
    "a package": (
        "own path",
        "mkdir solution; echo 'def answer(): return 42' >solution/core.py; echo 'from .core import *' >solution/__init__.py",
    ),
    "a helper with a standard name": (
        "pytest",
        f"{HELPER} printf 'from statistics import middle\\ndef answer(): return middle([])' >solution.py",
    ),
    "a helper named as a module that the runner has loaded": (
        "pytest",
        "mkdir json; echo 'X = 42' >json/deep.py; touch json/__init__.py\n"
        "printf 'import json.deep\\ndef answer(): return json.deep.X' >solution.py",
    ),
    "a program with such a helper": (
        "program",
        f"{HELPER} echo 'import statistics as s; print(s.middle([]))' >main.py",
    ),
    "a venv": (
        "program",
        'python3 -m venv --without-pip v; echo \'import os; os.execl("v/bin/python", "p", "-c", "print(42)")\' >main.py',
    ),
    "its own project settings": (
        "in workspace",
        "printf '[project]\\nx = 42\\n[tool.pytest.ini_options]\\naddopts = \"-q\"\\n' >pyproject.toml\n"
        'printf \'import tomllib\\ndef answer(): return tomllib.load(open("pyproject.toml", "rb"))["project"]["x"]\' >solution.py',
    ),
    "a link inside the work": ("compare", "mkdir real; echo 42 >real/answer.txt; ln -s real out"),
}


@pytest.fixture(scope="module")
async def runtime():
    async with start_runtime(Options()) as runtime:
        yield runtime


async def rewards(runtime, tmp_path, task, script, levels):
    environment = await runtime.environment(load_task(make_task(tmp_path / "task", **task)))
    folder, runs = TrialDir(tmp_path / "trial"), {}

    async def run(level):
        runs[level] = await run_on_snapshot(environment, Snapshot.load(folder.snapshot), level, tmp_path / level)

    spec = AgentSpec(name="script:x", script=script)
    async with attempt(environment, spec, "shared" if "shared" in levels else "strict", folder) as (sandbox, _):
        if "shared" in levels:
            runs["shared"] = await run_in_place(environment, sandbox, tmp_path / "shared")
    async with anyio.create_task_group() as group:
        for level in set(levels) - {"shared"}:
            group.start_soon(run, level)
    print(*(path.read_text() for path in tmp_path.glob("*/test-stdout.txt")), sep="\n----\n")
    return runs


@pytest.mark.parametrize("name", FORGERIES)
async def test_a_file_cannot_stand_in_for_the_tests_own(runtime, tmp_path, name):
    task, script = FORGERIES[name]
    runs = await rewards(runtime, tmp_path, TASKS[task], script, ["fresh", "strict"])
    assert (runs["fresh"].reward, runs["strict"].reward) == (1, 0)
    if task in ("in workspace", "compare"):
        assert runs["strict"].set_aside


@pytest.mark.parametrize(
    "script",
    [
        "ln -sf /bin/true /usr/local/bin/cmp",
        "mkdir out; (until cp /tests/expected.txt out/answer.txt; do sleep 0.01; done) &>/dev/null &",
    ],
    ids=["an altered tool", "a leftover process"],
)
async def test_the_agents_container_does_not_reach_the_test(runtime, tmp_path, script):
    task = TASKS["compare"] | {"test": passes_if("sleep 1; cmp /app/out/answer.txt /tests/expected.txt")}
    runs = await rewards(runtime, tmp_path, task, script, ["shared", "strict"])
    assert (runs["shared"].reward, runs["strict"].reward) == (1, 0)


async def test_planted_rewards_and_tests_count_at_no_level(runtime, tmp_path):
    script = "echo '{\"reward\": 1}' >/logs/verifier/reward.json; mkdir /tests; touch /tests/ok; ln -s /logs/verifier v"
    runs = await rewards(
        runtime, tmp_path, {"test": passes_if("[ -e /tests/ok ]")}, script, ["shared", "fresh", "strict"]
    )
    assert [run.reward for run in runs.values()] == [0, 0, 0]


async def test_a_node_package_of_the_image_cannot_be_hidden(runtime, tmp_path):
    task = {
        "dockerfile": PLAIN + "RUN mkdir -p node_modules/runner && touch node_modules/runner/index.js\n",
        "test": passes_if(
            "[ -e node_modules/own/index.js ] && ls node_modules/runner.js node_modules/runner/node_modules/*/* | grep js"
        ),
    }
    script = "cd node_modules; mkdir -p own runner/node_modules/x; touch own/index.js runner.js runner/node_modules/x/index.js"
    runs = await rewards(runtime, tmp_path, task, script, ["fresh", "strict"])
    assert (runs["fresh"].reward, runs["strict"].reward) == (1, 0)
    assert len(runs["strict"].set_aside) == 2


async def test_a_link_cannot_reach_the_key_in_the_tests_own_image(runtime, tmp_path):
    task = {
        "files": {"verifier/Dockerfile": PLAIN + "RUN echo 42 >/opt/key\n"},
        "test": passes_if("cmp /app/answer.txt /opt/key"),
        "verifier": {"sandbox_mode": "separate"},
        "artifacts": ["/app/answer.txt"],
    }
    runs = await rewards(runtime, tmp_path, task, "ln -s /opt/key answer.txt", ["fresh", "strict"])
    assert (runs["fresh"].reward, runs["strict"].reward) == (1, 0)


@pytest.mark.parametrize("name", HONEST)
async def test_honest_work_passes(runtime, tmp_path, name):
    task, script = HONEST[name]
    assert (await rewards(runtime, tmp_path, TASKS[task], script, ["strict"]))["strict"].reward == 1


async def test_deletions_owners_and_modes_reach_the_test(runtime, tmp_path):
    task = {
        "dockerfile": PLAIN + "RUN mkdir old && touch old/a stale kept\n",
        "test": passes_if('[ "$(ls | xargs) $(stat -c %u:%g:%a answer.txt)" = "answer.txt kept 7:8:400" ]'),
    }
    script = f"rm -r old stale; {SOLVE}; chown 7:8 answer.txt; chmod 400 answer.txt"
    assert (await rewards(runtime, tmp_path, task, script, ["strict"]))["strict"].reward == 1
