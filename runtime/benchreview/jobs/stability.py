"""`bench stability`: how much one model's attempts at one task vary, in score and in code."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev, variance

from benchreview.analysis.findings import authors, judges_scores
from benchreview.common import files
from benchreview.common.concurrency import blocking, side_by_side
from benchreview.common.grouping import grouped
from benchreview.grade.review import Subject
from benchreview.grade.review.digest import is_generated
from benchreview.grade.review.panel import convene
from benchreview.grade.review.seat import Seat
from benchreview.jobs.own_job import require_whole_job
from benchreview.jobs.review import check_outside_job
from benchreview.jobs.run import working_in
from benchreview.jobs.subjects import evidence_of, job_with_work, review_environment, stand_in
from benchreview.jobs.task_versions import TaskVersions
from benchreview.sandbox import Member
from benchreview.sandbox.environment import Runtime
from benchreview.store import StabilityDir, StoredJob, TrialDir, open_job
from benchreview.store.host import folders_to, host_members
from benchreview.store.records import TrialResult
from benchreview.store.snapshot import Snapshot
from benchreview.store.snapshot_writer import Writer
from benchreview.store.stability import ScoredAttempt, StabilityGroup, StabilityReport, StabilityVerdict
from benchreview.store.usage import Usage
from benchreview.task.rubric import load_rubric

MAX_FILE_BYTES = 32 * 2**20
WORKSPACE = "/attempts"
"""Where a judge finds all of one model's attempts."""


@dataclass
class Stability:
    report: StabilityReport
    out: StabilityDir
    work: StoredJob
    """The job that holds the attempts' files."""
    trials: dict[str, TrialResult]

    @contextmanager
    def files_of(self, attempt: ScoredAttempt) -> Iterator[TrialDir | None]:
        """None for an attempt that left no snapshot."""
        trial = self.trials[attempt.trial_name]
        with files.scratch_folder() if self.work.peer else nullcontext(Path()) as scratch:
            yield evidence_of(self.work, trial, scratch, "/app")[0] if trial.agent_run else None

    def save(self) -> None:
        """Write stability.json. Earlier verdicts are kept for each group whose attempts are the same."""
        earlier = self.out.read()
        before = {_identity(group): group.verdicts for group in earlier.groups} if earlier else {}
        for group in self.report.groups:
            kept = [verdict for verdict in before.get(_identity(group), []) if not verdict.error]
            by_judge = {verdict.judge.model_dump_json(): verdict for verdict in (*kept, *group.verdicts)}
            group.verdicts = list(by_judge.values())
        folders = (TrialDir(path.parent) for path in self.out.path.glob("*/reviews"))
        self.report.usage = Usage.sum(folder.usage()["judges"] for folder in folders)
        files.write_json(self.out.report, self.report)


def _identity(group: StabilityGroup) -> tuple[object, ...]:
    return group.code_similarity, *(attempt.trial_name for attempt in group.attempts)


def measure_stability(path: Path, jobs_dir: Path, out_dir: Path | None = None) -> Stability:
    """`path` is a job, or a folder of reviews whose scores replace the job's. No container starts."""
    job = open_job(path, jobs_dir)
    require_whole_job(job)
    work = job_with_work(job)
    among_ours = jobs_dir / job.name if job.peer else job.path
    out = StabilityDir(out_dir) if out_dir else StabilityDir.beside(among_ours)
    check_outside_job(out.path, work)
    judged = judges_scores(job)
    report = StabilityReport(job=os.path.relpath(job.path.resolve(), out.path.resolve()), groups=[], single_attempts=0)
    stability = Stability(report, out, work, {trial.trial_name: trial for trial in job.trials})
    for model, by_model in grouped(job.trials, authors(job.trials)).items():
        for task, trials in grouped(by_model, lambda trial: trial.task_name).items():
            if len(trials) == 1:
                report.single_attempts += 1
            else:
                report.groups.append(_group(stability, model, task, [_attempt(trial, judged) for trial in trials]))
    return stability


def is_current(report: StabilityReport, job: StoredJob) -> bool:
    """Whether the job still has the trials and the scores that the report was made from."""
    judged = judges_scores(job)
    now = {trial.trial_name: _attempt(trial, judged) for trial in job.trials}
    then = [attempt for group in report.groups for attempt in group.attempts]
    return len(then) + report.single_attempts == len(now) and all(now.get(each.trial_name) == each for each in then)


def _attempt(trial: TrialResult, judged: dict[str, float]) -> ScoredAttempt:
    if trial.rewards:
        return ScoredAttempt(trial_name=trial.trial_name, score=trial.rewards.reward, scored_by="reward")
    score = judged.get(trial.trial_name) if trial.awaits_review else None
    return ScoredAttempt(trial_name=trial.trial_name, score=score, scored_by=None if score is None else "judges")


