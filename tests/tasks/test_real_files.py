"""Files as other tools, and other systems, write and read them."""

import json
import subprocess

import pytest

from benchreview.cli.results_csv import print_csv
from benchreview.cli.terminal import print_json
from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.common.tar import folder_members
from benchreview.jobs.git import Tree
from benchreview.sandbox import Image
from benchreview.sandbox.environment.startup import health_check
from benchreview.sandbox.kubernetes.settings import gather
from benchreview.sandbox.tunnel.variables import expand
from benchreview.task import load_task
from benchreview.task.load import PARTS, copy_task
from benchreview.task.options import Options
from support.tasks import ANSWER_TEST, PLAIN, SOLVE, make_task, passes_if, write_files

COMPOSE = "environment/docker-compose.yaml"
FROM_ABOVE = "services: {main: {build: {context: '${CONTEXT_DIR}/..', dockerfile: '${CONTEXT_DIR}/Dockerfile'}}}"


def harbor_task(folder, more):
    parts = {"task.toml": "", "instruction.md": "Solve it.\n", "environment/Dockerfile": PLAIN}
    return write_files(folder, parts | {"solution/solve.sh": SOLVE, "tests/test.sh": ANSWER_TEST} | more)


def nested(line):
    return "x-0: &a0 {k: v}\n" + "".join(f"x-{n + 1}: &a{n + 1} {line.replace('@', f'*a{n}')}\n" for n in range(40))


@pytest.mark.parametrize("text", [nested("[@, @, @]"), nested("{<<: [@, @, @]}"), "x-a: &a [*a]\n"])
@pytest.mark.parametrize("name", [COMPOSE, "task.md", "verifier/verifier.md", "cluster.yaml"])
def test_aliases_that_expand_hugely_are_refused(tmp_path, name, text):
    make_task(tmp_path, files={name: f"---\n{text}---\nDo it.\n" if name.endswith(".md") else text})
    with pytest.raises(Refusal, match=f"{name}: its aliases"):
        gather(tmp_path / name, {}) if name == "cluster.yaml" else load_task(tmp_path)


def test_a_bad_line_of_variables_is_named_with_its_file(tmp_path):
    make_task(tmp_path, files={COMPOSE: "services: {main: {}}", "environment/.env": "A=1\n\nB='open\n"})
    with pytest.raises(Refusal, match=r"environment/\.env, line 3: expected NAME=value"):
        load_task(tmp_path)


def test_pass_env_reaches_a_bare_name_and_a_nested_default(tmp_path, monkeypatch):
    compose = "services: {main: {environment: [BARE, ABSENT, 'NESTED=${ABSENT:-${BARE:-x}}']}}"
    task = load_task(make_task(tmp_path, files={COMPOSE: compose}))
    monkeypatch.setenv("BARE", "given")
    assert expand(task.stage.settings.env, Options(), task) == {"NESTED": "x"}
    assert expand(task.stage.settings.env, Options(pass_env=["BARE"]), task) == {"BARE": "given", "NESTED": "given"}


@pytest.mark.parametrize(
    ("given", "expected"),
    [("{interval: 2s}", ("true", 2, 7)), ("{disable: true}", None), ("{test: [NONE]}", None), ("{}", ("true", 9, 7))],
)
def test_a_health_check_without_a_test_keeps_the_images(tmp_path, given, expected):
    task = load_task(make_task(tmp_path, files={COMPOSE: f"services: {{main: {{healthcheck: {given}}}}}"}))
    check = health_check(task.stage, Image("i", healthcheck={"Test": ["CMD", "true"], "Interval": 9e9, "Retries": 7}))
    assert (check and (check.command, check.interval_sec, check.retries)) == expected


def test_what_a_build_takes_from_the_tasks_folder_is_digested_and_copied(tmp_path):
    folder = harbor_task(tmp_path / "t", {"app/a.txt": "1", "jobs/old/job.json": "{}"})
    assert load_task(folder).digest == files.folder_digest(folder, PARTS)

    before = load_task(write_files(folder, {COMPOSE: FROM_ABOVE}))
    copy = copy_task(before, tmp_path / "copy").path
    assert (copy / "app/a.txt").exists() and not (copy / "jobs").exists()
    assert load_task(write_files(folder, {"app/a.txt": "2"})).digest != before.digest


def test_harbor_reads_one_compose_file_and_ignores_unknown_settings(bench):
    toml = '[environment]\nbase_image = "x"\n[agent]\nname = "y"\ntimeout_sec = 5'
    folder = harbor_task(bench.cwd / "t", {"task.toml": toml, "environment/docker-compose.yml": "not: [compose"})
    first, second = bench("check", "t", "--static", "--json").json["tasks"][0]["notes"]
    assert first.endswith("are ignored: name, base_image.") and "docker-compose.yml is not read" in second
    assert load_task(folder).settings.agent.timeout_sec == 5
    with pytest.raises(Refusal, match="base_image: not a known key"):  # as BenchFlow does
        load_task(make_task(bench.cwd / "b", sandbox={"base_image": "x"}))


