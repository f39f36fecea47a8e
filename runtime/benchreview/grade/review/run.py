"""One review, from the sandbox to the report. `run`, `review` and `validate` all come through here."""

import secrets
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from benchreview.common import files
from benchreview.common.agent_kinds import OWN, REVIEWERS
from benchreview.common.concurrency import blocking, despite_disruption
from benchreview.common.errors import Fault, Refusal, explain
from benchreview.grade.review import briefing, working_copy
from benchreview.grade.review.browse import Browse
from benchreview.grade.review.commands import Handler, serving
from benchreview.grade.review.evidence import MOUNT, Evidence, Subject
from benchreview.grade.review.flags import flags
from benchreview.grade.review.guarded import Guard, ScriptReviewer, Subverted
from benchreview.grade.review.page_digest import opening_picture
from benchreview.grade.review.rerun import reruns
from benchreview.grade.review.seat import Seat
from benchreview.grade.review.verdict import VerdictChecker
from benchreview.grade.review.working_copy import HOME, USER, WORKING_FOLDER
from benchreview.grade.verifier.baseline import Baseline
from benchreview.grade.verifier.foundation import Foundation
from benchreview.sandbox import Mount
from benchreview.sandbox.environment import Environment
from benchreview.sandbox.helper import COMMANDS, DEFAULT_PATH, helper_in
from benchreview.store import ReviewDir
from benchreview.store.decide import decide
from benchreview.store.records import Cause, Check, ReviewerInfo, ReviewReport, ValidationInfo, now
from benchreview.store.usage import Usage, read_calls
from benchreview.task.options import AgentSpec, Options
from benchreview.task.rubric import TAMPERING
from benchreview.work.agents import Assignment, make_agent, perform
from benchreview.work.agents.builtin import COMMAND_TIMEOUT_SEC


def new_review_id() -> str:
    return secrets.token_hex(6)


def check_reviewer(spec: AgentSpec, options: Options, model_flag: str = "--reviewer-model") -> None:
    """Refuse a reviewer or judge that could not run."""
    agent = make_agent(spec)
    if spec.kind not in REVIEWERS:
        raise Refusal("bad_agent", f"{spec.name} cannot review")
    if agent.uses_model and not spec.model:
        raise Refusal("no_model", f"the reviewer {spec.name} needs a model: give {model_flag} provider/name")
    if spec.model and not agent.uses_model:
        raise Refusal("bad_agent", f"the reviewer {spec.name} uses no model, so leave out {model_flag}")
    agent.preflight(options, sealed=not options.reviewer_open_network)


def reviewer_info(spec: AgentSpec, network: str, status: ValidationInfo | None = None) -> ReviewerInfo:
    info = ReviewerInfo(agent=spec.name, model=spec.model, reasoning_effort=spec.effort, network=network)
    return info.model_copy(update=status.validation_fields()) if status else info


async def review(environment: Environment, subject: Subject, seat: Seat, out: ReviewDir) -> ReviewReport:
    """Write and return a report. A review that gives no verdict has its `error` set."""
    spec, rubric = seat.spec, seat.rubric
    async with environment.runtime.review_slots:
        report = ReviewReport(
            id=out.path.name,
            trial_name=subject.trial_name,
            task_name=subject.task.name,
            role=seat.role,
            reviewer=reviewer_info(spec, seat.network),
            rubric=rubric,
            notes=list(subject.notes),
            digests={"task": subject.task.digest, **seat.digests},
        )
        try:
            evidence = await blocking(Evidence.gather, subject, rubric)
            await despite_disruption(lambda: _examine(environment, evidence, spec, report, out))
        except Subverted as proof:
            report.summary = proof.message
            report.checks = {TAMPERING.name: Check(outcome="fail", explanation=proof.message)}
        except Exception as error:
            report.error = None if report.checks else Cause.of("review", explain(error))
    if rubric.weighted and not report.error:
        report.scoring = decide(replace(seat.grounds(subject), verdict=report.values)).scoring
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
    role = "reviewer" if report.role == "reviewer" else "judges"
    open_network = report.reviewer.network == "open"
    endpoint = runtime.gateway.endpoint(role, spec.model, out.ledger, sealed=not open_network) if spec.model else None
    mounts = [Mount(MOUNT, evidence.members), *await agent.mounts(environment)]
    setup = working_copy.setup(snapshot)
    is_script = spec.kind == "script" and not spec.model
    own = await agent.environment(environment)
    browse = Browse(runtime.backend, evidence, out.browsed) if evidence.subject.is_page else None
    async with AsyncExitStack() as stack:
        opening = own.open(report.role, open_network=open_network, setup=setup, mounts=mounts, traces=spec.kind in OWN)
        sandbox = await stack.enter_async_context(opening)
        path = {**sandbox.spec.image.env, **sandbox.spec.env}.get("PATH", DEFAULT_PATH)
        flagged = [] if is_script else await flags(evidence, environment, sandbox)
        work = Assignment(
            sandbox=sandbox,
            task=evidence.subject.task,
            instructions=briefing.instructions(evidence, open_network=open_network, has_tool=spec.kind == "builtin"),
            prompt=await blocking(briefing.briefing, evidence, flagged),
            cwd=WORKING_FOLDER,
            user=USER,
            timeout_sec=options.reviewer_timeout_sec,
            env={"HOME": HOME, "PATH": f"{path}:{COMMANDS}"},
            endpoint=endpoint,
            submission=VerdictChecker(evidence, report),
        )
        async with AsyncExitStack() as copying:
            helper = await copying.enter_async_context(helper_in(sandbox, first=True))
            changes = await blocking(working_copy.put_copy, helper, environment, snapshot) if snapshot else {}
            if spec.kind == "builtin":  # its commands are not root's, so they cannot open the helper's streams
                work.shell = helper.exec
                stack.push_async_exit(copying.pop_all())
        commands: dict[str, Handler] = {}
        if browse:
            work.browse = partial(browse.play, sandbox)
            commands["browse"] = partial(browse.as_command, sandbox)
        if picture := opening_picture(evidence):
            work.picture = evidence.own[picture].read()
        if snapshot:
            limit = min(COMMAND_TIMEOUT_SEC, work.timeout_sec / 2)
            like_the_test = reruns(environment, snapshot, evidence.subject.baseline, out.ledger, role, limit)
            work.rerun = rerun = await stack.enter_async_context(like_the_test)
            commands["rerun"] = rerun.as_command
        may_call = any(not is_script or name in (spec.script or "") for name in commands)
        if may_call and spec.kind != "builtin":
            await stack.enter_async_context(serving(sandbox, commands))
        if spec.kind in OWN:
            if spec.model or spec.folder:  # it may run the work where the evidence has it too
                changes |= {f"{MOUNT}/{evidence.place(path)}": entry for path, entry in changes.items()}
            helper = await stack.enter_async_context(helper_in(sandbox))
            work.guard = guard = Guard(helper, Foundation(environment, Baseline()), changes)
            agent = ScriptReviewer(spec, guard) if is_script else agent
        run = await perform(agent, work, out.trajectory)
        if run.timed_out:  # raised here, so that a helper which is still running a command is not asked to end
            why = f"no verdict within {options.reviewer_timeout_sec:g} s (--reviewer-timeout-sec)"
            raise Fault("reviewer_timeout", why)
    if not report.checks:
        raise Fault("no_verdict", "the reviewer ended without a verdict")
