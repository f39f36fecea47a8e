// The tabs of a trial's evidence, and the frame in which a graded page runs.
"use strict";
const panels = [...document.querySelectorAll("[role=tabpanel]")];
const tabs = panels.map((panel, index) => {
  const tab = Object.assign(document.createElement("button"), { role: "tab", textContent: panel.dataset.name });
  tab.addEventListener("click", () => openTab(index));
  return tab;
});
let openIndex = 0;

function openTab(index) {
  openIndex = (index + tabs.length) % tabs.length;
  tabs.forEach((tab, place) => {
    tab.ariaSelected = place === openIndex;
    panels[place].hidden = place !== openIndex;
  });
}

document.querySelector("[role=tablist]").append(...tabs);
openTab(0);
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && !event.altKey && !event.metaKey && !event.ctrlKey) openTab(openIndex + step);
});

// A page starts only when asked, since it may loop for ever. It gets the size at which it was captured.
document.querySelector(".live")?.addEventListener("click", ({ target, currentTarget: panel }) => {
  const action = target.dataset.action;
  if (!action) return;
  if (action === "reload") return panel.querySelector("iframe").contentWindow.postMessage("bench:reload", "*");
  panel.querySelector(".stage")?.remove();
  for (const button of panel.querySelectorAll("button")) button.hidden = (button.dataset.action === "start") === (action === "start");
  if (action === "stop") return;
  const stage = Object.assign(document.createElement("div"), { className: "stage" });
  const frame = Object.assign(document.createElement("iframe"), { title: "The graded page", sandbox: panel.dataset.sandbox });
  frame.src = panel.dataset.address;
  stage.append(frame);
  panel.append(stage);
  new ResizeObserver(() => (frame.style.transform = `scale(${stage.clientWidth / 1280})`)).observe(stage);
  frame.focus();
});
