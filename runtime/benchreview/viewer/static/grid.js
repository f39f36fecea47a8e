// Choosing two trials of the grid to see side by side.
"use strict";
let picked = null;
document.querySelector("main").addEventListener("click", (event) => {
  const choosing = document.getElementById("compare");
  const link = event.target.closest("a[data-trial]");
  if (!link || !choosing?.checked) return;
  event.preventDefault();
  if (picked && picked !== link.dataset.trial) return void (location = `compare/${picked}-${link.dataset.trial}.html`);
  picked = picked ? null : link.dataset.trial;
  markPicked();
});

function markPicked() {
  for (const link of document.querySelectorAll("a[data-trial]")) link.classList.toggle("picked", link.dataset.trial === picked);
}
addEventListener("followed", markPicked);
addEventListener("pageshow", () => ((picked = null), markPicked()));
