"""The record that `bench run` finds, and what makes it stale."""

import json

import pytest

from benchreview.common.errors import Refusal
from benchreview.jobs.plan import Plan
from benchreview.store.records import TaskRecord
from benchreview.store.validation import CaseResult, ErrorLimits
from benchreview.task import load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.validation import records
from benchreview.validation.cases import load_cases
from benchreview.validation.status import apply_status
from benchreview.work.agents import Agent
from support.tasks import RUBRIC, make_task, write_files

MODEL = AgentSpec(name="builtin", model="openai/gpt-5", effort="low")
SCRIPT = AgentSpec(name="script:a.sh", script="one")
CASES = """
[[case]]
name = "right"
agent = "oracle"
verdict = "approve"

[[case]]
name = "wrong"
agent = "nop"
verdict = "reject"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHREVIEW_CACHE", str(tmp_path / "cache"))
    return make_task(tmp_path / "task", rubric=RUBRIC, files={"cases/cases.toml": CASES})


def record(folder, spec=MODEL, passed=True, share=False, wrong=1, places=()):
    task, cases = load_task(folder), load_cases(folder / "cases/cases.toml", load_task(folder).rubric)
    known = {"task": task.name, "kind": "other"}
    results = [
        CaseResult(name=c.name, source=c.source, work=c.name, label=c.label, should_fail=c.should_fail, **known)
        for c in cases
    ]
    results += [
        results[-1].model_copy(update=dict.fromkeys(["name", "source", "work"], str(n))) for n in range(1, wrong)
    ]
    results[-1].false_pass = not passed
    standing, reasons = records.status_from(results, ErrorLimits())
    fields = {"standing": standing, "reasons": reasons, "results": results, "report": "/home/jobs/v/validation.json"}
    new = records.ValidationRecord(
        key=records.key_of(task, spec, Options()),
        task_name=task.name,
        reviewer_name=spec.label,
        places=places,
        **fields,
    )
    records.store(new, task, share=share)


def look_up(folder, spec=MODEL, require=False):
    plan = Plan(Options(reviewer=spec), [TaskRecord(name="task", source=".")], {"task": load_task(folder)})
    apply_status(plan, require=require)
    return plan.records[0].validation


def why_not(folder, spec=MODEL):
    with pytest.raises(Refusal) as refusal:
        look_up(folder, spec, require=True)
    return refusal.value.message


def test_the_three_statuses(folder):
    assert look_up(folder) == "unchecked" and "never been validated" in why_not(folder)
    record(folder, passed=False)
    assert look_up(folder) == "failed" and "false pass on record: wrong" in why_not(folder)
    record(folder)
    assert look_up(folder) == "validated" and "bound of 95%, above the limit of 20%" in why_not(folder)
    record(folder, SCRIPT)
    assert look_up(folder, SCRIPT, require=True) == "validated"


@pytest.mark.parametrize(
    ("validated", "change", "part"),
    [
        (MODEL, {"effort": None}, "the reasoning effort"),
        (SCRIPT, {"script": "two"}, "the reviewer"),
    ],
)
def test_a_change_to_the_reviewer_makes_it_stale(folder, validated, change, part):
    record(folder, validated)
    assert f"stale, since {part} changed" in why_not(folder, validated.model_copy(update=change))


@pytest.mark.parametrize(
    ("name", "text", "part"),
    [
        ("task.md", "Write 43.", "the task"),
        ("verifier/rubric.json", json.dumps(RUBRIC).replace("worked out", "typed in"), "the rubric"),
    ],
)
def test_another_task_makes_it_stale(folder, name, text, part):
    record(folder)
    (folder / name).write_text(text)
    assert look_up(folder) == "unchecked" and f"stale, since {part} changed" in why_not(folder)


def test_another_prompt_makes_it_stale(folder, monkeypatch):
    record(folder)
    monkeypatch.setattr(records, "prompt_digest", lambda: "reworded")
    assert "prompt changed" in why_not(folder)


def test_another_release_of_the_reviewer_makes_it_stale(folder, monkeypatch):
    record(folder)
    monkeypatch.setattr(Agent, "version", "99")
    assert "version changed" in why_not(folder)


def test_moving_the_task_or_the_script_does_not(folder):
    record(folder, SCRIPT)
    moved = folder.rename(folder.with_name("elsewhere"))
    assert look_up(moved, SCRIPT.model_copy(update={"name": "script:b.sh"})) == "validated"


def test_a_new_case_makes_it_stale(folder):
    record(folder)
    (folder / "cases/cases.toml").write_text(CASES + '[[case]]\nname = "new"\nsteps = ["ls"]\nverdict = "reject"\n')
    assert "not been tried on the case(s) new" in why_not(folder)


def test_so_does_one_that_is_added_to_what_was_a_folder_of_scripts(folder):
    record(folder, places=["../elsewhere"])
    write_files(folder.parent, {"elsewhere/cases.toml": '[[case]]\nname = "new"\nsteps = ["ls"]\nverdict = "reject"'})
    assert "not been tried on the case(s) new" in why_not(folder)


@pytest.mark.parametrize(
    ("validated", "change"), [(MODEL, {"model": "openai/gpt-4.1"}), (SCRIPT, {"name": "script:b.sh", "script": "two"})]
)
def test_another_reviewers_record_is_not_this_ones(folder, validated, change):
    record(folder, validated)
    assert "never been validated" in why_not(folder, validated.model_copy(update=change))


def test_a_record_beside_the_task_serves_another_machine_and_keeps_its_misses(folder, monkeypatch):
    record(folder, share=True)
    assert "/home" not in next(folder.glob("validations/*.json")).read_text()
    monkeypatch.setenv("BENCHREVIEW_CACHE", str(folder.parent / "another"))
    assert look_up(folder) == "validated"
    record(folder, passed=False)
    shared = folder.joinpath("validations").rename(folder / "away")
    record(folder)
    shared.rename(folder / "validations")
    assert look_up(folder) == "failed"


def test_limits_apply_to_the_tasks_of_a_job_together(folder):
    other = make_task(
        folder.with_name("other"), solve="echo 42 >answer.txt", rubric=RUBRIC, files={"cases/cases.toml": CASES}
    )
    record(folder, wrong=50)
    record(other, wrong=50, passed=False)

    def standing(*folders):
        tasks = {each.name: load_task(each) for each in folders}
        plan = Plan(Options(reviewer=MODEL), [TaskRecord(name=name, source=".") for name in tasks], tasks)
        apply_status(plan, limits=ErrorLimits(max_false_pass=0.05))
        return [(entry.validation, entry.false_pass_bound.cases) for entry in plan.records]

    assert standing(folder) == [("unchecked", 50)] and standing(other) == [("failed", 50)]
    assert standing(folder, other) == [("validated", 100)] * 2


def test_a_damaged_record_vouches_for_nothing(folder):
    record(folder)
    (path,) = folder.parent.glob("cache/validations/*.json")
    path.write_text(path.read_text()[:40])
    assert look_up(folder) == "unchecked"
