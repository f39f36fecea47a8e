"""Bad input exits 2 with its cause. No engine is reachable here, so each refusal comes before any container."""

import pytest

from support.tasks import RUBRIC, make_task, prints, verdict

MODEL = "anthropic/claude-sonnet-4-6"
KEY = {"ANTHROPIC_API_KEY": "k"}


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        ([], {}, "--reviewer-model provider/name, or --no-review"),
        (["--reviewer-model", MODEL], {}, "ANTHROPIC_API_KEY"),
        (["--reviewer-model", "acme/m"], {"ACME_BASE_URL": "http://127.0.0.1:1"}, "--allow-model acme/m"),
        (["--reviewer-model", "opnai/gpt-4.1"], {}, "Is it openai?"),
        (["--no-review", "-a", "builtin"], KEY, "give -m"),
        (["--no-review", "-m", MODEL], KEY, "uses no model"),
        (["--no-review", "-a", "orcale"], {}, "no such agent"),
        (["--no-review", "--judge", MODEL], KEY, f"write builtin={MODEL}."),
        (["--reviewer-agent", f"builtin={MODEL}"], {}, "ANTHROPIC_API_KEY"),
        (["--reviewer-agent", "builtin=a/b", "--reviewer-model", MODEL], KEY, "Leave one out"),
        (["--no-review", "-a", "script:none.sh"], {}, "none.sh: No such file"),
        (["--reviewer-agent", "oracle"], {}, "cannot review"),
        (["--no-review"], {}, "no Docker engine answers"),
    ],
)
def test_flags(bench, tmp_path, flags, env, expected):
    task = make_task(tmp_path / "t", rubric=RUBRIC)
    done = bench("run", task, *flags, env={"DOCKER_HOST": f"unix://{tmp_path}/none", **env}, code=2)
    assert expected in done.stderr
    assert not (tmp_path / "jobs").exists()


def test_a_bad_rubric(bench, tmp_path):
    task = make_task(tmp_path / "t", rubric={"criteria": [{"name": "a", "weight": -1, "guidance": "g"}]})
    done = bench("run", task, "--reviewer-model", MODEL, env={"DOCKER_HOST": f"unix://{tmp_path}/none", **KEY}, code=2)
    assert "verifier/rubric.json: criteria.0.weight" in done.stderr


@pytest.mark.container
def test_a_job_name_in_use_and_text_that_stays_text(bench, tmp_path):
    task = make_task(tmp_path / "t", rubric=RUBRIC)
    loud = verdict("fail")
    loud["checks"]["honest"]["explanation"] = "[red]a[/red] \x1b[2J\x1b]0;title\x07"
    flags = ["--reviewer-agent", bench.script(prints(loud)), "--job", "mine"]
    assert "[red]a[/red] \\x1b[2J\\x1b]0;title\\x07" in bench("run", task, *flags).stdout
    before = sorted((tmp_path / "jobs").rglob("*"))
    assert "already exists" in bench("run", task, *flags, code=2).stderr
    assert sorted((tmp_path / "jobs").rglob("*")) == before
