"""cases.toml: work whose right verdict the author knows."""

import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from benchreview.common import files
from benchreview.common.errors import Refusal
from benchreview.task.options import AgentSpec
from benchreview.task.rubric import Criterion, Rubric, Value

FILE = "cases.toml"
MAX_CASES = 2000

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Written(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: Annotated[Text, Field(max_length=100)]
    agent: Text | None = None
    steps: Annotated[list[Text], Field(min_length=1, max_length=1000)] | None = None
    why: str = ""
    expect: Annotated[dict[str, Any], Field(min_length=1)]

    @model_validator(mode="after")
    def _one_way_to_work(self) -> Self:
        if (self.agent is None) == (self.steps is None):
            raise ValueError("needs either `agent` or `steps`")
        if self.agent and not self.agent.startswith("script:"):
            self.agent = self.agent.lower()
        if self.agent and self.agent not in ("oracle", "nop") and not self.agent.startswith("script:"):
            raise ValueError(f'agent: "{self.agent}" is not "oracle", "nop" or "script:PATH"')
        return self


@dataclass(frozen=True)
class Case:
    name: str
    agent: AgentSpec
    why: str
    expect: dict[str, list[Value]]
    """The acceptable values of each checked criterion, the worst first."""
    should_fail: bool
    """Some criterion must stay below its top."""


def load_cases(path: Path, rubric: Rubric) -> list[Case]:
    try:
        data = tomllib.loads(files.read_text(path))
    except (ValueError, RecursionError) as error:
        raise Refusal("bad_cases", f"{path}: not valid TOML: {error}") from None
    if stray := sorted(data.keys() - {"case"}):
        raise Refusal("bad_cases", f"{path}: `{stray[0]}` is not a known key. Each case is a [[case]] table.")
    tables = data.get("case")
    if not tables or not isinstance(tables, list):
        raise Refusal("bad_cases", f"{path}: holds no case. Each one is a [[case]] table, with two pairs of brackets.")
    if len(tables) > MAX_CASES:
        raise Refusal("bad_cases", f"{path}: {len(tables):,} cases are more than the limit of {MAX_CASES:,}")
    cases = [_read_case(table, number, path, rubric) for number, table in enumerate(tables, 1)]
    if repeated := [name for name, count in Counter(case.name for case in cases).items() if count > 1]:
        raise Refusal("bad_cases", f"{path}: more than one case is named {', '.join(repeated)}")
    return cases


def _read_case(table: Any, number: int, path: Path, rubric: Rubric) -> Case:
    where = f"{path}: case {table.get('name') or number if isinstance(table, dict) else number}"
    written = files.parse(_Written, table, where)
    criteria = {criterion.name: criterion for criterion in rubric.reviewed}
    try:
        if unknown := [name for name in written.expect if name not in criteria]:
            raise ValueError(f"the reviewer has no criterion {unknown[0]}. It has {', '.join(criteria)}.")
        expect = {name: _acceptable(criteria[name], wanted) for name, wanted in written.expect.items()}
        if all(len(values) == len(criteria[name].values) for name, values in expect.items()):
            raise ValueError("`expect` accepts every value, so it checks nothing")
        agent = AgentSpec(name="steps", steps=tuple(written.steps or ()))
        if written.agent:
            agent = AgentSpec.parse(written.agent, base=path.parent)
    except (ValueError, Refusal) as error:
        raise Refusal("bad_cases", f"{where}: {error}") from None
    should_fail = any(criteria[name].values[-1] not in values for name, values in expect.items())
    return Case(written.name, agent, written.why.strip(), expect, should_fail)


def _acceptable(criterion: Criterion, wanted: Any) -> list[Value]:
    listed = wanted if isinstance(wanted, list) else [wanted]
    allowed = {show(value): value for value in criterion.values}
    found = {allowed.get(show(value).strip().lower()) for value in listed}
    if not found or None in found:
        raise ValueError(f"{criterion.name} can be {' or '.join(allowed)}, not {str(wanted)[:80]}")
    return [value for value in criterion.values if value in found]


def show(value: object) -> str:
    """A value as people write it: 2, not 2.0."""
    return str(value).removesuffix(".0")
