// Sign-offs and rulings. A form posts its fields and its data attributes, once, and the page then shows the result.
"use strict";
addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.api) return;
  event.preventDefault();
  const button = event.submitter;
  if (form.ariaBusy) return;
  form.ariaBusy = button.disabled = true;
  const { api, failure, ...fixed } = { ...form.dataset, ...button.dataset };
  const values = Object.fromEntries([...form.querySelectorAll("[data-criterion]")].map((field) => [field.dataset.criterion, field.value]));
  const body = JSON.stringify({ ...fixed, ...Object.fromEntries(new FormData(form)), values });
  const reply = await fetch(`/api/${api}`, { method: "POST", body }).catch(() => null);
  if (reply?.status === 204) return location.reload();
  const words = reply ? await reply.text() : "The viewer does not answer. Is bench view still running?";
  const output = form.querySelector("output");
  output.classList.toggle("error", !reply?.ok);
  output.textContent = reply?.ok ? words : `${failure}. ${words}`;
  form.ariaBusy = null;
  button.disabled = false;
});
