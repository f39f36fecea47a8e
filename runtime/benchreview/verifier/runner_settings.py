"""pytest's sections in files that also hold a project's own settings."""

import re
import tomllib
from typing import Any

SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
MAX_BYTES = 2**20

_PYTEST = re.compile(r"[ \t]*\[+\s*(?:tool[.:])?pytest\b")
_TOML_SECTION = re.compile(r"(?m)^(?=[ \t]*\[)")
# To pytest, a header that is indented or not closed only continues a value, and the section goes on after it.
_INI_SECTION = re.compile(rf"(?m)^(?=\[[^#;\n]*\][^\S\n]*(?:[#;]|$)|{_PYTEST.pattern})")


def with_image_settings(name: str, now: bytes, before: bytes) -> bytes | None:
    """`now` with pytest's sections as they were `before`. None where they cannot be told apart from the rest."""
    text, original = now.decode(errors="replace"), before.decode(errors="replace")
    if _settings(name, text) == _settings(name, original):
        return now
    merged = "".join([*_sections(name, text, pytest=False), "\n", *_sections(name, original, pytest=True)])
    return merged.encode() if _settings(name, merged) == _settings(name, original) else None


def _sections(name: str, text: str, *, pytest: bool) -> list[str]:
    # pytest's parser ends a line wherever Python's splitlines does.
    lines = "\n".join(text.removeprefix("\ufeff").splitlines()) + "\n"
    start = _TOML_SECTION if name.endswith(".toml") else _INI_SECTION
    return [section for section in start.split(lines) if bool(_PYTEST.match(section)) == pytest]


def _settings(name: str, text: str) -> Any:
    if not name.endswith(".toml"):
        return [section.strip() for section in _sections(name, text, pytest=True)]
    try:
        return tomllib.loads(text).get("tool", {}).get("pytest")
    except (ValueError, AttributeError, RecursionError):
        return text if "pytest" in text or "\\" in text else None  # a newer parser may read what ours cannot
