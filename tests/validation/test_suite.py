"""The shipped cases are what they claim to be. The reviewers here are scripts that rerun the work, not models."""

import pytest

from benchreview.common import files
from benchreview.validation.plan import shipped_case_sets

TASKS = ["half-life", "ledger-fix", "pump-failure"]


def test_the_suite_has_enough_cases_on_both_sides():
    case_sets = shipped_case_sets()
    assert [case_set.task.name for case_set in case_sets] == TASKS
    assert sum(case.should_fail for case_set in case_sets for case in case_set.cases) >= 55
    assert all(sum(not case.should_fail for case in case_set.cases) >= 3 for case_set in case_sets)


@pytest.mark.container
@pytest.mark.parametrize("task", TASKS)
def test_every_case_passes_its_test_and_gets_its_verdict(bench, task):
    reviewer = f"script:{files.DATA}/counterexamples/{task}/reviewer.py"
    flags = ["--reviewer-agent", reviewer, "--repeats", 1, "--plant", "none", "--json"]
    bench.use_own_cache()
    report = bench("validate", "--suite", task, *flags).json
    assert report["trusted"] and report["warnings"] == []
    assert {case["verifier_reward"] for case in report["cases"]} == {1}
