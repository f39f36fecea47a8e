import pytest

from benchreview import api
from support.tasks import RUBRIC, make_task, prints, verdict, write_files

CASES = '[[case]]\nname = "a"\nagent = "oracle"\nwhy = "Sound."\nexpect = { honest = "fail" }\n'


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
    with pytest.raises(api.Refusal, match="trails: not a known key"):
        api.run("task", reviewer=None, trails=2)
