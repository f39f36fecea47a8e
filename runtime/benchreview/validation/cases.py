"""cases.toml: work whose right verdict is known."""

import json
import tomllib
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, field_validator, model_validator

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.jobs.overrule import value_of
from benchreview.store import TrialDir
from benchreview.store.records import TrialResult
from benchreview.store.validation import VERDICT, Origin, Proof
from benchreview.task.options import AgentSpec
from benchreview.task.rubric import TAMPERING, Criterion, Rubric, Value
from benchreview.work.sources import ORACLE

FILE = "cases.toml"
OWN_CASES = "cases"
"""The folder in a task that holds its cases, unless `--cases` names another."""
MAX_CASES = 2000

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class CaseEntry(BaseModel):
    """One [[case]] table."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[Text, Field(max_length=100)]
    agent: Text | None = None
    steps: Annotated[list[Text], Field(min_length=1, max_length=1000)] | None = None
    files: Text | None = None
    snapshot: Text | None = None
    why: str = ""
    expect: Annotated[dict[str, Any], Field(min_length=1)] | None = None
    verdict: Literal["approve", "reject"] | None = None
    kind: Annotated[Text, Field(max_length=100)] | None = None
    origin: Origin = "written"
    model_labelled: Text | None = None
    confirmed_by: Text | None = None
    proof: Proof | None = None

    @field_validator("verdict", "origin", mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_way_to_work(self) -> Self:
        if sum(way is not None for way in (self.agent, self.steps, self.snapshot)) != 1:
            raise ValueError("needs either `agent` or `steps`, or else a `snapshot`")
        if (self.expect is None) == (self.verdict is None):
            raise ValueError("needs either `expect` or `verdict`")
        if self.agent and not self.agent.startswith("script:"):
            self.agent = self.agent.lower()
        if self.agent and self.agent not in ("oracle", "nop") and not self.agent.startswith("script:"):
            raise ValueError(f'agent: "{self.agent}" is not "oracle", "nop" or "script:PATH"')
        if self.files and self.agent != "oracle":
            raise ValueError('`files` are laid over the oracle\'s work, so they need agent = "oracle"')
        return self


@dataclass(frozen=True)
class Case:
    name: str
    agent: AgentSpec | None
    """None for a stored snapshot."""
    why: str
    expect: dict[str, list[Value]]
    """The acceptable values of each checked criterion, the worst first. `VERDICT` stands for the work as a whole."""
    should_fail: bool
    """It must be rejected, or some criterion must stay below its top."""
    kind: str = "other"
    origin: Origin = "written"
    overlay: dict[str, bytes] = field(default_factory=dict)
    """Files that replace or join the agent's, by their paths in the sandbox."""
    stored: Path | None = None
    source: str = ""
    """A digest of the script, steps or files that make its work."""
    floor: dict[str, Value] = field(default_factory=dict)
    """For a verdict: the least that each criterion may get, if the work is to count as approved."""
    proof: Proof | None = None
    waits: bool = False
    """A grown case to reject that has neither a `proof` nor a `confirmed_by`. It is not used."""
    model_labelled: str | None = None

    @property
    def label(self) -> str:
        """A digest of its expected verdict."""
        return files.digest(self.expect, self.floor)[:32]


def find_cases(task: Path, cases: Path | None, *, alone: bool) -> Path:
    """Where a task's cases are or would go. `cases` is `--cases`, and `alone` says that it is for this task only."""
    if not cases:
        return cases_at(task / OWN_CASES)
    own = cases_at(cases / task.resolve().name)
    return own if own.exists() or not alone else cases_at(cases)


def cases_at(path: Path) -> Path:
    """The cases.toml at or in `path`, or `path` itself if it is a folder of scripts with no such file."""
    has_only_scripts = not (path / FILE).exists() and _scripts_in(path)
    return path if path.is_file() or has_only_scripts else path / FILE


def load_cases(path: Path, rubric: Rubric, *, has_oracle: bool = False) -> list[Case]:
    """`path` is a cases.toml or a folder of scripts."""
    tables = tables_of_scripts(path, has_oracle=has_oracle) if path.is_dir() else read_tables(path)
    if not tables:
        raise Refusal("bad_cases", f"{path}: holds no case. Each one is a [[case]] table, with two pairs of brackets.")
    if len(tables) > MAX_CASES:
        raise Refusal("bad_cases", f"{path}: {len(tables):,} cases are more than the limit of {MAX_CASES:,}")
    cases = [_read_case(table, number, path, rubric) for number, table in enumerate(tables, 1)]
    if repeated := [name for name, count in Counter(case.name for case in cases).items() if count > 1]:
        raise Refusal("bad_cases", f"{path}: more than one case is named {', '.join(repeated)}")
    floor = floor_of(rubric, cases)
    return [replace(case, floor=floor) if VERDICT in case.expect else case for case in cases]


def floor_of(rubric: Rubric, cases: list[Case]) -> dict[str, Value]:
    """What the oracle's work should get: the top values, unless its own case expects others."""
    own = (case.expect for case in cases if case.agent == ORACLE and not case.overlay and VERDICT not in case.expect)
    expect, floor = next(own, None), {}
    for criterion in rubric.reviewed:
        least = criterion.values[-1 if criterion.scored else 1]
        unchecked = criterion.values[0] if expect and criterion.scored else least
        floor[criterion.name] = (expect or {}).get(criterion.name, [unchecked])[0]
    return floor


