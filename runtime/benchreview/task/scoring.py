"""From a test's reward and a reviewer's verdict to a trial's score. Pure functions."""

from collections.abc import Mapping
from math import fsum
from typing import Literal

from pydantic import BaseModel

from benchreview.task.rubric import Rubric, Value


class Scoring(BaseModel):
    policy: Literal["tests-blockers-quality-v1", "tests-only"]
    passed: bool
    tests_pass: bool | None
    """None for a task with no test."""
    all_blockers_pass: bool | None = None
    """None without a verdict."""
    failed_blockers: list[str] = []
    verifier_reward: float | None
    rubric_reward: float | None = None
    gated: bool = True
    """False with neither a test nor a blocker: nothing can fail, so a pass rate would mean nothing."""

    @property
    def reward(self) -> float:
        if self.policy == "tests-only":
            return self.verifier_reward or 0.0
        return (self.rubric_reward or 0.0) if self.passed else 0.0


def tests_only(verifier_reward: float) -> Scoring:
    passed = verifier_reward == 1
    return Scoring(policy="tests-only", passed=passed, tests_pass=passed, verifier_reward=verifier_reward)


def rubric_reward(rubric: Rubric, values: Mapping[str, Value]) -> float:
    scored = [criterion for criterion in rubric.reviewed if criterion.scored]
    if not scored:
        return 1.0
    given = fsum((c.weight or 0) * float(values[c.name]) for c in scored)
    return given / fsum((c.weight or 0) * c.steps[-1] for c in scored)


def score(rubric: Rubric, verifier_reward: float | None, values: Mapping[str, Value] | None) -> Scoring:
    """`verifier_reward` is None where there is no test. Without `values`, the verdict, nothing passes."""
    blockers = [criterion.name for criterion in rubric.reviewed if criterion.blocker]
    failed = [name for name in blockers if values and values[name] != "pass"]
    tests_pass = None if verifier_reward is None else verifier_reward == 1
    return Scoring(
        policy="tests-blockers-quality-v1",
        passed=values is not None and not failed and tests_pass is not False,
        tests_pass=tests_pass,
        all_blockers_pass=None if values is None else not failed,
        failed_blockers=failed,
        verifier_reward=verifier_reward,
        rubric_reward=None if values is None else rubric_reward(rubric, values),
        gated=tests_pass is not None or bool(blockers),
    )
