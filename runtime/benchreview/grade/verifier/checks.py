"""Rewriting a test so that its checks fail whatever the work does. Work that is still paid is not being checked.

Each check still calls what it called, since the work may have replaced just that. A rewrite that breaks the file does
no harm: the test then fails, which accuses nobody.
"""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from itertools import pairwise

from tree_sitter import Language, Node, Parser

_EXITS = {"exit", "_exit"}
_FAILURES = {"quit", "abort", "panic", "fail", "failnow", "fatal", "fatalf", "flunk", "raise"}
_CALLS = {"call", "call_expression", "method_invocation", "invocation_expression"}
_CONSTANTS = {"true", "false", "none", "integer", "number", "number_literal", "int_literal", "string"}
_BRANCHES = {"if_statement", "except_clause", "catch_clause", "if", "unless", "rescue", "if_expression"}
_FLAG = "{F}"
"""In Python's rewrites, an expression that is true where the check should behave as usual."""
_LAST_LINES = {
    **dict.fromkeys((".pl", ".t"), "exit 1;"),
    **dict.fromkeys((".js", ".cjs", ".mjs"), ";process.exitCode = 1;"),
    ".lua": "os.exit(1)",
    ".R": "quit(status = 1)",
}
"""For a file in which we find no check, a last line that fails. It shows only whether the script was ended early."""
PYTHON_ENDING = "\ndef test_the_end(): assert 0\nif __name__ == '__main__': raise SystemExit(1)\n"
"""Fails a Python test that runs to its end, as a script or under pytest."""


@dataclass(frozen=True)
class Check:
    """Text to put around a part of the source, so that one check fails."""

    start: int
    end: int
    before: str
    after: str
    is_sure: bool = True
    """False if right work might never reach it."""
    is_assertion: bool = True
    is_in_main_line: bool = False
    """True if it stands at the top of a script or of C's `main`, so that every run which goes to the end reaches it."""
    is_statement: bool = False
    """True for an `if` and for Python's `assert`, which the work cannot replace as it can a function."""


def checks_in(path: str, text: str) -> list[Check]:
    """In the order of the file. Assertions alone if it has any that must be reached, since they can be switched off."""
    source, suffix = text.encode(errors="surrogateescape"), posixpath.splitext(path)[1]
    language = _BY_SUFFIX.get(suffix[1:]) if suffix else _language_of_program(text.partition("\n")[0].split("/")[-1])
    found = sorted(_find(language, source), key=lambda check: check.start) if language else []
    if not found and (last_line := _LAST_LINES.get(suffix)):
        is_sure = suffix == ".t" and not any(word in text for word in ("exit", "skip_all", "__END__", "__DATA__"))
        return [Check(len(source), len(source), "", f"\n{last_line}\n", is_sure, is_assertion=False)]
    return [check for check in found if check.is_sure and check.is_assertion] or found


def telling(checks: list[Check]) -> list[Check]:
    """A script stops at its first failure, and so would hide work that ends it later. There, only the last will do."""
    return checks[-1:] if checks[-1].is_in_main_line else checks


def asserting_lines(path: str, text: str) -> set[bytes]:
    source = text.encode(errors="surrogateescape")
    lines, checks = source.split(b"\n"), (check for check in checks_in(path, text) if check.is_assertion)
    return {lines[source.count(b"\n", 0, check.start)].strip() for check in checks}


def failing(text: str, checks: list[Check], *, once: bool = False) -> str:
    """With `once`, a Python check fails only the first time, since pytest takes long over each failure."""
    insertions = []
    for number, check in enumerate(checks):
        flag = f"next(globals().setdefault(str({number}), iter([0])), 1)" if once else "0"
        insertions += [(check.start, 1, check.before), (check.end, 0, check.after.replace(_FLAG, flag))]
    source, pieces, done = text.encode(errors="surrogateescape"), [], 0
    for at, _, inserted in sorted(insertions):
        pieces += [source[done:at], inserted.encode()]
        done = at
    return b"".join([*pieces, source[done:]]).decode(errors="surrogateescape")


@cache
def _parser(language: str) -> Parser:
    module = import_module(f"tree_sitter_{'typescript' if language == 'tsx' else language}")
    return Parser(Language((getattr(module, f"language_{language}", None) or module.language)()))


