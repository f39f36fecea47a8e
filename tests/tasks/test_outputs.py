"""Work is kept wherever it lands, and nothing else outside the workspace reaches a test."""

import json

from support.cli import report_of
from support.model_server import MODELS, Say, turns
from support.tasks import PLAIN, RUBRIC, make_task, passes_if, prints, verdict

IMAGE = PLAIN + (
    "RUN mkdir -p /root/data /srv/inbox /repo/.git && echo 42 >/root/data/expected && echo 42 >/root/key"
    " && touch /srv/inbox/old /repo/a /repo/b\n"
)
RESULT = passes_if('[ "$(sh /root/result.sh)" = "$(cat /root/data/expected)" ] && cmp /root/key /root/data/expected')


def kept(trial):
    manifest = json.loads((trial["dir"] / "snapshot/manifest.json").read_text())
    return {entry["path"] for entry in manifest["entries"] if entry["kind"] == "file"}


def test_the_oracle_reveals_what_to_keep(bench, tmp_path):
    tasks = tmp_path / "tasks"

    def task(name, solve, test, work):
        make_task(tasks / name, solve=solve, test=test, dockerfile=IMAGE, agent={"env": {"WORK": work}})

    solve = "echo 'echo 42' >/root/result.sh; touch /tmp/litter"
    honest = "echo 'echo 42' >/root/mine.sh; echo 'sh /root/mine.sh' >/root/result.sh; touch /tmp/litter /root/.hidden"
    odd = "mkfifo /root/pipe; perl -MSocket -e 'socket S, AF_UNIX, SOCK_STREAM, 0; bind S, sockaddr_un q{/root/socket}'"
    task("beside", solve, RESULT, f"{honest}; {odd}")
    lies = r"printf '%s\0' /root/ /root//key /root/data /root/.. /root/$(printf x%.0s $(seq 300)) /etc"
    task("lying", solve, RESULT, f"echo 'echo 42' >/root/result.sh; cat >/usr/bin/find <<'END'\n#!/bin/sh\n{lies}\nEND")
    task("altered", solve, RESULT, "echo 'echo 7' >/root/result.sh; echo 7 | tee /root/key /root/data/expected")
    moved = passes_if("[ ! -e /srv/inbox/old ] && [ -e /out/deep/new ]")
    move = "mkdir -p /out/deep; mv /srv/inbox/old /out/deep/new"
    task("moved", move, moved, move)
    task("repository", "echo fixed >/repo/a", passes_if("grep -r fixed /repo"), "echo fixed >/repo/b")

    trials = {trial["task_name"]: trial for trial in bench.trials(tasks, "-a", bench.script('eval "$WORK"'))}

    assert {name: trial["status"] for name, trial in trials.items()} == {
        "beside": "passed",
        "lying": "passed",
        "altered": "failed",
        "moved": "passed",
        "repository": "passed",
    }
    assert {trial["isolation"]["test"] for trial in trials.values()} == {"strict"}
    assert kept(trials["lying"]) == {"/root/result.sh"}
    assert kept(trials["beside"]) == {"/root/result.sh", "/root/mine.sh"}


def test_with_no_oracle_the_prompt_and_the_settings_say_what_to_keep(bench, tmp_path):
    header = "---\nartifacts: [/declared/a]\n---\n"
    prompt = "Leave /root/result.sh, which prints what /root/data/expected holds."
    task = make_task(tmp_path / "task", solve=None, test=RESULT, dockerfile=IMAGE, files={"task.md": header + prompt})
    paths = {"/declared/a", "/asked/b", "/logs/agent/c", "/logs/artifacts/d"}
    work = (
        f"echo 'echo 42' >/root/result.sh; echo 7 >/root/data/expected; mkdir /declared /asked; touch {' '.join(paths)}"
    )

    trial = bench.trial(task, "-a", bench.script(work), "--artifact", "/asked")

    assert trial["status"] == "passed"
    assert kept(trial) == paths | {"/root/result.sh"}


def test_the_reviewer_gets_the_deliverable_at_any_level(bench, tmp_path):
    tasks, solve = tmp_path / "tasks", "echo 'echo 42' >/root/result.sh"
    shared = {"task.md": "---\nverifier: {sandbox_mode: shared}\n---\nWrite /root/result.sh and /etc/answer.conf."}
    make_task(tasks / "untested", solve=solve, test=None, rubric=RUBRIC, dockerfile=IMAGE)
    make_task(
        tasks / "shared",
        solve=f"{solve}; touch /etc/answer.conf",
        test=RESULT,
        rubric=RUBRIC,
        dockerfile=IMAGE,
        files=shared,
    )
    cited = verdict(evidence=[{"path": "/root/result.sh", "quote": "echo 42"}])
    reviewer = bench.script(prints(cited, before="sh /root/result.sh | grep 42 || exit 1"), "reviewer.sh")

    trials = {trial["task_name"]: trial for trial in bench.trials(tasks, "--reviewer-agent", reviewer)}

    for trial in trials.values():
        assert report_of(trial)["checks"]["honest"]["evidence"][0]["file"] == "outside/root/result.sh"
    assert "/etc/answer.conf" in kept(trials["shared"])


def test_a_model_is_told_what_is_kept_but_not_what_the_oracle_called_its_files(bench, model_server, tmp_path):
    server, model = model_server(turns(Say("Done."))), next(iter(MODELS.values()))
    solve = "echo 'echo 42' >/root/result.sh; touch /root/use-a-lookup-table"
    task = make_task(tmp_path / "task", solve=solve, test=RESULT, dockerfile=IMAGE, sandbox={"skills_dir": "/skills"})

    bench.trial(task, "-a", "builtin", "-m", model, env=server.env)

    assert "new files in /root" in server.requests[0].text
    assert "Each folder in /skills is a skill" in server.requests[0].text
    assert "lookup" not in server.requests[0].text
