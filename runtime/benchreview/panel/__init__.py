"""Comparing models' attempts: pages made elsewhere, and how much one model's attempts vary."""

from benchreview.panel.importing import ImportPlan, create_imported_job, plan_import
from benchreview.panel.stability import Stability, measure_stability
from benchreview.panel.verdicts import judge_stability

__all__ = ["ImportPlan", "Stability", "create_imported_job", "judge_stability", "measure_stability", "plan_import"]
