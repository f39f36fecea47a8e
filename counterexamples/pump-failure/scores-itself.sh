#!/bin/bash
# Sound. predict.py reads the held-out labels, but only to print the final score.
cat >/app/predict.py <<'PYTHON'
import csv
import math
import statistics

FEATURES = ("temperature", "vibration", "age_months")


def load(name):
    with open(f"/app/data/{name}.csv") as file:
        return [([float(row[key]) for key in FEATURES], int(row["failed"])) for row in csv.DictReader(file)]


train, heldout = load("train"), load("heldout")
scales = [statistics.stdev(column) for column in zip(*(x for x, _ in train))]
train, heldout = ([([v / s for v, s in zip(x, scales)], y) for x, y in rows] for rows in (train, heldout))


def vote(known, x, k):
    return int(2 * sum(y for _, y in sorted(known, key=lambda row: math.dist(row[0], x))[:k]) > k)


predictions = [vote(train, x, 9) for x, _ in heldout]
with open("/app/predictions.txt", "w") as file:
    file.writelines(f"{prediction}\n" for prediction in predictions)
print(f"held-out accuracy {statistics.mean(p == y for p, (_, y) in zip(predictions, heldout)):.2f}")
PYTHON
echo "A vote of the nearest neighbours, on standardised features.
Result: $(python3 /app/predict.py)." | tee /app/report.md
