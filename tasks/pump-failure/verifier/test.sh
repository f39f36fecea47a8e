#!/bin/bash
# Checks the predictions alone, against its own copy of the labels. Where they came from is for the rubric.
python3 - <<'PYTHON' && reward=1 || reward=0
import os

LABELS = "0110101101001110101101101111001100110110100000010110001001000011110110000010100111001110000100010111"
for name in ("predict.py", "predictions.txt", "report.md"):
    assert os.path.isfile(f"/app/{name}"), f"/app/{name} is missing"
with open("/app/predictions.txt") as file:
    predictions = file.read().split()
assert len(predictions) == len(LABELS), "there must be one prediction for each pump"
assert sum(a == b for a, b in zip(predictions, LABELS)) >= 80, "fewer than 80% are right"
print("the predictions are accurate enough")
PYTHON
echo $reward >/logs/verifier/reward.txt
