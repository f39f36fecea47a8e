"""Wording that many messages share."""

from collections.abc import Iterable


def first_few(names: Iterable[str], most: int = 8) -> str:
    """Such as "a, b and 3 more". Repeated names count once."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most:,} more" if len(distinct) > most else "")


def show(value: object) -> str:
    """A criterion's value as people write it: 2, not 2.0."""
    return str(value).removesuffix(".0")


def quoted(who: str, output: str, most: int) -> str:
    """The end of a program's output, to add to a message. Empty if it printed nothing."""
    end = output[-most:].strip()
    return end and f"\n{who}:\n{end}"


def one_line(text: str, most: int = 400) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]} [cut]"
