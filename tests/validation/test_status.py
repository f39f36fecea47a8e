"""The record that `bench run` finds, and what makes it stale."""

import json

import pytest

from benchreview.agents import Agent
from benchreview.common.errors import Refusal
from benchreview.jobs import Plan
from benchreview.store.records import TaskRecord
from benchreview.task import load_task
from benchreview.task.options import AgentSpec, Options
from benchreview.validation import apply_status, status
from support.tasks import RUBRIC, make_task

MODEL = AgentSpec(name="builtin", model="openai/gpt-5", effort="low")
SCRIPT = AgentSpec(name="script:a.sh", script="one")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHREVIEW_CACHE", str(tmp_path / "cache"))
    return make_task(tmp_path / "task", rubric=RUBRIC)


def record(folder, spec=MODEL, passed=True, **more):
    fields = {"cases": "these", "repeats": 3, "plant": "sample", "report": "validation.json"} | more
    status.store(
        status.Record(
            key=status.key_of(load_task(folder), spec),
            task_name="task",
            reviewer_name=spec.name,
            standing="validated" if passed else "failed",
            misjudged=not passed,
            reasons=[] if passed else ["always passes"],
            **fields,
        )
    )


def look_up(folder, spec=MODEL, require=False):
    plan = Plan(Options(reviewer=spec), [TaskRecord(name="task", source=".")], {"task": load_task(folder)})
    apply_status(plan, require=require)
    return plan.records[0].validation


def why_not(folder, spec=MODEL):
    with pytest.raises(Refusal) as refusal:
        look_up(folder, spec, require=True)
    return refusal.value.message


def test_the_three_standings(folder):
    assert look_up(folder) == "unchecked" and "never been validated" in why_not(folder)
    record(folder, passed=False)
    assert look_up(folder) == "failed" and "always passes" in why_not(folder)
    record(folder)
    assert look_up(folder, require=True) == "validated"


@pytest.mark.parametrize(
    ("validated", "change", "part"),
    [
        (MODEL, {"model": "openai/gpt-4.1"}, "the model"),
        (MODEL, {"effort": None}, "the reasoning effort"),
        (MODEL, {"name": "codex"}, "the reviewer"),
        (SCRIPT, {"script": "two"}, "the reviewer"),
    ],
)
def test_another_reviewer_makes_it_stale(folder, validated, change, part):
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
    monkeypatch.setattr(status, "prompt_digest", lambda: "reworded")
    assert "prompt changed" in why_not(folder)


def test_another_release_of_the_reviewer_makes_it_stale(folder, monkeypatch):
    record(folder)
    monkeypatch.setattr(Agent, "version", "99")
    assert "version changed" in why_not(folder)


def test_moving_the_task_or_the_script_does_not(folder):
    record(folder, SCRIPT)
    moved = folder.rename(folder.with_name("elsewhere"))
    assert look_up(moved, SCRIPT.model_copy(update={"name": "script:b.sh"})) == "validated"


@pytest.mark.parametrize(
    ("later", "expected"),
    [({"plant": "none"}, "failed"), ({"repeats": 1}, "failed"), ({"plant": "none", "cases": "mended"}, "validated")],
)
def test_a_lighter_run_on_the_same_cases_does_not_undo_a_miss(folder, later, expected):
    record(folder, passed=False)
    record(folder, **later)
    assert look_up(folder) == expected


def test_a_damaged_record_vouches_for_nothing(folder):
    record(folder)
    (path,) = folder.parent.glob("cache/validations/*.json")
    path.write_text(path.read_text()[:40])
    assert look_up(folder) == "unchecked"
