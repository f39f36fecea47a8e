"""Do the corrected leaderboard's intervals cover, and how many labels do they save? A seeded simulation.

python benchmarks/corrected_intervals.py [--runs 2000]
"""

import argparse
import random
from statistics import fmean, stdev

from scipy.special import stdtrit

from benchreview.analysis.agreement import MIN_LABELS, ppi

TRIALS = 400
SEED = 7


def graded(noise, harsher, level=0.6):
    """Five criteria of 0, 0.5 or 1. Both sides see the work's quality; the judges add an error and an offset."""

    def draw(rng):
        quality = rng.gauss(level, 0.28)
        parts = [quality + rng.gauss(0, 0.15) for _ in range(5)]
        error = rng.gauss(-harsher, noise)
        return [fmean(min(max(round(2 * (part + shift)) / 2, 0), 1) for part in parts) for shift in (0, error)]

    return draw


def pass_fail(rate, wrong):
    def draw(rng):
        person = rng.random() < rate
        return float(person), float(person != (rng.random() < wrong))

    return draw


def unrelated(rng):
    return graded(0, 0)(rng)[0], rng.random()


JUDGES = {
    "graded, close": graded(noise=0.08, harsher=0.05),
    "graded, loose and harsh": graded(noise=0.2, harsher=0.12),
    "graded, near the top": graded(noise=0.15, harsher=0.1, level=1.05),
    "graded, no better than chance": unrelated,
    "pass or fail, 5% wrong": pass_fail(0.5, 0.05),
    "pass or fail, 90% pass, 10% wrong": pass_fail(0.9, 0.1),
    "pass or fail, 10% pass, 3% wrong": pass_fail(0.1, 0.03),
}


def simulate(population, labels, runs, rng):
    """The population stands for all that a model could produce; a run is one benchmark of `TRIALS` trials from it."""
    truth = fmean(person for person, _ in population)
    covered, widths, plain_widths, errors, plain_errors = [], [], [], [], []
    for _ in range(runs):
        trials = rng.choices(population, k=TRIALS)
        estimate = ppi(trials[:labels], [judges for _, judges in trials[labels:]])
        people = [person for person, _ in trials[:labels]]
        covered.append(estimate.low <= truth <= estimate.high)
        widths.append(estimate.high - estimate.low)
        plain_widths.append(2 * stdtrit(labels - 1, 0.975) * stdev(people) / labels**0.5)
        errors.append((estimate.value - truth) ** 2)
        plain_errors.append((fmean(people) - truth) ** 2)
    return fmean(covered), fmean(widths), fmean(plain_widths), labels * fmean(plain_errors) / fmean(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs, rng = parser.parse_args().runs, random.Random(SEED)
    print("| Judges | Mean gap | Labels | Covered | Width | Width, person alone | Worth, in labels |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, draw in JUDGES.items():
        population = [tuple(draw(rng)) for _ in range(20_000)]
        gap = 100 * fmean(abs(person - judges) for person, judges in population)
        for labels in (MIN_LABELS, 20, 50):
            covered, width, plain, worth = simulate(population, labels, runs, rng)
            print(
                f"| {name} | {gap:.0f} | {labels} | {covered:.1%} "
                f"| {100 * width:.0f} | {100 * plain:.0f} | {worth:.0f} |"
            )


if __name__ == "__main__":
    main()
