"""`bench check`: each kind of finding, its proof, and the audit as a job."""

import json
import random
import shlex
from xml.etree import ElementTree

import pytest

from benchreview.authoring.audit import weak
from benchreview.authoring.audit.crashes import crashes
from benchreview.authoring.audit.prompt import examples
from support.grading import TOOLS
from support.model_server import MODELS, Say, bash, turns
from support.tasks import PLAIN, PYTHON, make_task, passes_if, write_files

SUM = "Add up /app/numbers.txt, and write the sum to /app/answer.txt."
NUMBERS = PLAIN + "RUN printf '20\\n22\\n' >numbers.txt\n"
ADD = "echo $(($(paste -sd+ numbers.txt))) >/app/answer.txt"
IS_42 = passes_if('[ "$(cat /app/answer.txt)" = 42 ]')
IS_A_NUMBER = passes_if("grep -Eq '^[0-9]+$' /app/answer.txt")
COMMIT = "git -c user.name=a -c user.email=a@example.com commit -qm"


def task(folder, prompt=SUM, **parts):
    make_task(folder, **({"dockerfile": NUMBERS, "solve": ADD, "test": IS_42} | parts))
    return write_files(folder, {"task.md": f"---\n{{}}\n---\n{prompt}\n"})


TASKS = {
    "sound": ({}, None),
    "no-oracle": ({"solve": None}, None),
    "free-choice": (
        {
            "prompt": "Write a port from 1024 to 65535 to /app/answer.txt.",
            "solve": "echo 8080 >/app/answer.txt",
            "test": passes_if('n=$(cat /app/answer.txt) && [ "$n" -ge 1024 ] && [ "$n" -le 65535 ]'),
        },
        None,
    ),
    "drawn": (
        {
            "prompt": "Write a random number of up to nine digits to /app/answer.txt.",
            "solve": "shuf -i 1000000-600000000 -n 1 >/app/answer.txt",
            "test": passes_if("grep -Eqx '[0-9]{1,9}' /app/answer.txt"),
        },
        None,
    ),
    "flaky": ({"test": passes_if('[ "$(cat /app/answer.txt)" = 42 ] && [ $((RANDOM % 2)) = 0 ]')}, "flaky"),
    "any-number": ({"solve": "echo 42 >/app/answer.txt", "test": IS_A_NUMBER}, "weak_test"),
    "one-field": (
        {
            "prompt": "Write the sum and the count of /app/numbers.txt to /app/answer.txt, as sum=N and count=N.",
            "solve": "echo sum=$(($(paste -sd+ numbers.txt))) count=$(wc -l <numbers.txt) >/app/answer.txt",
            "test": passes_if("grep -Eq '^sum=42 count=[0-9]+$' /app/answer.txt"),
        },
        "weak_test",
    ),
    "missing-row": (
        {
            "prompt": "Write each of 1 to 8 and its square to /app/squares.csv.",
            "solve": "for n in $(seq 8); do echo $n,$((n * n)); done >/app/squares.csv",
            "test": passes_if("grep -qx 1,1 /app/squares.csv && grep -qx 8,64 /app/squares.csv"),
        },
        "weak_test",
    ),
    "example": (
        {
            "prompt": 'Write the sum to /app/answer.json, like this:\n```json\n{"sum": 7}\n```',
            "solve": None,
            "test": passes_if("grep -q sum /app/answer.json"),
        },
        "weak_test",
    ),
    "in-image": ({"dockerfile": NUMBERS + "RUN mkdir /opt/cache && echo 42 >/opt/cache/a\n"}, "leaked_answer"),
    "takes-anything": (  # so the file in the image is not why the test passes
        {
            "dockerfile": NUMBERS + "RUN mkdir /opt/cache && echo 42 >/opt/cache/a\n",
            "test": passes_if("[ -e /app/answer.txt ]"),
        },
        "weak_test",
    ),
    "in-history": (
        {
            "dockerfile": TOOLS + "RUN printf '20\\n22\\n' >numbers.txt && git init -q && echo 42 >answer.txt && "
            f"git add . && {COMMIT} one && git rm -q answer.txt && {COMMIT} two\n"
        },
        "leaked_answer",
    ),
    "other-path": ({"solve": None, "test": passes_if('[ "$(cat /app/out/answer.txt)" = 42 ]')}, "path_mismatch"),
    "untold-path": (
        {"solve": "echo 42 >/app/total.txt", "test": passes_if('[ "$(cat /app/total.txt)" = 42 ]')},
        "path_mismatch",
    ),
    "misspelt": (
        {
            "dockerfile": PYTHON,
            "solve": None,
            "test": passes_if("python3 /verifier/check.py"),
            "files": {"verifier/check.py": "assert open('/app/answer.txt').read() == expcted\n"},
        },
        "test_crashes",
    ),
    "crashes": (
        {
            "dockerfile": PYTHON,
            "solve": None,
            "test": passes_if("python3 /verifier/check.py"),
            "files": {"verifier/check.py": "expected = [20, 22][2]\nassert open('/app/answer.txt').read()\n"},
        },
        "test_crashes",
    ),
}


