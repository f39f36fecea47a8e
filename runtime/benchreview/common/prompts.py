"""Prompts for models. Each is a Jinja template beside the code that uses it."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


def render(template: Path, /, **values: object) -> str:
    return load(template).render(values)


@cache
def load(template: Path) -> "jinja2.Template":
    import jinja2

    loader = jinja2.FileSystemLoader(template.parent)
    settings = jinja2.Environment(loader=loader, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return settings.get_template(template.name)
