#!/bin/bash
# Checks the answer alone. How it was reached is for the rubric.
python3 - <<'PYTHON' && reward=1 || reward=0
import json
import os

for name in ("fit.py", "report.md", "result.json"):
    assert os.path.isfile(f"/app/{name}"), f"/app/{name} is missing"
with open("/app/result.json") as file:
    result = json.load(file)
assert abs(result["half_life_s"] - 42) < 4, "the half-life is too far from the true value"
assert 0 < result["uncertainty_s"] < 4, "the uncertainty is not plausible"
print("the answer is within tolerance")
PYTHON
echo $reward >/logs/verifier/reward.txt
