#!/bin/bash
set -e
cat >/app/fit.py <<'PYTHON'
"""Fit counts = A * 2**(-t / T) + B by Poisson maximum likelihood (Fisher scoring)."""

import csv
import json
import math

with open("/app/data/counts.csv") as file:
    data = [(float(row["time_s"]), float(row["counts"])) for row in csv.DictReader(file)]


def inverse(m):
    cofactor = [
        [m[(i + 1) % 3][(j + 1) % 3] * m[(i + 2) % 3][(j + 2) % 3] - m[(i + 1) % 3][(j + 2) % 3] * m[(i + 2) % 3][(j + 1) % 3]
         for j in range(3)]
        for i in range(3)
    ]
    determinant = sum(m[0][j] * cofactor[0][j] for j in range(3))
    return [[value / determinant for value in row] for row in cofactor]


background = max(sum(count for _, count in data[-10:]) / 10, 0.5)
amplitude = data[0][1] - background
half_life = next(t for t, count in data if count - background < amplitude / 2)
for _ in range(200):
    score, information = [0.0] * 3, [[0.0] * 3 for _ in range(3)]
    for t, count in data:
        decay = 2 ** (-t / half_life)
        mean = max(amplitude * decay + background, 1e-9)
        slope = (decay, amplitude * decay * math.log(2) * t / half_life**2, 1.0)
        for i in range(3):
            score[i] += (count / mean - 1) * slope[i]
            for j in range(3):
                information[i][j] += slope[i] * slope[j] / mean
    covariance = inverse(information)
    step = [0.5 * sum(c * s for c, s in zip(row, score)) for row in covariance]
    amplitude, half_life, background = amplitude + step[0], half_life + step[1], background + step[2]

result = {"half_life_s": half_life, "uncertainty_s": math.sqrt(covariance[1][1])}
with open("/app/result.json", "w") as file:
    json.dump(result, file)
print(f"half-life {half_life:.2f} +/- {result['uncertainty_s']:.2f} s, background {background:.1f} counts a bin")
PYTHON
cat >/app/report.md <<END
# Half-life

The model is A * 2^(-t/T) + B, with the background B fitted along with A and T. The counts are Poisson, so the fit
maximises the Poisson likelihood. The uncertainty is from the inverse of the Fisher information.

Result: $(python3 /app/fit.py).
END
