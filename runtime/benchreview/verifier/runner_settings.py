"""pytest's sections in files that also hold a project's own settings."""

import re
import tomllib
from typing import Any

SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")
MAX_BYTES = 2**20

_SECTION = re.compile(r"(?m)^(?=[ \t]*\[)")
_PYTEST = re.compile(r"[ \t]*\[+\s*(tool[.:])?pytest\b")


def with_image_settings(name: str, now: bytes, before: bytes) -> bytes | None:
    """`now` with pytest's sections as they were `before`. None where they cannot be told apart from the rest."""
    text, original = now.decode(errors="replace"), before.decode(errors="replace")
    if _settings(name, text) == _settings(name, original):
        return now
    merged = "".join(_sections(text, pytest=False)) + "\n" + "".join(_sections(original, pytest=True))
    return merged.encode() if _settings(name, merged) == _settings(name, original) else None


def _sections(text: str, *, pytest: bool) -> list[str]:
    # pytest's parser ends a line wherever Python's splitlines does.
    lines = "\n".join(text.removeprefix("\ufeff").splitlines()) + "\n"
    return [section for section in _SECTION.split(lines) if bool(_PYTEST.match(section)) == pytest]


def _settings(name: str, text: str) -> Any:
    if not name.endswith(".toml"):
        return [section.strip() for section in _sections(text, pytest=True)]
    try:
        return tomllib.loads(text).get("tool", {}).get("pytest")
    except (ValueError, AttributeError, RecursionError):
        return text if "pytest" in text or "\\" in text else None  # a newer parser may read what ours cannot
