"""How far judges agree with people, and what a person would have given. Pure functions."""

from benchreview.agreement.attempts import Attempt, Scale, Values, is_person
from benchreview.agreement.comparison import Agreement, Comparison, analyse
from benchreview.agreement.correction import MIN_LABELS, Corrected, correct, ppi

__all__ = [
    "MIN_LABELS",
    "Agreement",
    "Attempt",
    "Comparison",
    "Corrected",
    "Scale",
    "Values",
    "analyse",
    "correct",
    "is_person",
    "ppi",
]
