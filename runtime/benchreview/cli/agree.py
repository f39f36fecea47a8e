"""`bench agree`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from benchreview.cli import flags


def command(
    path: Annotated[Path, Argument(metavar="PATH", help="A job, a folder of jobs, or a CSV file of scores.")],
    jobs_dir: flags.JobsDir = Path("jobs"),
    as_json: flags.Json = False,
) -> None:
    """Compare the judges' scores with people's, and estimate how people would score each model."""
    from benchreview.cli.agreement_report import print_agreement
    from benchreview.cli.terminal import print_json
    from benchreview.store import locate
    from benchreview.viewer import agree

    report = agree(locate(path, jobs_dir))
    if as_json:
        print_json(report)
    else:
        print_agreement(report)
