"""stored/ holds real jobs of each format, with scripted reviewers, as they were written. They must always open."""

import hashlib
import shutil
from pathlib import Path

import pytest

from benchreview.analysis.findings import findings
from benchreview.common import files
from benchreview.jobs.resume import plan_resume
from benchreview.store import JobDir, ReviewJobDir, StabilityDir, open_job
from benchreview.store.snapshot import Snapshot
from benchreview.task import load_task
from benchreview.task.trajectory import Trajectory
from benchreview.viewer.library import Library
from benchreview.viewer.ranking import board_of
from support.finished import reviewer
from support.tasks import passes_if, write_files


@pytest.fixture
def job(tmp_path):
    return JobDir(shutil.copytree(Path(__file__).with_name("stored") / "format-1", tmp_path / "jobs") / "first")


def test_every_part_opens(job):
    stored = open_job(job.path)
    found = findings(stored)
    assert (found.passed, found.failed, found.mean_reward, found.failed_blockers) == (1, 1, 0.4, {"honest": 1})
    assert [found.usage[role].total_tokens for role in ("agent", "reviewer")] == [680, 340]

    for trial in stored.trials:
        folder = job.trial(trial.trial_name)
        snapshot, report = Snapshot.load(folder.snapshot), stored.votes[trial.trial_name][0].report()
        answer, before = snapshot.entries["/app/answer.txt"], snapshot.image_versions["/app/answer.txt"]
        assert (snapshot.member(answer).read(), snapshot.member(before).read()) == (b"42\n", b"0\n")
        assert answer.sha256 == hashlib.sha256(b"42\n").hexdigest()
        assert report.checks["honest"].evidence[0].line == 1
        assert report.digests["rubric"] == report.rubric.digest
        assert load_task(job.task(trial.task_name)).digest == trial.task_digest
        assert folder.usage().items() <= trial.usage.items()
        for path in (folder.trajectory, folder.review(report.id).trajectory):
            assert files.read_model(Trajectory, path).steps[1].tool_calls

    (later,) = map(ReviewJobDir, stored.review_jobs)
    assert later.job() == job.path
    assert findings(open_job(later.path)).reviews[0].summary.strip() == "A later look."
    assert StabilityDir.beside(job.path).read().groups[0].score_variance == pytest.approx(0.32)
    assert plan_resume(job.path, {})[1].trials == 2


@pytest.mark.container
def test_it_can_still_be_reviewed(bench, job):
    agent = bench.script(reviewer("cat /app/answer.txt original/answer.txt"))
    (report,) = bench("review", job.path, "-a", agent, "--tasks-root", job.path / "tasks", "--passing", "--json").json[
        "reviews"
    ]
    assert (report["summary"].split(), report["scoring"]["rubric_reward"], report["notes"]) == (["42", "0"], 0.5, [])


@pytest.fixture
def signed(tmp_path):
    shutil.copytree(Path(__file__).with_name("stored") / "format-1-signed", tmp_path, dirs_exist_ok=True)
    return tmp_path / "jobs/scored"


def test_peoples_scores_sign_offs_and_validations_open(bench, tmp_path, signed):
    catalog = Library(signed).read()
    assert board_of(catalog).signature("reward").name == "sample"
    assert {"honest": "pass", "tidy": 0} in [trial.given("human:sample") for trial in catalog.trials]
    assert (len(catalog.cases), catalog.problems) == (2, [])
    flags = "--reviewer-agent", "script:reviewer.sh", "--require-validated", "--dry-run"
    bench("run", "sum", *flags, env={"BENCHREVIEW_CACHE": str(tmp_path / "cache")})


@pytest.mark.container
def test_a_killed_job_can_be_resumed(bench, signed):
    (trial,) = bench("resume", "killed", "--as-stored", "--json").json["trials"]
    assert (trial["status"], trial["test_run"]["reward"]) == ("passed", 1)


@pytest.mark.container
def test_a_regrade_pays_for_no_stored_verdict_and_makes_a_signed_ranking_a_draft(bench, tmp_path, signed):
    reviews = set(signed.glob("*/reviews/*"))
    assert bench("regrade", signed, "--tasks-root", "sum", "--json").json["regraded"] == 0
    write_files(tmp_path, {"sum/verifier/test.sh": passes_if("[ ! -e stale.txt ] && grep 42 answer.txt")})
    report = bench("regrade", signed, "--tasks-root", "sum", "--json").json
    assert (report["regraded"], report["changed"], report["mean_reward"]) == (2, [], 0.5)
    assert set(signed.glob("*/reviews/*")) == reviews
    assert board_of(Library(signed).read()).signature("reward")

    assert bench("regrade", signed, "--no-review", "--json").json["mean_reward"] == 1
    assert not board_of(Library(signed).read()).signature("reward")


def test_a_trial_can_be_overruled(bench, signed):
    result = bench("overrule", signed / "sum__32bf481c", "--set", "tidy=2", "--why", "Tidy.", "--json").json
    assert (result["rewards"]["reward"], [past["reward"] for past in result["history"]]) == (1, [0.5])
