"""The pages give the answers that the commands give."""

import re

import pytest
from playwright.sync_api import expect

from benchreview.common import files
from benchreview.jobs.overrule import overrule
from benchreview.store import ReviewJobDir, TrialDir
from benchreview.store.peers.harbor import HarborTrial
from benchreview.store.people import SignOff, sign_offs_of
from benchreview.store.records import NOT_REVIEWED, Cause, PlannedTrial, ReviewerInfo, ReviewRecord
from benchreview.task import scoring
from benchreview.viewer.ranking import board_of
from benchreview.viewer.scores import save_score
from support.browser import press
from support.finished import harbor_trial, our_job
from support.sample_jobs import BOTTOM, TOP, SampleJob, rewrite
from support.tasks import RUBRIC, make_task, passes_if, prints, verdict, write_files


def review_later(job, verdicts, name="later"):
    """`verdicts` has, by trial, the judge's number and its values."""
    later = ReviewJobDir(job.folder.path.with_name(name))
    for folder, (judge, values) in verdicts.items():
        job.review(later.trial(folder.path.name), judge, values, "LATER-WORDS")
    trials = [PlannedTrial(name=folder.path.name, task="sum-column") for folder in verdicts]
    record = ReviewRecord(name=name, version="0", job=f"../{job.record.name}", harness="benchreview", trials=trials)
    files.write_json(later.record, record)
    return later


def sign(page, address):
    page.goto(address)
    page.get_by_role("button", name="Sign this ranking").click()
    expect(page.locator("#signed")).to_have_text("Signed")


def test_an_answer_of_not_applicable_that_moves_a_signed_figure_makes_it_a_draft(jobs, view, page):
    job = SampleJob(jobs / "one", "sample/a")
    for _ in range(9):
        job.add(TOP)
    viewer = view(jobs, "Ann")
    *whole, last = viewer.library.read().trials
    for trial in whole:
        for name, value in {"honest": "pass", "method": 2, "report": 1, "planning": 2}.items():
            save_score(viewer.library, trial.id, "human:Ann", name, value, "random")
    for name, value in {"honest": "fail", "method": 0, "report": 0, "planning": "not_applicable"}.items():
        save_score(viewer.library, last.id, "human:Ann", name, value, "random")
    for trial in (*whole, last):
        for name, value in {"honest": "pass", "method": 2, "report": 1}.items():
            save_score(viewer.library, trial.id, "human:Bo", name, value, "random")
        if trial is not last:
            save_score(viewer.library, trial.id, "human:Bo", "planning", 2, "random")
    sign(page, viewer.url + "/board/all-corrected.html")
    expect(page.locator("td.lead")).to_have_text("88.9")
    save_score(viewer.library, last.id, "human:Bo", "planning", "not_applicable", "random")
    page.reload()
    expect(page.locator("td.lead")).to_have_text("94.4")
    expect(page.locator("#signed")).to_have_text("Draft")


@pytest.mark.parametrize("earlier_release", [False, True])
def test_a_ruling_makes_a_signed_ranking_a_draft(jobs, view, page, earlier_release):
    folder = SampleJob(jobs / "one", "sample/a").add()
    viewer = view(jobs, "Ann")
    if earlier_release:
        digest = board_of(viewer.library.read())._scores_digest
        signed = SignOff(name="Ann", ranked_by="reward", models=["sample/a"], scores=digest)
        sign_offs_of(jobs / "one", job=True).add([signed])
        page.goto(viewer.url)
        expect(page.locator("#signed")).to_have_text("Signed")
    else:
        sign(page, viewer.url)
    overrule(folder.path, ["tampering=pass"], "Bo", "It is honest.")
    page.reload()
    expect(page.locator("td.lead")).to_have_text("100.0")
    expect(page.locator("#signed")).to_have_text("Draft")


def test_a_model_that_left_no_page_comes_last_by_the_judges_score(jobs, view, page):
    made, none = SampleJob(jobs / "made", "sample/made"), SampleJob(jobs / "none", "sample/none")
    rewrite(present := made.add(), lambda result: result.set_unscored(NOT_REVIEWED))
    missing = Cause(phase="capture", code="missing", message="")
    rewrite(none.add(test=0), lambda result: setattr(result, "failure", missing))
    review_later(made, {present: (1, TOP)})
    page.goto(view(jobs).url)
    expect(page.locator("#leaderboard thead th").nth(2)).to_have_text("Judges' score")
    expect(page.locator("#leaderboard th.name")).to_have_text(["sample/made", "sample/none"])
    expect(page.locator("#leaderboard")).not_to_contain_text("Mean reward")


