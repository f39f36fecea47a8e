"""Browser evidence: what a page really does, recorded once so that every judge sees the same."""

from benchreview.grade.web.capture import capture_page, capture_snapshot
from benchreview.grade.web.records import Capture, Interaction, PageError, Recording
from benchreview.grade.web.settings import WebSettings, web_settings
from benchreview.grade.web.site import Site
