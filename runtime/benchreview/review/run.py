"""One review, from the sandbox to the report. `run`, `review` and `validate` all come through here."""

import secrets
import shlex
from collections.abc import Iterator
from itertools import chain
from typing import Literal

from benchreview.agents import Assignment, make_agent, perform
from benchreview.common import files
from benchreview.common.concurrency import blocking, despite_disruption
from benchreview.common.errors import Fault, Refusal, explain
from benchreview.environment import Environment
from benchreview.environment.changes import SYSTEM, lineage
from benchreview.review import briefing
from benchreview.review.evidence import MOUNT, Evidence, Subject
from benchreview.review.verdict import VerdictChecker
from benchreview.sandbox import Member, Mount
from benchreview.store import ReviewDir
from benchreview.store.records import Cause, ReviewerInfo, ReviewReport, now
from benchreview.store.snapshot import Snapshot, within
from benchreview.store.usage import Usage, read_calls
from benchreview.task.options import AgentSpec, Options
from benchreview.task.rubric import Rubric
from benchreview.task.scoring import score
from benchreview.verifier import strict
from benchreview.verifier.run import emptying

UID = 65534
USER = f"{UID}:{UID}"
WORKING_FOLDER, HOME = "/review", "/home/reviewer"


def new_review_id() -> str:
    return secrets.token_hex(6)


def check_reviewer(spec: AgentSpec, options: Options, model_flag: str = "--reviewer-model") -> None:
    """Refuse a reviewer or judge that could not run."""
    agent = make_agent(spec)
    if not agent.can_review:
        raise Refusal("bad_agent", f"{spec.name} cannot review")
    if agent.uses_model and not spec.model:
        raise Refusal("no_model", f"the reviewer {spec.name} needs a model: give {model_flag} provider/name")
    if spec.model and not agent.uses_model:
        raise Refusal("bad_agent", f"the reviewer {spec.name} uses no model, so leave out {model_flag}")
    agent.preflight(options, sealed=not options.reviewer_open_network)


def reviewer_info(spec: AgentSpec, options: Options) -> ReviewerInfo:
    network = "open" if options.reviewer_open_network else "none"
    return ReviewerInfo(agent=spec.name, model=spec.model, reasoning_effort=spec.effort, network=network)


async def review(
    environment: Environment,
    subject: Subject,
    rubric: Rubric,
    spec: AgentSpec,
    out: ReviewDir,
    role: Literal["reviewer", "judge"] = "reviewer",
) -> ReviewReport:
    """Write and return a report. A review that gives no verdict has its `error` set."""
    runtime = environment.runtime
    async with runtime.review_slots:
        report = ReviewReport(
            id=out.path.name,
            trial_name=subject.trial_name,
            task_name=subject.task.name,
            role=role,
            reviewer=reviewer_info(spec, runtime.options),
            rubric=rubric,
            notes=list(subject.notes),
            digests={
                "task": subject.task.digest,
                "rubric": rubric.digest,
                "reviewer": spec.digest,
                "prompt": briefing.prompt_digest(),
            },
        )
        try:
            evidence = await blocking(Evidence.gather, subject, rubric)
            await despite_disruption(lambda: _examine(environment, evidence, spec, report, out))
        except Exception as error:
            report.error = None if report.checks else Cause.of("review", explain(error))
    if rubric.weighted and subject.tested and not report.error:
        report.scoring = score(rubric, subject.verifier_reward, report.values)
    report.usage, report.finished_at = Usage.sum(call.usage for call in read_calls(out.ledger)), now()
    own = report.model_dump(mode="json", include={"format", "role", "usage", "error", "started_at", "finished_at"})
    files.write_json(out.runtime_result, {"agent": spec.name, "model": spec.model, **own})
    files.write_json(out.report, report)
    return report


async def _examine(
    environment: Environment, evidence: Evidence, spec: AgentSpec, report: ReviewReport, out: ReviewDir
) -> None:
    if report.checks:  # the sandbox was taken away only after the verdict
        return
    report.repairs.clear()
    runtime, agent, snapshot = environment.runtime, make_agent(spec), evidence.snapshot
    options = runtime.options
    shown = await blocking(evidence.subject.digests, snapshot)
    report.digests |= {name: digest for name, digest in shown.items() if digest}
    endpoint = None
    if spec.model:
        role = "reviewer" if report.role == "reviewer" else "judges"
        endpoint = runtime.gateway.endpoint(role, spec.model, out.ledger, sealed=not options.reviewer_open_network)
    mounts = [Mount(MOUNT, evidence.members), *await agent.mounts(environment)]
    async with environment.open(
        report.role, open_network=options.reviewer_open_network, setup=_setup(evidence), mounts=mounts
    ) as sandbox:
        env = {"HOME": HOME}
        if snapshot:
            screened = await blocking(strict.screen, environment, snapshot, tools_only=True)
            inherited = {**sandbox.spec.image.env, **sandbox.spec.env}
            # With the workspace on PYTHONPATH, the work could stand in for modules of the reviewer's own programs.
            exposed = any(within(path, [snapshot.workspace]) for path in inherited.get("PYTHONPATH", "").split(":"))
            env |= {"PYTHONPATH": strict.python_path(inherited)} if exposed else {}
            await sandbox.upload(chain(_throwaway_copy(screened), screened.guard() if exposed else ()))
        work = Assignment(
            sandbox=sandbox,
            task=evidence.subject.task,
            instructions=briefing.instructions(evidence, open_network=options.reviewer_open_network),
            prompt=await blocking(briefing.briefing, evidence),
            cwd=WORKING_FOLDER,
            user=USER,
            timeout_sec=options.reviewer_timeout_sec,
            env=env,
            endpoint=endpoint,
            submission=VerdictChecker(evidence, report),
        )
        run = await perform(agent, work, out.trajectory)
    if run.timed_out:
        raise Fault(
            "reviewer_timeout", f"no verdict within {options.reviewer_timeout_sec:g} s (--reviewer-timeout-sec)"
        )
    if not report.checks:
        raise Fault("no_verdict", "the reviewer ended without a verdict")


def _setup(evidence: Evidence) -> str:
    script = ""
    if evidence.snapshot:
        copied = _copied(evidence.snapshot)
        parents = shlex.join(sorted({folder for root in copied for folder in lineage(root)[:-1]} | {"/"}))
        script += f"{emptying(copied)}mkdir -p {parents}\nchmod a+x {parents}\n"
    return script + f"mkdir -p {WORKING_FOLDER} {HOME}\nchown {USER} {WORKING_FOLDER} {HOME}\n"


def _copied(snapshot: Snapshot) -> list[str]:
    """The workspace, and the work outside it that is no part of the system."""
    return [snapshot.workspace, *(root for root in snapshot.roots if not within(root, ["/logs", *SYSTEM]))]


def _throwaway_copy(screened: strict.Screened) -> Iterator[Member]:
    """The work at its own paths, owned by the reviewer, whose own folders stay empty."""
    copied = _copied(screened.snapshot)
    for member in screened.members():
        if within(member.path, copied) and not within(member.path, [WORKING_FOLDER, HOME]):
            member.uid = member.gid = UID
            member.mode = member.mode & 0o777 | (0o700 if member.kind == "dir" else 0o600)
            yield member
