from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal
from PIL import Image

from benchreview.grade.web import Recording, Site, WebSettings, capture_page, record
from benchreview.grade.web.browser import open_browser
from benchreview.sandbox import connect
from benchreview.task.options import Options


@dataclass
class Captured:
    folder: Path

    def __post_init__(self):
        recording = Recording.read(self.folder)
        self.capture, self.rows = recording.capture, recording.interactions
        self.effects = [row.effect for row in self.rows]
        self.errors = {(error.message, error.phase): error.count for error in recording.errors}
        self.notes = " ".join(self.capture.notes)

    @property
    def text(self):
        return (self.folder / "text.txt").read_text()

    def row(self, words):
        """The first whose action holds these."""
        return next((row for row in self.rows if words in row.action), None) or pytest.fail(f"{words}: {self.rows}")

    def image(self, name):
        return Image.open(self.folder / name).convert("RGB")


@pytest.fixture
def capture(bench, tmp_path):
    """`bench capture` on a page's text, or on a path."""
    numbers = count(1)

    def run(page, *flags):
        out = tmp_path / f"evidence-{next(numbers)}"
        if isinstance(page, str):
            (tmp_path / "page.html").write_text(f"<!doctype html>{page}")
            page = "page.html"
        bench("capture", page, "-o", out, *flags)
        return Captured(out)

    return run


@pytest.fixture(scope="module")
def shared_browser(engine):
    """The product's sealed browser, and the portal to the event loop that drives it."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(connect(Options())) as backend,
        portal.wrap_async_context_manager(open_browser(backend)) as browser,
    ):
        yield portal, backend, browser


@pytest.fixture
def record_page(shared_browser, tmp_path, monkeypatch):
    """As `capture`, for a page that does the browser no harm. It saves starting one, which takes a second."""
    portal, backend, browser = shared_browser
    monkeypatch.setattr(record, "open_browser", lambda backend: nullcontext(browser))

    def run(page, **settings):
        (tmp_path / "page.html").write_text(f"<!doctype html>{page}")
        site = Site.on_disk(tmp_path / "page.html", {})
        portal.call(capture_page, backend, site, WebSettings(**settings), tmp_path / "evidence")
        return Captured(tmp_path / "evidence")

    yield run
    for unused in browser.chromium.contexts:
        portal.call(unused.close)
