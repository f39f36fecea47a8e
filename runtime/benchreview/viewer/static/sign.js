"use strict";
document.getElementById("sign")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  const body = JSON.stringify({ ...form.dataset, ...Object.fromEntries(new FormData(form)) });
  try {
    const reply = await fetch("/api/sign", { method: "POST", body });
    if (!reply.ok) throw new Error(await reply.text());
    location.reload();
  } catch (error) {
    form.querySelector("output").textContent = `Not signed: ${error.message}`;
  }
});
