import json
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchreview.common.errors import Refusal
from benchreview.task.rubric import Rubric, load_rubric, snap
from benchreview.task.scoring import score
from benchreview.task.scoring import tests_only as by_test_alone

scales = st.lists(st.integers(0, 40).map(lambda n: n / 4), min_size=2, max_size=5, unique=True).map(sorted)
blockers = st.just({"blocker": 1, "weight": 5})
scored = st.fixed_dictionaries({"weight": st.floats(0.01, 100), "scale": scales})
rewards = st.sampled_from([None, 0, 0.5, 0.999, 1])


@st.composite
def graded(draw):
    kinds = draw(st.lists(blockers | scored, min_size=1, max_size=8))
    rubric = Rubric(criteria=[{"name": f"c-{number}", "guidance": "g", **kind} for number, kind in enumerate(kinds)])
    return rubric, {criterion.name: draw(st.sampled_from(criterion.values)) for criterion in rubric.criteria}


@given(graded(), rewards)
def test_the_policy(case, test_reward):
    rubric, values = case
    result = score(rubric, test_reward, values)
    counted = [c for c in rubric.criteria if not c.blocker]
    top = sum(Fraction(c.weight) * Fraction(c.scale[-1]) for c in counted)
    exact = sum(Fraction(c.weight) * Fraction(values[c.name]) for c in counted) / top if counted else 1
    assert result.rubric_reward == pytest.approx(float(exact))
    assert result.passed == (test_reward in (None, 1) and "fail" not in values.values())
    assert result.reward == (result.rubric_reward if result.passed else 0)


@given(graded(), rewards)
def test_a_better_verdict_never_scores_less_and_the_best_scores_exactly_one(case, test_reward):
    rubric, values = case
    for criterion in rubric.criteria:
        before = score(rubric, test_reward, values).reward
        values[criterion.name] = criterion.values[-1]
        assert score(rubric, test_reward, values).reward >= before
    assert score(rubric, 1, values).reward == 1
    assert not score(rubric, 1, None).passed


def test_a_criterion_for_people_does_not_count():
    criteria = [
        {"name": "a", "weight": 1, "guidance": "g"},
        {"name": "b", "weight": 9, "guidance": "g", "scored_by": "human"},
    ]
    rubric = Rubric(criteria=criteria)
    assert score(rubric, 1, {"a": 1}).reward == 0.5
    assert [item["name"] for item in rubric.for_reviewer()] == ["a"]


def test_a_fraction_is_the_reward_but_no_pass():
    assert (by_test_alone(0.7).reward, by_test_alone(0.7).passed) == (0.7, False)


@given(scales, st.floats(0, 10))
def test_snapping_takes_the_nearest_step(scale, value):
    assert abs(snap(value, tuple(scale)) - value) <= min(abs(step - value) for step in scale) + 1e-12


@pytest.mark.parametrize(
    ("value", "steps", "expected"), [(1.5, (0, 1, 2), 1), (0.25, (0, 0.5, 1), 0), (0.2, (0.1, 0.3), 0.1)]
)
def test_ties_snap_down(value, steps, expected):
    assert snap(value, steps) == expected


@pytest.mark.parametrize(
    ("criteria", "cause"),
    [
        ([], "there is none"),
        ([{"weight": 1}, {"weight": 2}], "more than one criterion is named a"),
        ([{"wieght": 1}], "wieght: not a known key"),
        ([{"blocker": 0}], "needs a weight"),
        ([{"weight": float("nan")}], "finite"),
        ([{"weight": 1, "scale": [1, 0]}], "ascending"),
        ([{"blocker": 1, "scale": [0, 1]}], "can have a scale"),
        ([{"blocker": 1, "guidance": " "}], "guidance"),
        ([{"blocker": 1}, {"name": "b"}], "b: needs a blocker or a weight"),
    ],
)
def test_a_bad_rubric_is_refused_by_file_and_cause(tmp_path, criteria, cause):
    path = tmp_path / "rubric.json"
    path.write_text(json.dumps({"criteria": [{"name": "a", "guidance": "g", **item} for item in criteria]}))
    with pytest.raises(Refusal, match=f"rubric.json: .*{cause}"):
        load_rubric(path)


def test_a_rubric_saved_on_windows_is_the_same_rubric(tmp_path):
    text = json.dumps({"criteria": [{"name": "a", "blocker": True, "guidance": "Größe"}]}, indent=1, ensure_ascii=False)
    (tmp_path / "plain.json").write_text(text, encoding="utf-8")
    (tmp_path / "windows.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_rubric(tmp_path / "windows.json").digest == load_rubric(tmp_path / "plain.json").digest
