"""Small differences that must not pass in silence."""

import json

import pytest

from benchreview.analysis.summary import summarize
from benchreview.cli.report import print_outcome
from benchreview.common.errors import Refusal
from benchreview.grade.review import prompt_digest, reviewer_info
from benchreview.grade.review.seat import Seat
from benchreview.jobs.score_table import read_scores
from benchreview.store.records import NOT_REVIEWED, ReviewReport, TrialResult
from benchreview.task.options import AgentSpec
from benchreview.task.rubric import INTEGRITY, load_rubric


def test_a_null_blocker_with_a_weight_is_refused(tmp_path):
    path = tmp_path / "rubric.json"
    path.write_text(json.dumps({"criteria": [{"name": "a", "blocker": None, "weight": 1, "guidance": "g"}]}))
    with pytest.raises(Refusal, match=r"rubric\.json: a: blocker is null"):
        load_rubric(path)


def test_criteria_that_differ_only_in_punctuation_are_refused(tmp_path):
    path = tmp_path / "scores.csv"
    path.write_text(
        "trial,task,model,criterion,rater,value,max,weight\nt,s,m,look,human,1,2,1\nt,s,m,look.,judge,1,2,1\n"
    )
    with pytest.raises(Refusal, match="differ only in punctuation"):
        read_scores(path)


@pytest.mark.parametrize(
    ("prompt", "is_reused"), [(prompt_digest(), True), ("an earlier one", False)], ids=["same", "other"]
)
def test_a_models_verdict_is_reused_only_under_the_same_prompt(prompt, is_reused):
    spec = AgentSpec(name="builtin", model="a/b")
    digests = {"reviewer": spec.digest, "rubric": INTEGRITY.digest, "prompt": prompt}
    report = ReviewReport(
        id="r", trial_name="t", task_name="t", role="reviewer", reviewer=reviewer_info(spec, "none"), digests=digests
    )
    assert Seat("reviewer", spec, INTEGRITY).filled_by(report, {}) == is_reused


def test_judged_pages_are_not_called_unscored(capsys):
    trial = TrialResult(task_name="t", trial_name="t__1", agent="import", unscored=NOT_REVIEWED)
    print_outcome(summarize("j", [trial]), judged={"t__1"})
    assert "1 judged, 0 unscored" in capsys.readouterr().out
