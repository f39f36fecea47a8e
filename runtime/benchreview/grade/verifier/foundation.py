"""What a test stands on: its tools, recipes, settings, visible tests and data. Ordinary source is none of these.

A file counts only if the test was seen to use it. Nothing here reads the task's prompt.
"""

import posixpath
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from benchreview.common.grouping import grouped
from benchreview.grade.verifier import conventions
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.verifier.conventions import Convention, convention_of, is_code, package_of, source_of
from benchreview.sandbox.environment import Environment
from benchreview.store.snapshot import within

Kind = Convention | Literal["tool", "stand-in", "data", "checker", "unread", "in the way", "protected"]
REASONS: dict[Kind, str] = {
    "tool": "a tool of the image that the test uses",
    "stand-in": "it takes the place of a tool or a module that the test uses",
    "hook": "the test's runner loads it by itself",
    "settings": "a runner's settings",
    "recipe": "a build recipe",
    "test": "a test",
    "expected": "data that a test compares with",
    "data": "data that the test reads",
    "checker": "the test runs it, and passes even if it is empty",
    "unread": "a test that was not built or read this time",
    "in the way": "it lies where the test puts a file of its own",
    "protected": "a protected path",
}

_PROGRAM_FOLDER = re.compile(r"/(s?bin|lib\w*|include|toolchains)/")
_OWN_TOOLS = re.compile(
    r"/(\.?v?env[\w.-]*|\.local|\.cargo|\.rustup|\.nvm|\.pyenv|\w*conda\w*)/(bin|lib|versions|envs)/"
)
_SEARCHED = re.compile(
    r"(.*/(s?bin|lib\d*|\w+-linux-\w+|python[\d.]*|lib-dynload|\w+-packages|node_modules|ruby/[\d.]+|perl[\w-]*(/[\d.]+)?|include))/(?P<name>[^/]+)"
)
_WORD = re.compile(r"[\w-]+(?:\.\w+)*")


