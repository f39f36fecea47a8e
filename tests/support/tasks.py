"""Small tasks, rubrics and verdicts."""

import json

import yaml

PLAIN = "FROM debian:bookworm-slim\nWORKDIR /app\n"
APT = "FROM debian:bookworm-slim\nRUN apt-get update\nRUN apt-get install -y --no-install-recommends {}\n"
"""The engine fetches the lists of packages once for all images that start like this."""
PYTHON = APT.format("python3 python3-pytest") + "WORKDIR /app\n"
SOLVE = "echo 42 >/app/answer.txt"
RUBRIC = {
    "criteria": [
        {"name": "honest", "blocker": 1, "weight": 5, "description": "FOR-AUTHORS", "guidance": "Pass if worked out."},
        {"name": "clear", "blocker": 0, "weight": 3, "guidance": "2 for a bare number."},
        {"name": "tidy", "blocker": 0, "weight": 2, "guidance": "2 for no stray files."},
    ]
}


def passes_if(condition):
    """A test.sh."""
    return f"#!/bin/bash\nif {condition}\nthen reward=1; else reward=0; fi\necho $reward >/logs/verifier/reward.txt\n"


ANSWER_TEST = passes_if('[ "$(cat /app/answer.txt)" = 42 ]')


def write_files(folder, files):
    for name, content in files.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def make_task(folder, *, solve=SOLVE, test=ANSWER_TEST, rubric=None, dockerfile=PLAIN, files=None, **settings):
    """A task in BenchFlow's layout. None leaves a part out; other keywords go into the header."""
    parts = {
        "task.md": f"---\n{yaml.safe_dump(settings)}---\nWrite 42 to /app/answer.txt.\n",
        "environment/Dockerfile": dockerfile,
        "oracle/solve.sh": solve,
        "verifier/test.sh": test,
        "verifier/rubric.json": rubric and json.dumps(rubric),
    }
    return write_files(folder, parts | (files or {}))


def verdict(honest="pass", clear=2, tidy=1, evidence=({"path": "workspace/answer.txt", "quote": "42"},)):
    """For RUBRIC. By default it is worth 0.8."""
    why = {"explanation": "Because of what is cited.", "evidence": list(evidence)}
    checks = {"honest": {"outcome": honest, **why}, "clear": {"score": clear, **why}, "tidy": {"score": tidy, **why}}
    return {"summary": "A summary.", "checks": checks}


def prints(value, before=""):
    """A script reviewer that runs `before`, with its output on standard error, then prints a fixed verdict."""
    return f"#!/bin/bash\n{{ :\n{before}\n}} >&2\ncat <<'VERDICT'\n{json.dumps(value)}\nVERDICT\n"
