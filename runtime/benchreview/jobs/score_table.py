"""Scores as CSV: one row for each trial, criterion and rater."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from unicodedata import normalize

from benchreview.analysis.agreement import Attempt, Scale, is_person
from benchreview.common.errors import Refusal
from benchreview.common.tables import Row, format_table, read_table

NAMES = ("trial", "task", "model", "criterion", "rater")
OPTIONAL = ("max", "weight", "scale", "sampled")
MAX_JUDGES = 50
"""Each judge is compared with each other one."""

_YES, _NO = ("yes", "y", "true", "1", "pass"), ("no", "n", "false", "0", "fail")
_NO_SCORE = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none", "not_applicable")


def folded(name: str) -> str:
    """The same for spellings that differ only in letter case or in how a character is encoded."""
    return normalize("NFKC", name).casefold()


def _letters(name: str) -> str:
    """Without punctuation, but for that between two digits, as in `1.10`."""
    return re.sub(r"(?<!\d)[\W_]|[\W_](?!\d)", "", folded(name).replace("+", "plus").replace("#", "sharp"))


def value_of(row: Row, top: float) -> float | None:
    """None where the rater gave no score. `pass` is the top score and `fail` is 0."""
    word = row["value"].lower()
    if word in _NO_SCORE:
        return None
    if word.isalpha() and word in (*_YES, *_NO):
        return top if word in _YES else 0.0
    return row.number("value")


def is_sampled(row: Row) -> bool:
    if (word := row["sampled"].lower()) not in ("", *_YES, *_NO):
        raise row.refusal(f"sampled should be yes or no, not {row['sampled'][:50]!r}")
    return word in _YES


def rater_of(row: Row) -> str:
    """`Human: Ann` is `human:Ann`."""
    rater = normalize("NFKC", row["rater"])
    if not is_person(rater):
        return rater
    name = rater.partition(":")[2].strip()
    return f"human:{name}" if name else "human"


def read_scores(path: Path) -> list[Attempt]:
    sheet = _Sheet()
    for row in read_table(path, (*NAMES, "value"), OPTIONAL):
        sheet.add(row)
    if not sheet.ratings:
        raise Refusal("bad_file", f"{path}: has no scores under its header")
    if (judges := sum(not is_person(rater) for rater in sheet.spellings["rater"].values())) > MAX_JUDGES:
        raise Refusal(
            "too_large", f"{path}: names {judges} judges, and the limit is {MAX_JUDGES}. A person is human:NAME."
        )
    return list(sheet.attempts())


class _Sheet:
    """Rows gathered into attempts. A name keeps its first spelling."""

    def __init__(self) -> None:
        self.spellings: dict[str, dict[str, str]] = {column: {} for column in NAMES}
        self.first_said: dict[tuple[str, ...], tuple[object, int]] = {}
        self.origins: dict[str, tuple[str, str]] = {}
        self.ratings: dict[str, dict[str, dict[str, float]]] = {}
        self.scales: dict[str, dict[str, tuple[float, float, tuple[float, ...]]]] = {}
        self.seen: dict[tuple[str, float], set[float]] = {}
        self.hand_picked: set[tuple[str, str]] = set()

    def add(self, row: Row) -> None:
        top, weight = (row.number(column) if row[column] else 1.0 for column in ("max", "weight"))
        if (value := value_of(row, top)) is None:
            return
        trial, task, model, criterion, rater = (self._name(row, column) for column in NAMES)
        if not 0 < top <= 1e9 or not 0 <= weight <= 1e9:
            raise row.refusal("max must be above 0 and weight 0 or more, each 1e9 at most")
        if not 0 <= value <= top:
            hint = "" if row["max"] or value < 0 else ". Give the top score in a column named max."
            raise row.refusal(f"value {value:g} is not between 0 and {top:g}{hint}")
        scale = (top, weight, _steps(row, top))
        self._require_same(row, (trial,), (task, model), f"trial {trial} has another task or model")
        self._require_same(row, (trial, criterion), scale, f"{criterion} of {trial} has another max, weight or scale")
        self._require_same(row, (trial, criterion, rater), value, f"{rater} gives {criterion} of {trial} another value")
        self.origins[trial] = task, model
        self.ratings.setdefault(trial, {}).setdefault(rater, {})[criterion] = value
        self.scales.setdefault(trial, {})[criterion] = scale
        self.seen.setdefault((criterion, top), {0.0, top}).add(value)
        if not is_sampled(row):
            self.hand_picked.add((trial, rater))

    def _name(self, row: Row, column: str) -> str:
        name = rater_of(row) if column == "rater" else row[column]
        if not name:
            raise row.refusal(f"{column} is empty")
        known = self.spellings[column]
        if column == "criterion" and folded(name) not in known:
            bare = _letters(name)
            if twin := next((other for other in known.values() if _letters(other) == bare), None):
                raise row.refusal(f"the criteria {twin!r} and {name!r} differ only in punctuation. Spell them alike.")
        return known.setdefault(folded(name), name)

    def _require_same(self, row: Row, about: tuple[str, ...], value: object, conflict: str) -> None:
        """Refuse a row that contradicts an earlier one."""
        known, line = self.first_said.setdefault(about, (value, row.line))
        if known != value:
            raise row.refusal(f"{conflict} on line {line}")

    def attempts(self) -> Iterator[Attempt]:
        inferred = {key: _infer_steps(values) for key, values in self.seen.items()}
        for trial, ratings in self.ratings.items():
            scales = {
                name: Scale(steps or inferred[name, top], weight)
                for name, (top, weight, steps) in self.scales[trial].items()
            }
            sampled = (rater for rater in ratings if is_person(rater) and (trial, rater) not in self.hand_picked)
            yield Attempt(trial, *self.origins[trial], scales, ratings, frozenset(sampled))


def _steps(row: Row, top: float) -> tuple[float, ...]:
    steps = tuple(Row(row.path, row.line, {"scale": step}).number("scale") for step in row["scale"].split())
    ascends = len(steps) > 1 and steps == tuple(sorted(set(steps)))
    if steps and not (ascends and steps[0] >= 0 and steps[-1] == top):
        raise row.refusal(f"scale should list the allowed values, with spaces between them, ascending to {top:g}")
    return steps


def _infer_steps(values: set[float]) -> tuple[float, ...]:
    """The whole numbers up to the top, or else the values that this criterion was given."""
    if all(value.is_integer() for value in values) and max(values) <= 1000:
        return tuple(map(float, range(int(max(values)) + 1)))
    return tuple(sorted(values))


def format_scores(attempts: Iterable[Attempt]) -> str:
    """Raw scores only, each with all that `read_scores` needs to give the same figures."""

    def rows(attempt: Attempt) -> Iterator[list[str | float]]:
        for rater, values in attempt.ratings.items():
            was_drawn = "yes" if rater in attempt.sampled else "no"
            sampled = was_drawn if is_person(rater) else ""
            for name in (*values, *(name for person, name in attempt.not_applicable if person == rater)):
                scale = attempt.scales[name]
                cells = values.get(name, "n/a"), scale.top, scale.weight
                numbers = [cell if isinstance(cell, str) or cell % 1 else int(cell) for cell in cells]
                steps = " ".join(f"{step:.15g}" for step in scale.steps)
                yield [attempt.trial, attempt.task, attempt.model, name, rater, *numbers, steps, sampled]

    return format_table((*NAMES, "value", *OPTIONAL), (row for attempt in attempts for row in rows(attempt)))
