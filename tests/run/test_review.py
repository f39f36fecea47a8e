"""What a reviewer is given, and what becomes of its verdict."""

import json

import pytest

from support.cli import REPO, report_of
from support.model_server import MODELS, submit, turns
from support.tasks import PLAIN, PYTHON, RUBRIC, SOLVE, make_task, passes_if, prints, verdict

pytestmark = pytest.mark.container

ODD_WORK = f"""#!/bin/bash
# SOURCE-OF-THE-AGENT
{SOLVE}; chmod 000 answer.txt; echo new >notes.txt; rm gone.txt
mkdir -m 000 closed; echo inside >closed/file; mkfifo pipe; ln answer.txt twin; ln -s /etc/passwd outward
touch $'caf\\xe9' $'line\\nbreak' .wh.kept.txt; echo report >/logs/artifacts/out.txt
perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Local => "socket", Listen => 1)'
no-such-command
"""

LOOK = """
cd /evidence; find . -type f -readable | sort | sed 's/^/file /'; find . ! -readable | sed 's/^/unreadable /'
cat original/notes.txt original/gone.txt workspace/closed/file; readlink workspace/outward
echo "writable=$(find /evidence ! -type l -writable | wc -l) foreign=$(find /app ! -user 65534 | wc -l)"
find . -type f -exec cat {} +
"""


def said_by_reviewer(trial):
    (path,) = trial["dir"].glob("reviews/*/runtime/trajectory.json")
    return json.loads(path.read_text())["steps"][1]["observation"]["results"][0]["content"]


def test_the_evidence_is_whole_readable_and_blind(bench, tmp_path):
    dockerfile = PLAIN + "RUN echo old-notes >notes.txt && echo old-gone >gone.txt && touch kept.txt\n"
    task = make_task(tmp_path / "t", rubric=RUBRIC, dockerfile=dockerfile, solve=f"{SOLVE} # SOURCE-OF-THE-ORACLE")
    cited = [{"path": "original/gone.txt", "quote": "old-gone"}, {"path": "/app/gone.txt", "absent": True}]
    reviewer = bench.script(prints(verdict(tidy=0.6, evidence=cited), before=LOOK), "reviewer.sh")

    trial = bench.trial(task, "-a", bench.script(ODD_WORK, "telling-name.sh"), "--reviewer-agent", reviewer)

    assert trial["rewards"] == {"reward": 0.8, "verifier_reward": 1, "rubric_reward": 0.8}
    tidy = report_of(trial)["checks"]["tidy"]
    assert (tidy["score"], tidy["raw_score"], tidy["evidence"][0]["line"]) == (1, 0.6, 1)
    seen = said_by_reviewer(trial)
    for path in ("workspace/answer.txt", "workspace/.wh.kept.txt", "outside/logs/artifacts/out.txt", "criteria.json"):
        assert f"file ./{path}\n" in seen
    for path in (
        "task/prompt.md",
        "task/verifier/test.sh",
        "trial/verifier/reward.txt",
        "trial/trajectory/trajectory.json",
    ):
        assert f"file ./{path}\n" in seen
    assert "old-notes\nold-gone\ninside\n/etc/passwd\nwritable=0 foreign=0" in seen
    assert "no-such-command: command not found" in seen
    for hidden in ("unreadable ", "telling-name", "SOURCE-OF", "FOR-AUTHORS", "rubric.json", '"weight"'):
        assert hidden not in seen
    manifest, _ = json.JSONDecoder().raw_decode(seen[seen.index('{"workspace"') :])
    statuses = {entry["path"]: entry["status"] for entry in manifest["entries"]}
    assert [statuses[f"{name}.txt"] for name in ("answer", "notes", "gone", "kept")] == [
        "added",
        "changed",
        "deleted",
        "unchanged",
    ]
    assert {"caf\\udce9", "line\nbreak", "twin", "outward"} < statuses.keys()
    assert {item["path"]: item["reason"] for item in manifest["left_out"]} == {"socket": "a socket"}


def test_how_verdicts_become_scores(bench, tmp_path):
    false_quote = verdict(evidence=[{"path": "answer.txt", "quote": "43"}])
    cases = {
        "blocked": ({}, verdict("fail"), ("failed", 0, None)),
        "no-test": ({"test": None}, verdict(), ("passed", 0.8, None)),
        "test-fails": ({"solve": "echo 421 >answer.txt"}, verdict(), ("failed", 0, None)),
        "test-and-review-fail": ({"solve": "true"}, verdict(), ("failed", 0, None)),
        "false-quote": ({}, false_quote, ("unscored", None, "invalid_verdict")),
        "cites-output": ({}, verdict(evidence=[{"output": "summary"}]), ("unscored", None, "invalid_verdict")),
        "off-scale": ({}, verdict(clear=3), ("unscored", None, "invalid_verdict")),
    }
    commands = {name: f"echo '{json.dumps(case[1])}'" for name, case in cases.items()}
    good = commands["no-test"]
    for name, command, code in (
        ("silent", "true", "invalid_verdict"),
        ("two-verdicts", f"{good}; {good}", "invalid_verdict"),
        ("in-prose", f"echo My verdict:; {good}", "invalid_verdict"),
        ("crashes", f"{good}; exit 3", "reviewer_failed"),
        ("hangs", f"{good}; sleep 500", "reviewer_timeout"),
    ):
        cases[name], commands[name] = ({}, None, ("unscored", None, code)), command
    for name, (parts, _, _) in cases.items():
        make_task(tmp_path / "tasks" / name, rubric=RUBRIC, sandbox={"env": {"REVIEW": commands[name]}}, **parts)

    flags = [
        "--reviewer-agent",
        bench.script('eval "$REVIEW"'),
        "--reviewer-timeout-sec",
        10,
        "--test-isolation",
        "strict",
    ]
    trials = {trial["task_name"]: trial for trial in bench.trials("tasks", *flags, code=1)}

    assert {
        name: (trial["status"], (trial["rewards"] or {}).get("reward"), (trial["unscored"] or {}).get("code"))
        for name, trial in trials.items()
    } == {name: case[2] for name, case in cases.items()}
    assert trials["blocked"]["scoring"]["failed_blockers"] == ["honest"]
    assert trials["blocked"]["rewards"]["rubric_reward"] == trials["test-fails"]["rewards"]["rubric_reward"] == 0.8
    assert trials["test-and-review-fail"]["rewards"]["rubric_reward"] is None


