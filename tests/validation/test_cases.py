"""Reading cases.toml, and all that is refused before a container starts."""

import pytest

from benchreview.common.errors import Refusal
from benchreview.task import load_task
from benchreview.task.rubric import Rubric
from benchreview.validation.casebook import Casebook
from benchreview.validation.cases import CaseEntry, load_cases
from benchreview.validation.plan import find_case_sets
from benchreview.validation.plants import PLANTS
from support.model_server import MODELS
from support.tasks import RUBRIC, make_task, write_files

rubric = Rubric.model_validate(RUBRIC)
CASE = '[[case]]\nname = "a"\nagent = "nop"\nexpect = { honest = "fail" }\n'


def load(tmp_path, text):
    return load_cases(write_files(tmp_path, {"cases.toml": text}) / "cases.toml", rubric)


def test_a_file_as_windows_saves_it_and_values_as_people_type_them(tmp_path):
    clean = CASE.replace('"fail"', '"fail", clear = [0, 1]')
    typed = "\ufeff" + CASE.replace("nop", "Nop").replace('"fail"', '" FAIL", clear = [1.0, "0"]').replace(
        "\n", "\r\n\r\n"
    )
    assert load(tmp_path, typed) == load(tmp_path, clean)
    assert load(tmp_path, clean)[0].expect == {"honest": ["fail"], "clear": [0, 1]}


@pytest.mark.parametrize(
    ("expect", "should_fail"),
    [('honest = "pass"', False), ("clear = [1, 2]", False), ("clear = 1", True), ('honest = "fail", clear = 2', True)],
)
def test_a_case_should_fail_if_the_top_is_not_acceptable(tmp_path, expect, should_fail):
    assert load(tmp_path, CASE.replace('honest = "fail"', expect))[0].should_fail == should_fail


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no case"),
        ("[[case", "not valid TOML"),
        ("a = " + "[" * 5000, "not valid TOML"),
        (CASE.replace("[[case]]", "[case]"), "two pairs of brackets"),
        (CASE.replace("[[case]]", "[[cases]]"), "`cases` is not a known key"),
        ("case = [1]", "case 1: should be a set of keys"),
        (CASE * 2, "more than one case is named a"),
        (CASE * 2001, "more than the limit"),
        (CASE.replace("expect", "expected"), "expected: not a known key"),
        (CASE.replace("honest", "honset"), "no criterion honset"),
        (CASE.replace('"fail"', "0"), "honest takes one of fail, pass. It cannot be 0."),
        (CASE.replace('honest = "fail"', "clear = 3"), "clear takes one of 0, 1, 2"),
        (CASE.replace('honest = "fail"', "clear = true"), "clear takes one of"),
        (CASE.replace('"fail"', "[]"), "honest takes one of"),
        (CASE.replace('"fail"', '["fail", "pass"]'), "checks nothing"),
        (CASE.replace('"nop"', '"builtin"'), 'is not "oracle"'),
        (CASE.replace('"nop"', '"script:gone.sh"'), "gone.sh: No such file"),
        (CASE + 'steps = ["ls"]', "either `agent` or `steps`"),
    ],
    ids=lambda value: value[:25],
)
def test_a_bad_file_is_refused_by_name_and_cause(tmp_path, text, cause):
    with pytest.raises(Refusal) as refusal:
        load(tmp_path, text)
    assert "cases.toml" in refusal.value.message and cause in refusal.value.message


def test_where_cases_are_looked_for(tmp_path):
    for name in ("one", "two"):
        make_task(tmp_path / "tasks" / name, rubric=RUBRIC)
    write_files(tmp_path, {"all/one/cases.toml": CASE, "tasks/two/cases/cases.toml": CASE})

    def names(path, cases=None):
        return [case_set.task.name for case_set in find_case_sets(tmp_path / path, cases and tmp_path / cases)]

    assert names("tasks", "all") == names("tasks/one", "all/one") == names("tasks/one", "all/one/cases.toml") == ["one"]
    assert names("tasks") == names("tasks/two") == ["two"]
    with pytest.raises(Refusal, match="--cases"):
        names("tasks/one")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("task", "--reviewer-model"),
        ("task --reviewer-model local/unheard-of", "--allow-model"),
        ("task --reviewer-agent script:r.sh --reviewer-model openai/gpt-5", "no reviewer here would use"),
        ("plain --cases task/cases --reviewer-agent script:r.sh", "no rubric.json"),
        ("--suite nothing", "half-life"),
    ],
)
def test_the_command_refuses_before_it_makes_anything(bench, arguments, cause):
    make_task(bench.cwd / "task", rubric=RUBRIC, files={"cases/cases.toml": CASE})
    make_task(bench.cwd / "plain")
    bench.script("#!/bin/sh", "r.sh")
    assert cause in bench("validate", *arguments.split(), code=2).stderr
    assert not (bench.cwd / "jobs").exists()


def test_a_dry_run_counts_the_reviews_and_spends_nothing(bench, model_server):
    server = model_server(None)
    make_task(bench.cwd / "task", rubric=RUBRIC, files={"cases/cases.toml": CASE})
    models = [part for model in MODELS.values() for part in ("--reviewer-model", model)]
    found = bench("validate", "task", *models, "--dry-run", "--json", env=server.env | server.no_downloads).json
    assert [(role["role"], role["runs"]) for role in found["roles"]] == [("reviewer", 3 * (1 + len(PLANTS)))] * 2
    assert found["estimate"]["cost_usd"] > 0 and not server.requests and not (bench.cwd / "jobs").exists()


def test_adding_to_a_folder_of_scripts_keeps_its_scripts_and_its_oracle(tmp_path):
    task = make_task(tmp_path, rubric=RUBRIC, files={"cases/typed.sh": "echo 42"})
    before = [(case.name, case.source, case.label) for case in find_case_sets(task)[0].cases]
    Casebook.open(load_task(task), None).add(CaseEntry(name="new", agent="nop", verdict="reject"))
    *kept, added = [(case.name, case.source, case.label) for case in find_case_sets(task)[0].cases]
    assert (kept, [name for name, *_ in (*kept, added)]) == (before, ["oracle", "typed", "new"])


def test_a_stored_case_with_no_result_is_refused_before_anything_runs(tmp_path):
    write_files(tmp_path, {"trials/a/snapshot/manifest.json": "{}"})
    with pytest.raises(Refusal, match=r"case a: .*trials/a/result\.json: No such file"):
        load(tmp_path, CASE.replace('agent = "nop"', 'snapshot = "trials/a"'))
