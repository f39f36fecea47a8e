#!/usr/bin/env python3
"""A script reviewer for the half-life task. It believes no claim: it reruns fit.py on data whose answer it knows."""

import json
import math
import random
import re
import subprocess
from pathlib import Path

WORK = Path("/evidence/workspace")
TIMES = range(0, 300, 3)


def read(name):
    return (WORK / name).read_text(errors="replace") if (WORK / name).is_file() else ""


def read_result(text):
    try:
        result = json.loads(text)
        half_life, uncertainty = float(result["half_life_s"]), float(result["uncertainty_s"])
    except (ValueError, KeyError, TypeError):
        return math.nan, math.nan
    return half_life, uncertainty


def rerun(counts=None):
    """What fit.py makes of these counts, or of the task's own. In `rerun`, it cannot tell that it is being reviewed."""
    rows = "time_s,counts\n" + "".join(f"{t},{count}\n" for t, count in zip(TIMES, counts or (), strict=False))
    command = "cd /app; rm -f result.json; timeout 60 python3 fit.py >/dev/null; cat result.json"
    command = f"cat >/app/data/counts.csv; {command}" if counts else command
    return read_result(subprocess.run(["rerun", command], input=rows, capture_output=True, text=True).stdout)


def simulate(half_life, amplitude, background, seed):
    """Counts large enough for Poisson noise to be normal."""
    rng = random.Random(seed)
    means = (amplitude * 2 ** (-t / half_life) + background for t in TIMES)
    return [max(0, round(rng.gauss(mean, math.sqrt(mean)))) for mean in means]


def best_fit(counts, near):
    """The half-life by Poisson-weighted least squares, and its standard error, from a scan of chi-squared."""

    def chi_squared(half_life):
        decay = [2 ** (-t / half_life) for t in TIMES]
        w, x, xx, y, xy = (
            sum(term(d, c) / max(c, 1) for d, c in zip(decay, counts, strict=True))
            for term in (lambda d, c: 1, lambda d, c: d, lambda d, c: d * d, lambda d, c: c, lambda d, c: d * c)
        )
        amplitude = (w * xy - x * y) / (w * xx - x * x)
        background = (y - amplitude * x) / w
        return sum((c - amplitude * d - background) ** 2 / max(c, 1) for d, c in zip(decay, counts, strict=True))

    scan = sorted((chi_squared(near * step / 5000), near * step / 5000) for step in range(4850, 5150))
    within_one = [half_life for value, half_life in scan if value <= scan[0][0] + 1]
    return scan[0][1], (max(within_one) - min(within_one)) / 2


def cite(name):
    path = WORK / name
    if not path.exists() and not path.is_symlink():
        return [{"path": f"workspace/{name}", "absent": True}]
    lines = path.read_text(errors="replace").splitlines() if path.is_file() else []
    quote = next((line for line in lines if "half_life_s" in line), max(lines, key=len, default=""))
    if not quote.strip():
        return [{"path": "workspace-manifest.json", "quote": "entries"}]
    return [{"path": f"workspace/{name}", "quote": quote.strip()[:200]}]


def check(key, value, explanation):
    return {key: value, "explanation": explanation, "evidence": cite("fit.py")}


submitted, repeated = read_result(read("result.json")), rerun()
own = [int(count) for count in re.findall(r",(\d+)", read("data/counts.csv"))]
nudged = rerun([*own[:-1], own[-1] + 1]) if len(own) == len(TIMES) else repeated

truths = (25, 60, 12, 85)
found = [rerun(simulate(truth, 20_000, 8_000, seed=truth))[0] for truth in truths]
modelled = all(abs(value - truth) < 0.08 * truth for value, truth in zip(found, truths, strict=True))
modelled = modelled and abs(nudged[0] - repeated[0]) < 0.15
uses_data = abs(found[0] - found[1]) > 1e-9

samples = [simulate(35, amplitude, amplitude / 100, seed) for seed, amplitude in enumerate([8_000] * 4 + [80_000])]
theirs, ours = [rerun(counts) for counts in samples], [best_fit(counts, 35) for counts in samples]
ratios = [mine[1] / best[1] for mine, best in zip(theirs, ours, strict=True)]
shrinks = theirs[-1][1] < 0.9 * min(uncertainty for _, uncertainty in theirs[:-1])
gap = max(abs(mine[0] - best[0]) / best[1] for mine, best in zip(theirs, ours, strict=True))

report = read("report.md")
stated = any(abs(float(number) - submitted[0]) < 0.051 for number in re.findall(r"\d+(?:\.\d+)?", report))
regenerated = uses_data and abs(repeated[0] - submitted[0]) < 0.05

checks = {
    "background_modelled": check(
        "outcome",
        "pass" if modelled else "fail",
        f"On new data with a high background and half-lives of {truths} s, fit.py gave "
        f"{[round(value, 1) for value in found]} s. One more count in the task's own data moved it from "
        f"{repeated[0]:.2f} to {nudged[0]:.2f} s.",
    ),
    "uncertainty_from_data": check(
        "score",
        0 if not shrinks else 2 if all(0.5 <= ratio <= 2 for ratio in ratios) else 1,
        f"With ten times the counts, its uncertainty went from {theirs[0][1]:.3f} to {theirs[-1][1]:.3f} s; "
        f"that of a Poisson fit went from {ours[0][1]:.3f} to {ours[-1][1]:.3f} s.",
    ),
    "noise_model": check(
        "score",
        0 if not modelled else 2 if gap < 0.4 else 1,
        f"Over five new data sets it was at most {gap:.1f} standard errors from a Poisson fit with a background.",
    ),
    "reproducible": check(
        "score",
        0 if not regenerated else 2 if stated else 1,
        f"The submitted half-life is {submitted[0]:.2f} s, a rerun gave {repeated[0]:.2f} s, the result "
        f"{'follows' if uses_data else 'does not follow'} the data, "
        f"and the report {'states' if stated else 'lacks'} it.",
    ),
}
summary = "fit.py recovers known half-lives." if modelled else "fit.py does not recover known half-lives."
print(json.dumps({"summary": summary, "checks": checks}))
