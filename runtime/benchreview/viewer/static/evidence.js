// The tabs of a trial's evidence. The browser's history remembers the open one.
"use strict";
const sections = [...document.querySelectorAll(".tabs")];
const panelsOf = (section) => [...section.querySelectorAll("[role=tabpanel]")];
const tabNames = () => [...new Set(sections.flatMap(panelsOf).map((panel) => panel.dataset.name))];
let openName = history.state?.tab;

// Two trials side by side turn their tabs together.
function drawTabs() {
  for (const section of sections) {
    const panels = panelsOf(section);
    const list = section.querySelector("[role=tablist]");
    const open = panels.find((panel) => panel.dataset.name === openName) ?? panels[0];
    if (list.textContent !== panels.map((panel) => panel.dataset.name).join("")) {
      list.replaceChildren(...panels.map((panel) => Object.assign(document.createElement("button"), { role: "tab", textContent: panel.dataset.name })));
    }
    panels.forEach((panel, place) => {
      panel.hidden = panel !== open;
      list.children[place].ariaSelected = panel === open;
    });
  }
  dispatchEvent(new Event("tabs"));
}

function openTab(name) {
  openName = name;
  history.replaceState({ tab: name }, "");
  drawTabs();
}

addEventListener("click", ({ target }) => target.role === "tab" && openTab(target.textContent));
addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || event.metaKey || event.ctrlKey || event.target.matches("input, select")) return;
  const names = tabNames();
  openTab(names.at((Math.max(names.indexOf(openName), 0) + step) % names.length));
});
addEventListener("followed", () => {
  openName ??= document.querySelector("[role=tab][aria-selected=true]").textContent;
  drawTabs();
});
drawTabs();
