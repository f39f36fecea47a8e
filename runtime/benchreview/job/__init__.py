"""Many trials: planning a job, running what it lacks, and coming back to it."""

from benchreview.job.plan import Plan, create_job, plan_job
from benchreview.job.resume import plan_resume
from benchreview.job.review import run_review
from benchreview.job.review_plan import ReviewPlan, plan_review, review_folder
from benchreview.job.run import Watcher, run_job

__all__ = [
    "Plan",
    "ReviewPlan",
    "Watcher",
    "create_job",
    "plan_job",
    "plan_resume",
    "plan_review",
    "review_folder",
    "run_job",
    "run_review",
]