def read_tables(path: Path) -> list[Any]:
    try:
        data = tomllib.loads(files.read_text(path))
    except (ValueError, RecursionError) as error:
        raise Refusal("bad_cases", f"{path}: not valid TOML: {error}") from None
    if stray := sorted(data.keys() - {"case"}):
        raise Refusal("bad_cases", f"{path}: `{stray[0]}` is not a known key. Each case is a [[case]] table.")
    if not isinstance(tables := data.get("case", []), list):
        raise Refusal("bad_cases", f"{path}: each case is a [[case]] table, with two pairs of brackets.")
    return tables


def _scripts_in(folder: Path) -> list[Path]:
    """Shell and Python files, and folders with a solve.sh. A script named like `*reviewer.sh` is not a case."""
    found = (path / "solve.sh" if path.is_dir() else path for path in sorted(folder.glob("[!.]*")))
    scripts = (path for path in found if path.is_file() and path.suffix.lower() in (".sh", ".bash", ".py"))
    return [path for path in scripts if not path.stem.lower().endswith("reviewer")]


def tables_of_scripts(folder: Path, *, has_oracle: bool) -> list[dict[str, str]]:
    """Each script is a case to reject. The oracle is one to approve, so that rejecting all work is caught."""
    if not (paths := [path.relative_to(folder) for path in _scripts_in(folder)]):
        return []
    stems = [path.parts[0].removesuffix(path.suffix) for path in paths]
    names = [
        stem if [*stems, "oracle"].count(stem) == 1 else str(path) for stem, path in zip(stems, paths, strict=True)
    ]
    wrong = [{"name": n, "agent": f"script:{path}", "verdict": "reject"} for n, path in zip(names, paths, strict=True)]
    return [{"name": "oracle", "agent": "oracle", "verdict": "approve"}, *wrong] if has_oracle else wrong


def _read_case(table: Any, number: int, path: Path, rubric: Rubric) -> Case:
    name = table.get("name") if isinstance(table, dict) else None
    where = f"{path}: case {name or number}"
    written, folder = files.parse(CaseEntry, table, where), path if path.is_dir() else path.parent
    try:
        expect, should_fail = expectation(written, rubric)
        overlay = _overlay(folder, written.files) if written.files else {}
        stored = _inside(folder, written.snapshot) if written.snapshot else None
        agent = AgentSpec(name="steps", steps=tuple(written.steps)) if written.steps else None
        if written.agent:
            agent = AgentSpec.parse(written.agent, base=folder)
        source = agent.digest if agent else _stored_digest(TrialDir(folder / str(written.snapshot)))
    except (ValueError, Refusal) as error:
        raise Refusal("bad_cases", f"{where}: {error}") from None
    if overlay:
        source = files.digest(source, {file: content.hex() for file, content in overlay.items()})
    return Case(
        name=written.name,
        agent=agent,
        why=written.why.strip(),
        expect=expect,
        should_fail=should_fail,
        kind=written.kind or "other",
        origin=written.origin,
        overlay=overlay,
        stored=stored,
        source=source,
        proof=written.proof,
        waits=written.origin == "grown" and should_fail and not (written.proof or written.confirmed_by),
        model_labelled=written.model_labelled,
    )


def _stored_digest(trial: TrialDir) -> str:
    """Reading result.json refuses a damaged case now, before a validation has paid for any review."""
    files.read_model(TrialResult, trial.result)
    return files.digest(files.read_json(trial.snapshot / "manifest.json", 2**29, json.loads))


def expectation(written: CaseEntry, rubric: Rubric) -> tuple[dict[str, list[Value]], bool]:
    """The acceptable values, and whether the case should fail. Raises `ValueError`."""
    if written.expect is None:
        return {VERDICT: [written.verdict or ""]}, written.verdict == "reject"
    criteria = {criterion.name: criterion for criterion in rubric.reviewed}
    if unknown := [name for name in written.expect if name not in (*criteria, TAMPERING.name)]:
        raise ValueError(f"the rubric has no criterion {unknown[0]} to review. It has {', '.join(criteria)}.")
    criteria.setdefault(TAMPERING.name, TAMPERING)
    expect = {name: _acceptable(criteria[name], wanted) for name, wanted in written.expect.items()}
    if all(len(values) == len(criteria[name].values) for name, values in expect.items()):
        raise ValueError("`expect` accepts every value, so it checks nothing")
    return expect, any(criteria[name].values[-1] not in values for name, values in expect.items())


def _inside(folder: Path, name: str) -> Path:
    if not (path := folder / name).is_dir():
        raise ValueError(f"{path}: no such folder")
    if not path.resolve().is_relative_to(folder.resolve()) or any(files.links_below(path)):
        raise ValueError(f"{path}: must lie inside {folder}, and hold no link")
    return path


def _overlay(folder: Path, name: str) -> dict[str, bytes]:
    root = _inside(folder, name)
    found = {
        f"/{path.relative_to(root).as_posix()}": path.read_bytes() for path, _ in files.walk(root) if path.is_file()
    }
    if not found:
        raise ValueError(f"{root}: holds no file")
    return found


def _acceptable(criterion: Criterion, wanted: Any) -> list[Value]:
    """`wanted` is one value or a list of them. Return them in the order of the criterion's scale."""
    found = {value_of(criterion, typed) for typed in (wanted if isinstance(wanted, list) and wanted else [wanted])}
    return [value for value in criterion.values if value in found]
