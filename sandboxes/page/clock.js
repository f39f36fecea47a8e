// One clock for timers, frames, Date, performance.now and animations, which moves only when the controller asks.
//
// Steps follow each other with nothing but promise jobs between them, so the browser has no turn in which chance
// could come in. It draws, and delivers its events, only at points that the page's own behaviour decides.

function steppedClock(bench) {
  const FPS = 60, EPOCH = Date.UTC(2026, 0, 15, 10, 9, 0);
  const RealDate = Date, { realNow, realFrame, after, nextTask } = bench;
  const timers = new Map(), frames = new Map(), pending = new Set(), heard = new Set(), shadows = [];
  let now = 0, skew = 0, lastId = 0, depth = 0, reads = 0, began = realNow(), posted = false, observes = false;

  // A loop that waits for the clock would never end on a clock that stands still.
  function read() {
    if (++reads > 200 && (reads > 200000 || realNow() - began > 3000)) bench.needsReal ??= "it waits for the clock";
    return bench.needsReal ? now + realNow() - began : now;
  }
  const today = () => Math.floor(EPOCH + skew + read());
  const getter = (owner, name, get) => Object.defineProperty(owner, name, { get, configurable: true });

  performance.now = read;
  getter(Event.prototype, "timeStamp", read);
  getter(document.timeline, "currentTime", read);
  getter(BaseAudioContext.prototype, "currentTime", () => read() / 1000);
  getter(performance, "timeOrigin", () => EPOCH + skew);
  RealDate.now = today;
  window.Date = RealDate.prototype.constructor = new Proxy(RealDate, {
    construct: (target, args, kind) => Reflect.construct(target, args.length ? args : [today()], kind),
    apply: () => new RealDate(today()).toString(),
  });
  const format = Object.getOwnPropertyDescriptor(Intl.DateTimeFormat.prototype, "format").get;
  getter(Intl.DateTimeFormat.prototype, "format", function () {
    return (date = today()) => format.call(this)(date);
  });
  // The browser checks a cookie's date against the real one.
  const cookie = Object.getOwnPropertyDescriptor(Document.prototype, "cookie");
  const lifetime = (_, date) => `; max-age=${Math.floor((RealDate.parse(date) - today()) / 1000)}`;
  Object.defineProperty(Document.prototype, "cookie", {
    get: cookie.get,
    set(text) { cookie.set.call(this, String(text).replace(/;\s*expires=([^;]*)/i, lifetime)); },
  });

  function schedule(repeats, callback, delay, ...args) {
    delay = Math.max(delay | 0, depth > 4 || repeats ? 4 : 0);
    const run = typeof callback === "function" ? () => callback.apply(window, args) : () => (0, eval)(`${callback}`);
    timers.set(++lastId, { run, at: now + delay, every: repeats && delay, depth: depth + 1 });
    return lastId;
  }
  window.setTimeout = schedule.bind(null, false);
  window.setInterval = schedule.bind(null, true);
  window.requestIdleCallback = (callback) => schedule(false, callback, 1, { timeRemaining: () => 10 - reads++ / 100 });
  window.clearTimeout = window.clearInterval = window.cancelIdleCallback = (id) => void timers.delete(+id);
  window.requestAnimationFrame = (callback) => (frames.set(++lastId, callback), lastId);
  window.cancelAnimationFrame = (id) => void frames.delete(id);

  // What happens outside the clock, and must land before the next step.
  function track(promise) {
    const done = () => pending.delete(promise);
    pending.add(promise);
    promise.then(done, done);
    return promise;
  }
  const fired = (target, ...names) => new Promise((done) => names.forEach((name) => target.addEventListener(name, done)));
  const tracked = { fetch: window, json: Response.prototype, text: Response.prototype, createImageBitmap: window };
  for (const [name, owner] of Object.entries(tracked)) {
    const original = owner[name];
    owner[name] = function (...args) { return track(original.apply(this, args)).then(); };
  }
  after(XMLHttpRequest.prototype, "send", (request) => request.readyState < 4 && track(fired(request, "loadend")));
  after(IDBFactory.prototype, "open", (_, request) => track(fired(request, "success", "error", "blocked")));
  after(IDBDatabase.prototype, "transaction", (_, work) => track(fired(work, "complete", "abort")));
  const source = Object.getOwnPropertyDescriptor(HTMLImageElement.prototype, "src");
  Object.defineProperty(HTMLImageElement.prototype, "src", {
    get: source.get,
    set(address) {
      source.set.call(this, address);
      if (!this.complete && this.loading !== "lazy") track(fired(this, "load", "error"));
    },
  });
  for (const owner of [MessagePort.prototype, window]) after(owner, "postMessage", () => (posted = true));
  after(EventTarget.prototype, "addEventListener", (_, __, name) => heard.add(name));
  after(IntersectionObserver.prototype, "observe", () => (observes = true));
  after(Element.prototype, "attachShadow", (_, root) => shadows.push(root));
  for (const name of ["Worker", "SharedWorker"]) {
    window[name] = new Proxy(window[name], {
      construct: (...args) => ((bench.needsReal ??= "it uses a worker"), Reflect.construct(...args)),
    });
  }

  function lookForOtherClocks() {
    const any = (selector, test) => [...document.querySelectorAll(selector)].some(test);
    if (any("iframe, frame", (frame) => !/^https?:/.test(frame.src) || frame.src.startsWith(`${location.origin}/`)))
      bench.needsReal ??= "it has frames of its own";
    const plays = any("video", (video) => !video.paused && video.readyState > 0) || any("marquee", () => true);
    const gif = any("img", (image) => /\.gif\b|^data:image\/gif/i.test(image.src) && image.naturalWidth > 1);
    if (plays || gif || heard.has("animationiteration")) bench.needsReal ??= "it plays media or counts animation cycles";
  }

  // The controller has stopped the document's timeline, so an animation moves only by being set.
  const running = () =>
    [document, ...shadows]
      .flatMap((root) => root.getAnimations())
      .filter((one) => one.playState === "running" && one.playbackRate && one.timeline instanceof DocumentTimeline);
  const timeLeft = (one) =>
    ((one.playbackRate > 0 ? one.effect.getComputedTiming().endTime : 0) - one.currentTime) / one.playbackRate;
  const awaited = ({ effect, onfinish }) =>
    onfinish || effect.target?.onanimationend || effect.target?.ontransitionend ||
    ["animationend", "transitionend", "finish"].some((name) => heard.has(name));

  async function run(callback) {
    [reads, began] = [0, realNow()];
    try {
      callback();
    } catch (error) {
      reportError(error);
    }
    for (let job = 0; job < 30; job++) await null;
  }

  const loading = (image) => {
    if (image.complete) return false;
    const box = image.getBoundingClientRect();
    return image.loading !== "lazy" || (image.checkVisibility() && box.bottom >= 0 && box.top <= HEIGHT);
  };

  // The browser's turn: one frame, the tasks that follow from it, and whatever is being loaded.
  async function draw() {
    for (const drawing of document.querySelectorAll("svg:has(animate, animateTransform, animateMotion, set)")) {
      drawing.pauseAnimations();
      drawing.setCurrentTime(now / 1000);
    }
    const limit = realNow() + 5000;
    let busy;
    do {
      busy = pending.size || document.fonts.status === "loading" || [...document.images].some(loading);
      [reads, began] = [0, realNow()];
      await new Promise((done) => realFrame(done));
      if (observes) await new Promise((done) => realFrame(done)); // observers hear of a frame only after it
      await nextTask();
    } while (busy && realNow() < limit);
    pending.clear();
    lookForOtherClocks();
  }

  async function step(end) {
    const animations = running(), left = animations.map(timeLeft);
    const frame = frames.size ? ((Math.floor((now * FPS) / 1000 + 1e-6) + 1) * 1000) / FPS : Infinity;
    const second = (Math.floor(now / 1000) + 1) * 1000;
    let next = Math.min(end, frame, second);
    for (const timer of timers.values()) next = Math.min(next, timer.at);
    for (const time of left) next = Math.min(next, now + Math.max(time, 1));
    const passed = next - now;
    now = next;
    for (const one of animations) one.currentTime += passed * one.playbackRate;
    for (const [id, timer] of [...timers].filter(([, timer]) => timer.at <= now)) {
      if (!timers.has(id)) continue;
      if (timer.every) timer.at = now + timer.every;
      else timers.delete(id);
      depth = timer.depth;
      await run(timer.run);
    }
    depth = 0;
    const due = now > frame - 1e-4 ? [...frames] : [];
    for (const [id, callback] of due) if (frames.delete(id)) await run(() => callback(now));
    await run(() => {});
    for (let turn = 0; posted && turn < 20; turn++) {
      posted = false;
      await nextTask();
    }
    const ended = animations.some((one, index) => left[index] <= passed && awaited(one));
    const active = animations.length || timers.size || frames.size;
    if (ended || pending.size || (now === second && active)) await draw();
  }

  return {
    // Gives the time that is left when the page is leaving, needs real time, or has kept the browser for a second.
    async advance(time, resumed) {
      const end = now + time, limit = realNow() + 1000;
      if (!resumed) await draw();
      while (now < end && !bench.leaving && !bench.needsReal && realNow() < limit) await step(end);
      if (now >= end) await draw();
      [reads, began] = [0, realNow()];
      return Math.max(end - now, 0);
    },
    // Whether nothing is under way that could change the page's text. A hover style's fading cannot.
    idle() {
      const matters = (one) => awaited(one) || /^(visibility|display|undefined)$/.test(one.transitionProperty);
      return !timers.size && !frames.size && !pending.size && !posted && !running().some(matters);
    },
    // After a reload the date goes on from where it was, since pages use it for ids.
    resume(elapsed) {
      skew = elapsed;
    },
  };
}
