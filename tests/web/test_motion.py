"""Timed shots, the stepped clock and the whole page."""

import subprocess

import pytest

RED, GREEN, BLUE = (255, 0, 0), (0, 128, 0), (0, 0, 255)
SPINNER = """<style>@keyframes turn { to { rotate: 360deg } }
#spinner { width: 80px; height: 20px; background: red; animation: turn 1s linear infinite }</style><p id=spinner></p>"""
BUSY = f"""{SPINNER}<canvas></canvas><pre id=log></pre>
<style>button:hover {{ background: gold }} button:focus {{ outline: 3px solid red }}</style>
<button>Dead</button><button onclick="colour = 'blue'">Blue</button><button onclick="missing()">Throws</button>
<script src="https://cdn.example.test/library.js"></script><img src="gone.png">
<script>
  class Map {{}}
  let frames = 0, ticks = 0, colour = "red";
  const pen = document.querySelector("canvas").getContext("2d"), start = Date.now();
  (function draw() {{
    frames++;
    pen.fillStyle = colour;
    pen.fillRect(Math.random() * 300, Math.random() * 150, 4, 4);
    requestAnimationFrame(draw);
  }})();
  setInterval(() => ticks++, 100);
  setTimeout(() => {{
    const turned = spinner.getAnimations()[0].currentTime;
    log.textContent = `${{[frames, ticks, Date.now() - start, performance.now(), turned].map(Math.round)}}
      ${{new Date()}} ${{crypto.randomUUID()}}`;
    throw new TypeError("late");
  }}, 10005);
  for (let n = 0; n < 5000; n++) console.error("again", {{ n: 1 }});
  console.warn("only a warning");
</script>"""


def test_a_moving_page_is_recorded_alike_twice(capture):
    found, again = capture(BUSY), capture(BUSY)

    assert (found.capture.status, found.capture.moving, found.capture.clock) == ("ok", True, "stepped")
    assert "601,100,10005,10005,10005" in found.text  # frames, timers, Date, performance and CSS share one clock
    assert found.effects == ["none", "changed", "none"]
    assert found.errors == {
        ('again {"n":1}', "load"): 5000,
        ("TypeError: late", "load"): 1,
        ("The site has no file /gone.png", "load"): 1,
        ("ReferenceError: missing is not defined", "interact-3"): 1,
    }
    assert found.capture.blocked_requests == ["https://cdn.example.test/library.js"]
    assert found.image("shot-2.png").size == (1280, 800)
    sums = found.folder / "SHA256SUMS"
    assert len(sums.read_text().splitlines()) == len(list(again.folder.iterdir())) - 1
    subprocess.run(["sha256sum", "--check", "--quiet", sums], cwd=again.folder, check=True)


@pytest.mark.parametrize(
    ("page", "moving"),
    [
        (SPINNER, True),
        (f"{SPINNER}<style>#spinner {{ animation-play-state: paused }}</style><input autofocus>", False),
    ],
    ids=["one turn a second", "paused, with a caret"],
)
def test_motion(record_page, page, moving):
    assert record_page(page, budget=1).capture.moving == moving


def test_what_the_clock_does_not_drive_still_arrives_in_order(record_page):
    found = record_page("""<style>@keyframes fade { to { opacity: 0 } }</style><p id=log></p>
    <p style="animation: fade 2.5s" onanimationend="say('faded')">.</p>
    <script>
      const say = (what) => log.append(`${what}@${Math.round(performance.now())} `);
      const channel = new MessageChannel();
      channel.port1.onmessage = () => say("message");
      setTimeout(() => channel.port2.postMessage(0), 300);
      setTimeout(async () => say((await (await fetch("page.html")).text()).slice(2, 9)), 1500);
      log.animate({ opacity: 1 }, 3300).finished.then(() => say("finished"));
    </script>""")
    assert "message@300 doctype@1500 faded@2500 finished@3300" in found.text


def test_a_worker_gets_real_time_and_a_click_is_still_told_apart(capture):
    found = capture("""<p id=count>0</p><p id=said></p>
    <button onclick="said.textContent = 'Hello'">Live</button><button>Dead</button>
    <script>
      const code = `setInterval(() => postMessage(Math.round((Date.now() - ${performance.timeOrigin}) / 100)), 100)`;
      new Worker(URL.createObjectURL(new Blob([code]))).onmessage = ({ data }) => (count.textContent = data);
      document.body.append(performance.timeOrigin); // no two runs look alike, however late the worker starts
    </script>""")
    assert (found.capture.clock, found.capture.moving, found.capture.choked) == ("real", True, False)
    assert int(found.text.split()[0]) > 60
    assert found.effects == ["changed", "undecidable"]


def test_heavy_frames_are_not_flattered(capture):
    found = capture("""<p id=count></p><script>
      let frames = 0;
      (function draw() {
        let sum = 0;
        for (let n = 0; n < 2e8; n++) sum += Math.sqrt(n);
        [count.textContent, count.title] = [++frames, sum];
        requestAnimationFrame(draw);
      })();
    </script>""")
    assert (found.capture.status, found.capture.clock, found.capture.choked) == ("ok", "real", True)
    assert int(found.text) < 300  # a stepped clock would have given it 744


def test_tiles_show_what_scrolling_reveals_below_a_pinned_bar(record_page):
    found = record_page("""<style>body { margin: 0 } header { position: fixed; inset: 0 0 auto; height: 90px; z-index: 1;
      background: black } div { height: 900px; opacity: 0; transition: opacity .5s } .shown { opacity: 1 }</style>
    <header></header><div style="background: red"></div><div style="background: green"></div>
    <div style="background: blue"></div>
    <script>
      const watcher = new IntersectionObserver((all) =>
        all.forEach((one) => one.isIntersecting && one.target.classList.add("shown")));
      document.querySelectorAll("div").forEach((div) => watcher.observe(div));
    </script>""")
    whole = found.image("shot-full.png")
    assert whole.size == (1280, found.capture.page_height) == (1280, 2700)
    assert [whole.getpixel((600, y)) for y in range(90, 2700)] == [RED] * 810 + [GREEN] * 900 + [BLUE] * 900


def test_an_inner_scroller_is_followed(record_page):
    found = record_page("""<body style="margin: 0; overflow: hidden"><nav style="height: 100px"></nav>
    <main style="height: 700px; overflow: auto"><div style="height: 2000px">Top</div>
    <div style="height: 100px; background: blue"></div></main>""")
    whole = found.image("shot-full.png")
    assert whole.height == found.capture.page_height == 2200
    assert whole.getpixel((600, 2150)) == BLUE
    assert found.capture.blank_tiles == ["tile-2.png"]
