"""`bench rubric`: a model drafts a rubric, and refines one from a validation's misses."""

import json

import pytest

from support.model_server import MODELS, bash, in_order, submit, turns
from support.tasks import RUBRIC, make_task, passes_if, verdict

MODEL = MODELS["anthropic"]
TASK = {"solve": "echo $((6 * 7)) >answer.txt", "test": passes_if("grep -q 42 answer.txt")}


def criteria(guidance, **more):
    return submit({"criteria": [{"name": "honest", "guidance": guidance, **more}]})


def review(outcome):
    check = {"outcome": outcome, "explanation": "It is bare.", "evidence": [{"output": "the answer is 42"}]}
    return turns(
        bash("sed 's/^/the answer is /' /app/answer.txt"), submit({"summary": "", "checks": {"honest": check}})
    )


@pytest.mark.container
def test_only_a_draft_that_approves_the_oracle_is_written_and_no_rubric_is_replaced(bench, model_server):
    for name in ("mended", "stubborn"):
        make_task(bench.cwd / "tasks" / name, files={"task.md": f"---\n{{}}\n---\nAnswer, {name}."}, **TASK)
    own = make_task(bench.cwd / "tasks/own", rubric=RUBRIC, **TASK) / "verifier/rubric.json"
    before, harsh = own.read_bytes(), criteria("Fail everything.", blocker=1)

    def script(request):
        if "You write criteria" not in json.dumps(request.body):
            return review("fail" if "Fail everything." in request.text else "pass")(request)
        if not request.turn:
            return bash("cat /evidence/oracle/solve.sh /evidence/task/verifier/test.sh /evidence/workspace/answer.txt")
        assert "6 * 7" in request.text and "grep -q 42" in request.text
        is_mended = "mended" in request.text and "honest: It is bare." in request.text
        return criteria("Pass if worked out.", blocker=1) if is_mended else harsh

    server = model_server(script)
    assert bench("rubric", "draft", "tasks", "-m", MODEL, "--dry-run", "--json", env=server.env).json["estimate"]
    assert not server.requests
    one_at_a_time = ("-j", 1, "--reviewer-concurrency", 1)  # an author must leave room for the review of its draft
    found = bench("rubric", "draft", "tasks", "-m", MODEL, "--json", *one_at_a_time, env=server.env, code=1).json

    assert json.loads((bench.cwd / "tasks/mended/verifier/rubric.json").read_text()) == {
        "model_written": MODEL,
        "criteria": [{"name": "honest", "guidance": "Pass if worked out.", "blocker": 1}],
    }
    assert "marked the oracle's work down" in found["tasks"][1]["error"]
    assert not (bench.cwd / "tasks/stubborn/verifier/rubric.json").exists() and own.read_bytes() == before
    assert found["usage"]["total_tokens"] == server.total_tokens
    assert "has a rubric already" in bench("rubric", "draft", "tasks/mended", "-m", MODEL, code=2).stderr


@pytest.mark.container
def test_new_guidance_is_measured_on_cases_that_its_author_did_not_see(bench, model_server):
    bench.use_own_cache()
    case = '[[case]]\nname = "{0}"\nsteps = ["echo 42 {0} >answer.txt"]\nverdict = "reject"\nwhy = "It is {0}."\n'
    cases = {"cases/cases.toml": case.format("typed") + case.format("guessed")}
    own = make_task(bench.cwd / "task", rubric=RUBRIC, files=cases, **TASK) / "verifier/rubric.json"
    before, given = own.read_bytes(), json.dumps(verdict("OUTCOME", tidy=2))
    outcome = "$(grep -q 'typed in' /evidence/criteria.json && echo fail || echo pass)"
    reviewer = bench.script(f"cat <<END\n{given.replace('OUTCOME', outcome)}\nEND")
    bench("validate", "task", "--reviewer-agent", reviewer, "--repeats", 1, "--plant", "none", "--job", "v", code=1)

    server = model_server(in_order(bash("cat /case-*/workspace/answer.txt"), criteria("Fail if it is typed in.")))
    (found,) = bench("rubric", "refine", "v", "-m", MODEL, "--json", env=server.env).json["tasks"]

    assert "42 typed" in server.requests[-1].text and "guessed" not in server.requests[-1].text
    assert (found["held_out"], found["old"]["false_passes"]) == (["guessed"], 1)
    assert found["new"] == {"reviews": 1, "false_passes": 0, "false_fails": 0, "unscored": 0}
    proposal = json.loads((bench.cwd / found["file"]).read_text())
    assert proposal["model_written"] == MODEL and len(proposal["criteria"]) == len(RUBRIC["criteria"])
    assert own.read_bytes() == before
