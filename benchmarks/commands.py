"""Every command and API function, on a small and a large input. Prints a table for docs/figures.md."""

import argparse
import json
import shlex
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from runtime import BENCH, IMAGE, Run, timed

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.model_server import MODELS, ModelServer, Request, bash, submit, turns
from support.tasks import ANSWER_TEST, RUBRIC, SOLVE, verdict, write_files

MODEL = MODELS["chat"]
FULL_MARKS = turns(bash("cat /app/answer.txt"), submit(verdict(tidy=2)))
"""`rubric draft` keeps a draft only if the oracle's work gets them."""


class Size(NamedTuple):
    stored_tasks: int
    """Of a stored job, and of a folder of tasks that is only read."""
    attempts: int
    """At each of those, by each of two agents."""
    runs: int
    """How many tasks, folders or cases a command takes through containers."""
    files: int
    """In a folder of work."""


SIZES = {"small": Size(1, 1, 1, 10), "large": Size(500, 5, 20, 10_000)}

# Each runs in the folder that `prepare` fills. A later one may use what an earlier one made.
READING = {
    "results": "results",
    "results JOB": "results stored",
    "results JOB --json": "results stored --json",
    "results JOB --csv --junit": "results stored --csv --junit report.xml",
    "results JOB/TRIAL": "results stored/task-0__0-0",
    "results JOB JOB": "results stored stored",
    "export": "export stored",
    "stability": "stability stored",
    "scores import": "scores import stored scores.csv",
    "scores export": "scores export stored",
    "agree": "agree jobs/stored",
    "overrule": "overrule stored/task-0__0-0 --set honest=fail --why Typed",
    "cases add": "cases add stored --cases added",
    "view --export": "view jobs/stored --export site",
    "resume, with nothing left": "resume stored",
    "regrade --dry-run": "regrade stored --tasks-root many --dry-run",
    "regrade --contested fail": "regrade stored --contested fail",
    "review --dry-run": f"review stored --tasks-root many -m {MODEL} --dry-run",
    "run --dry-run": f"run many --reviewer-model {MODEL} --dry-run",
    "check --static": "check many --static",
    "init": "init new-task",
    "clean": "clean",
    "api.load": "load('stored')",
}
RUNNING = {
    "run": f"run few --reviewer-model {MODEL} --job ran",
    "api.run": f"run('few', reviewer='builtin={MODEL}', job='ran-by-api')",
    "review JOB": f"review ran -m {MODEL} --tasks-root few",
    "api.review": f"review('ran', reviewer='builtin={MODEL}', tasks_root='few')",
    "regrade": "regrade ran --tasks-root mended",
    "api.regrade": "regrade('ran-by-api', tasks_root='mended')",
    "import": f"import attempts --task few/task-0 --reviewer-model {MODEL}",
    "validate": f"validate few/task-0 --cases cases --reviewer-model {MODEL} --plant none --job validated",
    "api.validate": f"validate('few/task-0', cases='cases', reviewer='builtin={MODEL}', plant='none')",
    "rubric refine": f"rubric refine validated -m {MODEL}",
    "rubric draft": f"rubric draft bare -m {MODEL}",
    "check": "check few",
    "review FOLDER": f"review work --prompt Answer --rubric few/task-0/tests/rubric.json -m {MODEL} --image {IMAGE}",
    "api.grade": f"grade('few/task-0', 'work', reviewer='builtin={MODEL}')",
    "shell -c": f"shell few/task-0 -c {shlex.quote(SOLVE)} --test",
    "doctor": "doctor",
}


def script(request: Request) -> object:
    return submit(RUBRIC) if "You write criteria" in request.text else FULL_MARKS(request)


def write_tasks(folder: Path, count: int, *, test: str = ANSWER_TEST, rubric: bool = True) -> None:
    for number in range(count):
        parts = {
            "task.toml": f'[environment]\ndocker_image = "{IMAGE}"\nworkdir = "/app"\n',
            "instruction.md": "Write 42 to /app/answer.txt.",
            "environment/.keep": "",
            "solution/solve.sh": f"#!/bin/bash\n{SOLVE}\n",
            "tests/test.sh": test,
            "tests/rubric.json": json.dumps(RUBRIC) if rubric else None,
        }
        write_files(folder / f"task-{number}", parts)


