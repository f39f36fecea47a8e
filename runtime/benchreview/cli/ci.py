"""The flags for continuous integration: `--fail-under`, `--junit` and `--markdown`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option

if TYPE_CHECKING:
    from benchreview.analysis.findings import Findings
    from benchreview.cli.ci_reports import Report
    from benchreview.store import StoredJob


def writable(path: Path | None) -> Path | None:
    """Refuses an unwritable file now, and not after the job has run."""
    if not path:
        return None
    if path.is_dir():
        raise BadParameter(f"{path}: a folder, not a file")
    nearest = next(place for place in (path, *path.absolute().parents) if place.exists())
    is_under_a_file = nearest != path and not nearest.is_dir()
    if is_under_a_file or not os.access(nearest, os.W_OK):
        raise BadParameter(f"{path}: cannot be written")
    return path


_ci = partial(Option, rich_help_panel="Continuous integration")
FailUnder = Annotated[
    float | None, _ci(min=0, max=1, metavar="X", help="Exit with 1 if any model's mean reward is below X.")
]
JUnit = Annotated[Path | None, _ci(metavar="FILE", callback=writable, help="Also write the results as JUnit XML.")]
Markdown = Annotated[Path | None, _ci(metavar="FILE", callback=writable, help="Also write a summary in Markdown.")]


def falls_short(jobs: "Sequence[Findings]", limit: float | None) -> bool:
    """Prints each model that is under the limit. Each counts alone, so that a good one cannot hide a bad one."""
    from benchreview.cli.terminal import err, number, say

    models = [(job.job, share) for job in jobs for share in job.models]
    is_short = False
    for job, share in models:
        mean = share.mean_reward.value if share.mean_reward else None
        if limit is not None and (mean or 0) < limit - 1e-9:
            whose = f" of {share.name} in {job}" if len(models) > 1 else ""
            shown = "with no trial scored" if mean is None else number(mean)
            say(f"The mean reward{whose}, {shown}, is under --fail-under {limit:g}.", "red", console=err)
            is_short = True
    return is_short


def write_jobs(
    jobs: "Sequence[StoredJob]", found: "Sequence[Findings]", junit: Path | None, markdown: Path | None
) -> None:
    if junit or markdown:
        from benchreview.cli.ci_reports import report_of_jobs

        write(report_of_jobs(jobs, found), junit, markdown)


def write(report: "Report", junit: Path | None, markdown: Path | None) -> None:
    """Writes in place and not by renaming, since the file may be /dev/stdout or one that a CI runner has opened."""
    for path, render in ((junit, report.as_junit), (markdown, report.as_markdown)):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(), encoding="utf-8")
