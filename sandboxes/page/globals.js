// The browser's own, taken before the page can declare a `class Map` or `class Image` that would hide them.
const {
  Array, Event, Int32Array, JSON, Map, Math, Object, Promise, Reflect, RegExp, Set, String, Uint8Array, WeakSet,
  DocumentTimeline, OffscreenCanvas, getComputedStyle, reportError,
} = window;
