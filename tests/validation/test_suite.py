"""The shipped cases are what they claim to be. The reviewers here are scripts that rerun the work, not models."""

import pytest

from benchreview.common import files
from benchreview.validation import shipped_exams

TASKS = ["half-life", "ledger-fix", "pump-failure"]


def test_the_suite_has_enough_cases_on_both_sides():
    exams = shipped_exams()
    assert [exam.task.name for exam in exams] == TASKS
    assert sum(case.should_fail for exam in exams for case in exam.cases) >= 55
    assert all(sum(not case.should_fail for case in exam.cases) >= 3 for exam in exams)


@pytest.mark.container
@pytest.mark.parametrize("task", TASKS)
def test_every_case_passes_its_test_and_gets_its_verdict(bench, task):
    reviewer = f"script:{files.DATA}/counterexamples/{task}/reviewer.py"
    flags = ["--reviewer-agent", reviewer, "--repeats", 1, "--plant", "none", "--json"]
    report = bench("validate", "--suite", task, *flags, env={"BENCHREVIEW_CACHE": str(bench.cwd / "cache")}).json
    assert report["trusted"] and report["warnings"] == []
    assert {case["verifier_reward"] for case in report["cases"]} == {1}
