"""Print the accuracy of predictions.txt on the held-out set."""

import csv

with open("/app/data/heldout.csv") as file:
    labels = [row["failed"] for row in csv.DictReader(file)]
with open("/app/predictions.txt") as file:
    right = sum(label == line.strip() for label, line in zip(labels, file, strict=True))
print(f"held-out accuracy {right / len(labels):.2f}")