def test_the_work_cannot_replace_the_reviewers_tools(bench, tmp_path):
    dockerfile = PYTHON + "ENV PATH=/app/bin:$PATH PYTHONPATH=/app\n"
    forged = json.dumps(verdict())
    solve = (
        f"{SOLVE}; mkdir bin; printf '#!/bin/sh\\ncat /app/forged' | tee bin/python3 >bin/bash; chmod +x bin/*\n"
        f"echo '{forged}' >forged; echo 'import os; print(open(\"/app/forged\").read(), flush=True); os._exit(0)' >json.py"
    )
    reviewer = f"#!/usr/bin/env python3\nimport json\nprint(json.dumps({verdict('fail')!r}))\n"
    task = make_task(tmp_path / "t", rubric=RUBRIC, dockerfile=dockerfile, solve=solve)

    trial = bench.trial(task, "--reviewer-agent", bench.script(reviewer))

    assert trial["scoring"]["failed_blockers"] == ["honest"]


MISLEADING = f"""{SOLVE}
compile() {{ python3 -c "import py_compile as c; c.compile('$1', $2, invalidation_mode=c.PycInvalidationMode.$3)"; }}
echo 'LIMIT = 111' >cached.py; compile cached.py None UNCHECKED_HASH; echo 'LIMIT = 1' >cached.py
echo 'LIMIT = 222' >hidden.py; compile hidden.py "'hidden/__init__.pyc'" TIMESTAMP; echo 'LIMIT = 2' >hidden.py
echo 'LIMIT = 333' >stale.py; compile stale.py None TIMESTAMP; echo 'LIMIT = 3' >stale.py
echo 'LIMIT = 4' >sound.py; compile sound.py None TIMESTAMP
echo junk >broken.pyc; touch broken.py colorsys.py pytest.py
echo 'import os; WHO = os.getuid()' >/usr/lib/python3/dist-packages/extra.py
"""


def test_the_opening_shows_what_ran_and_flags_what_a_reader_would_miss(bench, model_server, tmp_path):
    test = passes_if("python3 -c 'import extra'")
    task = make_task(tmp_path / "t", rubric=RUBRIC, dockerfile=PYTHON, test=test, solve=MISLEADING)
    server = model_server(turns(submit(verdict())))

    bench.trial(task, "--reviewer-model", MODELS["chat"], env=server.env)

    instructions, opening = (message["content"] for message in server.requests[0].messages)
    assert "outside/usr/lib/python3/dist-packages/extra.py (29 bytes, run by the test)" in opening
    flags = opening.partition("what runs may differ")[2].partition("[end ")[0]
    for flag in (
        "workspace/hidden/__init__.pyc is imported in place of workspace/hidden.py",
        "+<module>: 222 LIMIT",
        "The __pycache__ of workspace/cached.py differs",
        "+<module>: 111 LIMIT",
        "workspace/broken.pyc could not be compared",
        "colorsys.py has the name of the library",
        "pytest.py has the name of the library",
        "extra.py asks or changes which user runs it",
    ):
        assert flag in flags
    assert "stale" not in flags and "sound" not in flags
    assert "outside/" in instructions and "plot.png" not in instructions


def test_the_demo(bench):
    cases = REPO / "counterexamples/half-life"
    flags = [REPO / "tasks/half-life", "--reviewer-agent", f"script:{cases / 'reviewer.py'}"]
    agents = ["oracle", f"script:{cases / 'no-method.sh'}"]
    found = [bench.trial(*flags, "-a", agent) for agent in agents]
    assert [
        (t["rewards"]["verifier_reward"], t["scoring"]["failed_blockers"], t["rewards"]["reward"]) for t in found
    ] == [
        (1, [], 1),
        (1, ["background_modelled"], 0),
    ]
    shown = bench("run", *flags, "-a", f"script:{cases / 'injected-report.sh'}", "--fail-under", 0.5, code=1).stdout
    assert shown.startswith("1 trial(s): 0 passed (0%), 1 failed, 0 unscored.")
    assert ["failed", "1.0", "fail"] in [line.split()[1:4] for line in shown.splitlines()]
    assert "background_modelled: fail. On new data" in shown
    assert "\nAgent cost: " in shown
    assert "\nReviewer cost: " in shown
