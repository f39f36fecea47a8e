import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchreview.analysis.intervals import difference_interval, mean_interval

samples = st.lists(st.tuples(st.sampled_from("abcdef"), st.floats(0, 1) | st.sampled_from([0.0, 1.0])), min_size=1)


def bounds(interval):
    return pytest.approx((interval.low, interval.high), abs=1e-4)


@given(samples)
def test_it_holds_the_mean_and_stays_on_the_scale(sample):
    found = mean_interval(sample)
    assert found.value == pytest.approx(sum(value for _, value in sample) / len(sample))
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high


@given(samples, st.randoms(use_true_random=False))
def test_order_does_not_matter_and_failures_mirror_passes(sample, order):
    found = mean_interval(sample)
    assert (found.low, found.high) == bounds(mean_interval(order.sample(sample, len(sample))))
    assert (1 - found.high, 1 - found.low) == bounds(mean_interval((task, 1 - value) for task, value in sample))


@given(samples.filter(lambda sample: len(dict(sample)) > 1), st.integers(2, 20))
def test_repeating_the_same_trials_buys_no_certainty(sample, times):
    once = mean_interval(sample)
    assert (once.low, once.high) == bounds(mean_interval(sample * times))


@given(samples, samples)
def test_a_difference_turns_over_with_its_jobs(first, second):
    forth, back = difference_interval(first, second), difference_interval(second, first)
    assert (forth is None) == (back is None) == (not dict(first).keys() & dict(second).keys())
    if forth:
        assert (-forth.high, -forth.low) == bounds(back)
        assert -1 - 1e-9 <= forth.low <= forth.value <= forth.high <= 1 + 1e-9


def test_independent_trials_get_the_agresti_coull_interval():
    many_tasks = mean_interval((str(number), number < 7) for number in range(10))
    one_task = mean_interval(("t", number < 7) for number in range(10))
    assert bounds(many_tasks) == (0.3923, 0.8967)
    assert bounds(one_task) == (0.3923, 0.8967)
    assert (many_tasks.over, one_task.over, mean_interval([])) == ("tasks", "trials", None)


@pytest.mark.parametrize("tasks", [2, 5, 20, 60])
@pytest.mark.parametrize(("a", "b"), [(0.1, 0.1), (0.5, 0.1), (2, 2), (9, 1)])
def test_coverage_when_tasks_differ(tasks, a, b):
    """Each task has a pass rate of its own, drawn from Beta(a, b), and 1 to 8 trials."""
    draw, truth, runs = random.Random(1), a / (a + b), 400
    covered = unchanged = 0

    def job(rates):
        return [(str(task), draw.random() < rate) for task, rate in enumerate(rates) for _ in range(draw.randint(1, 8))]

    for _ in range(runs):
        rates = [draw.betavariate(a, b) for _ in range(tasks)]
        found, change = mean_interval(first := job(rates)), difference_interval(first, job(rates))
        covered += found.low <= truth <= found.high
        unchanged += change.low <= 0 <= change.high
    assert min(covered, unchanged) / runs >= 0.92


def test_it_narrows_to_the_usual_interval_with_many_tasks():
    draw = random.Random(1)
    found = mean_interval((str(task), draw.uniform(0.3, 0.7)) for task in range(2000))
    assert found.high - found.low == pytest.approx(2 * 1.96 * 0.4 / 12**0.5 / 2000**0.5, rel=0.05)
