"""A review: evidence in a sealed sandbox, a reviewer, and the controller's check of its verdict."""

from benchreview.grade.review.briefing import prompt_digest
from benchreview.grade.review.evidence import Subject
from benchreview.grade.review.run import check_reviewer, new_review_id, review, reviewer_info
