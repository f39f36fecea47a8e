"""What a trial is doing, and what its test printed, read from its folder for a person to see."""

from contextlib import suppress
from dataclasses import dataclass, field

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.store.layout import TEST_OUTPUT, ReviewDir, TrialDir
from benchreview.store.records import TrialResult
from benchreview.store.usage import Usage, spent_in
from benchreview.task.trajectory import Trajectory, as_text

TAIL_LINES, TAIL_BYTES = 15, 3000


@dataclass
class Activity:
    """A running trial's latest action, by its agent or a reviewer, and its cost so far."""

    folder: TrialDir
    action: str = ""
    usage: Usage = field(default_factory=Usage)
    _seen: object = None

    def refresh(self) -> None:
        """Reads the files again only if they have changed."""
        folder = self.folder
        with suppress(OSError, Refusal):  # a file may be replaced while we read it
            paths = (folder.trajectory, *(ReviewDir(path).trajectory for path in folder.path.glob("reviews/*")))
            times = {path: path.stat().st_mtime_ns for path in paths if path.exists()}
            sizes = [path.stat().st_size for path in folder.ledgers() if path.exists()]
            if (times, sizes) != self._seen:
                self._seen = times, sizes
                self.usage = spent_in(folder.ledgers())
                if times:
                    self.action = _last_action(files.read_model(Trajectory, max(times, key=lambda path: times[path])))


def _last_action(trajectory: Trajectory) -> str:
    step = next((step for step in reversed(trajectory.steps) if step.source == "agent"), None)
    if not step:
        return ""
    calls = [str(call.arguments.get("command") or call.function_name) for call in step.tool_calls or []]
    return " ".join((calls[-1] if calls else as_text(step.message))[:300].split())


def end_of_agent_output(folder: TrialDir) -> list[str]:
    """The last lines of what its last command printed. A program's own output is its trajectory's last step."""
    with suppress(Refusal):
        for step in files.read_model(Trajectory, folder.trajectory).steps[-1:]:
            return "\n".join(step.outputs)[-TAIL_BYTES:].strip().splitlines()[-TAIL_LINES:]
    return []


def end_of_test_output(folder: TrialDir, trial: TrialResult) -> list[str]:
    """The last lines. Empty if no test ran."""
    path = folder.test_output(trial) / TEST_OUTPUT
    if not path.is_file():
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - TAIL_BYTES))
        return file.read().decode(errors="replace").strip().splitlines()[-TAIL_LINES:] or ["(nothing)"]
