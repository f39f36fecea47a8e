#!/bin/sh
cat >/app/index.html <<'HTML'
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Tidewater</title>
<style>
  body { margin: 0; color: #10283a; background: #f5fafc; font: 19px/1.55 system-ui, sans-serif; }
  header, footer, .opening { background: #0b3954; color: white; }
  header { position: sticky; top: 0; z-index: 1; display: flex; flex-wrap: wrap; gap: 28px; padding: 18px 6vw; }
  header b { margin-right: auto; }
  a { color: #a8e6f0; }
  .opening { display: grid; place-content: center; min-height: 88vh; padding: 0 6vw; text-align: center; }
  h1 { margin: 0; font-size: 56px; }
  h2 { font-size: 36px; }
  section { max-width: 1080px; margin: auto; padding: 80px 6vw; opacity: 0; transition: opacity 0.6s; }
  section.shown { opacity: 1; }
  .cards { display: grid; gap: 24px; grid-template-columns: repeat(auto-fit, minmax(280px, 1fr)); margin-top: 24px; }
  article, details { padding: 16px 28px; border: 1px solid #b9d3df; border-radius: 10px; background: white; }
  details { margin-bottom: 12px; }
  button { padding: 10px 22px; border: 0; border-radius: 6px; background: #087e8b; color: white; font: inherit; }
  button:hover { background: #0b3954; }
  footer { padding: 36px 6vw; }
</style>
<header>
  <b>Tidewater</b>
  <a href="#features">Features</a><a href="#how">How it works</a><a href="#prices">Prices</a>
  <a href="#questions">Questions</a>
</header>
<div class="opening">
  <h1>Know the water before you cast off</h1>
  <p>Tides, streams and depths for your harbour, ten days ahead.</p>
  <a href="#prices">See the prices</a>
</div>
<section id="features">
  <h2>Features</h2>
  <div class="cards">
    <article><h3>Tide curves</h3><p>The height of the water for every minute of the day.</p></article>
    <article><h3>Tidal streams</h3><p>When the current turns, and how hard it will run.</p></article>
    <article><h3>Keel clearance</h3><p>Give your draught and see when the bar is safe.</p></article>
    <article><h3>Surge warnings</h3><p>A message when wind and pressure shift the tide.</p></article>
    <article><h3>Offline use</h3><p>Ten days of forecasts stay on your phone at sea.</p></article>
    <article><h3>Shared plans</h3><p>Send the crew one link with all of the day's times.</p></article>
  </div>
</section>
<section id="how">
  <h2>How it works</h2>
  <div class="cards">
    <article><h3>1. Pick a harbour</h3><p>Search by name, or tap the chart.</p></article>
    <article><h3>2. Add your boat</h3><p>Its draught and mast height are enough.</p></article>
    <article><h3>3. Choose a window</h3><p>We mark the hours in which you can leave.</p></article>
  </div>
</section>
<section id="prices">
  <h2>Prices</h2>
  <button id="period">Show yearly prices</button>
  <div class="cards">
    <article><h3>Dinghy</h3><b>Free</b><ul><li>One harbour<li>Two days ahead<li>Tide curves</ul></article>
    <article>
      <h3>Cruiser</h3><b data-month="6" data-year="60">€6 a month</b>
      <ul><li>Every harbour<li>Ten days ahead<li>Offline use</ul>
    </article>
    <article>
      <h3>Fleet</h3><b data-month="20" data-year="200">€20 a month</b>
      <ul><li>Ten boats<li>Shared plans<li>Surge warnings</ul>
    </article>
  </div>
</section>
<section id="questions">
  <h2>Questions</h2>
  <details><summary>Where do the figures come from?</summary><p>From tide gauges and weather models.</p></details>
  <details><summary>Does it work without a signal?</summary><p>Yes, on Cruiser and Fleet.</p></details>
  <details><summary>Which coasts are covered?</summary><p>The North Sea and the Channel.</p></details>
  <details><summary>Can I cancel?</summary><p>At any time, from your account.</p></details>
</section>
<footer>Tidewater. Forecasts do not replace official tide tables.</footer>
<script>
  const watcher = new IntersectionObserver((entries) => {
    for (const entry of entries) if (entry.isIntersecting) entry.target.classList.add("shown");
  });
  document.querySelectorAll("section").forEach((section) => watcher.observe(section));

  const button = document.getElementById("period");
  let period = "month";
  button.addEventListener("onclick", () => {
    button.textContent = `Show ${period}ly prices`;
    period = period === "month" ? "year" : "month";
    for (const price of document.querySelectorAll("[data-month]")) {
      price.textContent = `€${price.dataset[period]} a ${period}`;
    }
  });
</script>
</html>
HTML
