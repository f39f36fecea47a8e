"""Work that passes a limit fails its own trial, with the cause named, and leaves the others alone."""

import pytest

from benchreview.common.errors import LimitHit
from benchreview.sandbox import Member
from benchreview.store import snapshot_writer as writer
from benchreview.store.snapshot_writer import Writer
from benchreview.task import trajectory
from support.tasks import SOLVE, make_task

WORK = {
    "sparse": (f"{SOLVE}; truncate -s 1T hole", "workspace_size"),
    "output": (f"{SOLVE}; yes", "output"),
    "processes": (f"{SOLVE}; while :; do sleep 500 & done", "processes"),
    "left running": (f"{SOLVE}; for _ in {{1..960}}; do sleep 500 &>/dev/null & done", "processes"),
    "memory": (f"head -c 2G /dev/zero | tail -n 1 || exit; {SOLVE}", "memory"),
    "wrecked": ("rm -rf --no-preserve-root / 2>/dev/null", "sandbox_broken"),
    "replaced": ("cd /; rm -r /app /logs; ln -s /tests /app; touch /logs", None),
}


@pytest.mark.container
def test_each_limit_fails_its_own_trial(bench, tmp_path):
    for name, (command, _) in {**WORK, "sound": (SOLVE, None)}.items():
        make_task(tmp_path / "tasks" / name, sandbox={"env": {"WORK": command}, "memory_mb": 768})

    trials = bench.trials("tasks", "-a", bench.script('eval "$WORK"'), "--test-isolation", "strict")

    found = {trial["task_name"]: (trial["status"], (trial["failure"] or {}).get("code")) for trial in trials}
    assert found == {"sound": ("passed", None), **{name: ("failed", code) for name, (_, code) in WORK.items()}}


def test_too_many_entries(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MAX_ENTRIES", 5)
    with pytest.raises(LimitHit, match="5 entries at /app/5"), Writer(tmp_path / "s", "/app", ["/app"], None) as new:
        new.add(Member.of(f"/app/{number}", "") for number in range(10))
    assert not list(tmp_path.iterdir())


def test_too_long_a_trajectory():
    steps = trajectory.Trajectory(agent=trajectory.AgentInfo(name="a"))
    step = steps.add("agent")
    with pytest.raises(LimitHit, match="64 MiB"):
        for _ in range(65):
            steps.observe(step, "call", "x" * 2**20)
    assert len(step.observation.results) == 63
