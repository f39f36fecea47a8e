// What a person would make of one element: its name, and whether a click would land on it.

const CONTROLS = "button, [role=button], input[type=submit], input[type=button], input[type=image], summary";
const CHECKS = "[type=checkbox], [type=radio], [role=checkbox], [role=radio], [role=switch]";
const FIELDS = `input:is(:not([type]), [type=text], [type=search], [type=email], [type=number], [type=password],
  [type=tel], [type=url]), textarea, [contenteditable]:not([contenteditable=false])`;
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

// Not `children`, which a form's field of that name would replace.
const childrenOf = (element) =>
  [...element.childNodes, ...(element.shadowRoot?.childNodes ?? [])].filter((node) => node.tagName);
const parentOf = (element) => element.parentElement ?? element.getRootNode().host;

// A place, such as /1/0/3, is the way down the tree to an element.
function placeOf(element) {
  const parent = parentOf(element);
  return parent ? `${placeOf(parent)}/${childrenOf(parent).indexOf(element)}` : "";
}
const atPlace = (place) =>
  place.split("/").slice(1).reduce((parent, index) => parent && childrenOf(parent)[index], document.documentElement);

const ownText = (element) =>
  tidy([...element.childNodes].map((node) => (node.nodeName === "#text" ? node.data : "")).join(" "));
const labels = (element) =>
  [element.innerText, element.matches("[type=submit], [type=button]") && element.value, element.labels?.[0]?.innerText]
    .concat(["aria-label", "title", "placeholder", "alt"].map((name) => element.getAttribute(name)))
    .filter(Boolean).map(tidy).filter(Boolean);

function describe(element) {
  const kinds = {
    link: "a", checkbox: "[type=checkbox], [role=checkbox]", option: "option, [type=radio]", slider: "[type=range]",
    "section heading": "summary", button: CONTROLS, field: "input, textarea, [contenteditable]", canvas: "canvas",
    element: "*",
  };
  const kind = Object.keys(kinds).find((name) => element.matches(kinds[name])), [label] = labels(element);
  if (label) return `the ${kind} "${label.slice(0, 60)}"`;
  const hint = element.getAttribute("id") || element.getAttribute("class");
  return `an unlabelled ${kind}${hint ? ` (${tidy(hint).slice(0, 30)})` : ""}`;
}

// An option is reached through its list.
const faceOf = (element) => (element.matches("option") && element.closest("select")) || element;
const isDisabled = (element) => element.matches(":disabled, [aria-disabled=true]");

// Points of the element that lie in the window.
function* points(element) {
  for (const box of element.getClientRects()) {
    const left = Math.max(box.left, 0), width = Math.min(box.right, WIDTH) - left;
    const top = Math.max(box.top, 0), height = Math.min(box.bottom, HEIGHT) - top;
    const shares = element.matches("[type=range]") ? [0.85] : [0.5, 0.2, 0.8]; // its handle is often in the middle
    for (const share of width > 2 && height > 2 ? shares : []) yield { x: left + width * share, y: top + height * share };
  }
}
const topmost = (element, { x, y }) => element.getRootNode().elementFromPoint(x, y);

// Where a click lands on the element itself. A styled checkbox is often transparent, over its picture.
function point(element) {
  const seen = { ...SEEN, opacityProperty: !element.matches("[type=checkbox], [type=radio]") };
  if (!element.checkVisibility(seen)) return null;
  return [...points(element)].find((at) => element.contains(topmost(element, at))) ?? null;
}

// Why a click cannot land on an element that is there.
function obstacle(element) {
  if (isDisabled(element)) return "disabled";
  if (!element.checkVisibility(SEEN)) return "hidden";
  const [at] = points(element), cover = at && topmost(element, at);
  return cover && !cover.contains(element) ? `covered by ${describe(cover)}` : "out of reach";
}

function canScroll(element) {
  if (element !== document.scrollingElement) return /auto|scroll/.test(getComputedStyle(element).overflowY);
  const root = getComputedStyle(document.documentElement).overflowY;
  return !/hidden|clip/.test(root === "visible" && document.body ? getComputedStyle(document.body).overflowY : root);
}
