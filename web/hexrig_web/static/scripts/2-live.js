// Keeps a page's [data-live] parts fresh, and applies its filters without leaving it.
const FOCUSABLE = "a[href], button, summary, [tabindex]";

let latestRequest = 0;
let shownQuery = location.search;
let loading = Promise.resolve();
let typed = null;
let lastTypedIn = null;
const received = new Map();

// Fetches a page, and puts its [data-live] parts in the place of this page's.
async function update(url) {
  const request = ++latestRequest;
  const response = await fetch(url, { headers: { Accept: "text/html" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (request !== latestRequest) return;
  if (response.status >= 500) throw new Error(response.statusText);
  const parts = [...document.querySelectorAll("[data-live]")];
  if (!parts.every((part) => page.getElementById(part.id))) return location.assign(url);
  for (const part of parts) replace(part, page.getElementById(part.id));
  document.title = page.title;
  document.body.dataset.refresh = page.body.dataset.refresh;
}

// Keeps the focus, the scroll positions and what the reader has unfolded.
function replace(old, fresh) {
  if (received.get(old.id) === fresh.innerHTML) return;
  received.set(old.id, fresh.innerHTML);
  const findFocused = old.contains(document.activeElement) ? finderOf(document.activeElement, old) : () => null;
  const scrolled = [...old.querySelectorAll(".scroll[id]")].map((box) => [box.id, box.scrollLeft, box.scrollTop]);
  const unfolded = [...old.querySelectorAll("details[id][open]")].map((details) => details.id);
  old.replaceChildren(...fresh.childNodes);
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
  centreGraphs(old);
  findFocused()?.focus({ preventScroll: true });
}

// Gives a function that finds an element's successor: by its id, else by its address, else by its place.
function finderOf(element, part) {
  const scope = element.closest("[id]");
  const alike = (within) => [...within.querySelectorAll("a")].filter((each) => element.href && each.href === element.href);
  const [place, turn] = [[...scope.querySelectorAll(FOCUSABLE)].indexOf(element), alike(scope).indexOf(element)];
  return () => {
    const within = document.getElementById(scope.id) ?? part;
    return scope === element ? within : (alike(within)[turn] ?? within.querySelectorAll(FOCUSABLE)[place]);
  };
}

// With `isStep`, Back returns to the view before this one.
function show(url, isStep) {
  history[isStep ? "pushState" : "replaceState"](null, "", url);
  shownQuery = location.search;
  loading = update(url).catch(() => location.assign(url));
}

function keepFresh() {
  const seconds = Number(document.body.dataset.refresh);
  if (!seconds) return;
  setTimeout(async () => {
    const notice = document.getElementById("offline");
    if (!document.hidden) {
      loading = update(location.href).then(() => true, () => false);
      notice.hidden = await loading;
    }
    keepFresh();
  }, seconds * 1000);
}

// The letters of one search are one step back, however slowly they were typed.
function applyFilters(control) {
  clearTimeout(typed?.timer);
  const form = control.form ?? control;
  const given = [...new FormData(form)].filter(([, value]) => value);
  const url = `${form.getAttribute("action")}?${new URLSearchParams(given)}`;
  const isStep = control !== lastTypedIn && url !== location.pathname + location.search;
  [typed, lastTypedIn] = [null, control.type === "search" ? control : null];
  show(url, isStep);
}

// Waits until the page shows what the filters say.
async function settled() {
  if (typed) applyFilters(typed.control);
  for (let awaited; awaited !== loading; ) await (awaited = loading);
}

document.addEventListener("DOMContentLoaded", keepFresh);

addEventListener("popstate", () => {
  if (location.search !== shownQuery) location.reload();
});

document.addEventListener("submit", (event) => {
  if (!("filters" in event.target.dataset)) return;
  event.preventDefault();
  applyFilters(lastTypedIn ?? event.target);
  lastTypedIn = null;
});

document.addEventListener("input", ({ target }) => {
  if (!target.form || !("filters" in target.form.dataset)) return;
  if (target.type !== "search") return applyFilters(target);
  clearTimeout(typed?.timer);
  typed = { control: target, timer: setTimeout(() => applyFilters(target), TYPING_PAUSE_MS) };
});

document.addEventListener("click", async (event) => {
  const link = event.target.closest("[data-in-place], [data-filtered]");
  if (!link || !isPlainClick(event)) return;
  event.preventDefault();
  if ("inPlace" in link.dataset) return show(link.href.split("#")[0], false);
  await settled();
  const fresh = document.getElementById(link.id);
  if (fresh) location.assign(fresh.href);
});
