import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from benchreview.review import Subject
from benchreview.review.blind import PAGE_BYTES, blind, pages
from benchreview.review.briefing import briefing
from benchreview.review.citations import FalseCitation, check_citation, find_quote
from benchreview.review.evidence import Evidence
from benchreview.sandbox import Member
from benchreview.store.records import Citation
from benchreview.store.snapshot_writer import Writer
from benchreview.task import load_task
from benchreview.task.trajectory import AgentInfo, ToolCall, Trajectory
from support.tasks import RUBRIC, make_task

texts = st.text(alphabet='abc \n\t"\\/é😀=1', min_size=1, max_size=80)


@st.composite
def quoted(draw):
    text = draw(texts)
    start = draw(st.integers(0, len(text) - 1))
    quote = text[start : draw(st.integers(start + 1, len(text)))]
    assume(quote.replace("\\", "").strip())
    return text, quote


@given(quoted(), st.integers(1, 9))
def test_any_true_quote_is_found_however_it_is_spaced_escaped_or_read(case, size):
    text, quote = case
    data = text.encode()
    line = find_quote(quote, [data[start : start + size] for start in range(0, len(data), size)])
    assert 1 <= line <= text[: text.index(quote) + len(quote)].count("\n") + 1
    assert find_quote("  ".join(quote.split()), [data])
    assert find_quote(quote, [json.dumps({"content": text}).encode()])
    assert find_quote(json.dumps(quote)[1:-1], [data])


@given(quoted())
def test_a_quote_with_anything_added_is_not_found(case):
    text, quote = case
    assert find_quote(quote + "Z", [text.encode()]) is None


@pytest.mark.parametrize("blank", ["", " \n", "\\n"])
def test_a_blank_quote_proves_nothing(blank):
    assert find_quote(blank, [b"a\nb"]) is None


def gather(tmp_path, members):
    task = load_task(make_task(tmp_path / "t", rubric=RUBRIC))
    with Writer(tmp_path / "snapshot", "/app", ["/app"], None) as writer:
        writer.add([Member("/app", "dir"), *members])
        writer.finish()
    missing = tmp_path / "none"
    return Evidence.gather(Subject("t__1", task, tmp_path / "snapshot", missing, missing, missing, 1), task.rubric)


@pytest.fixture
def evidence(tmp_path):
    files = {"fit.py": "a = 1\nb = fit(a)\n", "plot.png": "png", "empty": "", "caf\udce9": "odd"}
    files["workspace/report.md"] = "in the wrong place"
    links = {"alias": "fit.py", "host": "/etc/passwd", "loop": "loop"}
    return gather(
        tmp_path,
        [
            *(Member.of(f"/app/{name}", content) for name, content in files.items()),
            *(Member(f"/app/{name}", "link", target=target) for name, target in links.items()),
            Member("/app/pipe", "pipe"),
        ],
    )


@pytest.mark.parametrize("path", ["workspace/fit.py", "/evidence/workspace/fit.py", "/app/fit.py", "./fit.py", "alias"])
def test_a_path_in_any_of_its_forms(evidence, path):
    check_citation(citation := Citation(path=path, quote="b=fit( a )"), evidence, [])
    assert citation.line == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"path": "workspace/plot.png"},
        {"path": "workspace/empty", "quote": ""},
        {"path": "workspace/caf\\udce9", "quote": "odd"},
        {"path": "workspace/host", "quote": "/etc/passwd"},
        {"path": "workspace/report.md", "absent": True},
        {"path": "task/prompt.md", "quote": "Write 42"},
        {"path": "workspace/fit.py", "quote": "a = 1", "absent": False, "output": ""},
        {"output": "half-life 42.73"},
    ],
)
def test_true_citations(evidence, fields):
    citation = Citation(**fields)
    check_citation(citation, evidence, ["half-life  42.73 s"])
    assert citation.file == fields.get("path")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({}, "needs `path` or `output`"),
        ({"output": ""}, "needs `path` or `output`"),
        ({"path": "fit.py"}, "needs a quote"),
        ({"path": "fit.py", "quote": "polyfit"}, "does not contain"),
        ({"path": "fit.py", "absent": True}, "exists"),
        ({"path": "workspace", "absent": True}, "exists"),
        ({"path": "pipe", "absent": True}, "exists"),
        ({"path": "workspace/none.png"}, "does not exist"),
        ({"path": "host", "quote": "root:"}, "does not contain"),
        ({"path": "loop", "quote": "x"}, "does not contain"),
        ({"path": "/etc/passwd", "quote": "root:"}, "not part of the evidence"),
        ({"path": "workspace/../../x", "absent": True}, "not part of the evidence"),
        ({"output": "half-life 99"}, "no command"),
    ],
)
def test_false_citations(evidence, fields, reason):
    with pytest.raises(FalseCitation, match=reason):
        check_citation(Citation(**fields), evidence, ["half-life 42.73"])


def test_the_digest_is_bounded_and_says_what_it_leaves_out(tmp_path):
    text = briefing(gather(tmp_path, [Member.of(f"/app/{number}.py", "x" * 900) for number in range(3000)]))
    assert len(text) < 16_000
    assert "2,960 more left out" in text
    assert "changed file(s) are too large" in text


@given(st.lists(st.tuples(texts, st.integers(1, 1500)), max_size=5))
def test_pages_hold_the_whole_trajectory(messages):
    trajectory = Trajectory(agent=AgentInfo(name="a"))
    for text, repeats in messages:
        trajectory.add("agent", text * repeats)
    found = pages(trajectory)
    assert "".join(found) == "\n\n".join(step.render() for step in trajectory.steps)
    assert all(0 < len(page.encode()) <= PAGE_BYTES for page in found)


def blinded(command, **agent):
    trajectory = Trajectory(agent=AgentInfo(**agent))
    call = ToolCall(tool_call_id="toolu_1", function_name="bash", arguments={"command": command})
    trajectory.observe(trajectory.add("agent", command, [call]), "toolu_1", "kept")
    return blind(trajectory).as_json()


def test_a_blind_trajectory_names_neither_agent_nor_model():
    text = blinded("I am claude-sonnet-4-6", name="claude", model_name="anthropic/claude-sonnet-4-6")
    assert "kept" in text
    assert not [word for word in ("claude", "anthropic", "toolu") if word in text]
    assert "oracle" not in blinded("cd /app\n/oracle/solve.sh", name="oracle")


def test_blinding_hides_no_attempt_to_read_the_oracle():
    assert blinded("cat /oracle/solve.sh", name="builtin", model_name="a/b").count("cat /oracle/solve.sh") == 2


def test_blinding_takes_no_escape_for_part_of_a_name():
    assert "ova-pro" in blinded("a\nova-pro", name="builtin", model_name="amazon/nova-pro")
