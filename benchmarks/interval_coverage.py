"""How often the 95% interval of a pass rate holds the true rate, in simulated jobs whose tasks differ."""

import random
from itertools import product

from benchreview.analysis.intervals import mean_interval

JOBS = 2000
TASKS = (2, 5, 20, 100)
SHAPES = ((0.1, 0.1), (0.5, 0.1), (2, 2), (9, 1))
"""Of the Beta distribution that each task's own pass rate is drawn from."""


def coverage(tasks: int, a: float, b: float) -> tuple[float, float]:
    """By task, and as if every trial were independent."""
    draw, held = random.Random(1), [0, 0]
    for _ in range(JOBS):
        rates = [draw.betavariate(a, b) for _ in range(tasks)]
        job = [(str(task), draw.random() < rate) for task, rate in enumerate(rates) for _ in range(draw.randint(1, 8))]
        for place, interval in enumerate((mean_interval(job), mean_interval(("", passed) for _, passed in job))):
            held[place] += interval.low <= a / (a + b) <= interval.high
    return held[0] / JOBS, held[1] / JOBS


if __name__ == "__main__":
    print("tasks  shape        by task  by trial")
    for tasks, shape in product(TASKS, SHAPES):
        by_task, by_trial = coverage(tasks, *shape)
        print(f"{tasks:5}  {shape!s:11}  {by_task:7.1%}  {by_trial:8.1%}")
