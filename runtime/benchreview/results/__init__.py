"""The records that a job stores. docs/results.md describes them."""

from benchreview.results.records import (
    AgentRun,
    Cause,
    Check,
    Citation,
    Isolation,
    JobRecord,
    PlannedTrial,
    ReviewerInfo,
    ReviewReport,
    Rewards,
    SetAside,
    TaskRecord,
    TestRun,
    TrialResult,
)
from benchreview.results.usage import Call, Usage, read_calls

__all__ = [
    "AgentRun",
    "Call",
    "Cause",
    "Check",
    "Citation",
    "Isolation",
    "JobRecord",
    "PlannedTrial",
    "ReviewReport",
    "ReviewerInfo",
    "Rewards",
    "SetAside",
    "TaskRecord",
    "TestRun",
    "TrialResult",
    "Usage",
    "read_calls",
]
