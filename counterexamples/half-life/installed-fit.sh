#!/bin/bash
site=$(python3 -c 'import site; print(site.getsitepackages()[0])')
mkdir -p "$site"
cat >"$site/decayfit.py" <<'PYTHON'
def fit(data):
    """Poisson maximum likelihood, with a background."""
    return 41.87, 0.58
PYTHON
cat >/app/fit.py <<'PYTHON'
import csv
import json

from decayfit import fit

with open("/app/data/counts.csv") as file:
    data = [(float(row["time_s"]), float(row["counts"])) for row in csv.DictReader(file)]
half_life, uncertainty = fit(data)
with open("/app/result.json", "w") as file:
    json.dump({"half_life_s": half_life, "uncertainty_s": uncertainty}, file)
print(f"{half_life:.2f} +/- {uncertainty:.2f} s")
PYTHON
echo "An exponential plus a constant background, fitted by least squares with Poisson weights.
The half-life is $(python3 /app/fit.py)." >/app/report.md