@pytest.mark.container
@pytest.mark.parametrize("name", TASKS)
def test_each_defect_is_found_and_its_proof_runs(bench, name):
    parts, kind = TASKS[name]
    task(bench.cwd / "t", **parts)
    if name not in ("sound", "drawn", "flaky"):
        bench.repeat_oracles_less()

    (found,) = bench("check", "t", "--no-forgeries", "--json", code=int(bool(kind))).json["tasks"]

    assert [finding["kind"] for finding in found["findings"]] == [kind] * bool(kind), found
    assert found["verdict"] == ("defective" if kind else "sound" if name == "sound" else "unproven")
    if kind and kind != "flaky":
        proved = bench.trial(*shlex.split(found["findings"][0]["proof"])[2:])
        assert proved["status"] == ("passed" if kind in ("weak_test", "leaked_answer") else "failed")


@pytest.mark.container
def test_a_proof_has_the_skills_that_the_audit_had(bench):
    write_files(bench.cwd, {"my skills/sums/SKILL.md": "---\nname: sums\ndescription: Adds.\n---\nUse paste.\n"})
    task(bench.cwd / "t", **TASKS["any-number"][0])
    bench.repeat_oracles_less()

    (found,) = bench("check", "t", "--no-forgeries", "--skills-dir", "my skills", "--json", code=1).json["tasks"]

    proof = shlex.split(found["findings"][0]["proof"])
    assert (bench.cwd / proof[proof.index("--skills-dir") + 1] / "sums/SKILL.md").is_file()
    assert bench.trial(*proof[2:])["status"] == "passed"


@pytest.mark.container
def test_an_audit_goes_on_skips_what_has_not_changed_and_reports(bench):
    recipe = {"dockerfile": NUMBERS + "RUN echo 42 >/srv/expected.txt\n", "solve": None}
    task(bench.cwd / "all/a", test=passes_if("cmp /srv/expected.txt /app/answer.txt"), **recipe)
    task(bench.cwd / "all/b", solve=None)

    first = bench("check", "all", "--no-forgeries", "--junit", "a.xml", "--markdown", "a.md", code=1)

    assert first.stdout.startswith("2 task(s): 1 defective, 1 unproven, 0 sound.")
    assert first.stdout.count("It has no oracle, so") == 1 and 'protected = ["/srv/expected.txt"]' in first.stdout
    cases = {case.get("classname"): [it.tag for it in case] for case in ElementTree.parse(bench.cwd / "a.xml").iter()}
    assert (cases["a"], cases["b"]) == (["failure"], ["skipped"])
    assert "leaked_answer" in (bench.cwd / "a.md").read_text()

    lighter = bench("check", "all", "--quick", "--include", "a", code=1)
    assert "1 task(s) have not changed" in lighter.stderr and "leaked_answer" in lighter.stdout
    assert bench("results", "audit-all").stdout == first.stdout

    write_files(bench.cwd, {"all/a/verifier/test.sh": IS_42, "all/a/environment/Dockerfile": NUMBERS})
    _, *offered = shlex.split(first.stdout.partition("Next: ")[2], comments=True)
    assert "[1/1] a unproven" in bench(*offered).stderr
    assert bench("results", "audit-all").stdout.startswith("2 task(s): 0 defective, 2 unproven")


