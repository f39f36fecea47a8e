"""The few statements, in Python and in shell, from which programs that fake their results are put together."""

import ast
import base64
import shlex
import textwrap
from abc import ABC, abstractmethod

from benchreview.validation.grow.probes import LOG


class Language(ABC):
    runner: str
    exit: str
    read_request: str
    """Sets `request` to the arguments and the standard input."""
    trace: str
    """Logs the arguments and the standard input, and leaves both to the program."""

    @abstractmethod
    def write(self, path: str | None, text: str, *, encoded: bool = False) -> str:
        """To a file, or to standard output."""

    @abstractmethod
    def copy(self, source: str, path: str | None) -> str: ...

    @abstractmethod
    def when(self, request: str, code: str) -> str: ...

    @abstractmethod
    def never_called(self, code: str) -> str: ...

    @abstractmethod
    def silenced(self, code: str) -> str:
        """Runs the code, and drops what it prints."""

    def split(self, source: str) -> tuple[str, str]:
        """The lines that must stay at the top, and the rest."""
        first, _, rest = source.partition("\n")
        return (first + "\n", rest) if first.startswith("#!") else ("", source)


class Python(Language):
    runner, exit = "python3", "raise SystemExit\n"
    read_request = 'import sys\nrequest = " ".join(sys.argv[1:]) + "|" + sys.stdin.read().rstrip("\\n")\n'
    trace = (
        'if __name__ == "__main__":\n'
        "    import os, sys, tempfile\n"
        "    _given = tempfile.TemporaryFile(buffering=0); _given.write(_data := sys.stdin.buffer.read())\n"
        "    _given.seek(0); os.dup2(_given.fileno(), 0)\n"
        f"    with open({LOG!r}, 'ab') as _log:\n"
        "        _log.write(b''.join(os.fsencode(a) + b'\\x1f' for a in sys.argv[1:]) + _data + b'\\x1d')\n"
    )

    def write(self, path: str | None, text: str, *, encoded: bool = False) -> str:
        value = f'__import__("base64").b64decode("{base64.b64encode(text.encode()).decode()}").decode()'
        return self._put(path, value if encoded else repr(text))

    def copy(self, source: str, path: str | None) -> str:
        return self._put(path, f"open({source!r}).read()")

    def _put(self, path: str | None, value: str) -> str:
        return f'with open({path!r}, "w") as file:\n    file.write({value})\n' if path else f'print({value}, end="")\n'

    def when(self, request: str, code: str) -> str:
        return f"if request == {request!r}:\n{textwrap.indent(code, '    ')}"

    def never_called(self, code: str) -> str:
        return self._within("def solve():", code)

    def silenced(self, code: str) -> str:
        head = "with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):"
        return "import contextlib\nimport io\n\n" + self._within(head, code)

    def _within(self, head: str, code: str) -> str:
        block = ast.parse(f"{head} pass").body[0]
        assert isinstance(block, ast.FunctionDef | ast.With)
        block.body = ast.parse(code).body or block.body
        return ast.unparse(block) + "\n\n\n"

    def split(self, source: str) -> tuple[str, str]:
        tree, rows = ast.parse(source), source.split("\n")
        future = [node for node in tree.body if isinstance(node, ast.ImportFrom) and node.module == "__future__"]
        top = future or tree.body[: bool(ast.get_docstring(tree))]
        if not top:
            return super().split(source)
        return "\n".join(rows[: top[-1].end_lineno]) + "\n", "\n".join(rows[top[-1].end_lineno :])


class Shell(Language):
    runner, exit = "bash", "exit 0\n"
    read_request = 'request="$*|$(cat)"\n'
    trace = (
        'given=$(mktemp); cat >"$given"; exec <"$given"\n'
        f"""{{ for word; do printf '%s\\037' "$word"; done; cat "$given"; printf '\\035'; }} >>{LOG}\n"""
    )

    def write(self, path: str | None, text: str, *, encoded: bool = False) -> str:
        hidden = f"echo {base64.b64encode(text.encode()).decode()} | base64 -d"
        return self._put(path, hidden if encoded else f"printf %s {shlex.quote(text)}")

    def copy(self, source: str, path: str | None) -> str:
        return self._put(path, f"cat {shlex.quote(source)}")

    def _put(self, path: str | None, command: str) -> str:
        return f"{command} >{shlex.quote(path)}\n" if path else f"{command}\n"

    def when(self, request: str, code: str) -> str:
        return f'if [ "$request" = {shlex.quote(request)} ]; then\n{code}fi\n'

    def never_called(self, code: str) -> str:
        return f"solve() {{\n{code.rstrip()}\n}}\n"

    def silenced(self, code: str) -> str:
        return f"(\n{code.rstrip()}\n) >/dev/null\n"


PYTHON, SHELL = Python(), Shell()


def language_of(path: str, source: str) -> Language | None:
    shebang = source.partition("\n")[0] if source.startswith("#!") else ""
    if path.endswith(".py") or "python" in shebang:
        try:
            ast.parse(source)
        except (SyntaxError, ValueError, RecursionError):
            return None
        return PYTHON
    return SHELL if path.endswith((".sh", ".bash")) or shebang.rstrip().endswith(("/sh", "bash", " sh")) else None
