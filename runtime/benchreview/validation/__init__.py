"""Testing a reviewer on work whose verdict is known."""

from benchreview.validation.plan import Exam, ValidationPlan, find_exams, make_limits, plan_validation, shipped_exams
from benchreview.validation.run import run_validation
from benchreview.validation.status import apply_status

__all__ = [
    "Exam",
    "ValidationPlan",
    "apply_status",
    "find_exams",
    "make_limits",
    "plan_validation",
    "run_validation",
    "shipped_exams",
]