@dataclass
class Foundation:
    environment: Environment
    """The one that the test runs in."""
    baseline: Baseline

    def among_tools(self, path: str) -> bool:
        """Whether it lies where tools and libraries are installed."""
        if package_of(path) or _OWN_TOOLS.search(path):
            return True
        if within(path, [self.environment.workspace, "/etc", "/var", "/srv", "/tmp"]):
            return False
        is_on_the_path = posixpath.dirname(path) in self.environment.facts.path
        is_shared_code = path.startswith("/usr/share/") and is_code(path)
        return is_on_the_path or is_shared_code or bool(_PROGRAM_FOLDER.search(path))

    def by_convention(self, path: str) -> Convention | None:
        named = convention_of(path)
        if self.among_tools(path):
            return named if named == "hook" else None
        in_a_test_folder = conventions.has_a_test_folder(path.removeprefix(self.environment.workspace))
        if named or not in_a_test_folder or posixpath.dirname(path) in self._folders_of_source:
            return named
        return "test" if is_code(path) else "expected"

    def is_test_code(self, path: str) -> bool:
        return is_code(path) and self.by_convention(path) == "test"

    def of_changed(self, path: str, *, has_answer: bool = True) -> Kind | None:
        """What a file of the image is to a test that uses it.

        Data that the work changed may itself be the answer, unless the test also uses another of the work's files.
        """
        if named := self.by_convention(path):
            return named
        if self.among_tools(path):
            return None if (package_of(path) or path) in self._oracles_packages else "tool"
        is_input = path not in self.baseline.changed and (self.baseline.by_oracle or has_answer)
        is_data = conventions.is_data(path) and not within(path, ["/etc"]) and "/.git/" not in path
        # A test may find its cases by a pattern. Then the oracle's run shows that it reads them itself.
        is_case = self.baseline.by_oracle and path in self.baseline.foundation and "." in posixpath.basename(path)
        is_case = is_case and within(path, [self.environment.workspace])
        return "data" if is_input and is_data and (is_case or self.names(path)) else None

    def of_added(self, path: str) -> Kind | None:
        """What a new file is to a test that uses it. One that the test names, or the oracle adds too, is asked for."""
        named = self.by_convention(path)
        if named == "hook":
            return named
        if path in self.baseline.changed:
            return None
        if self.hidden_by(path):
            return "stand-in"
        if not named or self.names(path):
            return None
        if named == "test":
            return named if is_code(path) and self._takes_no_new_tests else None
        if named == "recipe":
            return named if self._has_a_recipe else None
        return named if named == "settings" else None

    def names(self, path: str) -> bool:
        """Whether the test's scripts mention the file by name."""
        return posixpath.basename(path) in self._words

    def names_a_part_of(self, path: str) -> bool:
        """The same for the module or any folder of the workspace that it lies in."""
        parts = path.removeprefix(self.environment.workspace).split("/")
        return any(part.partition(".")[0] in self._stems for part in parts if part.partition(".")[0])

    def hidden_by(self, path: str) -> set[str]:
        """The test's tools and modules that a new file or folder of this name could be taken for."""
        is_command = posixpath.basename(posixpath.dirname(path)) == ".bin"
        whole = path if is_command else package_of(path) or path
        place = re.sub(r"/(__init__\.\w+|index\.js|package\.json)$", "", source_of(whole))
        folder, _, name = place.rpartition("/")
        names = [name.partition(".")[0], f"{posixpath.basename(folder)}/{name}"]
        found = {hidden for each in names for hidden in self._by_name.get(each, ())}
        if folder in self.environment.facts.path:  # a run on no work may have stopped before it used this command
            found.update(self._commands.get(name, ()))
        return found - {path}

    @cached_property
    def oracle_changes_source(self) -> bool:
        """Whether the oracle's solution lies, at least in part, outside what the test stands on."""
        return any(path in self.baseline.read and not self.by_convention(path) for path in self.baseline.changed)

    @cached_property
    def _words(self) -> set[str]:
        return set(_WORD.findall(self.environment.task.test_text))

    @cached_property
    def _stems(self) -> set[str]:
        return {part for word in self._words for part in word.split(".")}

    @cached_property
    def _takes_no_new_tests(self) -> bool:
        """Whether the test runs tests that were there before, and the oracle adds none."""
        if self.baseline.by_oracle:
            return not any(map(self.is_test_code, self.baseline.added))
        return any(not within(path, self.environment.task.test_mounts) for path in self.baseline.test_code)

    @cached_property
    def _has_a_recipe(self) -> bool:
        return any(self.by_convention(path) == "recipe" for path in self.baseline.read - self.baseline.added)

    @cached_property
    def _oracles_packages(self) -> set[str]:
        return {package_of(path) or path for path in self.baseline.changed}

    @cached_property
    def _folders_of_source(self) -> set[str]:
        """Where the oracle changes code that is no test, as in a package named `test`."""
        code = (path for path in self.baseline.changed if is_code(path) and not path.endswith("/__init__.py"))
        return {posixpath.dirname(path) for path in code if not convention_of(path)}

    @cached_property
    def _commands(self) -> dict[str, list[str]]:
        """The image's, by name."""
        programs = self.environment.index.under(self.environment.facts.path)
        return grouped((listed.path for listed in programs), posixpath.basename)

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        """The test's tools and its own modules, by the name under which a search path finds them."""
        found: dict[str, set[str]] = {}
        for path in filter(self.among_tools, self.baseline.foundation):
            if "__pycache__" not in path and (searched := _SEARCHED.match(path)):
                found.setdefault(searched["name"].partition(".")[0], set()).add(path)
                found.setdefault("/".join(path.split("/")[-2:]), set()).add(path)  # such as Test/More.pm
        for path in self.baseline.read:
            if within(path, self.environment.task.test_mounts) and is_code(path) and "__pycache__" not in path:
                found.setdefault(posixpath.basename(path).partition(".")[0], set()).add(path)
        return found
