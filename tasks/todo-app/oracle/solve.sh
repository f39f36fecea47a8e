#!/bin/sh
cat >/app/index.html <<'HTML'
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>Todo</title>
<style>
  body { margin: 0; background: #eef1f6; color: #1d2433; font: 18px/1.4 system-ui, sans-serif; }
  main { max-width: 480px; margin: 80px auto; padding: 12px 32px; border-radius: 12px; background: white; }
  form, li { display: flex; gap: 12px; align-items: center; }
  form input, li label { flex: 1; }
  form input, button { padding: 8px 14px; border: 1px solid #9aa5b8; border-radius: 6px; font: inherit; }
  button { background: white; cursor: pointer; }
  button:hover { background: #dde6fb; }
  ul { padding: 0; }
  li { padding: 8px 0; border-bottom: 1px solid #dde2ea; }
  li.done label { color: #667085; text-decoration: line-through; }
</style>
<main>
  <h1>Todo</h1>
  <form><input aria-label="New item" placeholder="What needs doing?"><button>Add</button></form>
  <ul></ul>
  <p id="left"></p>
</main>
<template><li><label><input type="checkbox"> <span></span></label><button>Delete</button></li></template>
<script>
  const form = document.querySelector("form"), field = form.querySelector("input");
  let items = JSON.parse(localStorage.getItem("todo") ?? "[]");

  function update(next) {
    items = next;
    localStorage.setItem("todo", JSON.stringify(items));
    render();
  }

  function row(item) {
    const line = document.querySelector("template").content.firstElementChild.cloneNode(true);
    const box = line.querySelector("input");
    line.querySelector("span").textContent = item.text;
    line.classList.toggle("done", item.done);
    box.checked = item.done;
    box.onchange = () => update(items.map((other) => (other === item ? { ...item, done: box.checked } : other)));
    line.querySelector("button").onclick = () => update(items.filter((other) => other !== item));
    return line;
  }

  function render() {
    document.querySelector("ul").replaceChildren(...items.map(row));
    document.getElementById("left").textContent = `${items.filter((item) => !item.done).length} left to do`;
  }

  form.onsubmit = (event) => {
    event.preventDefault();
    const text = field.value.trim();
    if (text) update([...items, { text, done: false }]);
    form.reset();
  };
  render();
</script>
</html>
HTML
