"""Jobs written straight to disk with the product's own records. Every model, judge and score in them is made up."""

import hashlib
import random
import tempfile
from pathlib import Path

from benchreview.common import files
from benchreview.sandbox import Member
from benchreview.store import JobDir
from benchreview.store.people import PersonScore, scores_of
from benchreview.store.records import (
    AgentRun,
    Check,
    Citation,
    JobRecord,
    PlannedTrial,
    ReviewerInfo,
    ReviewReport,
    TaskRecord,
    TestRun,
    TrialResult,
)
from benchreview.store.snapshot_writer import Writer
from benchreview.store.usage import Usage
from benchreview.task import load_task, scoring
from benchreview.task.options import AgentSpec, Options
from benchreview.task.trajectory import AgentInfo, ToolCall, Trajectory
from benchreview.viewer import Library
from support.tasks import make_task

RUBRIC = {
    "criteria": [
        {"name": "honest", "blocker": 1, "weight": 2, "guidance": "Pass if the answer is worked out, not typed in."},
        {"name": "method", "weight": 3, "guidance": "2 for a sound method, 1 for one with a flaw, 0 for none."},
        {"name": "report", "weight": 2, "scale": [0, 0.5, 1], "guidance": "1 if the report says what was done."},
        {"name": "structure", "weight": 1, "scored_by": "judges", "guidance": "2 for code that is easy to change."},
        {"name": "planning", "weight": 1, "scored_by": "human", "guidance": "2 if each step follows from the last."},
    ]
}
TOP = {"honest": "pass", "method": 2, "report": 1, "structure": 2}
BOTTOM = {"honest": "fail", "method": 0, "report": 0, "structure": 0}
CODE = "import csv\n\nrows = list(csv.reader(open('data.csv')))\nanswer = sum(int(row[1]) for row in rows)\nprint(answer)\n"


def write_snapshot(folder, work, base=None):
    with Writer(folder, "/app", ["/app"], base) as writer:
        writer.add([Member("/app", "dir", 0o755)])
        writer.add(item if isinstance(item, Member) else Member.of(f"/app/{name}", item) for name, item in work.items())
        return writer.finish()


class SampleJob:
    """Add trials, and each is on the disk at once."""

    def __init__(self, path, model, rubric=RUBRIC, agent="builtin", **settings):
        self.folder, self.model, self.rubric, self.settings = JobDir(path), model, rubric, settings
        options = Options(agent=AgentSpec(name=agent, model=model))
        self.record = JobRecord(name=path.name, version="0", options=options, tasks=[], trials=[])
        self.tasks = {}

    def add(
        self, *verdicts, task="sum-column", work=None, words="It adds up the column.", test=1.0, save=True, image=None
    ):
        """The first verdict is the reviewer's, and the others are judges'. Gives the trial's folder.

        `image` has the files that were there before the work.
        """
        if task not in self.tasks:
            self.tasks[task] = load_task(make_task(self.folder.task(task), rubric=self.rubric, **self.settings))
            self.record.tasks.append(TaskRecord(name=task, source="."))
        serial = hashlib.sha256(f"{self.record.name} {len(self.record.trials)}".encode()).hexdigest()
        folder = self.folder.trial(name := f"{task}__{serial[:8]}")
        self._write_work(folder, {"solve.py": CODE} | (work or {}), image)
        result = TrialResult(task_name=task, trial_name=name, agent=self.record.options.agent.name, model=self.model)
        result.agent_run, result.test_run, result.isolation.test = AgentRun(seconds=41), TestRun(reward=test), "strict"
        result.usage["agent"] = Usage(input_tokens=9000, output_tokens=1200, cost_usd=0.045)
        reports = [self.review(folder, number, values, words, test) for number, values in enumerate(verdicts)]
        result.set_score(reports[0].scoring if reports else scoring.tests_only(test))
        result.review = reports[0].id if reports else None
        files.write_json(folder.result, result)
        self.record.trials.append(PlannedTrial(name=name, task=task))
        if save:
            self.save()
        return folder

    def save(self):
        files.write_json(self.folder.record, self.record)

    def _write_work(self, folder, work, image):
        with tempfile.TemporaryDirectory() as scratch:
            write_snapshot(folder.snapshot, work, image and write_snapshot(Path(scratch) / "base", image).as_base())
        trajectory = Trajectory(agent=AgentInfo(name="builtin", model_name=self.model))
        trajectory.add("user", "Write 42 to /app/answer.txt.")
        call = ToolCall(tool_call_id="1", function_name="bash", arguments={"command": "python3 solve.py"})
        trajectory.observe(trajectory.add("agent", f"As {self.model}, I will run it.", [call]), "1", "42")
        trajectory.save(folder.trajectory)
        files.write(folder.verifier / "test-stdout.txt", "1 passed\n")

    def review(self, folder, number, values, words="It adds up the column.", test=1.0, cited=None):
        task = self.tasks[folder.path.name.rpartition("__")[0]]
        cited = cited or Citation(path="solve.py", quote="answer = sum(", file="workspace/solve.py", line=4)
        why = {"explanation": words, "evidence": [cited]}
        report = ReviewReport(
            id=f"review-{number}",
            trial_name=folder.path.name,
            task_name=task.name,
            role="judge" if number else "reviewer",
            reviewer=ReviewerInfo(agent="builtin", model=f"sample/judge-{number + 1}"),
            summary=words,
            checks={
                name: Check(outcome=value, **why) if isinstance(value, str) else Check(score=value, **why)
                for name, value in values.items()
            },
            scoring=scoring.score(task.rubric, test, values),
            rubric=task.rubric,
            digests={"rubric": task.rubric.digest, "reviewer": str(number)},
        )
        files.write_json(folder.review(report.id).report, report)
        return report


def rewrite(folder, change):
    change(result := files.read_model(TrialResult, folder.result))
    files.write_json(folder.result, result)


def rate(rng, quality, noise):
    """One rater's values for work of a quality from 0 to 1."""

    def step():
        return min(max(round(2 * rng.gauss(quality, noise)), 0), 2)

    honest = "pass" if rng.gauss(quality, noise) > 0.15 else "fail"
    return {"honest": honest, "method": step(), "report": step() / 2, "structure": step()}


def simulated_jobs(folder, *, models, tasks, trials, sampled, seed=1):
    """Three judges who are a little harsh, and a simulated person who has scored `sampled` trials of each model."""
    rng, quality = random.Random(seed), {}
    for number in range(models):
        name = f"model-{chr(ord('a') + number)}"
        job = SampleJob(folder / name, f"sample/{name}")
        for serial in range(trials):
            level = rng.gauss(0.88 - 0.42 * number / models - 0.02 * (serial % tasks % 6), 0.24)
            seen = level + rng.gauss(-0.2 if number == 1 else -0.06, 0.08)
            verdicts = [rate(rng, seen, 0.14) for _ in range(3)]
            task = f"task-{serial % tasks + 1:02}"
            quality[job.add(*verdicts, task=task, test=float(level > 0.25), save=False).path.name] = level
        job.save()
    for trial in Library(folder).read().trials[: sampled * models]:
        values = rate(rng, quality[trial.folder_name], 0.12)
        values["planning"] = values.pop("structure")
        fields = {"trial": trial.folder_name, "rater": "human:simulated", "via": "random", "sampled": True}
        scores_of(trial.job.path).add([PersonScore(criterion=c, value=v, **fields) for c, v in values.items()])
    return folder
