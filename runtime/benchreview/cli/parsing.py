"""What all commands share in reading their flags, and the grouping of commands in `bench --help`."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption


class Command(TyperCommand):
    """Refuses a second value for a flag that takes one, where the first would be dropped in silence."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(args=list(args))[2]
        for flag, count in Counter(given).items():
            if count > 1 and isinstance(flag, TyperOption) and not (flag.multiple or flag.is_flag):
                ctx.fail(f"{' / '.join(flag.opts)} is given {count} times, and takes one value.")
        return super().parse_args(ctx, args)


class Commands(TyperGroup):
    """Lists commands under the heading that each has as its `rich_help_panel`."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width, groups = max(map(len, self.commands)), dict[str, list[tuple[str, str]]]()
        for name, command in self.commands.items():
            row = name.ljust(width), command.get_short_help_str(120)
            groups.setdefault(getattr(command, "rich_help_panel", None) or "Other", []).append(row)
        for heading, rows in groups.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
