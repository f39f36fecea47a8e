"""A graded page, served so that a person can try it. It runs with no origin, and can load only its own files."""

import posixpath
import re
from dataclasses import replace
from urllib.parse import urlsplit

from benchreview.common.errors import BenchError
from benchreview.grade.web import Site, WebSettings, web_settings
from benchreview.grade.web.site import media_type
from benchreview.store.reader import inside
from benchreview.viewer.evidence import TrialEvidence, names_to_hide
from benchreview.viewer.render import HERE, SANDBOX, Page

MAPPED = "__mapped__/"
"""Below this lie the task's own copies of files on a CDN."""

_PROLOGUE = re.compile(rb"(\xef\xbb\xbf)?((\s|<!--.*?-->)*+<!doctype[^>]*>)?", re.IGNORECASE | re.DOTALL)


def headers(base: str) -> dict[str, str]:
    """`base` is the address below which this one page's files lie."""
    sources = f"{base} data: blob: 'unsafe-inline' 'unsafe-eval'"
    return {
        "Content-Security-Policy": (f"sandbox {SANDBOX}; default-src {sources}; form-action 'none'; object-src 'none'"),
        "Connection-Allowlist": f'("{base}*")',  # also stops what a policy cannot: WebRTC and connection hints
        "X-DNS-Prefetch-Control": "off",
        "Access-Control-Allow-Origin": "*",  # for its own modules and fetches. The address holds a secret.
    }


def site_of(work: TrialEvidence) -> Site | None:
    """A web task's page; for another task, the first page that the agent wrote."""
    if not (snapshot := work.snapshot):
        return None
    written = (e.path for e in snapshot.changes() if e.status != "deleted" and e.path.endswith(".html"))
    try:
        task = work.trial.form.task
        settings = (task and web_settings(task)) or WebSettings(artifact=next(written, "index.html"))
        site = Site.in_snapshot(snapshot, settings)
    except (BenchError, ValueError):
        return None
    return replace(site, cdn={address: copy for address, copy in site.cdn.items() if inside(work.root, copy)})


def serve(work: TrialEvidence, path: str, base: str) -> Page | None:
    """The empty path serves the page, since its file name might give the model away."""
    if not (site := site_of(work)):
        return None
    asked = f"{path}index.html" if path.endswith("/") else path or site.page
    name = posixpath.normpath(f"/{asked}").lstrip("/")
    if path.startswith(MAPPED):
        name, content = site.mapped("https://" + path.removeprefix(MAPPED)) or (name, None)
    else:
        content = site.read(name)
    if content is None:
        return None
    kind = media_type(name)
    if not kind.startswith("text/"):
        return Page(content, kind)
    for host in {urlsplit(address).netloc.encode() for address in site.cdn}:
        content = re.sub(rb"(https?:)?//(?=%b\b)" % re.escape(host), (base + MAPPED).encode(), content)
    for hidden in names_to_hide(work.trial) if work.blinded else []:
        if re.search(r"[\d/-]", hidden):  # a plain word could be one of the page's own keywords
            content = re.sub(rb"(?i)(?<![\w#])%b(?!\w)" % re.escape(hidden.encode()), b"model", content)
    if kind == "text/html" and (prologue := _PROLOGUE.match(content)):  # a script before the doctype changes the layout
        script = b"<script>%b</script>" % (HERE / "static/live.js").read_bytes()
        content = prologue[0] + script + content[prologue.end() :]
    return Page(content, f"{kind}; charset=utf-8")
