"""Browser evidence: what a page really does, recorded once so that every judge sees the same."""

from benchreview.web.capture import capture_page, capture_snapshot, capture_trial
from benchreview.web.records import Capture, Interaction, PageError, Recording
from benchreview.web.settings import WebSettings, web_settings
from benchreview.web.site import Site

__all__ = [
    "Capture",
    "Interaction",
    "PageError",
    "Recording",
    "Site",
    "WebSettings",
    "capture_page",
    "capture_snapshot",
    "capture_trial",
    "web_settings",
]
