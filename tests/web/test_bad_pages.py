"""A page that misbehaves is evidence, and reaches nothing outside its own files."""

import signal
import socket
import time

import pytest

from benchreview.sandbox.docker.engine import OWNER
from support.tasks import write_files


@pytest.mark.parametrize(
    ("script", "status", "reason"),
    [
        ("setTimeout(() => { for (;;); }, 500)", "hung", "before shot-1"),
        ("for (;;) alert('Again')", "hung", "storm of dialogs"),
        ("setTimeout(() => location.reload(), 10)", "hung", "storm of reloads"),
        ("for (const kept = []; ; ) kept.push(new Uint8Array(2 ** 27).fill(1))", "crashed", "memory"),
    ],
    ids=["endless loop", "dialogs", "reloads", "memory"],
)
def test_a_page_that_gets_stuck(bench, capture, script, status, reason):
    if status == "hung":
        bench.find_hangs_sooner()
    found = capture(f"<button>Go</button><script>{script}</script>")
    assert found.capture.status == status
    assert reason in found.notes
    assert "<button>Go" in (found.folder / "artifact.html").read_text()
    assert set(found.effects) == {"undecidable"}


def test_no_step_is_judged_on_a_page_that_storms_by_itself(capture):
    script = "setTimeout(() => { sessionStorage.again = 1; location.reload() }, sessionStorage.again ? 10 : 2000)"
    found = capture(f"<button>Go</button><script>{script}</script>")
    assert "storm of reloads" in found.notes
    assert (found.folder / "shot-1.png").exists()
    assert set(found.effects) == {"undecidable"}


def test_a_page_that_tries_to_leave_at_once_is_shown_as_it_stays(record_page):
    found = record_page("<p>Moved<script>location = 'https://away.example.test/'</script>")
    assert (found.capture.status, found.text) == ("ok", "Moved\n")
    assert found.capture.blocked_requests == ["https://away.example.test/"]


def test_a_control_that_hangs_the_page_does_not_hide_the_next(capture):
    found = capture("""<button onclick="for (;;) alert(1)">Bad</button><button onclick="this.remove()">Good</button>""")
    assert found.capture.status == "hung"
    assert found.effects == ["undecidable", "changed"]
    assert 'clicked the button "Bad"' in found.notes


@pytest.mark.parametrize(("how", "code"), [("container killed", 1), ("interrupted", 130)])
def test_a_capture_that_is_cut_short_blames_no_page_and_leaves_nothing(bench, engine, tmp_path, how, code):
    (tmp_path / "page.html").write_text("<p>Fine")
    process = bench.start("capture", "page.html", "-o", "out", "--clock", "real")

    def showing_the_page():
        running = engine.containers.list(filters={"label": "benchreview.role=browser"}, ignore_removed=True)
        own = [container for container in running if f":{process.pid}:" in container.labels[OWNER]]
        return next((container for container in own if "--type=renderer" in str(container.top())), None)

    while not (container := showing_the_page()):
        assert process.poll() is None, process.communicate()
        time.sleep(0.2)
    container.kill() if how == "container killed" else process.send_signal(signal.SIGINT)
    _, said = process.communicate()

    assert process.returncode == code, said
    assert "Traceback" not in said
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]


def test_a_huge_page_is_cut_and_says_so(record_page):
    found = record_page('<body style="margin: 0"><div style="height: 100000px">Top</div>')
    assert (found.capture.status, found.capture.page_height) == ("ok", 100_000)
    assert found.image("shot-full.png").height == 16_000
    assert "100,000 px tall" in found.notes


def test_a_site_gets_its_own_files_and_the_mapped_ones_and_nothing_else(capture, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        outside = f"127.0.0.1:{server.getsockname()[1]}"
        paths = ["data.json", "link.txt", ".env", "..%2fsecret.txt", f"file://{tmp_path}/secret.txt"]
        paths += [f"http://{outside}/", "https://cdn.example.test/kit/..%2fsecret.txt"]
        page = f"""<script src="https://cdn.example.test/one.js?v=2"></script><script type=module src=js/app.js></script>
        <script>
          new WebSocket("ws://{outside}/");
          for (const path of {paths}) fetch(path).then((reply) => reply.text()).then(say, () => {{}});
        </script><body>"""
        write_files(
            tmp_path,
            {
                "site/index.html": page,
                "site/js/app.js": 'import { two } from "https://cdn.example.test/kit/two.js"; say(two);',
                "site/data.json": "OWN",
                "site/.env": "SECRET",
                "secret.txt": "SECRET",
                "one.js": "say = (text) => setTimeout(() => document.body.append(text)); say('ONE');",
                "kit/two.js": "export const two = 'TWO';",
            },
        )
        (tmp_path / "site/link.txt").symlink_to("../secret.txt")
        cdn = ["--cdn", "https://cdn.example.test/one.js=one.js", "--cdn", "https://cdn.example.test/kit/=kit"]

        found = capture(tmp_path / "site", *cdn)

        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert all(word in found.text for word in ("OWN", "ONE", "TWO"))
    assert "SECRET" not in found.text
    assert {f"http://{outside}/", f"ws://{outside}/"} < set(found.capture.blocked_requests)
    assert not any(outside in message for message, _ in found.errors)
    assert "say(two)" in (found.folder / "sources/js/app.js").read_text()


def test_a_single_page_gets_the_styles_beside_it_and_no_other_file(record_page, tmp_path):
    write_files(tmp_path, {"look.css": "body { background: blue }", "notes.txt": "SECRET"})
    found = record_page("""<link rel=stylesheet href=look.css><body>
    <script>fetch("notes.txt").then((reply) => reply.text()).then((text) => document.body.append(text))</script>""")
    assert found.image("shot-1.png").getpixel((600, 400)) == (0, 0, 255)
    assert "SECRET" not in found.text


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["absent.html", "-o", "out"], "absent.html: no such file"),
        (["full", "-o", "out"], "full: has no index.html"),
        (["page.html", "-o", "full"], "full: already exists"),
        (["page.html", "-o", "out", "--cdn", "lib.js"], "http://"),
        (["page.html", "-o", "out", "--scenario", "snake"], "keyboard-game"),
    ],
)
def test_bad_arguments_are_refused(bench, tmp_path, arguments, complaint):
    write_files(tmp_path, {"page.html": "<p>", "full/mine.txt": "kept"})
    assert complaint in bench("capture", *arguments, code=2).stderr
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["full", "mine.txt", "page.html"]
