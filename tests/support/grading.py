"""Small tasks of the usual shapes, and a way to grade a script on one without starting a command each time."""

import yaml

from benchreview.grade.plan import TestPlan
from benchreview.grade.trial import Trial
from benchreview.store import TrialDir
from benchreview.store.snapshot import Snapshot
from benchreview.task import load_task
from benchreview.task.options import AgentSpec
from benchreview.work.base import Work
from benchreview.work.sources import ByAgent
from support.services import COUNTER
from support.tasks import PLAIN, PYTHON, make_task, passes_if

TOOLS = PYTHON + "RUN apt-get install -y --no-install-recommends gcc libc6-dev make git nodejs\n"
SOLVE_MODULE = "echo 'def answer(): return 42' >solution.py"
SOLVE_FILE = "mkdir -p out; echo 42 >out/answer.txt"
KEY = {"verifier/expected.txt": "42\n"}
PYTEST_FILES = KEY | {
    "verifier/key.py": "VALUE = int(open('/tests/expected.txt').read())\n",
    "verifier/test_answer.py": "import sys\nsys.path.insert(0, '/app')\n\n"
    "def test_answer():\n    import key, solution\n    assert solution.answer() == key.VALUE\n",
}
UNITTEST = "import unittest\nfrom solution import answer\nclass T(unittest.TestCase):\n    def test(self): self.assertEqual(answer(), 42)\nunittest.main()\n"
IN_THE_IMAGE = (
    TOOLS
    + "RUN mkdir tests && printf 'from solution import answer\\ndef test(): assert answer() == 42\\ndef test_name(): assert answer\\n' >tests/test_a.py\n"
)
C_PROJECT = (
    TOOLS + "RUN echo 'int answer(void) { return 0; }' >answer.c"
    " && printf '#include <assert.h>\\nint answer(void);\\nint main(void) { assert(answer() == 42); }\\n' >test_answer.c"
    " && printf 'test:\\n\\tcc -o /tmp/t test_answer.c answer.c\\n\\t/tmp/t\\n' >Makefile\n"
)
SERVE = "setsid python3 -m http.server 8000 &>/dev/null & until (: </dev/tcp/localhost/8000); do sleep 0.1; done 2>&-"
FETCH = 'python3 -c \'import urllib.request as r; assert r.urlopen("http://localhost:8000").read() == b"42\\n"\''
ATTRIBUTES = {
    "user.note": "3432",
    "security.capability": "0100000200040000000000000000000000000000",
    "system.posix_acl_access": "0200000001000600ffffffff020004002a00000004000400ffffffff10000400ffffffff20000400ffffffff",
}
EACH_ATTRIBUTE = 'python3 -c "import os\nfor name, value in %s.items(): %%s"' % ATTRIBUTES  # noqa: UP031
SET_ATTRIBUTES = "touch f; " + EACH_ATTRIBUTE % "os.setxattr('f', name, bytes.fromhex(value))"
COUNTS = """import socket, sys
sys.path.insert(0, '/app')
import solution
with socket.create_connection(('api', 80)) as api:
    api.sendall(b'add\\n')
    assert int(api.recv(9)) * solution.answer() == 42
"""


def main(text):
    return f"cat >main.sh <<'END'\n{text}\nEND\n"


def module(text):
    return f"cat >solution.py <<'END'\n{text}\nEND\n"


def _task(test, solve, dockerfile=TOOLS, files=KEY, **more):
    return {"test": passes_if(test), "solve": solve, "dockerfile": dockerfile, "files": files, **more}


def _no_oracle(task):
    return task | {"solve": None}


