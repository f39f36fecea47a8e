"""How all commands read their flags and lay out their help. docs/commands.md is made from the same rows."""

from collections import Counter
from typing import Any

from typer import Typer
from typer.core import TyperCommand, TyperGroup, TyperOption

Sections = dict[str, list[tuple[str, str]]]
"""Under each heading, names and what they mean."""


class BenchCommand(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses a second value for a flag that takes one. Typer would silently drop the first."""
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for flag, count in Counter(given).items():
            if count > 1 and isinstance(flag, TyperOption) and not (flag.multiple or flag.is_flag):
                ctx.fail(f"{' / '.join(flag.opts)} is given {count} times, and takes one value.")
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*(_name(each) for each in self.params if not isinstance(each, TyperOption)), "[OPTIONS]"]

    def sections(self) -> Sections:
        found: Sections = {"Arguments": [], "Options": []}
        for each in self.params:
            if not getattr(each, "hidden", False):
                heading = (each.rich_help_panel or "Options") if isinstance(each, TyperOption) else "Arguments"
                found.setdefault(heading, []).append((_name(each), _meaning(each)))
        return {heading: rows for heading, rows in found.items() if rows}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write(self.sections(), formatter)


class Commands(TyperGroup):
    """Lists commands under the heading that each has as its `rich_help_panel`."""

    def sections(self) -> Sections:
        found: Sections = {}
        for name, command in self.commands.items():
            heading = getattr(command, "rich_help_panel", None) or "Commands"
            found.setdefault(heading, []).append((name, command.get_short_help_str(120)))
        return found

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        padded = {key: [(name.ljust(width), text) for name, text in rows] for key, rows in self.sections().items()}
        _write(padded, formatter)


def command_group(summary: str) -> Typer:
    return Typer(cls=Commands, help=summary, no_args_is_help=True, rich_markup_mode=None)


def _write(sections: Sections, formatter: Any) -> None:
    for heading, rows in sections.items():
        with formatter.section(heading):
            formatter.write_dl(rows)


def _name(param: Any) -> str:
    if not isinstance(param, TyperOption):
        name: str = param.metavar + ("..." if param.nargs == -1 else "")
        return name if param.required else f"[{name}]"
    names = " / ".join(filter(None, (", ".join(param.opts), *param.secondary_opts)))
    return names if param.is_flag else f"{names} {str(param.display_type_rich(None)).strip('<>')}"  # type: ignore[arg-type]


def _meaning(param: Any) -> str:
    text, _, default = (param.help or "").removesuffix("]").partition(" [default: ")
    if param.multiple:
        text += " Repeatable."
    if param.required and isinstance(param, TyperOption):
        text += " Required."
    default = default or param.default
    return f"{text} [default: {default}]" if default else text
