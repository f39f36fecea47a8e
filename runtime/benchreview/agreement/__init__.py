"""How far judges agree with people, and what a person would have given. Pure functions."""

from benchreview.agreement.attempts import Attempt, Scale, is_person
from benchreview.agreement.comparison import analyse
from benchreview.agreement.correction import MIN_LABELS, Corrected, correct, ppi
from benchreview.agreement.figures import Agreement, Comparison

__all__ = [
    "MIN_LABELS",
    "Agreement",
    "Attempt",
    "Comparison",
    "Corrected",
    "Scale",
    "analyse",
    "correct",
    "is_person",
    "ppi",
]
