// Runs first in a graded page. A frame with no origin has no storage, and a page that uses it would break through no
// fault of its own. This stands in for it, and keeps the data in the frame's name, which outlasts a reload.
(() => {
  let kept = {};
  try {
    kept = JSON.parse(window.name).bench ?? {};
  } catch {}
  const save = () => (window.name = JSON.stringify({ bench: kept }));
  for (const area of ["localStorage", "sessionStorage"]) {
    const items = (kept[area] = Object.assign(Object.create(null), kept[area]));
    const methods = {
      __proto__: null,
      getItem: (key) => items[key] ?? null,
      setItem: (key, value) => void ((items[key] = String(value)), save()),
      removeItem: (key) => void (delete items[key], save()),
      clear: () => Object.keys(items).forEach(methods.removeItem),
      key: (index) => Object.keys(items)[index] ?? null,
    };
    const storage = new Proxy(items, {
      get: (_, key) => (key === "length" ? Object.keys(items).length : (methods[key] ?? items[key] ?? Object.prototype[key])),
      set: (_, key, value) => !methods.setItem(key, value),
      deleteProperty: (_, key) => !methods.removeItem(key),
    });
    Object.defineProperty(window, area, { value: storage, configurable: true });
  }
  const cookies = (kept.cookies ??= {});
  Object.defineProperty(document, "cookie", {
    get: () => Object.values(cookies).join("; "),
    set(text) {
      const pair = String(text).split(";")[0].trim();
      cookies[pair.split("=")[0]] = pair;
      save();
    },
  });
  for (const name of ["RTCPeerConnection", "webkitRTCPeerConnection"]) delete window[name];
  // A frame ignores autofocus, and does not get the keyboard by loading. A person who starts to type expects both.
  addEventListener("DOMContentLoaded", () => {
    window.focus();
    if (document.activeElement === document.body) document.querySelector("[autofocus]")?.focus();
  });
  addEventListener("message", ({ source, data }) => source === parent && data === "bench:reload" && location.reload());
})();