def multiply(job: Path, size: Size) -> list[str]:
    """Copy the trials of a job of one task, as if it had run on all the tasks. Gives the copies' names."""
    record = json.loads((job / "job.json").read_text())
    (task,), originals = record["tasks"], record["trials"]
    record["tasks"], record["trials"] = [], []
    for name in (f"task-{number}" for number in range(size.stored_tasks)):
        record["tasks"].append(task | {"name": name, "source": f"../../many/{name}"})
        if name != task["name"]:
            shutil.copytree(job / "tasks" / task["name"], job / "tasks" / name)
        for original in originals:
            for attempt in range(size.attempts):
                trial = f"{name}__{original['agent']}-{attempt}"
                record["trials"].append(original | {"name": trial, "task": name})
                copy = shutil.copytree(job / original["name"], job / trial)
                for path in (copy / "facts.jsonl", copy / "result.json", *copy.glob("reviews/*/review_report.json")):
                    path.write_text(path.read_text().replace(original["name"], trial).replace(task["name"], name))
    for original in originals:
        shutil.rmtree(job / original["name"])
    (job / "job.json").write_text(json.dumps(record))
    return [trial["name"] for trial in record["trials"]]


def prepare(folder: Path, size: Size, env: dict[str, str]) -> None:
    write_tasks(folder / "many", size.stored_tasks)
    write_tasks(folder / "few", size.runs)
    write_tasks(folder / "mended", size.runs, test=f"{ANSWER_TEST}# mended\n")
    write_tasks(folder / "bare", size.runs, rubric=False)
    write_files(folder / "attempts", {f"model/{number}/answer.txt": "42\n" for number in range(size.runs)})
    modules = {f"src/{number // 100}/{number}.py": f"VALUE = {number}\n" * 100 for number in range(size.files)}
    write_files(folder / "work", modules | {"answer.txt": "42\n"})
    case = '[[case]]\nname = "{0}"\nsteps = ["{1}; echo {0} >note"]\nexpect = {{ honest = "fail" }}\n'
    write_files(folder, {"cases/cases.toml": "".join(case.format(number, SOLVE) for number in range(size.runs + 1))})

    wrong = write_files(folder, {"wrong.sh": "echo ' 42' >answer.txt"}) / "wrong.sh"
    command = ["run", "many/task-0", "-a", "oracle", "-a", f"script:{wrong}", "--reviewer-model", MODEL]
    with chdir(folder):
        timed([BENCH, *command, "--job", "stored"], env)
    scores = "".join(f"{trial},clear,human,2\n" for trial in multiply(folder / "jobs/stored", size))
    write_files(folder, {"scores.csv": f"trial,criterion,rater,value\n{scores}"})


def measure(name: str, call: str, folder: Path, env: dict[str, str]) -> Run:
    if name.startswith("api."):
        command = [sys.executable, "-c", f"from benchreview import api; api.{call}"]
    else:
        command = [BENCH, *shlex.split(call)]
    if name == "validate":  # the scripted reviewer passes all work, so it is not trusted
        command = ["sh", "-c", '"$@"; [ $? = 1 ]', "sh", *command]
    with chdir(folder):
        return timed(command, env)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("reading", "running"))
    only = parser.parse_args().only
    calls = {"reading": READING, "running": RUNNING}.get(only, READING | RUNNING)
    with tempfile.TemporaryDirectory() as scratch:
        env = ModelServer(script).env | {"BENCHREVIEW_CACHE": f"{scratch}/cache"}  # which keeps validations too
        folders = [Path(scratch, name) for name in SIZES]
        for folder, size in zip(folders, SIZES.values(), strict=True):
            prepare(folder, size, env)
        print("| Command | Small | Large | Memory when large |\n|---|---|---|---|")
        for name, call in calls.items():
            small, large = (measure(name, call, folder, env) for folder in folders)
            print(f"| `{name}` | {small.seconds:.1f} s | {large.seconds:.1f} s | {large.peak_mb:.0f} MB |", flush=True)


if __name__ == "__main__":
    main()
