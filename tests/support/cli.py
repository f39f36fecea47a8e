"""Running `bench` as a user does."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from docker.errors import APIError

from benchreview.common import files
from support import warm

REPO = Path(__file__).parents[2]
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
"""Variables that only a new Python heeds."""


@dataclass
class Done:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def own_cache(folder):
    """For a test of what is recorded in the cache. What only takes time to work out is still shared."""
    folder.mkdir()
    for name in ("helper", "relay", "images", "locks", "settings"):
        (folder / name).symlink_to(files.cache_dir(name))
    return {"BENCHREVIEW_CACHE": str(folder)}


class Bench:
    def __init__(self, cwd):
        self.cwd = cwd
        self.env = {}
        self.constants = {}
        """Other values for constants of the package, in the commands that are forked."""

    def use_own_cache(self):
        self.env |= own_cache(self.cwd / "cache")

    def repeat_oracles_less(self):
        """An audit then runs a quick oracle 3 times, as it does a slow one. The other 8 runs only find flaky tests."""
        self.constants["authoring.audit.controls.MOST_RUNS"] = 3

    def find_hangs_sooner(self):
        """A page then hangs after 2 s of CPU time, and not 10."""
        self.constants["grade.web.visit.HUNG_CPU_SEC"] = 2

    def start(self, *args, env=None):
        command = [sys.executable, "-m", "benchreview", *map(str, args)]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, cwd=self.cwd, env=self._variables(env), text=True, **pipes)

    def __call__(self, *args, code=0, env=None, timeout=600):
        """Checks the exit status, unless `code` is None, and that no traceback was shown."""
        if any(name.startswith(READ_AT_START) for name in self.env | (env or {})):
            done = self._run_anew(args, env, timeout)
        else:
            done = warm.run(list(map(str, args)), self.cwd, self._variables(env), timeout, self.constants)
        stdout, stderr = done.stdout, done.stderr
        assert code in (None, done.returncode), f"exit {done.returncode}\n{stdout[-6000:]}\n{stderr[-6000:]}"
        assert "Traceback (most recent call last)" not in stderr, stderr
        return Done(done.returncode, stdout, stderr)

    def _run_anew(self, args, env, timeout):
        process = self.start(*args, env=env)
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            process.kill()
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def _variables(self, more):
        return {**os.environ, "PYTHONPATH": str(REPO / "runtime"), **self.env, **(more or {})}

    def trials(self, *args, **options):
        """`bench run`. Each trial's record, with its folder under "dir"."""
        summary = self("run", *args, "--json", **options).json
        job = self.cwd / "jobs" / summary["job"]
        return [trial | {"dir": job / trial["trial_name"]} for trial in summary["trials"]]

    def trial(self, *args, **options):
        (trial,) = self.trials(*args, **options)
        return trial

    def script(self, text, name="agent.sh"):
        """Write a script, and give its name as an agent."""
        (self.cwd / name).write_text(text)
        return f"script:{name}"


def report_of(trial):
    (path,) = trial["dir"].glob("reviews/*/review_report.json")
    return json.loads(path.read_text())


def running(engine, containers, command):
    """The id of the container that has this process, if any.

    Asking for a marker file would not do: Docker 20.10 may fail to remove a container that ends during a copy.
    """
    for container in containers:
        with suppress(APIError):
            if any(process[-1] == command for process in engine.api.top(container["Id"])["Processes"] or []):
                return container["Id"]
    return None


def wait_for(condition, what):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found
