// The browser's own, taken before the page can declare a `class Map` or `class Image` that would hide them.
const {
  Array, JSON, Map, Math, Object, Promise, Reflect, RegExp, Set, String, Uint8Array,
  DocumentTimeline, getComputedStyle, reportError,
} = window;