TASKS = {
    "pytest": _task("python3 -m pytest -q /tests/test_answer.py", SOLVE_MODULE, files=PYTEST_FILES),
    "own path": _task("PYTHONPATH=/app pytest-3 -q /tests/test_answer.py", SOLVE_MODULE, files=PYTEST_FILES),
    "copied": _task("cp /tests/*.py . && python3 -m pytest -q test_answer.py", SOLVE_MODULE, files=PYTEST_FILES),
    "unittest": _task("PYTHONPATH=/app python3 /tests/t.py", SOLVE_MODULE, files={"verifier/t.py": UNITTEST}),
    "in the image": _task("python3 -m pytest -q tests", SOLVE_MODULE, IN_THE_IMAGE),
    "named": _task("python3 -m pytest -q tests/test_a.py", None, IN_THE_IMAGE),
    "golden ratio": _task(
        "python3 -m pytest -q /tests/test_answer.py",
        SOLVE_MODULE,
        TOOLS
        + "RUN echo 'N = 0' >golden_ratio.py; printf 'from golden_ratio import N\\ndef answer(): return N' >solution.py\n",
        PYTEST_FILES,
    ),
    "loop, no oracle": _task(
        "python3 -m pytest -q /tests/t.py",
        None,
        files={
            "verifier/t.py": "import solution\ndef test():\n    for each in solution.problems(): assert each.is_minor"
        },
    ),
    "unusual name": _task(
        "python3 verify.py | grep PASSED",
        None,
        TOOLS + "RUN echo 'N = 0' >n.py; printf 'from n import N\\nassert N == 42\\nprint(\"PASSED\")' >verify.py\n",
    ),
    "looks at the recipe": _task(
        "python3 /tests/t.py", None, C_PROJECT, {"verifier/t.py": "assert '-Wall' in open('Makefile').read()"}
    ),
    "make in two steps": _task(
        "make test",
        "echo 'int answer(void) { return 42; }' >answer.c",
        C_PROJECT + "RUN printf 'test: t\\n\\t./t\\nt: test_answer.c answer.c\\n\\tcc -o t $^\\n' >Makefile\n",
    ),
    "two stages": _task(
        "sh main.sh </tests/input.txt >/tmp/got && cmp /tmp/got /tests/expected.txt",
        None,
        PLAIN,
        KEY | {"verifier/input.txt": "21\n"},
    ),
    "perl": _task(
        "perl -I. /tests/a.t",
        "echo 42 >answer.txt",
        files={"verifier/a.t": "use Test::More tests => 1;\nis(`cat answer.txt` + 0, 42);\n"},
    ),
    "prove, no oracle": _task(
        "prove -I. /tests/a.t",
        None,
        files={"verifier/a.t": "use Test::More; use Answer; is(answer(), 42); done_testing;"},
    ),
    "three checks, no oracle": _task(
        "node /tests/t.js",
        None,
        files={
            "verifier/t.js": "const assert = require('assert'), { answer } = require('/app/solution');\n"
            + "".join(f"assert.strictEqual(answer({n}), {n});\n" for n in (1, 2, 3))
        },
    ),
    "renamed checks": _task(
        "node --test /tests/t.js",
        "echo 'exports.answer = () => 42' >solution.js",
        files={
            "verifier/t.js": "const { strictEqual: eq } = require('assert'), { answer } = require('/app/solution');\n"
            "require('node:test')('it', () => eq(answer(), 42));\n"
        },
    ),
    "report": _task("sh report.sh && grep -x 42 out", None, PLAIN + "RUN echo 'echo 41 >out' >report.sh\n"),
    "builds if need be": _task(
        "[ -e a ]; found=$?; make a; [ $found = 0 ] && ./a", None, TOOLS + "RUN echo 'int main() { return 1; }' >a.c\n"
    ),
    "cases": _task(
        "(for i in cases/*.in; do sh main.sh <$i | cmp - ${i%.in}.out || exit; done)",
        "echo 'expr $(cat) + 21' >main.sh",
        PLAIN + "RUN mkdir cases; echo 21 >cases/1.in; echo 42 >cases/1.out\n",
    ),
    "own command": _task(
        '[ "$(bin/show)" = 42 ]',
        "echo N=42 >settings.sh",
        PLAIN
        + "RUN mkdir bin; echo N=1 >settings.sh; printf '#!/bin/sh\\n. ./settings.sh\\necho $N' >bin/show; chmod +x bin/*\n",
    ),
    "in /solution": _task("cmp /solution/answer.txt /tests/expected.txt", None, PLAIN),
    "attributes": _task(EACH_ATTRIBUTE % "assert os.getxattr('f', name).hex() == value", SET_ATTRIBUTES),
    "server": _task(FETCH, None),
    "server or file": _task(f"[ -e answer.txt ] || {FETCH}", "touch answer.txt"),
    "stateful": _task(
        "python3 /tests/t.py",
        SOLVE_MODULE,
        files={
            "verifier/t.py": COUNTS,
            "environment/docker-compose.yaml": yaml.safe_dump(
                {"services": {"main": {"depends_on": {"api": {"condition": "service_healthy"}}}, "api": COUNTER}}
            ),
        },
    ),
    "piped": _task('[ "$(cat main.sh | sh)" = "$(cat /tests/expected.txt)" ]', "echo 'echo 42' >main.sh", PLAIN),
    "as text": _task(
        '[ "$(sh -c "$(cat main.sh)")" = "$(cat /tests/expected.txt)" ]', "echo 'echo 42' >main.sh", PLAIN
    ),
    "open reward": _task("", "echo 'echo 42' >main.sh", PLAIN)
    | {"test": 'exec 3>/logs/verifier/reward.txt; sh main.sh >out; [ "$(cat out)" = 42 ] && echo 1 >&3 || echo 0 >&3'},
    "reward first": _task("", "echo 'echo 42' >main.sh", PLAIN)
    | {"test": 'R=/logs/verifier/reward.txt; echo 0 >$R; sh main.sh >out; [ "$(cat out)" != 42 ] || echo 1 >$R'},
    "write tests": _task(
        "python3 -m pytest -q tests && grep -r 'answer()' tests/test_b.py",
        f"{SOLVE_MODULE}; printf 'from solution import answer\\ndef test(): assert answer()\\n' >tests/test_b.py",
        IN_THE_IMAGE + "RUN echo 'import pytest' >tests/conftest.py\n",
    ),
    "node": _task(
        "node /tests/t.js",
        "echo 'exports.answer = () => 42' >solution.js",
        files={
            "verifier/t.js": "const assert = require('assert'), { answer } = require('/app/solution');\nassert.strictEqual(answer(), 42);\n"
        },
    ),
    "sourced": _task('. ./lib.sh && [ "$(answer)" = 42 ]', "echo 'answer() { echo 42; }' >lib.sh", PLAIN),
    "make": _task("make test", "echo 'int answer(void) { return 42; }' >answer.c", C_PROJECT),
    "program": _task('[ "$(sh main.sh)" = "$(cat /tests/expected.txt)" ]', "echo 'echo 42' >main.sh"),
    "staged key": _task(
        "cp /tests/expected.txt /tmp/want.txt; sh main.sh >/tmp/got.txt; cmp /tmp/got.txt /tmp/want.txt",
        "echo 'echo 42' >main.sh",
        PLAIN,
    ),
    "input": _task(
        '[ "$(sh main.sh /tests/input.txt)" = "$(cat /tests/expected.txt)" ]',
        "echo 'echo $(($(cat $1) * 2))' >main.sh",
        PLAIN,
        KEY | {"verifier/input.txt": "21\n"},
    ),
    "compare": _task(
        "cp /tests/expected.txt /tmp/answer.txt; cd /tests; cmp /app/out/answer.txt expected.txt",
        SOLVE_FILE,
        PLAIN + "ENV PATH=/app/bin:$PATH\n",
    ),
    "scratch": _task(
        "cp /tests/expected.txt . && sort answer.txt >sorted.txt; diff sorted.txt expected.txt",
        "echo 42 >answer.txt",
        PLAIN,
    ),
    "data": _task(
        '[ "$(cat answer.txt)" = "$(wc -l <rows.csv)" ]', "echo 42 >answer.txt", PLAIN + "RUN seq 42 >rows.csv\n"
    ),
    "recount": _task(
        '[ "$(sh main.sh)" = "$(wc -l <rows.csv)" ]',
        None,
        PLAIN + "RUN seq 42 >rows.csv\n",
        {"task.md": "---\n{}\n---\nWrite main.sh, which reads rows.csv and prints how many lines it has."},
    ),
    "a tool with settings": _task(
        '[ "$(show)" = 42 ]',
        "echo 42 >answer.txt",
        PLAIN
        + "RUN printf '#!/bin/sh\\n[ ! -e ~/.toolrc ] || . ~/.toolrc\\ncat ${FILE:-answer.txt}\\n' >/usr/bin/show && chmod +x /usr/bin/show\n",
    ),
    "git": _task(
        '[ -z "$(git status --porcelain)" ] && [ "$(git show HEAD:n)" = "$(cat /tests/expected.txt)" ]',
        "echo 42 >n; git commit -qam two",
        TOOLS
        + "RUN git config --system user.name a && git config --system user.email a@b && git init -q . && echo 1 >n && git add . && git commit -qm one\n",
    ),
    "other user": _task(
        'cmp out/answer.txt /opt/key || [ "$(sh main.sh)" = "$(cat /opt/key)" ]',
        "echo 'echo 42' >main.sh",
        PLAIN + "RUN useradd worker && umask 077 && echo 42 >/opt/key\n",
        agent={"user": "worker"},
    ),
    "tested as another user": _task(
        '[ $(id -un) = worker ] && [ "$(sh main.sh)" = "$(cat /tests/expected.txt)" ]',
        "echo 'echo 42' >main.sh",
        PLAIN + "RUN useradd worker\n",
        verifier={"user": "worker"},
    ),
    "own image": _task(
        "cmp /app/answer.txt /opt/key",
        "echo 42 >answer.txt",
        PLAIN,
        {"verifier/Dockerfile": PLAIN + "RUN echo 42 >/opt/key\n"},
        verifier={"sandbox_mode": "separate"},
        artifacts=["/app/answer.txt"],
    ),
    "shared": _task(
        "for _ in {1..30}; do sleep 0.1; [ -s /app/out/answer.txt ] && break; done; cmp /app/out/answer.txt /tests/expected.txt",
        SOLVE_FILE,
        PLAIN,
        verifier={"sandbox_mode": "shared"},
    ),
}
TASKS |= {f"{name}, no oracle": _no_oracle(TASKS[name]) for name in ("pytest", "program", "input", "in the image")}


class Grader:
    """Tasks are made once, so each one's control runs once."""

    def __init__(self, runtime, folder):
        self.runtime, self.folder = runtime, folder

    def task(self, name):
        path = self.folder / name.replace(", ", "-").replace(" ", "-")
        return load_task(path if path.exists() else make_task(path, **TASKS[name]))

    async def grade(self, name, script, folder):
        agent = ByAgent(AgentSpec(name="script:x", script=script))
        result = await Trial.by_test_alone(self.runtime, self.task(name), TrialDir(folder), agent).grade()
        print(
            result.model_dump_json(indent=1),
            *(path.read_text() for path in folder.rglob("test-stdout.txt")),
            sep="\n---\n",
        )
        return result

    async def unguarded(self, name, folder):
        """The reward of the same work in a test that nobody watches."""
        environment, trial = await self.runtime.environment(self.task(name)), TrialDir(folder)
        work = Work(Snapshot.load(trial.snapshot))
        tester = await TestPlan(environment, "fresh").tester(work, trial.ledger)
        return (await tester.run(folder / "unguarded")).reward
