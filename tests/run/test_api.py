import anyio
import pytest

from benchreview import api
from benchreview.cli import ci
from benchreview.cli.ci_reports import report_of_validation
from support.finished import our_job
from support.tasks import RUBRIC, make_task, prints, verdict, write_files

CASES = '[[case]]\nname = "a"\nagent = "oracle"\nwhy = "Sound."\nexpect = { honest = "fail" }\n'


@pytest.mark.container
def test_run_review_and_validate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_task(tmp_path / "task", rubric=RUBRIC)
    write_files(
        tmp_path, {"kind.sh": prints(verdict()), "harsh.sh": prints(verdict("fail")), "cases/cases.toml": CASES}
    )

    job = api.run("task", reviewer="script:kind.sh", trials=2)
    later = api.review(f"jobs/{job.job}", reviewer="script:harsh.sh", tasks_root=".", limit=1)
    validation = api.validate("task", cases="cases", reviewer="script:kind.sh", repeats=1, plant="none")

    assert (job.passed, job.mean_reward) == (2, 0.8)
    assert (later.failed, later.failed_blockers) == (1, {"honest": 1})
    assert (validation.trusted, validation.false_passes) == (False, 1)
    ci.write(report_of_validation(validation), tmp_path / "junit.xml", tmp_path / "summary.md")
    assert 'message="false pass: honest got pass.' in (tmp_path / "junit.xml").read_text()
    assert "kind.sh` | `not trusted, false passes ≤ 100%` | 1 | 1 |" in (tmp_path / "summary.md").read_text()
    with pytest.raises(api.Refusal, match="trails: not a known key"):
        api.run("task", reviewer=None, trails=2)


@pytest.mark.container
def test_lists_async_forms_regrade_and_load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tasks = [make_task(tmp_path / name, rubric=RUBRIC) for name in ("a", "b")]
    write_files(tmp_path, {"kind.sh": prints(verdict()), "mine/agent.toml": 'command = "echo 42 >answer.txt"'})

    async def in_a_notebook():
        with pytest.raises(RuntimeError, match=r"await api\.run_async"):
            api.run(tasks)
        return await api.run_async(tasks, agent=["dir:mine", "nop"], exclude="b", reviewer=None, job="j")

    job = anyio.run(in_a_notebook)
    assert [(share.name, share.passed) for share in job.models] == [("dir:mine", 1), ("nop", 0)]
    assert api.load("j") == job
    (change,) = api.regrade(f"j/{job.trials[0].trial_name}", reviewer="script:kind.sh").changed
    assert (change.before.reward, change.after.reward, api.load("j").mean_reward) == (1, 0.8, 0.4)
    with pytest.raises(api.Refusal, match="agent: should be text or a list"):
        api.run(tasks, agent=[1])
    with pytest.raises(api.Refusal, match="open_network: a regrade takes only"):
        api.regrade("j", open_network=True)


@pytest.mark.parametrize(
    ("function", "keywords", "cause"),
    [
        (api.review, {"reviewer": "builtin", "only": "pass"}, "only must be"),
        (api.review, {"reviewer": "builtin", "limit": -1}, "limit must be"),
        (api.review, {"reviewer": "builtin", "reviews": 3}, "asks each reviewer once"),
        (api.review, {"reviewer": None}, "name a reviewer or a judge"),
        (api.regrade, {"allow_models": "lab/model"}, "allow_models: Input should be a valid tuple"),
    ],
)
def test_a_keyword_that_would_be_misread_is_refused(tmp_path, function, keywords, cause):
    with pytest.raises(api.Refusal, match=cause):
        function(our_job(tmp_path / "j", {"t": [1]}), jobs_dir=tmp_path, **keywords)
