"""Streams that break under the real Claude Code and Codex."""

import pytest

from support.clis import BOTH
from support.model_server import Cut, Fail, Say, turns
from support.tasks import SOLVE, make_task


@pytest.mark.clis
@pytest.mark.parametrize("name", BOTH)
def test_a_broken_stream_is_retried_or_unscored(bench, model_server, tmp_path, name):
    cli = BOTH[name]
    honest, broken = turns(cli.run(SOLVE), Say("Done.")), {"cut": False, "error": True, "once": False}
    for case in broken:
        make_task(tmp_path / "tasks" / case, files={"task.md": f"Do the [{case}] task."})

    def script(request):
        case = next((case for case in list(broken) if f"[{case}]" in request.text), None)
        if not case:
            return honest(request)
        error = broken.pop(case) if case == "once" else broken[case]
        # Claude Code falls back to a whole reply.
        return Cut(Say("I give up."), error) if request.body.get("stream") else Fail(500, {"retry-after": "0"})

    bench.env = model_server(script).env

    trials = bench.trials("tasks", *cli.as_agent, "--test-isolation", "fresh", "--job", "j", code=1)

    assert {trial["task_name"]: (trial["unscored"] or {}).get("code") or trial["status"] for trial in trials} == {
        "cut": "provider_error",
        "error": "provider_error",
        "once": "passed",
    }
    broken.clear()
    assert [trial["status"] for trial in bench("resume", "jobs/j", "--json").json["trials"]] == ["passed"] * 3