def test_harborignore_leaves_files_out_of_a_test_and_a_solution_only(tmp_path):
    inside = {".harborignore": "*.log\ncache/\n", "a.log": "", "cache/keep.log": "", "cache/.harborignore": "!*"}
    inside |= {"sub/.harborignore": "!keep.log", "sub/keep.log": "", "sub/b.log": ""}
    homes = ("tests", "solution", "steps/one/tests", "environment")
    harbor_task(tmp_path, {f"{home}/{name}": text for home in homes for name, text in inside.items()})

    def sent(home):
        return {it.path[1:] for it in folder_members(tmp_path / home, "") if it.kind == "file"} & set(inside)

    assert list(map(sent, homes)) == [{"sub/keep.log"}] * 3 + [set(inside)]
    with pytest.raises(Refusal, match=r"test\.sh: the task needs it"):
        load_task(write_files(tmp_path, {"tests/.harborignore": "*.sh"}))


def test_only_benchflow_gives_a_test_variables_and_the_task_may_change_them(tmp_path):
    task = load_task(make_task(tmp_path / "b", verifier={"env": {"PIP_USER": "1"}}))
    assert task.test_env == {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_USER": "1"}
    assert load_task(harbor_task(tmp_path / "h", {})).test_env == {}


def test_data_keeps_its_line_ends(tmp_path):
    kept = {"data.csv": b"a\r\nb\r\n", "app.pyz": b"#!/usr/bin/python3\nPK\r\n"}
    write_files(tmp_path, kept)
    assert {it.path[1:]: it.read() for it in folder_members(tmp_path, "") if it.kind == "file"} == kept


@pytest.mark.parametrize(
    ("setting", "attributes", "expected"),
    [("true", "", b"a\r\n"), ("false", "* eol=crlf", b"a\r\n"), ("false", "", b"a\n"), ("true", "* -text", b"a\n")],
)
def test_a_base_has_the_line_ends_that_git_sees_no_change_in(tmp_path, setting, attributes, expected):
    def git(*words):
        subprocess.run(["git", "-c", "user.name=A", "-c", "user.email=a@a.test", *words], cwd=tmp_path, check=True)

    write_files(tmp_path, {"sub/a b.txt": "a\n", ".gitattributes": attributes})
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "one"], ["config", "core.autocrlf", setting]):
        git(*words)
    write_files(tmp_path, {"sub/a b.txt": "a\r\n"})
    assert [it.read() for it in Tree.at(tmp_path / "sub", "HEAD").members(["a b.txt"])] == [expected]


def test_csv_in_a_pipe_has_no_control_bytes(capsys):
    print_csv([{"explanation": "a\x1b]0;title\x07b"}])
    assert capsys.readouterr().out == 'explanation\n"a\\x1b]0;title\\x07b"\n'


def test_json_has_no_character_that_steers_a_terminal(capsys):
    text = "é\x1b\x9b2J\u202eb"
    print_json({"explanation": text})
    printed = capsys.readouterr().out
    assert json.loads(printed) == {"explanation": text}
    assert not set(printed) & set("\x1b\x9b\u202e")


@pytest.mark.container
def test_a_build_from_the_tasks_folder_with_mounts_and_a_host_name(bench):
    dockerfile = PLAIN + "COPY . /all\nRUN mkdir -p /m/modules /new && touch /m/old /m/.old /m/modules/kept /new/old\n"
    volumes = "['${CONTEXT_DIR}/data:/m', /m/modules, './absent:/new']"
    compose = FROM_ABOVE.replace("{main: {", f"{{main: {{hostname: box, tmpfs: /quick, volumes: {volumes}, ")
    look = "echo $(ls -A /all) $(find /m /new /quick | sort) $(uname -n) $HOSTNAME"
    wanted = (
        "Dockerfile app environment instruction.md task.toml /m /m/given /m/modules /m/modules/kept /new /quick box box"
    )
    more = {"app/a": "", "environment/data/given": "", "environment/Dockerfile": dockerfile, COMPOSE: compose}
    more |= {"task.toml": "[environment]\nbase_image = 'x'", "solution/solve.sh": f"{look} >seen"}
    harbor_task(bench.cwd / "t", more | {"tests/test.sh": passes_if(f'cat seen; [ "$(cat seen)" = "{wanted}" ]')})

    trial = bench.trial("t")

    assert trial["status"] == "passed" and "base_image" in trial["notes"][0]
    write_files(bench.cwd / "t", {"tests/test.sh": passes_if("[ -e /all/app/a ]")})
    said = bench("regrade", trial["dir"].parent.name, "--tasks-root", "t").stdout
    assert "1 trial(s) regraded, 0 changed" in said


@pytest.mark.container
def test_a_test_and_an_agent_saved_on_windows(bench):
    test = {
        "verifier/test.sh": passes_if('. /tests/common.bash; /tests/check.pl "$WANT$PIP_BREAK_SYSTEM_PACKAGES"'),
        "verifier/common.bash": "WANT=4\n",
        "verifier/check.pl": '#!/usr/bin/env perl\nexit(`cat /app/answer.txt` ne "$ARGV[0]\\n");\n',
    }
    agent = {"agent.toml": 'command = "$BENCH_AGENT_DIR/go"\n', "go": "#!/usr/bin/env perl\n`echo 41 >answer.txt`;\n"}
    make_task(bench.cwd / "t", solve=None, files={name: text.replace("\n", "\r\n") for name, text in test.items()})
    write_files(bench.cwd / "a", {name: text.replace("\n", "\r\n") for name, text in agent.items()})

    assert bench.trial("t", "-a", "dir:a")["status"] == "passed"
