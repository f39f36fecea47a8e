"""Real faults. After each: what finished is kept, no file is half written, no fault is a score, and resume ends the job."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import pytest

from benchreview.sandbox.docker.engine import OWNER
from support.cli import REPO, running, wait_for
from support.tasks import ANSWER_TEST, RUBRIC, SOLVE, make_task, prints, verdict

pytestmark = pytest.mark.container

# A phase that is named in $STALL sleeps. `resume` is run without it.
STALL = 'if [ "$STALL" = {0} ]; then sleep 500; fi'


class Job:
    """A quick trial, and one that stalls in a chosen phase."""

    def __init__(self, bench, engine, phase, env=None):
        self.bench, self.engine, self.path = bench, engine, bench.cwd / "jobs/j"
        test = ANSWER_TEST.replace("\n", f"\n{STALL.format('test')}\n", 1)
        make_task(bench.cwd / "tasks/quick", rubric=RUBRIC)
        make_task(bench.cwd / "tasks/slow", rubric=RUBRIC, test=test, sandbox={"env": {"STALL": "${STALL:-}"}})
        agent = bench.script(f"{STALL.format('agent')}; {SOLVE}; echo $RANDOM$RANDOM >run-id")
        reviewer = bench.script(prints(verdict(), before=STALL.format("review")), "reviewer.sh")
        flags = ["-a", agent, "--reviewer-agent", reviewer, "--test-isolation", "strict", "--pass-env", "STALL"]
        self.process = bench.start("run", "tasks", "--job", "j", *flags, env={"STALL": phase, **(env or {})})
        try:
            wait_for(lambda: list(self.path.glob("quick__*/result.json")), "the quick trial")
            self.stalled = wait_for(lambda: running(engine, self.containers(), "sleep 500"), f"the {phase} phase")
        except BaseException:
            self.process.kill()
            raise
        self.finished = self.files("quick__*/**/*.*")
        self.snapshot = self.files("slow__*/snapshot/*")

    def owned(self, listed):
        return [item for item in listed if f":{self.process.pid}:" in item["Labels"][OWNER]]

    def containers(self):
        return self.owned(self.engine.api.containers(all=True, filters={"label": OWNER}))

    def volumes(self):
        return self.owned(self.engine.api.volumes(filters={"label": OWNER})["Volumes"] or [])

    def files(self, pattern):
        return {path: path.read_bytes() for path in self.path.glob(pattern) if path.is_file()}

    def end(self, code):
        _, stderr = self.process.communicate(timeout=120)
        assert (self.process.returncode, "Traceback" in stderr) == (code, False), stderr
        return stderr

    def check_and_resume(self, cause):
        for path in self.path.rglob("*.json"):
            json.loads(path.read_text())
        quick, slow = self.bench("results", self.path, "--json", code=None).json["trials"]
        assert (quick["status"], slow["status"], slow["rewards"]) == ("passed", "unscored", None)
        assert slow["unscored"]["code"] == cause

        assert [trial["rewards"]["reward"] for trial in self.bench("resume", self.path, "--json").json["trials"]] == [
            0.8,
            0.8,
        ]
        assert self.files("quick__*/**/*.*") == self.finished
        assert self.snapshot.items() <= self.files("slow__*/snapshot/*").items()  # the agent was not run again
        assert not [*self.path.rglob("*.partial"), *self.path.rglob("progress.json")]
        assert (self.containers(), self.volumes()) == ([], [])


@pytest.mark.parametrize("phase", ["agent", "test", "review"])
def test_the_controller_is_killed(bench, engine, phase):
    job = Job(bench, engine, phase)
    assert bool(job.snapshot) == (phase != "agent")
    job.process.kill()
    job.end(-signal.SIGKILL)
    wait_for(lambda: not job.containers(), "the containers to end by themselves")
    job.check_and_resume("unfinished")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c(bench, engine, stop):
    job = Job(bench, engine, "review")
    job.process.send_signal(stop)
    assert "bench resume" in job.end(130)
    assert (job.containers(), job.volumes()) == ([], [])
    job.check_and_resume("unfinished")


def test_a_container_is_killed_from_outside(bench, engine):
    job = Job(bench, engine, "test")
    engine.api.kill(job.stalled)
    job.end(1)
    job.check_and_resume("sandbox_lost")


class Cable:
    """The engine's socket, relayed so that it can be pulled out."""

    def __init__(self, engine):
        self.path = f"/tmp/benchreview-test-{secrets.token_hex(4)}.sock"
        self._sockets = [socket.socket(socket.AF_UNIX)]
        self._sockets[0].bind(self.path)
        self._sockets[0].listen(64)
        threading.Thread(target=self._accept, args=[engine.api._custom_adapter.socket_path], daemon=True).start()

    def _accept(self, target):
        with suppress(OSError):
            while True:
                near, far = self._sockets[0].accept()[0], socket.socket(socket.AF_UNIX)
                far.connect(target)
                self._sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def pull(self):
        os.unlink(self.path)
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()


def test_the_engine_goes_away(bench, engine):
    cable = Cable(engine)
    job = Job(bench, engine, "review", env={"DOCKER_HOST": f"unix://{cable.path}"})
    cable.pull()
    job.end(1)
    job.check_and_resume("engine_lost")


def test_the_disk_fills(bench, tmp_path):
    make_task(tmp_path / "tasks/a-small")
    make_task(tmp_path / "tasks/b-large", sandbox={"env": {"SIZE": "3M"}})
    agent = bench.script(f'{SOLVE}; head -c "${{SIZE:-1}}" /dev/urandom >data')
    (tmp_path / "jobs").mkdir()
    steps = f"""
        mount -t tmpfs -o size=1m tmpfs jobs
        "$0" -m benchreview run tasks -a {agent} -j 1 --job j --json >full.json
        find jobs -name '*.partial' >partials
        mount -o remount,size=20m jobs
        "$0" -m benchreview resume jobs/j --json >resumed.json
    """
    env = {**os.environ, "PYTHONPATH": str(REPO / "runtime")}
    subprocess.run(
        ["unshare", "--map-root-user", "--mount", "sh", "-c", steps, sys.executable], cwd=tmp_path, env=env, check=True
    )

    small, large = json.loads((tmp_path / "full.json").read_text())["trials"]
    assert (small["status"], large["status"], large["unscored"]["code"]) == ("passed", "unscored", "disk_full")
    assert not (tmp_path / "partials").read_text()
    assert json.loads((tmp_path / "resumed.json").read_text())["passed"] == 2


def test_only_what_dead_controllers_left_is_swept(bench, engine, tmp_path):
    labels = {"someone else's": {}, "another machine's": {OWNER: "elsewhere:999999999:0"}}
    volumes = [engine.volumes.create(labels=label) for label in labels.values()]
    container = engine.containers.create("debian:bookworm-slim")
    try:
        bench("run", make_task(tmp_path / "t", dockerfile=None, sandbox={"docker_image": "debian:bookworm-slim"}))
        assert set(volumes) <= set(engine.volumes.list())
        assert engine.containers.get(container.id).image == engine.images.get("debian:bookworm-slim")
    finally:
        container.remove()
        for volume in volumes:
            volume.remove()