def _find(language: str, source: bytes) -> Iterator[Check]:
    pending = [(_parser(language).parse(source).root_node, True)]
    while pending:
        node, is_sure = pending.pop()
        if language == "bash":
            yield from _in_shell(node)
        elif check := _ASSERTIONS[language](node) or _guard(node, language):
            yield replace(check, is_sure=is_sure and check.is_sure, is_in_main_line=_is_in_main_line(node))
        may_be_passed_over = node.type in _BRANCHES and "__name__" not in _text(node.child_by_field_name("condition"))
        pending += [(child, is_sure and not may_be_passed_over) for child in node.named_children]


def _is_in_main_line(node: Node) -> bool:
    above = node.parent
    while above and above.type in ("expression_statement", "compound_statement"):
        above = above.parent
    return bool(above and (not above.parent or _text(above.child_by_field_name("declarator")).startswith("main(")))


def _text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _around(node: Node, before: str, after: str) -> Check:
    return Check(node.start_byte, node.end_byte, before, after)


def _callee(node: Node) -> list[str]:
    """The dotted names before a call's arguments. Empty for any other node."""
    arguments = node.child_by_field_name("arguments")
    if node.type not in _CALLS or not arguments:
        return []
    return (node.text or b"")[: arguments.start_byte - node.start_byte].decode(errors="replace").strip().split(".")


def _first_argument(call: Node) -> Node | None:
    arguments = call.child_by_field_name("arguments")
    if not arguments or arguments.type == "generator_expression":
        return None
    first = next((child for child in arguments.named_children if child.type != "comment"), None)
    is_plain = first and "splat" not in first.type and first.type not in ("keyword_argument", "spread_element", "pair")
    return first if is_plain else None


def _ends_in_failure(block: Node | None) -> bool:
    """Whether its last statement raises, fails the test or exits with an error."""
    while block and block.named_children and block.type not in _CALLS:
        if block.type in ("raise_statement", "throw_statement"):
            return True
        if block.type == "assert_statement":
            return _text(block.named_children[0]) in ("False", "0")
        if block.type in (*_BRANCHES, "assignment", "assignment_expression"):
            return False
        if block.type == "return_statement" and block.named_children[0].type == "number_literal":
            return _text(block.named_children[0]) == "1"
        block = next((child for child in reversed(block.named_children) if child.type != "comment"), None)
    if not block or not (names := _callee(block)):
        return False
    name = names[-1].lower()
    if name in ("error", "errorf"):  # which only Go's tests use to fail
        return names[0] == "t"
    if name in _EXITS:
        return _text(block.child_by_field_name("arguments")) not in ("(0)", "()")
    return name in _FAILURES


def _guard(node: Node, language: str) -> Check | None:
    """An `if` that fails the test, such as `if got != want: sys.exit(1)`."""
    condition = node.child_by_field_name("condition")
    if not condition or node.type not in ("if_statement", "if_modifier", "unless_modifier", "if", "unless"):
        return None
    then = node.child_by_field_name("consequence") or node.child_by_field_name("body")
    otherwise = node.child_by_field_name("alternative")
    if node.type.startswith("unless"):
        then, otherwise = otherwise, then
    true, false = (f" or not {_FLAG})", f" and {_FLAG})") if language == "python" else (" || 1 == 1)", " && 1 == 0)")
    if _ends_in_failure(then):
        return replace(_around(condition, "((", f"){true}"), is_assertion=False, is_statement=True)
    if otherwise and otherwise.type != "elif_clause" and _ends_in_failure(otherwise):
        return replace(_around(condition, "((", f"){false}"), is_assertion=False, is_statement=True)
    return None


def _in_python(node: Node) -> Check | None:
    if node.type == "assert_statement" and node.named_children[0].type not in _CONSTANTS:
        return replace(_around(node.named_children[0], "(", f") and {_FLAG}"), is_statement=True)
    name = (_callee(node) or [""])[-1]
    if not name or not (first := _first_argument(node)):
        return None
    is_a_condition = first.type in ("comparison_operator", "not_operator", "conditional_expression")
    if name in ("exit", "SystemExit") and is_a_condition:
        return replace(_around(first, "(", f") or not {_FLAG}"), is_assertion=False)
    wrong = {"assertTrue": "0", "assertFalse": "1", "assertIsNotNone": "None"}.get(name, "object()")
    compares = any(word in name.lower() for word in ("equal", "allclose", "assertin", "assertis", "greater", "less"))
    if name.startswith("assert") and (wrong != "object()" or (compares and "not" not in name.lower())):
        return _around(first, "[", f", {wrong}][not {_FLAG}]")
    return None


