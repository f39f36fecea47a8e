"""Runs each guide from top to bottom, in a scratch folder that holds the repository's examples.

The first line of a code block says what happens to it:

    ```sh                         Each command must exit with 0, or with N if its comment says "exits with N".
    ```python                     The same, for a program.
    ```sh not-run: needs npm      Not run, for the reason given. This is the only way to leave a command out.
    ```text output                The block before it must have printed these lines. See `missing_line`.
    ```toml file=a/agent.toml     Saved under that name. Any language will do.

Other blocks are only illustrations, and may hold no `bench` command, except for a workflow in YAML. Name a trial with a
glob, as in jobs/first/my-task__*. Anthropic and OpenAI are played by `model`, below.
"""

import json
import re
import shlex
import shutil

import pytest

from support.cli import REPO, own_cache
from support.manual import PAGES, Terminal, blocks, commands, missing_line
from support.model_server import Say, bash, submit

GUIDES = [page for page in PAGES if any(block.is_run for block in blocks(page))]


def model(folder):
    """As an agent, it runs the task's own solution. As a reviewer, it runs one command and gives full marks."""

    def script(request):
        if "submit_review" in request.tools:
            return submit(full_marks(request)) if request.turn else bash("ls /evidence")
        if "bash" in request.tools and not request.turn:
            return bash(solution(folder, request))
        return Say("Done.")

    return script


def solution(folder, request):
    for task in folder.glob("**/task.md"):
        ending = json.dumps(task.read_text().strip().splitlines()[-1], ensure_ascii=False)[1:-1]
        if ending in request.text and (solve := task.parent / "oracle/solve.sh").is_file():
            return f"bash -c {shlex.quote(solve.read_text())}"
    return "true"


def full_marks(request):
    tools = (tool.get("function", tool) for tool in request.body["tools"])
    tool = next(tool for tool in tools if tool["name"] == "submit_review")
    schema = (tool.get("input_schema") or tool["parameters"])["properties"]["checks"]
    checks = {}
    for name in schema["required"]:
        score = schema["properties"][name]["properties"].get("score")
        value = {"score": float(score["description"].split()[-1])} if score else {"outcome": "pass"}
        checks[name] = value | {"explanation": "Scripted.", "evidence": [{"output": "criteria.json"}]}
    return {"summary": "Scripted.", "checks": checks}


@pytest.fixture
def folder(tmp_path):
    for name in ("tasks", "counterexamples", "examples", "rubrics"):
        shutil.copytree(REPO / name, tmp_path / "clone" / name)
    return tmp_path / "clone"


@pytest.fixture
def terminal(folder, tmp_path, model_server):
    server = model_server(model(folder))
    terminal = Terminal(folder, tmp_path / "bin", server.env | server.no_downloads | own_cache(tmp_path / "cache"))
    yield terminal
    terminal.close()


def follow(page_blocks, folder, terminal):
    printed = ""
    for block in page_blocks:
        if block.note.startswith("file="):
            path = folder / block.note.removeprefix("file=")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text)
        elif block.note == "output":
            line = missing_line(block.text, printed)
            assert line is None, f"{block.place} shows a line that was not printed: {line}\n\n{printed}"
        elif block.language in ("sh", "python"):
            script = block.text if block.language == "sh" else f"python -c {shlex.quote(block.text)}\n"
            printed = "" if block.note else "".join(run(each, block.place, terminal) for each in commands(script))


def run(command, place, terminal):
    assert not re.search(r"\bclean\b.* (-y|--yes)\b", command), f"{place}: this would remove other tests' images"
    expected = re.search(r"#.*exits with (\d+)", command)
    code, output = terminal.type(command)
    assert code == int(expected[1] if expected else 0), f"{place}: exit code {code} from {command}\n{output}"
    return output


@pytest.mark.container
@pytest.mark.parametrize("page", GUIDES)
def test_the_guide_works_as_printed(page, folder, terminal):
    follow(blocks(page), folder, terminal)


@pytest.mark.parametrize("page", PAGES)
def test_each_command_is_run_or_says_why_not(page):
    for block in blocks(page):
        assert re.fullmatch(r"|output|file=\S+|not-run: \S.*", block.note), f"{block.place}: unknown note"
        if block.language not in ("sh", "yaml") and block.note != "output":
            assert not re.search(r"(?m)^[$ ]*bench [a-z]", block.text), f"{block.place}: open this block with ```sh"
