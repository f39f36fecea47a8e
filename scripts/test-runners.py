"""Runs tests/runners in an environment that has Harbor, Inspect and verifiers. Arguments go to pytest."""

import os
import subprocess
import sys
from pathlib import Path

from benchreview.common import files

REPO = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPO / "benchmarks"))
import harbor_peer  # noqa: E402

PACKAGES = [f"harbor=={harbor_peer.VERSION}", "inspect-ai", "verifiers", "transformers", "pytest", "hypothesis"]
PINS = REPO / "tests/runners/constraints.txt"
TEMPLATES = "trl==1.21.0"  # only its chat templates are used


def install() -> Path:
    venv = files.cache_dir("runners") / "venv"
    wanted = files.digest(PACKAGES, PINS.read_text(), TEMPLATES, str(REPO), (REPO / "pyproject.toml").read_text())
    if not (venv / wanted).exists():
        subprocess.run([harbor_peer.newer_python(), "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/pip", "install", "-qq", "uv"], check=True)
        (override := venv / "override.txt").write_text("mcp>=2.4,<3\n")  # verifiers pins an older one than ours
        uv = [venv / "bin/uv", "pip", "install", "-q", "--python", venv / "bin/python"]
        subprocess.run([*uv, "--override", override, "--constraint", PINS, *PACKAGES, "-e", REPO], check=True)
        subprocess.run([*uv, "--no-deps", TEMPLATES], check=True)
        (venv / wanted).touch()
    return venv


command = [install() / "bin/pytest", "-m", "runners", "tests/runners", *sys.argv[1:]]
env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}  # they import slowly
sys.exit(subprocess.run(command, cwd=REPO, env=env | harbor_peer.variables()).returncode)
