import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchreview.common.errors import Refusal
from benchreview.common.tables import format_table, read_table


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", ["model", "value"], ["max"])


@pytest.mark.parametrize(
    "text",
    [
        "model,value\nmünchen,0.5\n",
        "\ufeffModel,VALUE\r\nmünchen,0.5",
        "sep=;\nvalue;model;note\n0,5;münchen;a, b\n;;\n",
        'model,value,note\nmünchen,0.5,"two\nlines"',
        "Scores, week 3\n\n model \t value \n\nmünchen \t .5\n",
        '"model", "value",,\r"münchen", "0,5",,\rmodel,value\r',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (row,) = read(tmp_path, text)
    assert (row["model"], row.number("value"), row["max"]) == ("münchen", 0.5, "")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no column named model, value"),
        ("model;score\na;1\n", "no column named value"),
        ("model,value,Value\na,1,2\n", "line 1: more than one column is named value"),
        ("Title\nmodel,value\n\na,0,5\n", "line 4: more cells than the header"),
        ('model,value\n"a,1\nb,2\n', "line 2: a cell runs over several lines"),
        ('model,value,note\na,1,"good\nb,2,bad', "line 2: .*closing quote missing"),
        ("model;value\na;1,000\n", "line 2: value '1,000' is ambiguous"),
        ("model,value\na,nan\n", "line 2: value should be a number"),
        ("model,value\na\n", "line 2: value should be a number"),
    ],
)
def test_what_is_unclear_is_refused_by_line(tmp_path, text, cause):
    with pytest.raises(Refusal, match=f"t.csv.*{cause}"):
        [row.number("value") for row in read(tmp_path, text)]


@given(st.text("=+-@'\",; a1", min_size=1).filter(lambda text: text == text.strip()), st.floats(-9, 9))
def test_text_is_never_a_formula_and_reads_back(tmp_path_factory, text, number):
    written = format_table(["model", "value"], [[text, number]])
    _, (shown, value) = csv.reader(io.StringIO(written))
    assert shown[0] not in "=+-@"
    assert float(value) == number
    (row,) = read(tmp_path_factory.getbasetemp(), written)
    assert (row["model"], row.number("value")) == (text, number)