def _in_javascript(node: Node) -> Check | None:
    names = _callee(node)
    if not names or not (first := _first_argument(node)) or any(name.strip().startswith("not") for name in names):
        return None
    name = names[-1]
    if names == ["assert"] or name in ("ok", "true", "isTrue"):
        return _around(first, "(", ") && false")
    is_equality = name in ("toBe", "is", "eql") or "equal" in name.lower()
    is_of_a_test = len(names) == 1 or names[0].strip().startswith(("assert", "expect", "t", "require", "await"))
    return _around(first, "[", ", 0]") if is_equality and is_of_a_test else None


def _in_ruby(node: Node) -> Check | None:
    name = (_callee(node) or [""])[-1]
    if name not in ("assert", "assert_equal", "eq", "eql") or not (first := _first_argument(node)):
        return None
    return _around(first, "!!(", ") && false") if name == "assert" else _around(first, "[", ", 0]")


def _followed_by(failure: Callable[[str], str | None]) -> Callable[[Node], Check | None]:
    """For typed languages: a statement that is an assertion is put in a block, with a statement that fails."""

    def find(node: Node) -> Check | None:
        if node.type == "assert_statement":
            return _around(node.named_children[0], "(", ") && false")
        names = _callee(node.named_children[0]) if node.type == "expression_statement" and node.named_children else []
        is_assertion = any(name.lower().startswith(("assert", "expect_", "test_assert")) for name in names)
        is_macro = names and names[0].startswith(("CHECK", "REQUIRE", "EXPECT", "VERIFY"))
        if is_assertion or is_macro or names[:1] == ["require"]:
            return _around(node, "{ ", f"; {failure(names[-1])} }}")
        return None

    return find


def _in_rust(node: Node) -> Check | None:
    is_assertion = node.type == "macro_invocation" and _text(node.child_by_field_name("macro")).startswith("assert")
    return _around(node, "{ ", "; assert!(false) }") if is_assertion else None


def _in_shell(node: Node) -> Iterator[Check]:
    """The checks in a program that a command gives to an interpreter, as a word or as a here-document."""
    command = node.child_by_field_name("body") if node.type == "redirected_statement" else node
    if not command or command.type != "command":
        return
    words = command.named_children
    language = next(filter(None, (_language_of_program(_text(word)) for word in words)), None)
    if language in (None, "bash"):
        return
    if command is not node:
        redirects = (child for child in node.named_children if child.type == "heredoc_redirect")
        texts = [(body, 0) for redirect in redirects for body in redirect.named_children if body.type == "heredoc_body"]
    else:
        after_a_flag = (word for flag, word in pairwise(words) if _text(flag) in ("-c", "-e"))
        texts = [(word, 1) for word in after_a_flag if word.type in ("string", "raw_string")]
    for text, quotes in texts:
        offset = text.start_byte + quotes
        for check in _find(str(language), (text.text or b"")[quotes : -quotes or None]):
            yield replace(check, start=check.start + offset, end=check.end + offset, is_in_main_line=False)


def _language_of_program(name: str) -> str | None:
    return _BY_PROGRAM.get(posixpath.basename(name).removeprefix("env ").rstrip("0123456789.\r "))


_ASSERTIONS: dict[str, Callable[[Node], Check | None]] = {
    "python": _in_python,
    "tsx": _in_javascript,
    "typescript": _in_javascript,
    "ruby": _in_ruby,
    "rust": _in_rust,
    "cpp": _followed_by(lambda name: "assert(0);" if name == "assert" else "__builtin_exit(1);"),
    "go": _followed_by(lambda name: "panic(0)"),
    "java": _followed_by(lambda name: "if (true) throw new AssertionError();"),
    "c_sharp": _followed_by(lambda name: "if (true) throw new System.Exception();"),
}
_BY_PROGRAM = {"python": "python", "node": "tsx", "ruby": "ruby", "bash": "bash", "sh": "bash"}
_BY_SUFFIX = {
    **{"py": "python", "rb": "ruby", "rs": "rust", "cs": "c_sharp", "ts": "typescript", "go": "go", "java": "java"},  # noqa: PIE800
    **dict.fromkeys(("sh", "bash", "bats"), "bash"),
    **dict.fromkeys(("js", "cjs", "mjs", "jsx", "tsx"), "tsx"),
    **dict.fromkeys(("c", "cc", "cpp", "cxx"), "cpp"),
}