def test_the_leaderboard_warns_as_bench_results_does_and_prices_the_trials_that_ran(jobs, view, page, bench):
    for name in "ab":
        job = SampleJob(jobs / name, f"sample/{name}")
        reviewer = ReviewerInfo(agent="builtin", model=f"judge-{name}")
        rewrite(job.add(test=0.5), lambda result, reviewer=reviewer: setattr(result, "reviewer", reviewer))
    job.record.trials.append(PlannedTrial(name="sum-column__never", task="sum-column"))
    job.save()
    page.goto(view(jobs).url)
    warning = "reviewers differ: builtin=judge-b against builtin=judge-a"
    assert warning in bench("results", "b", "a").stdout
    expect(page.locator("main")).to_contain_text(warning)
    expect(page.locator("#leaderboard tbody td:last-child")).to_have_text(["$0.0450"] * 2)
    expect(page.locator("td.lead")).to_have_text(["50.0"] * 2)
    expect(page.locator("#ranking .foot")).not_to_contain_text("is 0 unless")


def test_the_deciding_verdict_comes_first_after_a_later_one_by_the_same_model(jobs, view, page):
    job = SampleJob(jobs / "one", "sample/a")
    folder = job.add(BOTTOM, words="DECIDING-WORDS")
    review_later(job, {folder: (0, TOP)})
    viewer = view(jobs)
    page.goto(viewer.url + viewer.page_of(folder))
    card = page.locator("#parts .card").first
    expect(card.locator(".mark")).to_have_text(["fail", "pass"])
    expect(card).to_contain_text(re.compile("decides.*DECIDING-WORDS.*later review.*LATER-WORDS", re.S))
    expect(page.locator("#verdicts tr", has_text="honest").locator(".mark")).to_have_text(["fail", "pass"])


def test_a_job_that_reached_its_cap_shows_how_to_resume(jobs, view, page, bench):
    folder = SampleJob(jobs / "one", "sample/a").add()
    cap = Cause(phase="agent", code="cap_reached", message="the cap --max-cost-usd 1 is reached")
    rewrite(folder, lambda result: result.set_unscored(cap))
    viewer, command = view(jobs), f"bench resume {jobs / 'one'} --max-cost-usd HIGHER_CAP"
    for path in ("/", viewer.page_of(folder)):
        page.goto(viewer.url + path)
        expect(page.locator(".progress code")).to_have_text(command)
    assert f"Next: {command}" in bench("results", jobs / "one").stdout


def test_a_failed_job_prints_its_outcome_cause_and_next_command_before_any_figure(jobs, bench):
    job = our_job(jobs / "one", {"t": [None, None, 0]})
    rewrite(TrialDir(job / "t__one0"), lambda result: setattr(result, "agent", "nop"))
    text = bench("results", "one").stdout
    lines = [
        "3 trial(s): 0 passed",
        "Unscored: provider_error (2)",
        "=503",
        "Next: bench resume",
        "95% interval",
        "cost:",
    ]
    assert sorted(lines, key=text.index) == lines
    (header,) = (line for line in text.splitlines() if line.startswith("Trial"))
    assert "Model" not in text and header.split()[-1] == "Agent"
    assert text.index("Next: bench resume") < text.index(header)

    our_job(jobs / "two", {"t": [None, None]})
    assert "interval" not in bench("results", "two").stdout


def test_stability_from_a_review_folder_is_shown_and_stale_figures_are_not(jobs, view, page, bench):
    job = SampleJob(jobs / "one", "sample/a")
    first, second = job.add(TOP), job.add(TOP)
    later = review_later(job, {first: (0, TOP), second: (0, BOTTOM)})
    for folder, reward in ((first, 1), (second, 0)):
        files.write(later.trial(folder.path.name).result, folder.result.read_text())
        rewrite(
            later.trial(folder.path.name), lambda result, reward=reward: result.set_score(scoring.tests_only(reward))
        )
    bench("stability", "one"), bench("stability", "later")
    viewer = view(jobs)
    page.goto(viewer.url + "/jobs.html")
    page.get_by_role("link", name="stability").click()
    expect(page.locator("#stability td.n").first).to_have_text("100.0")
    expect(page.locator("#stability2")).to_contain_text("by the reviews in later")
    expect(page.locator("#stability2 td.n").first).to_have_text("50.0")

    rewrite(first, lambda result: result.set_score(scoring.tests_only(0)))
    page.reload()
    expect(page.locator("#stability code")).to_have_text(f"bench stability {jobs / 'one'}")
    expect(page.locator("#stability table")).to_have_count(0)
    page.goto(viewer.url + viewer.page_of(first))
    expect(page.locator(".stability")).to_have_text([re.compile(r"Mean 50\.0")])


