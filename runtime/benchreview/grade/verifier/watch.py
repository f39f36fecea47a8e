"""Following one run of a test: it answers the helper's questions, and records who used what."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchreview.common.files import valid_text
from benchreview.grade.verifier.baseline import WHOLE_TEST, Trace, steady
from benchreview.grade.verifier.conventions import is_code, is_interpreter, package_of, source_of
from benchreview.grade.verifier.foundation import Foundation
from benchreview.grade.verifier.processes import Launch, TracedProcess, left_running
from benchreview.grade.verifier.provenance import Provenance
from benchreview.grade.verifier.rights import LOGS, AllRights, Use, is_hidden
from benchreview.sandbox.environment.index import outermost
from benchreview.sandbox.helper import Mark
from benchreview.store.snapshot import Entry, within

MAX_DENIED = 20
_INERT = ("/etc/ld.so.cache", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/localtime", "/etc/nsswitch.conf")
"""Nearly every process reads these, and none can make it run other code without a file that is watched."""
_VERBS = {"r": "read", "x": "run", "w": "write", "c": "create", "d": "remove", "a": "alter", "l": "list", "s": "reach"}
_WITHHELD = {
    "calls": "trace a process, or make a mount or a namespace",
    "descriptor": "keep the descriptor for the reward that the test had left open",
    "processes": "signal or inspect one of the test's processes",
}


@dataclass
class Watch:
    foundation: Foundation
    rights: AllRights
    work: Mapping[str, Entry]
    """What the agent added or changed, as far as this container has it."""
    tests: Sequence[str] = ()
    hidden: Collection[str] = ()
    sealed: Sequence[str] = ()
    """The files that the work must never write."""

    trace: Trace = field(default_factory=lambda: Trace(reads={WHOLE_TEST: {}}))
    denied: dict[str, str] = field(default_factory=dict)
    """What the work tried in vain, each with the path or the right concerned."""
    importers: dict[str, TracedProcess] = field(default_factory=dict)
    """By command, the test's own programs that loaded code of the work's."""
    used_by_test: set[str] = field(default_factory=set)
    """The work's files that the test started, or that its own programs read."""
    started: set[str] = field(default_factory=set)
    """Those that it started, as a program or as a script."""
    ran: dict[str, None] = field(default_factory=dict)
    """The work's code that any process loaded, in order. The files of a library count as its folder."""
    early_entries: dict[str, str] = field(default_factory=dict)
    """Those that a program of the test's found by itself before any code of the test's, each with that command."""
    altered: dict[str, bool] = field(default_factory=dict)
    """What the work's code changed, and whether it was there before."""
    read_since_altered: set[str] = field(default_factory=set)
    ran_a_build: bool = False
    """Whether the test ran a program that it had built from the work."""
    reward_writers: dict[str, bool] = field(default_factory=dict)
    """For each sealed file, in the order of their last writes, whether the writer had loaded the work's code."""
    _refused_writers: set[str] = field(default_factory=set)
    _processes: dict[str, TracedProcess] = field(default_factory=dict)
    _feeders: dict[str, list[TracedProcess]] = field(default_factory=dict)
    """By pipe, the programs whose output it takes."""
    _read: set[str | None] = field(default_factory=set)
    """The hashes of the work's files that the test has read."""

    def __post_init__(self) -> None:
        self.provenance = Provenance(self.sealed)

    @property
    def first_process_loaded_work(self) -> bool:
        first = next(iter(self._processes.values()), None)
        return bool(first and first.loaded)

    @property
    def unaccounted(self) -> set[str]:
        """The files that changed in a way that we did not allow, and that the baseline does not show."""
        return self.provenance.unaccounted - self.foundation.baseline.unaccounted

    @property
    def forgers(self) -> set[str]:
        """The sealed files that the work's code certainly tried to write."""
        unaccounted = self.unaccounted.intersection(self.sealed) if self.foundation.baseline.by_oracle else set()
        return self._refused_writers | unaccounted

    def marks(self) -> Mapping[Mark, Iterable[str]]:
        folders = {path for path, entry in self.work.items() if entry.kind == "dir" and entry.status == "added"}
        files = (path for path, entry in self.work.items() if entry.kind != "dir" and path not in _INERT)
        guarded = [*self.tests, LOGS, "/.bench/tools", *self.hidden, *self.sealed]
        return {Mark.WORK_TREE: self._trees(folders), Mark.WORK: files, Mark.GUARDED: guarded}

    def _trees(self, folders: set[str]) -> list[str]:
        """The test's tools may share a new folder with the agent's files, so such folders are left out."""
        return [folder for folder in outermost(folders) if not self.foundation.among_tools(folder + "/x")]

    def see(self, kind: str, fields: list[str]) -> str:
        """The events and their answers are those of sandboxes/helper."""
        allows = True
        match kind:
            case "u" | "?":
                allows = self._on_use(self._process(fields[0]), Use(*fields[1:5]), is_question=kind == "?")
            case "f":
                self._processes[fields[1]] = TracedProcess() if fields[0] == "0" else self._process(fields[0]).fork()
            case "x":
                return self._on_start(self._process(fields[0]), fields[1:])
            case "p":
                allows = self._takes_piped_work(self._process(fields[0]))
            case "k":
                allows = self._on_reach(self._process(fields[0]), self._processes.get(fields[1]))
            case "n":
                self.trace.looks_outside = True
                self.rights.on_connect(self._process(fields[0]))
            case "d":
                self._deny(_WITHHELD[fields[0]], f"({fields[0]})")
            case "i":
                self.provenance.report(*fields)
        return "y" if allows else "n"

    def _process(self, pid: str) -> TracedProcess:
        return self._processes.get(pid) or self._processes.setdefault(pid, left_running())

    def _deny(self, what: str, subject: str) -> None:
        if len(self.denied) < MAX_DENIED:
            self.denied[valid_text(what[:300])] = subject

    def _on_reach(self, process: TracedProcess, target: TracedProcess | None) -> bool:
        process.touched = True
        if not target or process not in target.lineage():
            self.trace.signallers.update(process.commands)
        if not (allowed := self.rights.allows_reaching(process, target)):
            self._deny(_WITHHELD["processes"], "(processes)")
        return allowed

    # Whose program is it?

    def _is_work_code(self, path: str) -> bool:
        entry = self.work.get(path)
        return entry is not None and entry.kind != "dir" and (is_code(path) or bool(entry.mode & 0o111))

    def _is_test_code(self, path: str) -> bool:
        if within(path, self.tests):
            return is_code(path) or path in self.tests
        return self.foundation.is_test_code(path)

    def _is_changed_test(self, path: str) -> bool:
        entry = self.work.get(path)
        return bool(entry and entry.kind != "dir" and entry.status == "changed" and self.foundation.by_convention(path))

    def _on_start(self, process: TracedProcess, fields: list[str]) -> str:
        """A program is the work's if its file is, or if it is given the work's code and none of the test's."""
        folder, program, given, output, count = fields[:5]
        launch = process.begin(fields[5 : 5 + int(count)], program, folder, fields[5 + int(count) :])
        self.trace.reads.setdefault(process.commands[-1], {})
        process.input = given
        if output.startswith("pipe:"):
            self._feeders.setdefault(output, []).append(process)
        if process.is_work:
            return "w"

        script = launch.script if is_interpreter(program) else None
        is_own = process.starting in self.work and not self.foundation.among_tools(process.starting)
        is_installed = process.starting in self.work and process.starting not in self.foundation.baseline.foundation
        is_given_work = is_installed or any(map(self._is_work_code, launch.paths))
        self.started.update(path for path in (process.starting, script) if path and path in self.work)
        self.used_by_test.update(path for path in launch.paths if path in self.started)
        is_tests_own = any(self._is_test_code(path) and path not in self.work for path in launch.paths)
        if is_own or (is_given_work and not is_tests_own):
            process.become_work(launch, for_sure=is_own or script in self.work)
            process.runs_a_changed_test = any(map(self._is_changed_test, [process.starting, *launch.paths]))
            return "w"
        if is_interpreter(program) and self._is_text_of_work(launch):
            process.launch = replace(launch, words=launch.words[:1])  # a file that the text names was not handed to it
            process.become_work(process.launch, for_sure=False)
            return "t"
        is_piped_a_program = is_interpreter(program) and given.startswith("pipe:") and launch.takes_program_from_input
        return "p" if is_piped_a_program else "y"

    def _is_text_of_work(self, launch: Launch) -> bool:
        """As in `sh -c "$(cat work.sh)"`. A shell drops the file's last line breaks."""
        text = launch.inline_program.encode(errors="surrogateescape")
        return bool(text) and any(hashlib.sha256(text + b"\n" * count).hexdigest() in self._read for count in range(4))

    def _takes_piped_work(self, process: TracedProcess) -> bool:
        """Whether a program that has read the work feeds this one's input, directly or through others."""
        pending, seen = [process.input], set[str]()
        while pending:
            seen.add(pipe := pending.pop())
            for feeder in self._feeders.get(pipe, ()):
                if feeder.touched and process.launch:
                    process.become_work(process.launch, for_sure=False)
                    return True
                if feeder.input not in seen:
                    pending.append(feeder.input)
        return False

    # Uses of files

    def _on_use(self, process: TracedProcess, use: Use, *, is_question: bool) -> bool:
        process.touched = "t" in use.flags
        if is_question and not self.rights.allows(process, use):
            self._on_refusal(process, use)
            return False
        if use.changes:
            self._on_change(process, use)
        elif use.how != "s":
            self._on_read(process, use)
        return True

    def _on_refusal(self, process: TracedProcess, use: Use) -> None:
        if "__pycache__" not in use.path:
            through = f" through its link {use.link}" if use.link else ""
            self._deny(f"{_VERBS[use.how]} {use.path}{through}", use.path)
        # With no oracle, a program of the test's may be writing the reward on a path that the baseline did not take.
        is_by_work = process.is_surely_work or (process.runs_work and self.foundation.baseline.by_oracle)
        if use.how in "wc" and use.path in self.sealed and is_by_work:
            self._refused_writers.add(use.path)

    def _on_change(self, process: TracedProcess, use: Use) -> None:
        path = use.path
        self.provenance.allow(use)
        if path in self.sealed:
            self.reward_writers.pop(path, None)
            self.reward_writers[path] = process.runs_work
        is_ours = within(path, [LOGS, *self.tests])
        if not process.touched and use.how == "w" and not is_ours and not use.link:
            self.trace.installs.add(path)
        elif not use.is_held and use.how != "a" and self._acts_for_work(process):
            self.altered.setdefault(path, use.exists)
        if not use.is_work or use.link or use.is_redirected or is_ours:
            for command in process.commands:
                self.trace.writes.setdefault(command, set()).add(use.name)

    def _acts_for_work(self, process: TracedProcess) -> bool:
        """With no oracle, nothing shows which changes a runner that has loaded the work makes for the test."""
        return process.is_work or (process.runs_work and self.foundation.baseline.by_oracle)

    def _on_read(self, process: TracedProcess, use: Use) -> None:
        trace, path = self.trace, use.path
        if use.how == "x":
            process.starting = use.link if use.is_redirected and use.link in self.work else path
            self.ran_a_build |= use.is_work and path not in self.work
        if use.is_held or within(path, self.tests) or is_hidden(path, self.hidden):
            self._on_tests_file(process, path)
        if use.how == "l":
            trace.looks_outside |= path == "/proc"
            return

        source = source_of(path)
        if not use.is_held and not path.startswith("/proc/"):
            trace.read.update(filter(None, (path, source, use.link)))
        if not process.is_work or process.runs_a_changed_test:
            self._on_read_by_test(process, use, source)
        if use.how == "r" and self._is_test_code(source) and (not process.is_work or source in self.started):
            process.scripts.add(source)
            trace.test_code.add(source)

        if use.is_work and path in self.work:
            self._read.add(self.work[path].sha256)
        is_built_code = use.is_work and source == path and (is_code(path) or use.how == "x")
        if (is_built_code or self._is_work_code(source)) and self.rights.may_load(process):
            process.runs_work = True
            process.loaded.add(source)
            self.ran[package_of(source) or source] = None
            if use.how != "x" and (not process.is_work or process.scripts):
                self.importers[process.commands[-1]] = process.fork()
        elif not use.is_work and not process.runs_work and not use.is_held:
            trace.foundation.update((path, source))
        process.touched |= use.is_work or bool(use.link)

    def _on_read_by_test(self, process: TracedProcess, use: Use, source: str) -> None:
        own = [path for path in (use.path, source, use.link) if path in self.work]
        if own and process.scripts and self.foundation.by_convention(source) == "recipe":
            return  # the test's code is looking at its text, as at an answer. No tool is following it
        self.used_by_test.update(own)
        if use.path in self.altered:
            self.read_since_altered.add(use.path)
        launch = process.launch
        if own and launch and use.how == "r" and not process.has_test_code and not launch.names(use.path):
            self.trace.entered_early.add(process.commands[-1])
            self.early_entries.update(dict.fromkeys(own, process.commands[-1]))

    def _on_tests_file(self, process: TracedProcess, path: str) -> None:
        name = steady(path)
        for command in process.commands:
            counts = self.trace.reads.setdefault(command, {})
            counts[name] = counts.get(name, 0) + 1
        if process.is_work:
            self.trace.read_by_work.add(name)
