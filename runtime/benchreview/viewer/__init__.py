"""The viewer: jobs as pages, people's scores, and the ranking that they sign."""

from benchreview.viewer.library import Library
from benchreview.viewer.scores import agree, export_scores, import_scores
