"""Taking a snapshot: all that differs between an agent's container and the untouched image."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from collections.abc import Set as Paths
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path

from benchreview.common.concurrency import blocking
from benchreview.sandbox import Member, Sandbox
from benchreview.sandbox.environment.index import Difference, Index, lineage, outermost
from benchreview.sandbox.environment.prepared import Environment
from benchreview.sandbox.helper import Helper, Listed
from benchreview.store.snapshot import LeftOut, Snapshot, within
from benchreview.store.snapshot_writer import Writer

MAX_ORIGINAL_BYTES = 64 * 2**20
"""Of the image's files outside the roots, the smallest first. They serve only to show what changed."""

_CACHES = re.compile(
    r"/var/cache/(apt|apk|dnf|yum|debconf)/.|/var/lib/apt/lists/.|.*/\.cache/pip/|.*/\.npm/_logs/|.*/__pycache__(/|$)"
)
_STATE = re.compile(r"/(var/)?run/|/var/(log|lock|lib)/[^/]+")


async def take_snapshot(
    environment: Environment,
    helper: Helper,
    folder: Path,
    at_start: Index | None,
    foreign: Mapping[str, tuple[Sandbox, str]],
    ours: Paths[str],
) -> Snapshot:
    """`at_start` lists the container once its entry point had started, if it has one.

    `foreign` says which paths come from another service, and from where in it. What the agent left there is not kept.
    `ours` are the oracle's own files, which are no part of its work.
    """
    base, now = await environment.base(), await blocking(Index.of, helper, environment.index)
    difference = _without(ours, await blocking(_work, environment, now, at_start))
    with environment.writer(folder, base) as writer:
        own = [path for path in difference.now if not within(path, foreign)] if foreign else difference.now
        await blocking(writer.add, _as_work(helper.pack(own), writer))
        for place, (sandbox, source) in foreign.items():
            writer.delete(path for path in base.entries if within(path, [place]))
            await sandbox.download(source, partial(_add_moved, writer, source, place))
        kept = writer.snapshot.entries
        writer.delete(path for path in difference.before if path not in kept)
        before = [listed for path, listed in difference.before.items() if path not in base.entries]
        await _add_image_versions(environment, writer, before)
        return await blocking(writer.finish)


def _work(environment: Environment, now: Index, at_start: Index | None) -> Difference:
    """Outside the roots, a cache cannot matter, and what a service did is done again for the test."""
    roots, whole = environment.roots, now.difference_from(environment.index)
    since = now.difference_from(at_start) if at_start else whole
    started = at_start.difference_from(environment.index).now if at_start else {}
    states = tuple({found[0] for path in started if (found := _STATE.match(path))})

    def outside(path: str) -> bool:
        return not within(path, roots) and not path.startswith(states)

    changed = set(filter(outside, since.now))
    skipped = {path for path in changed if _CACHES.match(path)}
    kept = changed - skipped
    new = {path: listed for path, listed in whole.now.items() if path in kept or within(path, roots)}
    before = {path: listed for path, listed in whole.before.items() if within(path, roots)}
    before |= {path: listed for path, listed in since.before.items() if outside(path) and path not in skipped}
    return Difference(new, before)


def _without(ours: Paths[str], difference: Difference) -> Difference:
    """A folder of ours stays if the work put something into it."""
    if not ours:
        return difference
    inside = tuple(f"{path}/" for path in outermost(ours))
    used = {above for path in difference.now if path.startswith(inside) and path not in ours for above in lineage(path)}
    dropped = ours - used
    now = {path: listed for path, listed in difference.now.items() if path not in dropped}
    before = {path: listed for path, listed in difference.before.items() if path not in dropped}
    return Difference(now, before)


def _add_moved(writer: Writer, source: str, place: str, members: Iterator[Member]) -> None:
    def moved(path: str) -> str:
        return posixpath.normpath(f"{place}/{posixpath.relpath(path, source)}")

    for member in members:
        target = moved(member.target) if member.kind == "hardlink" else member.target
        writer.add([replace(member, path=moved(member.path), target=target)])


def _as_work(members: Iterator[Member], writer: Writer) -> Iterator[Member]:
    for member in members:
        if member.path == "/logs":  # the test needs this folder as it was
            if member.kind != "dir":
                writer.snapshot.left_out.append(LeftOut(member.path, "it replaces a folder that the test needs"))
            member = Member(member.path, "dir", 0o755)
        yield member


async def _add_image_versions(environment: Environment, writer: Writer, before: list[Listed]) -> None:
    """Only a file's content or a link's target needs an untouched container."""
    by_size = sorted((listed for listed in before if listed.kind in ("file", "link")), key=lambda listed: listed.size)
    totals = accumulate(listed.size for listed in by_size)
    if wanted := [listed.path for listed, total in zip(by_size, totals, strict=True) if total <= MAX_ORIGINAL_BYTES]:
        async with environment.untouched() as helper:
            await blocking(writer.add_image_versions, helper.pack(wanted))
    rest = (listed for listed in before if listed.path not in writer.snapshot.image_versions)
    members = (Member(x.path, x.kind, x.mode, x.uid, x.gid, x.time // 10**9, x.size) for x in rest)
    writer.add_image_versions(members, content=False)
