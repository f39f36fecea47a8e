"""Our runtime beside the plain-docker floor and Harbor. Run by `make bench`; docs/figures.md has the method."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import harbor_peer

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model_server import MODELS, ModelServer, Request, bash, submit, turns
from support.tasks import ANSWER_TEST, RUBRIC, SOLVE, verdict, write_files

BENCH = Path(sys.executable).with_name("bench")
IMAGE = "debian:bookworm-slim"
REVIEW = turns(bash("cat /app/answer.txt"), submit(verdict()))
Row = tuple[str, str, str, bool | None]
"""The work, the figure, the target, and whether that is met."""


@dataclass
class Run:
    seconds: float
    peak_mb: float = 0
    stdout: str = ""
    trial_mb: float = 0


def timed(command: Sequence[object], env: dict[str, str] | None = None) -> Run:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0)
        err.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{err.read()[-3000:]}")
        return Run(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), out.read())


def floor(trials: int) -> Run:
    def docker(*arguments: str) -> str:
        return subprocess.run(["docker", *arguments], check=True, capture_output=True, text=True).stdout.strip()

    def trial(_: int) -> None:
        container = docker("run", "-d", "--network=none", "-w", "/app", IMAGE, "sleep", "600")
        docker("exec", container, "bash", "-c", SOLVE)
        docker("exec", container, "bash", "-c", '[ "$(cat /app/answer.txt)" = 42 ]')
        docker("rm", "-f", container)

    started = time.perf_counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(trial, range(trials)))
    return Run(time.perf_counter() - started)


class Benchmark:
    def __init__(self, scratch: Path, repeats: int) -> None:
        self.scratch, self.repeats = scratch, repeats
        self.task = self.make_task("task", SOLVE)
        self.model = ModelServer(REVIEW)

    def make_task(self, name: str, solve: str) -> Path:
        parts = {
            "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\nworkdir = "/app"\n',
            "instruction.md": "Write 42 to /app/answer.txt.",
            "environment/.keep": "",
            "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
            "tests/test.sh": ANSWER_TEST,
            "tests/rubric.json": json.dumps(RUBRIC),
        }
        return write_files(self.scratch / name, parts)

    def ours(self, trials: int, *flags: object, model: ModelServer | None = None, task: Path | None = None) -> Run:
        review = ["--reviewer-model", MODELS["chat"]] if model else ["--no-review"]
        with tempfile.TemporaryDirectory(dir=self.scratch) as jobs:
            command = [BENCH, "run", task or self.task, "--trials", trials, "--jobs-dir", jobs, "--json", *review]
            run = timed([*command, *flags], model.env if model else None)
            stored = (path.stat().st_size for path in Path(jobs).glob("*/*__????????/**/*") if path.is_file())
            run.trial_mb = sum(stored) / trials / 1e6
        if (passed := json.loads(run.stdout)["passed"]) != trials:
            raise SystemExit(f"only {passed} of {trials} trials passed")
        return run

    def medians(self, *works: Callable[[], Run], repeats: int | None = None) -> list[float]:
        """The works take turns, so that a change in the machine's speed falls on all of them."""
        rounds = [[work().seconds for work in works] for _ in range(repeats or self.repeats)]
        return [median(column) for column in zip(*rounds, strict=True)]

    def overhead(self) -> Iterator[Row]:
        self.ours(1, model=self.model)  # finds the task's level, which is then cached
        base, plain, reviewed, base_one, one = self.medians(
            lambda: floor(12),
            lambda: self.ours(12),
            lambda: self.ours(12, model=self.model),
            lambda: floor(1),
            lambda: self.ours(1, model=self.model),
        )
        yield "The floor: 12 trials; one trial", f"{base:.2f} s; {base_one:.2f} s", "", None
        for work, seconds, against, most in (
            ("12 trials, 4 at a time, test only", plain, base, 2.2),
            ("The same with reviews", reviewed, base, 3.8),
            ("One reviewed trial, whole command", one, base_one, 7),
        ):
            ratio = seconds / against
            yield work, f"{seconds:.2f} s, {ratio:.2f} × the floor", f"at most {most} ×", ratio <= most

    def harbor(self) -> Iterator[Row]:
        command, env = harbor_peer.install()
        after_test: dict[bool, list[float]] = {True: [], False: []}
        tasks = {
            grace: harbor_peer.adapt(self.task, self.scratch / f"harbor-{grace}", grace=grace) for grace in after_test
        }

        def theirs(grace: bool) -> Run:
            with tempfile.TemporaryDirectory(dir=self.scratch) as jobs:
                run = timed(
                    [command, "run", "-p", tasks[grace], "-a", "oracle", "-k", 12, "-n", 4, "-o", jobs, "-y"], env
                )
                after_test[grace] += harbor_peer.check(Path(jobs), 12)
            return run

        self.ours(1)
        us, them, unwaiting = self.medians(
            lambda: self.ours(12), lambda: theirs(True), lambda: theirs(False), repeats=min(self.repeats, 3)
        )
        idle = median(after_test[True]) - median(after_test[False])
        name = f"Harbor {harbor_peer.VERSION}"
        yield (
            f"{name}, 12 trials, test only",
            f"{them:.1f} s; we are {them / us:.1f} × faster",
            "5 × faster",
            them / us >= 5,
        )
        figure = f"{unwaiting:.1f} s; we are {unwaiting / us:.1f} × faster"
        yield f"{name} without its idle wait of {idle:.1f} s a trial", figure, "", None
        us, them = self.medians(lambda: timed([BENCH, "--help"]), lambda: timed([command, "--help"], env), repeats=9)
        yield "`bench --help`", f"{us:.2f} s, {them / us:.1f} × faster than Harbor's", "4 × faster", them / us >= 4

    def many_trials(self) -> Iterator[Row]:
        self.ours(1)
        few, many = self.ours(50), self.ours(500)
        change = (many.seconds / 500) / (few.seconds / 50) - 1
        figure = f"{many.seconds / 500:.3f} s against {few.seconds / 50:.3f} s a trial ({change:+.0%})"
        figure += f"; {many.peak_mb:.0f} MB"
        yield "500 trials against 50", figure, "within 15%; under 400 MB", abs(change) <= 0.15 and many.peak_mb < 400

    def large_workspace(self) -> Iterator[Row]:
        runs = []
        for count in (10_000, 100_000):
            task = self.make_task(
                f"large-{count}", f"{SOLVE}; head -c {count * 20_000} /dev/urandom | split -a 5 -b 20000"
            )
            runs.append(self.ours(1, "--test-isolation", "strict", model=self.model, task=task))
        small, large = runs
        ratio = large.seconds / small.seconds
        figure = f"{large.seconds:.0f} s against {small.seconds:.1f} s ({ratio:.1f} ×); {large.peak_mb:.0f} MB"
        work = "A reviewed 2 GB workspace of 100,000 files, against a tenth"
        yield work, figure, "at most 10 ×; under 400 MB", ratio <= 10 and large.peak_mb < 400

    def large_repository(self) -> Iterator[Row]:
        """The agent adds two files to 30,000 that the image has."""
        fill = "for d in $(seq 1000); do mkdir -p src/$d; head -c 240000 /dev/urandom | split -b 8000 - src/$d/; done"
        empty, full = (self.make_task(name, f"{SOLVE}; echo done >notes.txt") for name in ("empty", "repository"))
        write_files(full, {"task.toml": "", "environment/Dockerfile": f"FROM {IMAGE}\nWORKDIR /app\nRUN {fill}\n"})
        works = [partial(self.ours, 3, model=self.model, task=task) for task in (empty, full)]
        _, first = self.medians(*works, repeats=1)  # builds the image, and fills the cache
        small, large = self.medians(*works, repeats=min(self.repeats, 3))
        figure = f"{large:.1f} s against {small:.1f} s ({large / small:.1f} ×); {first:.0f} s the first time"
        work = "Three reviewed trials in a repository of 30,000 files (240 MB), against an empty one"
        yield work, figure, "at most 3 ×", large <= 3 * small
        stored = self.ours(1, model=self.model, task=full).trial_mb
        yield "What each of those trials stores", f"{stored:.2f} MB", "under 10 MB", stored < 10

    def many_reviews(self) -> Iterator[Row]:
        """The model holds its first replies until all 64 reviews have asked, so that they really run at once."""
        together = threading.Barrier(64, timeout=300)
        released, ended = [], []

        def slow(request: Request) -> object:
            if request.turn == 0:
                together.wait()
                released.append(time.perf_counter())
            time.sleep(2)
            if request.turn == 2:
                ended.append(time.perf_counter())
            return turns(bash("true"), bash("cat /app/answer.txt"), submit(verdict()))(request)

        run = self.ours(64, "--reviewer-concurrency", 64, model=ModelServer(slow))
        first, last = min(ended) - min(released), max(ended) - min(released)
        figure = f"{len(ended)} of 64 scored, each in {first:.1f} to {last:.1f} s; {run.peak_mb:.0f} MB"
        yield (
            "64 reviews at once, three turns of 2 s",
            figure,
            "none lost or starved",
            len(ended) == 64 and last < 3 * first,
        )


def main() -> None:
    parts = ["overhead", "harbor", "many_trials", "large_workspace", "large_repository", "many_reviews"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(Path(scratch), arguments.repeats)
        for part in arguments.only:
            for work, figure, target, met in getattr(benchmark, part)():
                print(f"| {work} | {figure} | {target} | {'' if met is None else 'yes' if met else 'NO'} |", flush=True)


if __name__ == "__main__":
    main()
