"""BenchFlow's llm-judge verifier."""

import json

import pytest

from benchreview.common.errors import Refusal
from benchreview.task import load_task
from benchreview.task.scoring import score
from support.tasks import make_task, prints

MIXED = """
criterion = [
  { name = "right answer", description = "It is 42.", weight = 2 },
  { name = "clear", description = "It is clear.", type = "likert" },
  { name = "full", description = "It is full.", type = "numeric", min = 10, max = 20 },
]
"""
STRATEGY = "---\nverifier: {strategies: {j: {type: llm-judge, rubric: rubric.json, context: For a court.}}}\n---\n"


def by_strategy(folder, aggregation):
    criteria = [{"id": "c-1", "title": "T", "match_criteria": "It is 42."}, {"id": "c-1", "title": "It is short."}]
    rubric = json.dumps({"criteria": criteria, "scoring": {"aggregation": aggregation}})
    return load_task(make_task(folder, files={"verifier/verifier.md": STRATEGY, "verifier/rubric.json": rubric}))


@pytest.mark.container
def test_the_reviewer_gives_the_weighted_mean_of_normalised_scores(bench, tmp_path):
    task = make_task(tmp_path / "task", test=None, verifier={"type": "llm-judge"}, files={"tests/rubric.toml": MIXED})
    why = {"explanation": "As cited.", "evidence": [{"path": "workspace/answer.txt", "quote": "42"}]}
    checks = {name: {"score": value, **why} for name, value in {"right-answer": 1, "clear": 3, "full": 25}.items()}

    (trial,) = bench.trials(
        task, "--reviewer-agent", bench.script(prints({"summary": "Fair.", "checks": checks}), "judge.sh")
    )

    assert trial["rewards"]["reward"] == pytest.approx((2 + 3 / 4 + 1 / 4) / 4)


def test_a_strategy_replaces_the_test_and_all_pass_needs_every_criterion(tmp_path):
    task = by_strategy(tmp_path, "all_pass")

    assert task.test_dir is None
    assert all(text in task.rubric.criteria[0].guidance for text in ("It is 42.", "For a court."))
    assert [score(task.rubric, None, {"c-1": "pass", "c-1-2": last}).reward for last in ("pass", "fail")] == [1, 0]


def test_another_aggregation_is_refused_by_name(tmp_path):
    with pytest.raises(Refusal, match="aggregation: threshold"):
        by_strategy(tmp_path, "threshold")


def test_a_rubric_outside_the_tests_folder_is_refused(tmp_path):
    verifier = {"type": "llm-judge", "judge": {"rubric_path": "tests/../environment/rubric.toml"}}

    with pytest.raises(Refusal, match="must be in verifier/"):
        load_task(make_task(tmp_path, verifier=verifier, files={"environment/rubric.toml": MIXED}))
