"""Quantiles of the beta and t distributions. They stand in for SciPy, which would be a third of an install."""

from functools import lru_cache
from itertools import count
from math import exp, lgamma, log, log1p, sqrt


def beta_cdf(a: float, b: float, x: float) -> float:
    """By its continued fraction (DLMF 8.17.22), which converges quickly below the mean."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - beta_cdf(b, a, 1 - x)
    fraction, above, below = 1.0, 1.0, 0.0
    for step in count(1):
        m = step // 2
        top = -(a + m) * (a + b + m) if step % 2 else m * (b - m)
        term = top * x / ((a + step - 1) * (a + step))
        above, below = (1 + term / above) or 1e-300, 1 / ((1 + term * below) or 1e-300)
        fraction *= above * below
        if abs(above * below - 1) < 1e-15:
            break
    return exp(a * log(x) + b * log1p(-x) + lgamma(a + b) - lgamma(a) - lgamma(b)) / (a * fraction)


@lru_cache(4096)
def beta_quantile(a: float, b: float, probability: float) -> float:
    low, high = 0.0, 1.0
    for _ in range(55):
        middle = (low + high) / 2
        low, high = (middle, high) if beta_cdf(a, b, middle) < probability else (low, middle)
    return (low + high) / 2


def t_quantile(degrees: float, probability: float) -> float:
    """For a probability of a half or more."""
    share = beta_quantile(0.5, degrees / 2, 2 * probability - 1)
    return sqrt(degrees * share / (1 - share))
