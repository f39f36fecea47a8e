import pytest
from pytest import approx

from benchreview.common.errors import Refusal
from benchreview.store.people import scores_of
from benchreview.viewer import Library, agree, export_scores, import_scores
from support.sample_jobs import BOTTOM, TOP, SampleJob, simulated_jobs

HEADER = "trial,task,model,criterion,rater,value,max,weight\n"
CLEAN = HEADER + (
    "t1,sum,alpha,method,human,2,2,3\nt1,sum,alpha,method,judge,1,2,3\n"
    "t1,sum,alpha,report,human,0.5,1,1\nt1,sum,alpha,report,judge,0.5,1,1\n"
    "t2,sum,beta,honest,human,0,1,1\nt2,sum,beta,honest,judge,1,1,1\n"
)


def table(folder, text):
    (folder / "scores.csv").write_bytes(text.encode())
    return folder / "scores.csv"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace("0.5", "0,5"),
        "Scores for March,,,\n\n" + CLEAN.replace(HEADER, HEADER.upper()) + ",,,,,,,\n",
        CLEAN.replace("alpha,report,human", "Alpha,report,Human").replace(
            "t2,sum,beta,honest,j", "T2,sum,beta,honest,J"
        ),
        CLEAN.replace("human,0,1,1", "human,FAIL,,").replace("judge,1,1,1", "judge,pass,,"),
        CLEAN + "t2,sum,beta,report,human,,1,1\nt2,sum,beta,honest,human,0,1,1\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_same_figures(tmp_path, text):
    clean = agree(table(tmp_path, CLEAN))
    assert (clean.criteria.exact_agreement, clean.per_attempt.judge_minus_human_pp) == approx((1 / 3, (100 - 37.5) / 2))
    assert agree(table(tmp_path, text)) == clean


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("t3,sum,beta,a,human,2,,", "line 8: value 2 is not between 0 and 1. Give the top score"),
        ("t3,sum,beta,a,human,good,,", "line 8: value should be a number"),
        ("t3,sum,beta,a,human,0,0,", "line 8: max must be above 0"),
        ("t3,sum,,a,human,0,,", "line 8: model is empty"),
        ("t1,sum,beta,a,human,0,,", "line 8: trial t1 has another task or model on line 2"),
        ("t1,sum,alpha,method,other,1,5,3", "line 8: method of t1 has another max, weight or scale on line 2"),
        ("t1,sum,alpha,method,human,0,2,3", "line 8: human gives method of t1 another value on line 2"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(tmp_path, row, cause):
    with pytest.raises(Refusal, match=f"scores.csv, {cause}"):
        agree(table(tmp_path, CLEAN + row))


def test_an_export_gives_the_same_report_and_restores_the_scores(jobs, tmp_path):
    simulated_jobs(jobs, models=3, tasks=2, trials=12, sampled=8)
    report, exported = agree(jobs), table(tmp_path, export_scores(jobs))
    assert all(row.estimate for row in report.corrected)
    assert agree(exported) == report
    for journal in jobs.glob("*/people/scores.jsonl"):
        journal.unlink()
    assert agree(jobs).per_attempt.n == 0
    assert import_scores(jobs, exported).added == 3 * 8 * 4
    assert agree(jobs) == report
    assert import_scores(jobs, exported).added == 0


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("nobody__1,method,human,1", "has no trial named 'nobody__1'"),
        ("{},structure,human,1", "a person scores sum-column on honest, method, report, planning, not on 'structure'"),
        ("{},report,human,0.7", "report takes 0, 0.5, 1, not '0.7'"),
        ("{},method,human,0", "another value on line 2"),
    ],
)
def test_one_bad_row_imports_nothing(jobs, tmp_path, row, cause):
    name = SampleJob(jobs / "one", "sample/a").add(TOP).path.name
    with pytest.raises(Refusal, match=f"line 3: .*{cause}"):
        import_scores(
            jobs / "one", table(tmp_path, f"trial,criterion,rater,value\n{name},method,human,1\n{row.format(name)}")
        )
    assert not (jobs / "one/people").exists()


def test_a_line_cut_short_costs_only_itself(jobs, tmp_path):
    name = SampleJob(jobs / "one", "sample/a").add(TOP).path.name
    journal = scores_of(jobs / "one").path
    journal.parent.mkdir()
    journal.write_text('{"format": 1, "trial": "sum-')
    import_scores(jobs, table(tmp_path, f"trial,criterion,rater,value\n{name},method,human,1"))
    catalog = Library(jobs).read()
    assert catalog.trials[0].given("human") == {"method": 1}
    assert "line 1: damaged" in catalog.problems[0]


def test_the_commands(bench, jobs, tmp_path):
    name = SampleJob(jobs / "one", "=cmd()\x1b[2J").add(TOP, BOTTOM, TOP).path.name
    table(tmp_path, f"Trial;Criterion;Rater;Value\n{name};report;Human: Sample;0,5\n{name};honest;human:sample;pass\n")
    assert "Imported 2 score(s)" in bench("scores", "import", "jobs/one", "scores.csv").stdout
    assert "already exists" in bench("scores", "export", "jobs/one", "scores.csv", code=2).stderr
    assert "\"'=cmd()" in bench("scores", "export", "jobs/one").stdout
    report = bench("agree", "one", "--json").json
    assert (report["criteria"]["n"], report["per_attempt"]["judge_minus_human_pp"]) == (2, 25)
    shown = bench("agree", "jobs").stdout
    assert "Judges' offset: +25.0" in shown and "Too little data" in shown and "\x1b" not in shown


@pytest.mark.parametrize(
    ("right", "slip"), [("t1,sum,alpha,report,human", "t1.,sum,alpha,report,human"), ("report,human", "reprot,human")]
)
def test_a_slip_in_a_name_is_pointed_out(tmp_path, right, slip):
    assert not any("Left out" in note for note in agree(table(tmp_path, CLEAN)).notes)
    assert "Left out: 1 score(s)" in agree(table(tmp_path, CLEAN.replace(right, slip))).notes[-1]


def test_a_person_who_would_count_as_a_judge_is_pointed_out(tmp_path):
    notes = agree(table(tmp_path, CLEAN + "t1,sum,alpha,method,Human 2,0,2,3")).notes
    assert "The rater 'Human 2' counts as a judge" in notes[-1]


def test_output_is_utf8_in_any_locale(bench):
    rows = ["trial,task,model,criterion,rater,value", "t,task,Zoë,look,human,1", "t,task,Zoë,look,judge,0"]
    (bench.cwd / "scores.csv").write_text("\n".join(rows))
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    assert list(bench("agree", "scores.csv", "--json", env=ascii_only).json["by_model"]) == ["Zoë"]
