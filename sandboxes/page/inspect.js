// Looking at a page as a person would: what can be clicked, what is shown, and how it scrolls.

function inspector(pass) {
  const CONTROLS = "button, [role=button], input[type=submit], input[type=button], input[type=image], summary";
  const ANCHORS = 'a[href^="#"]';
  const SEEN = { opacityProperty: true, visibilityProperty: true };
  const tidy = (text) => String(text ?? "").replace(/\s+/g, " ").trim();

  function all(selector, root = document) {
    const found = [];
    for (const element of root.querySelectorAll("*")) {
      if (element.matches(selector)) found.push(element);
      if (element.shadowRoot) found.push(...all(selector, element.shadowRoot));
    }
    return found;
  }

  const ownText = (element) =>
    tidy([...element.childNodes].map((node) => (node.nodeName === "#text" ? node.data : "")).join(" "));
  const labels = (element) =>
    [element.innerText, element.matches("[type=submit], [type=button]") && element.value, element.labels?.[0]?.innerText]
      .concat(["aria-label", "title", "placeholder", "alt"].map((name) => element.getAttribute(name)))
      .filter(Boolean).map(tidy).filter(Boolean);

  function describe(element) {
    const kinds = {
      link: "a", checkbox: "[type=checkbox], [role=checkbox]", "section heading": "summary", button: CONTROLS,
      field: "input, textarea, [contenteditable]", canvas: "canvas", element: "*",
    };
    const kind = Object.keys(kinds).find((name) => element.matches(kinds[name])), [label] = labels(element);
    return label ? `the ${kind} "${label.slice(0, 60)}"` : `an unlabelled ${kind}`;
  }

  function says(words) {
    const escaped = words.map((word) => tidy(word).replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"));
    const pattern = new RegExp(`(?<![\\p{L}\\p{N}])(${escaped.join("|")})(?![\\p{L}\\p{N}])`, "iu");
    return (text) => pattern.test(text);
  }

  // In the order in which they are tried: real controls before the rest, then document order.
  function candidates({ selector, text }, root) {
    if (!selector && !text.length) return [...new Set([...all(CONTROLS, root), ...all(ANCHORS, root)])];
    if (!text.length) return all(selector, root);
    const matches = says(text), labelled = all(selector ?? `${CONTROLS}, a`, root).filter((e) => labels(e).some(matches));
    return selector ? labelled : [...new Set([...labelled, ...all("body *", root).filter((e) => matches(ownText(e)))])];
  }

  function candidatesNear(target) {
    let row = candidates({ text: [target.near] }, document).find((element) => element.checkVisibility(SEEN));
    for (; row && row.getBoundingClientRect().height < 160; row = row.parentElement) {
      const found = candidates(target, row);
      if (found.length) return found;
    }
    return [];
  }

  // Where a click lands on the element itself. A styled checkbox is often transparent, over its picture.
  function point(element) {
    const seen = { ...SEEN, opacityProperty: !element.matches("[type=checkbox], [type=radio]") };
    if (!element.checkVisibility(seen)) return null;
    for (const box of element.getClientRects()) {
      const left = Math.max(box.left, 0), width = Math.min(box.right, WIDTH) - left;
      const top = Math.max(box.top, 0), height = Math.min(box.bottom, HEIGHT) - top;
      for (const share of width > 2 && height > 2 ? [0.5, 0.2, 0.8] : []) {
        const x = left + width * share, y = top + height * share;
        if (element.contains(element.getRootNode().elementFromPoint(x, y))) return { x, y };
      }
    }
    return null;
  }

  function canScroll(element) {
    if (element !== document.scrollingElement) return /auto|scroll/.test(getComputedStyle(element).overflowY);
    const root = getComputedStyle(document.documentElement).overflowY;
    return !/hidden|clip/.test(root === "visible" && document.body ? getComputedStyle(document.body).overflowY : root);
  }

  async function reach(element, budget) {
    if (!element.checkVisibility() || element.matches(":disabled, [aria-disabled=true]")) return null;
    let found = point(element);
    if (found) return found;
    const places = [];
    for (let parent = element.parentElement; parent; parent = parent.parentElement)
      places.push([parent, { top: parent.scrollTop, left: parent.scrollLeft, behavior: "instant" }]);
    element.scrollIntoView({ block: "center", behavior: "instant" });
    for (const [parent, place] of places) if (!canScroll(parent)) parent.scrollTo(place);
    const moved = places.some(([parent, place]) => parent.scrollTop !== place.top);
    if (moved && budget.waits-- > 0) await pass(700); // it may be revealed by the scrolling
    if (!(found = point(element))) for (const [parent, place] of places) parent.scrollTo(place);
    return found;
  }

  // The document, or the large box that scrolls in its place.
  function scroller() {
    const root = document.scrollingElement ?? document.documentElement;
    const hidden = (element) => element.scrollHeight - element.clientHeight;
    if (canScroll(root) && hidden(root) > HEIGHT / 10) return root;
    const inWindow = ({ top, bottom }) => Math.min(bottom, HEIGHT) - Math.max(top, 0);
    const large = (box) => inWindow(box.getBoundingClientRect()) > HEIGHT / 2 && box.clientWidth > WIDTH / 3;
    const boxes = all("body, body *").filter((box) => hidden(box) > 1 && large(box) && box.checkVisibility(SEEN));
    return [root, ...boxes].filter(canScroll).sort((a, b) => hidden(b) - hidden(a))[0] ?? root;
  }

  function position(box) {
    const whole = box === (document.scrollingElement ?? document.documentElement), edges = box.getBoundingClientRect();
    const bottom = whole ? HEIGHT : Math.min(Math.floor(edges.bottom), HEIGHT);
    let top = whole ? 0 : Math.max(Math.ceil(edges.top), 0);
    for (let bar of document.elementsFromPoint(WIDTH / 2, top + 30)) {
      while (bar && !/fixed|sticky/.test(getComputedStyle(bar).position)) bar = bar.parentElement;
      const edge = bar?.getBoundingClientRect().bottom;
      if (edge < HEIGHT / 3) top = Math.max(top, Math.ceil(edge));
    }
    const range = canScroll(box) ? box.scrollHeight - box.clientHeight : 0;
    const cutOff = canScroll(box) ? 0 : box.scrollHeight - box.clientHeight;
    return { offset: Math.round(box.scrollTop), range, cut_off: cutOff, top, bottom };
  }

  return {
    // A list of at most one.
    async locate(target) {
      const budget = { waits: 8 };
      let count = 0;
      for (const element of (target.near ? candidatesNear(target) : candidates(target, document)).slice(0, 500)) {
        const found = await reach(element, budget);
        if (found && ++count === target.nth) return [{ ...found, name: describe(element) }];
      }
      return [];
    },

    // Scrolls on by what can be read at once, which leaves out a bar pinned to the top.
    scroll(onward) {
      const box = scroller(), { offset, bottom } = position(box);
      const go = (top) => box.scrollTo({ top, behavior: "instant" });
      go(onward ? offset + bottom : 0);
      if (onward) go(offset + bottom - position(box).top);
    },
    position: () => position(scroller()),

    // What can be seen of each element, by its place in the tree, and what the page has stored.
    state() {
      const parts = {}, lines = (document.body?.innerText ?? "").slice(0, 200000).split("\n").map(tidy).filter(Boolean);
      let room = 4000;
      (function walk(element, path) {
        // Not `children`, which a form's field of that name would replace.
        const children = [...element.childNodes, ...(element.shadowRoot?.childNodes ?? [])].filter((node) => node.tagName);
        if (element.checkVisibility(SEEN)) {
          const style = getComputedStyle(element);
          const shown = children.filter((child) => child.checkVisibility(SEEN)).length;
          parts[path] = [
            ownText(element).slice(0, 200), shown, element.value, element.checked, element.scrollTop, element.scrollLeft,
            style.color, style.backgroundColor, style.textDecorationLine,
          ].join("|").slice(0, 400);
        }
        children.forEach((child, index) => room-- > 0 && walk(child, `${path}/${index}`));
      })(document.documentElement, "");
      const stored = JSON.stringify([localStorage, sessionStorage].map((store) => Object.entries(store).sort()));
      return { parts: { ...parts, scrolled: `${window.scrollY}`, stored: stored.slice(0, 100000) + document.cookie }, lines };
    },
  };
}
