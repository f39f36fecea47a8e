"""Templates, and the little formatting that they need. Everything that they print is escaped."""

import re
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from rich import filesize

from benchreview.analysis.agreement import MIN_LABELS
from benchreview.analysis.summary import resuming_command, settling_command, summarize
from benchreview.analysis.validation import expectations
from benchreview.grade.web.survey import SHOT_TIMES
from benchreview.store.usage import Usage
from benchreview.store.validation import percent, with_bound
from benchreview.task import trajectory
from benchreview.task.rubric import TAMPERING, Criterion, Value
from benchreview.viewer import text
from benchreview.viewer.catalog import choices, key
from benchreview.viewer.evidence import TRAJECTORY
from benchreview.viewer.ranking import METRICS, value_of

HERE = Path(__file__).parent
POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'"
SANDBOX = "allow-scripts allow-forms allow-modals allow-pointer-lock"
"""What a graded page may do."""
HTML = "text/html; charset=utf-8"


@dataclass
class Page:
    body: bytes
    type: str = HTML
    links: list[str] = field(default_factory=list)
    """The site's other pages and files that it names."""


def shortcuts(criterion: Criterion) -> dict[str, Value]:
    """A key for each value. A digit always means itself."""
    spare = iter("qwertyuioadgzcvbm")
    fixed: dict[Value, str] = {"pass": "p", "fail": "f", "not_applicable": "x", 0.5: "h"}
    fixed |= {digit: str(digit) for digit in range(10)}
    return {fixed.get(value) or next(spare, f"click {place}"): value for place, value in enumerate(choices(criterion))}


def _figure(value: float | None, form: str = ".1f") -> str:
    return "\N{EN DASH}" if value is None else format(value, form).replace("-", "\N{MINUS SIGN}")


def _money(value: float | None) -> str:
    if value is None:
        return "unknown"
    return f"${value:,.2f}" if value >= 0.1 or not value else f"${value:.4f}"


def _count(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def _breakable(name: str) -> Markup:
    """A long name wraps between its parts."""
    return Markup("<wbr>").join(re.split(r"(?<=[/:=])", name))


def _when(stamp: str) -> str:
    try:
        return datetime.fromisoformat(stamp).astimezone().strftime("%Y-%m-%d %H:%M %Z")
    except ValueError:
        return stamp


_templates = Environment(
    loader=FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "figure": _figure,
    "points": lambda share: _figure(None if share is None else 100 * share),
    "value": lambda value: value.replace("not_applicable", "n/a") if isinstance(value, str) else _figure(value, "g"),
    "along": lambda share: f"{min(max(share, 0), 1):.1%}",
    "count": _count,
    "percent": percent,
    "with_bound": with_bound,
    "breakable": _breakable,
    "money": _money,
    "size": filesize.decimal,
    "when": _when,
    "key": key,
    "text": trajectory.as_text,
    "diff": text.diff,
    "quoted": lambda path: shlex.quote(str(path)),
    "score": value_of,
    "excerpt": text.excerpt,
    "page_of": text.page_of,
    "image_suffix": text.image_suffix,
    "shortcuts": shortcuts,
    "total": Usage.sum,
    "summary": partial(summarize, ""),
}
_templates.globals |= {
    "METRICS": METRICS,
    "MIN_LABELS": MIN_LABELS,
    "POLICY": POLICY,
    "SANDBOX": SANDBOX,
    "SHOT_TIMES": SHOT_TIMES,
    "TAMPERING": TAMPERING,
    "TRAJECTORY": TRAJECTORY,
    "expectations": expectations,
    "resuming_command": resuming_command,
    "settling_command": settling_command,
}


def render(path: str, template: str, **context: Any) -> Page:
    """Links are relative, so that an exported site works from any folder."""
    links, up = [], "../" * path.count("/")

    def link(target: str) -> str:
        links.append(target)
        return up + target

    html = _templates.get_template(template).render(link=link, root=up, **context)
    return Page(html.encode(errors="backslashreplace"), links=links)
