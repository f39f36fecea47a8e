// The scorecard. Scores are sent one after the other, and one that was not saved is taken off the card again.
"use strict";
const card = document.getElementById("scorecard");
const criteria = [...card.querySelectorAll(".criterion")];
const [saved, next, reveal] = ["saved", "next", "reveal"].map((id) => document.getElementById(id));
const { trial, mode } = card.dataset;
const chosenIn = (criterion) => criterion.querySelector("[aria-checked=true]");
const stored = new Map(criteria.map((criterion) => [criterion, chosenIn(criterion)]));
let current = 0;
let pending = 0;
let sending = Promise.resolve();
let failure = null;

function moveTo(index) {
  current = Math.max(0, Math.min(index, criteria.length - 1));
  criteria.forEach((criterion, place) => criterion.classList.toggle("current", place === current));
  criteria[current].scrollIntoView({ block: "nearest" });
}

function check(criterion, button) {
  for (const other of criterion.querySelectorAll("button")) other.ariaChecked = other === button;
  next.disabled = !criteria.every(chosenIn);
}

function report() {
  const done = [...stored.values()].filter(Boolean).length;
  saved.classList.toggle("error", Boolean(failure));
  saved.textContent = failure ? `Not saved: ${failure}` : pending ? "Saving…" : `Saved ${done} of ${criteria.length}`;
}

function choose(button) {
  const criterion = button.closest(".criterion");
  const body = JSON.stringify({ trial, mode, criterion: criterion.dataset.name, value: JSON.parse(button.dataset.value) });
  check(criterion, button);
  moveTo(criteria.indexOf(criterion) + 1);
  failure = null;
  pending += 1;
  report();
  sending = sending.then(async () => {
    try {
      const reply = await fetch("/api/score", { method: "POST", body, keepalive: true });
      if (!reply.ok) throw new Error(await reply.text());
      stored.set(criterion, button);
    } catch (error) {
      failure = error instanceof TypeError ? "the viewer does not answer. Is bench view still running?" : error.message;
    }
    if (--pending === 0) for (const each of criteria) check(each, stored.get(each));
    report();
  });
}

function leave() {
  location = mode === "chosen" ? `/trial/${trial}/index.html` : `/score/${mode}?after=${trial}`;
}

function goOn() {
  sending = sending.then(async () => {
    if (next.disabled || failure) return;
    if (reveal.hasChildNodes() || mode === "chosen") return leave();
    const reply = await fetch("reveal.html").catch(() => null);
    if (!reply?.ok) return leave();
    reveal.innerHTML = await reply.text(); // escaped by the server, as every page is
    next.firstChild.textContent = "Next trial";
    saved.textContent = "Saved. Esc changes them.";
  });
}

function goBack() {
  reveal.replaceChildren();
  next.firstChild.textContent = mode === "chosen" ? "Done" : "Compare";
}

card.addEventListener("click", ({ target }) => {
  const [button, criterion] = [target.closest("button"), target.closest(".criterion")];
  if (button?.role === "radio") choose(button);
  else if (criterion) moveTo(criteria.indexOf(criterion));
  else if (button === next) goOn();
  else if (button) sending.then(leave);
  button?.blur();
});

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const step = { ArrowUp: -1, k: -1, ArrowDown: 1, j: 1 }[key];
  const value = [...criteria[current].querySelectorAll("button")].find((button) => button.dataset.key === key);
  if (key === "Enter" && !event.target.closest("a, summary, button:not([role=tab])")) event.repeat || goOn();
  else if (key === "Escape") goBack();
  else if (reveal.hasChildNodes()) return;
  else if (step) moveTo(current + step);
  else if (value) event.repeat || choose(value);
  else if (key === "s" && mode === "disputed") sending.then(leave);
  else return;
  event.preventDefault();
});
addEventListener("beforeunload", (event) => pending && event.preventDefault());

goBack();
moveTo(criteria.findIndex((criterion) => !chosenIn(criterion)));
next.disabled = !criteria.every(chosenIn);