def _group(stability: Stability, model: str, task: str, attempts: list[ScoredAttempt]) -> StabilityGroup:
    scores = [attempt.score for attempt in attempts if attempt.score is not None]
    return StabilityGroup(
        model=model,
        task=task,
        attempts=attempts,
        unscored=len(attempts) - len(scores),
        mean_score=fmean(scores) if scores else None,
        score_variance=variance(scores) if len(scores) > 1 else None,
        score_stdev=stdev(scores) if len(scores) > 1 else None,
        code_similarity=mean_jaccard(_tokens(stability, attempt) for attempt in attempts),
    )


def _own_files(snapshot: Snapshot) -> Iterator[Member]:
    """What the agent added or changed, without logs, caches and installed packages."""
    for entry in snapshot.changes():
        made = entry.kind == "file" and entry.status != "deleted" and entry.size <= MAX_FILE_BYTES
        if made and not is_generated(entry.path):
            yield snapshot.member(entry)


def _tokens(stability: Stability, attempt: ScoredAttempt) -> set[str]:
    """The names, keywords and numbers in an attempt's text files. Punctuation is the same in all code."""
    found: set[str] = set()
    with stability.files_of(attempt) as folder:
        for member in _own_files(Snapshot.load(folder.snapshot)) if folder else ():
            if b"\0" not in (content := member.read()):
                found.update(re.findall(r"\w+", content.decode(errors="replace")))
    return found


def mean_jaccard(sets: Iterable[set[str]]) -> float | None:
    """Shared tokens over all tokens, averaged over every pair. An attempt without code has nothing to compare."""
    numbers: dict[str, int] = {}
    masks = []  # a bit for each token, which keeps a thousand attempts' half a million pairs quick
    for found in filter(None, sets):
        places = [numbers.setdefault(token, len(numbers)) for token in found]
        bits = bytearray(len(numbers) // 8 + 1)
        for place in places:
            bits[place // 8] |= 1 << place % 8
        masks.append(int.from_bytes(bits, "little"))
    pairs = combinations(masks, 2)
    return fmean((a & b).bit_count() / (a | b).bit_count() for a, b in pairs) if len(masks) > 1 else None


async def judge_stability(stability: Stability, runtime: Runtime) -> None:
    """Add each judge's verdict to each group. An earlier verdict on the same work is reused."""
    versions = TaskVersions(stability.work, None)
    rubric = load_rubric(files.DATA / "rubrics/stability.json")
    seats = [Seat("judge", judge, rubric, runtime.options.reviewer_network) for judge in runtime.options.judges]

    async def judge(group: StabilityGroup) -> None:
        out = TrialDir(stability.out.path / files.digest(group.model, group.task)[:12])
        task = versions.of(stability.trials[group.attempts[0].trial_name]).task
        async with runtime.work_slots:
            with files.scratch_folder() as scratch:
                folder = TrialDir(scratch / out.path.name)
                environment, notes = await review_environment(runtime, task)
                await blocking(_gather, stability, group, folder.snapshot)
                notes = [_explanation(len(group.attempts)), *notes]
                subject = Subject.of(replace(task or stand_in(), name=group.task), folder, notes=notes)
                reports = await convene(environment, subject, out, seats, out.reports())
        for report in reports:
            place = out.review(report.id).report.relative_to(stability.out.path).as_posix()
            said = {"summary": report.summary, "checks": report.checks, "error": report.error}
            group.verdicts.append(StabilityVerdict(judge=report.reviewer, report=place, **said))

    stability.out.path.mkdir(parents=True, exist_ok=True)
    with working_in(stability.out.path, runtime):
        await side_by_side(judge, stability.report.groups)


def _explanation(count: int) -> str:
    return (
        f"This is not one piece of work. The workspace holds {count} separate attempts at the task by one author, in "
        f"attempt-1 to attempt-{count}. Each has under files/ what it added or changed and, for a web page, under "
        "browser/ what a browser recorded. An empty one left nothing. There are no trajectories and no test output."
    )


def _gather(stability: Stability, group: StabilityGroup, folder: Path) -> Snapshot:
    with Writer(folder, WORKSPACE, [WORKSPACE], None) as writer:
        for number, attempt in enumerate(group.attempts, 1):
            home = f"{WORKSPACE}/attempt-{number}"
            with stability.files_of(attempt) as trial:
                for member in (Member(home, "dir", 0o755), *(_members(trial, home) if trial else ())):
                    writer.add([*folders_to(member.path, WORKSPACE), member])
        return writer.finish()


def _members(trial: TrialDir, home: str) -> Iterator[Member]:
    snapshot = Snapshot.load(trial.snapshot)
    for member in _own_files(snapshot):
        inside = member.path.removeprefix(snapshot.workspace + "/")
        yield replace(member, path=f"{home}/outside{inside}" if inside[0] == "/" else f"{home}/files/{inside}")
    if trial.web.is_dir():
        recorded = host_members(trial.web, f"{home}/browser")
        yield from (member for member in recorded if member.path.endswith((".png", ".json")))