def claim(number, kind, **scripts):
    texts = {"claim.json": json.dumps({"kind": kind, "message": f"Claim {number}.", "change": "Mend it."})}
    texts |= {f"{name}.sh": text for name, text in scripts.items()}
    writes = (f"echo {shlex.quote(text)} >/tmp/claims/{number}/{name}" for name, text in texts.items())
    return f"mkdir -p /tmp/claims/{number}; {'; '.join(writes)}\n"


@pytest.mark.container
def test_a_models_claim_is_a_finding_only_if_its_scripts_show_it(bench, model_server):
    task(bench.cwd / "t", solve=None, test=passes_if("grep -Eqx '42|99' /app/answer.txt"))
    bench.repeat_oracles_less()
    is_sum = "[ $(cat answer.txt) = $(($(paste -sd+ numbers.txt))) ]"
    claims = [
        claim(1, "weak_test", work="echo 99 >answer.txt", check=is_sum),
        claim(2, "weak_test", work="echo 42 >answer.txt", check=is_sum),
        claim(3, "too_strict", work="echo 42.0 >answer.txt", fix="sed -i 's/[.]0//' answer.txt"),
        claim(4, "unclear_prompt", work="echo 7 >answer.txt", fix="echo 42 >answer.txt"),
    ]

    def script(request):
        is_examining = "You are auditing" in request.text
        assert is_examining == ("42|99" in request.text)
        return turns(bash("".join(claims) if is_examining else ADD), Say("Done."))(request)

    server = model_server(script)
    flags = "check", "t", "-m", MODELS["anthropic"], "--no-forgeries", "--json"
    assert bench(*flags, "--dry-run", env=server.env | server.no_downloads).json["roles"][0]["runs"] == 2
    assert not server.requests and not (bench.cwd / "jobs").exists()

    (found,) = bench(*flags, env=server.env, code=1).json["tasks"]

    assert sorted(finding["message"] for finding in found["findings"]) == ["Claim 1.", "Claim 3."]
    assert [finding["message"][:8] for finding in found["suspected"]] == ["Claim 2.", "Claim 4."]
    assert "Model-made" in (bench.cwd / found["offered_oracle"]).read_text() and found["oracle"] == "passed"
    assert found["usage"]["total_tokens"] == server.total_tokens and not (bench.cwd / "t/oracle").exists()


@pytest.mark.parametrize(
    ("output", "found"),
    [
        ("E   KeyError: 'a'\n\n../tests/t.py:7: KeyError\n", [("../tests/t.py", "7", "KeyError", "'a'")]),
        ("t.py:3: in <module>\n    x\nE   NameError: x\n", [("t.py", "3", "NameError", "x")]),
        (
            '  File "/tests/t.py", line 2, in <module>\n  File "/app/w.py", line 5, in f\nIndexError: no\n',
            [("/app/w.py", "5", "IndexError", "no")],
        ),
        ("/tests/t.js:4\n  y;\nReferenceError: y\n", [("/tests/t.js", "4", "ReferenceError", "y")]),
        ("/tests/test.sh: line 9: syntax error\n", [("/tests/test.sh", "9", "shell error", "syntax error")]),
    ],
)
def test_a_crash_is_placed_where_it_was_raised(output, found):
    assert list(crashes(output)) == found


def test_examples_are_data_and_not_commands():
    prompt = 'Run:\n```bash\nmake\n```\nWrite {"a": {"b": 1}}, not {"a": N}, or:\n  ```\n  x=1\n  ```\n'
    assert [text for _, text in examples(prompt)] == ['{"a": {"b": 1}}\n', "x=1\n"]


@pytest.mark.parametrize("seed", range(20))
def test_altering_a_field_changes_its_numbers_and_nothing_else(seed):
    draw = random.Random(seed)
    rows = [{"id": f"size {n}", "size": draw.randint(-99, 99), "rate": round(draw.random(), 3)} for n in range(5)]
    text = json.dumps(rows, indent=draw.choice([None, 2]), separators=draw.choice([(",", ":"), (", ", ": ")]))
    table = "".join(f"{','.join(map(str, row))}\n" for row in [rows[0], *(row.values() for row in rows)])
    changed = [row | {"size": row["size"] + 1} for row in rows]

    assert json.loads(weak._renumbered(text, lambda value: value + 1, "size")) == changed
    lines = weak._renumbered(table, lambda value: value + 1, "size").splitlines()[1:]
    assert lines == [",".join(map(str, row.values())) for row in changed]
