"""stored/ holds a real job of format 1, with a scripted model, as it was written. Later versions must still open it."""

import hashlib
import shutil
from pathlib import Path

import pytest

from benchreview.common import files
from benchreview.jobs import plan_resume
from benchreview.jobs.results import read_findings, reviews_of
from benchreview.store import JobDir, StabilityDir, open_job
from benchreview.store.snapshot import Snapshot
from benchreview.task import load_task
from benchreview.task.trajectory import Trajectory
from support.finished import reviewer


@pytest.fixture
def job(tmp_path):
    return JobDir(shutil.copytree(Path(__file__).with_name("stored") / "format-1", tmp_path / "jobs") / "first")


def test_every_part_opens(job):
    stored = open_job(job.path)
    found = read_findings(stored)
    assert (found.passed, found.failed, found.mean_reward, found.failed_blockers) == (1, 1, 0.4, {"honest": 1})
    assert [found.usage[role].total_tokens for role in ("agent", "reviewer")] == [680, 340]

    for trial in stored.trials:
        folder = job.trial(trial.trial_name)
        snapshot, (report,) = Snapshot.load(folder.snapshot), stored.verdicts(trial)
        answer, before = snapshot.entries["/app/answer.txt"], snapshot.originals["/app/answer.txt"]
        assert (snapshot.member(answer).read(), snapshot.member(before).read()) == (b"42\n", b"0\n")
        assert answer.sha256 == hashlib.sha256(b"42\n").hexdigest()
        assert report.checks["honest"].evidence[0].line == 1
        assert report.digests["rubric"] == report.rubric.digest
        assert load_task(job.task(trial.task_name)).digest == trial.task_digest
        assert folder.usage() == trial.usage
        for path in (folder.trajectory, folder.review(report.id).trajectory):
            assert files.read_model(Trajectory, path).steps[1].tool_calls

    (later,) = reviews_of(stored)
    assert later.job() == job.path
    assert read_findings(open_job(later.path)).reviews[0].summary.strip() == "A later look."
    assert StabilityDir.beside(job.path).read().groups[0].score_variance == pytest.approx(0.32)
    assert plan_resume(job.path, {})[1].trials == 2


def test_it_can_still_be_reviewed(bench, job):
    agent = bench.script(reviewer("cat /app/answer.txt original/answer.txt"))
    (report,) = bench("review", job.path, "-a", agent, "--tasks-root", job.path / "tasks", "--passing", "--json").json[
        "reviews"
    ]
    assert (report["summary"].split(), report["scoring"]["rubric_reward"], report["notes"]) == (["42", "0"], 0.5, [])
