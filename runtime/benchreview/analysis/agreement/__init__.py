"""How far judges agree with people, and what a person would have given. Pure functions."""

from benchreview.analysis.agreement.attempts import Attempt, Scale, is_person
from benchreview.analysis.agreement.comparison import analyse
from benchreview.analysis.agreement.correction import MIN_LABELS, correct, ppi
from benchreview.analysis.agreement.figures import Agreement