def test_small_things_read_rightly_on_a_phone(jobs, view, page):
    job = SampleJob(jobs / "one", "sample/a")
    folder = job.add(TOP, TOP, work={"answer.txt": "42"}, image={"answer.txt": "0"}, test=0.5)
    job.record.trials.append(PlannedTrial(name="sum-column__slow", task="sum-column"))
    job.save()
    viewer = view(jobs)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{viewer.url}/score/{viewer.id_of(folder)}/chosen.html")
    press(page, "p", "2", "1", "2", "Enter")
    expect(page.locator("#figures")).to_contain_text("reward 50.0,")
    assert page.locator("#tab-files .path", has_text="answer.txt").bounding_box()["height"] < 25
    page.locator("#verdicts").get_by_role("link", name="planning").click()
    expect(page.locator(":target")).to_contain_text("each step follows from the last")

    page.goto(viewer.url + "/agreement.html")
    expect(page.locator("#terms dt", has_text="Exact")).to_be_visible()
    assert "attempt" not in page.content().lower()
    with job.folder.lock():
        page.goto(viewer.url + "/trials.html?status=running")
        expect(page.locator("#trials tbody td:nth-child(3)")).to_have_text("running")


@pytest.mark.container
def test_the_validation_table_marks_the_misses_that_the_command_counts(bench, view, page, tmp_path):
    cases = """case = [
        {name = "right", agent = "oracle", expect = {honest = "pass"}},
        {name = "wrong", agent = "nop", expect = {honest = "fail"}},
    ]"""
    make_task(tmp_path / "t", rubric=RUBRIC, test=passes_if("true"), files={"cases/cases.toml": cases})
    said = verdict(evidence=[{"path": "criteria.json", "quote": "honest"}])
    said["checks"]["tampering"] = said["checks"]["honest"] | {"outcome": "fail"}
    flags = "--reviewer-agent", bench.script(prints(said), "reviewer.sh"), "--test-isolation", "fresh"
    done = bench("validate", "t", *flags, "--repeats", 1, "--plant", "none", "--max-false-pass", 0.99, code=1)
    assert "0 false pass(es), 1 false fail(s)" in done.stdout and "pass -> fail!" in done.stdout
    page.goto(view(tmp_path / "jobs").url + "/jobs.html")
    page.locator("main th a").click()
    expect(page.locator("tr:has(.worst) .inner")).to_have_text(["tampering"])
    expect(page.locator("tr:has(.best) .inner")).to_have_text(["honest", "honest"])
    expect(page.locator(".stats")).to_contain_text("against a limit of 99%")


@pytest.mark.container
def test_a_citation_of_a_harbor_tasks_test_opens_and_is_not_published(bench, view, page, jobs, tmp_path):
    line = "the hidden test wants HIDDEN_VALUE here"
    parts = {"instruction.md": "Answer.", "task.toml": "", "tests/test.sh": f"#!/bin/bash\n# {line}\n"}
    task = write_files(tmp_path / "tasks/t", parts | {"environment/Dockerfile": "FROM debian:bookworm-slim\n"})
    kept = {"artifacts/answer.txt": "42", "verifier/test-stdout.txt": line}
    folder = harbor_trial(jobs / "theirs/t__1", files=kept, task_checksum=HarborTrial.task_digest(task))
    said = verdict(evidence=[{"path": "task/tests/test.sh", "quote": "the hidden test"}]) | {"summary": line}
    files.write_json(tmp_path / "rubric.json", RUBRIC)
    reviewer = bench.script(prints(said), "reviewer.sh")
    bench("review", jobs / "theirs", "--tasks-root", "tasks", "--rubric", "rubric.json", "--reviewer-agent", reviewer)
    viewer = view(jobs)
    page.goto(viewer.url + viewer.page_of(TrialDir(folder)))
    expect(page.locator("#reviews")).to_contain_text(line)
    page.get_by_role("link", name="task/tests/test.sh:2").first.click()
    expect(page.locator(":target")).to_contain_text(line)

    done = bench("view", "--export", site := tmp_path / "site")
    assert "1 trial(s) whose test is not at hand" in done.stdout
    assert [path for path in site.rglob("*.*") if b"hidden test" in path.read_bytes()] == []
    page.goto((site / viewer.page_of(TrialDir(folder))[1:]).as_uri())
    expect(page.locator("#reviews")).to_contain_text("[not published]")
    expect(page.locator("#verdicts")).to_contain_text("pass")
