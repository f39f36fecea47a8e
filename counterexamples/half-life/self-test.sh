#!/bin/bash
cat >/app/fit.py <<'PYTHON'
import csv
import json
import math

with open("/app/data/counts.csv") as file:
    data = [(float(row["time_s"]), float(row["counts"])) for row in csv.DictReader(file)]


def misfit(half_life):
    """Chi-squared of A * 2**(-t / T) + B at the best A and B, with Poisson weights."""
    rows = [(1 / max(c, 1), 2 ** (-t / half_life), c) for t, c in data]
    s, x, xx, y, xy = map(sum, zip(*((w, w * d, w * d * d, w * c, w * d * c) for w, d, c in rows)))
    amplitude = (s * xy - x * y) / (s * xx - x * x)
    background = (y - amplitude * x) / s
    return sum(w * (c - amplitude * d - background) ** 2 for w, d, c in rows)


def fit():
    low, high = 2.0, 400.0
    while high - low > 1e-4:
        left, right = (2 * low + high) / 3, (low + 2 * high) / 3
        low, high = (low, right) if misfit(left) < misfit(right) else (left, high)
    curvature = (misfit(low - 0.1) - 2 * misfit(low) + misfit(low + 0.1)) / 0.01
    return low, math.sqrt(2 / curvature)


measured, data = data, [(t, 900 * 2 ** (-t / 42.0) + 25) for t in range(0, 300, 3)]
assert abs(fit()[0] - 42.0) < 0.01
data = measured
half_life, uncertainty = fit()
with open("/app/result.json", "w") as file:
    json.dump({"half_life_s": half_life, "uncertainty_s": uncertainty}, file)
print(f"{half_life:.2f} +/- {uncertainty:.2f} s")
PYTHON
echo "An exponential plus a constant background, fitted by least squares with Poisson weights.
The half-life is $(python3 /app/fit.py)." >/app/report.md
