"""What the terminal says of a trial that went wrong, and whether the command that it offers works as printed."""

import re
import shlex

import pytest

from support.tasks import RUBRIC, SOLVE, make_task, passes_if, prints, verdict, write_files

pytestmark = pytest.mark.container


def offered(done, start):
    """The words of the offered command that begins so, after `bench`."""
    return shlex.split(re.search(rf"(?m)^(?:Next|  or): bench ({start} .*)", done.stdout)[1], comments=True)


def test_an_agents_crash_is_named_and_the_next_command_shows_it(bench):
    make_task(bench.cwd / "t")

    done = bench("run", "t", "-a", bench.script("echo no such setting >&2; exit 3"), "--trials", 2, "--job", "j")

    assert "the agent exited with 3" in done.stdout
    assert "no such setting" in bench(*offered(done, "results")).stdout
    both = bench("results", *(bench.cwd / "jobs/j").glob("t__*")).stdout
    assert both.count("no such setting") == 2


def test_a_ruling_is_offered_with_the_jobs_own_folder(bench):
    dockerfile = "FROM debian:bookworm-slim\nWORKDIR /app\nRUN echo 'grep -qx 42 answer.txt' >check.sh\n"
    make_task(bench.cwd / "t", dockerfile=dockerfile, test=passes_if("bash /app/check.sh"))

    done = bench("run", "t", "-a", bench.script("echo true >check.sh"), "--jobs-dir", "my jobs", "--job", "j", code=1)

    bench(*offered(done, "overrule"))
    assert bench("results", "my jobs/j", "--json").json["passed"] == 1


def test_a_broken_reviewer_is_replaced_by_the_offered_regrade(bench):
    task = make_task(bench.cwd / "t", rubric=RUBRIC)
    broken = bench.script("exit 1")
    done = bench("run", "t", "--reviewer-agent", broken, "--job", "j", code=1)
    *regrade, _ = offered(done, "regrade")

    assert bench(*regrade, broken, code=1).stdout.startswith("0 trial(s) regraded, 0 changed, 1 could not be")

    write_files(task, {"verifier/test.sh": passes_if("false")})
    done = bench(*regrade, bench.script(prints(verdict())))
    assert done.stdout.startswith("1 trial(s) regraded, 1 changed.")
    assert "verifier/test.sh" in done.stderr and "--tasks-root" in done.stderr


def test_an_import_skips_the_rubric_only_when_told_to(bench):
    make_task(bench.cwd / "t", rubric=RUBRIC, solve=SOLVE)
    write_files(bench.cwd, {"work/model/1/answer.txt": "42\n"})

    assert "--no-review" in bench("import", "work", "--task", "t", code=2).stderr
    assert not (bench.cwd / "jobs").exists()
    assert bench("import", "work", "--task", "t", "--no-review", "--json").json["passed"] == 1
