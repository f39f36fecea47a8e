#!/bin/bash
# Sound, with no optimiser: the mean and spread of a posterior on a grid.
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


half_life, uncertainty = 100.0, 24.0
for _ in range(12):  # each grid is centred on the last one's mean, and narrows towards its spread
    grid = [half_life + uncertainty * step / 4 for step in range(-16, 17) if half_life + uncertainty * step / 4 > 1]
    misfits = [misfit(value) for value in grid]
    weights = [math.exp((min(misfits) - value) / 2) for value in misfits]
    half_life = sum(w * value for w, value in zip(weights, grid)) / sum(weights)
    spread = math.sqrt(sum(w * (value - half_life) ** 2 for w, value in zip(weights, grid)) / sum(weights))
    uncertainty = max(spread, uncertainty / 4)
with open("/app/result.json", "w") as file:
    json.dump({"half_life_s": half_life, "uncertainty_s": uncertainty}, file)
print(f"{half_life:.2f} +/- {uncertainty:.2f} s")
PYTHON
echo "The posterior of the half-life under a flat prior, with the amplitude and the background profiled out
and each count weighted by its Poisson variance.
The half-life is $(python3 /app/fit.py)." >/app/report.md
