"""Many trials: planning a job, and running what it lacks."""

from benchreview.job.plan import Plan, create_job, plan_job
from benchreview.job.run import Watcher, run_job

__all__ = ["Plan", "Watcher", "create_job", "plan_job", "run_job"]
