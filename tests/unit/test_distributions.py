import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import betaincinv, stdtrit

from benchreview.analysis.distributions import beta_quantile, t_quantile

counts = st.integers(1, 50) | st.integers(1, 100_000)


@given(counts, counts, st.sampled_from([0.025, 0.5, 0.95, 0.975]))
def test_the_beta_quantile_is_scipys(a, b, probability):
    assert beta_quantile(a, b, probability) == pytest.approx(betaincinv(a, b, probability), rel=1e-7)


@given(counts | st.floats(1, 30), st.sampled_from([0.9, 0.975]))
def test_the_t_quantile_is_scipys(degrees, probability):
    assert t_quantile(degrees, probability) == pytest.approx(stdtrit(degrees, probability), rel=1e-7)
