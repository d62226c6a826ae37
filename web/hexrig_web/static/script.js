// Every page reads without this script. It adds live updates, keys, and the secret that lets a session act.
"use strict";

const root = document.documentElement;
const KEY = "hexrig-key";
const THEME = "hexrig-theme";
const TYPING_PAUSE_MS = 200;
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };

root.classList.add("scripted");
if (localStorage[THEME]) root.dataset.theme = localStorage[THEME];

// Signing in ends at #key=SESSION.SECRET. Storage is for one origin, where a cookie is for every port of the host.
if (root.dataset.session && location.hash.startsWith(`#key=${root.dataset.session}.`)) {
  localStorage[KEY] = location.hash.split(".")[1];
  history.replaceState(null, "", location.pathname + location.search);
}

let latestRequest = 0;
let timer;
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
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const scrolled = [...old.querySelectorAll(".scroll[id]")].map((box) => [box.id, box.scrollLeft, box.scrollTop]);
  const unfolded = [...old.querySelectorAll("details[id][open]")].map((details) => details.id);
  old.replaceChildren(...fresh.childNodes);
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  for (const [id, left, top] of scrolled) document.getElementById(id)?.scrollTo(left, top);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

function show(url) {
  history.replaceState(null, "", url);
  update(url).catch(() => location.assign(url));
}

function keepFresh() {
  const seconds = Number(document.body.dataset.refresh);
  if (!seconds) return;
  setTimeout(async () => {
    const notice = document.getElementById("offline");
    if (!document.hidden) {
      notice.hidden = await update(location.href).then(() => true, () => false);
    }
    keepFresh();
  }, seconds * 1000);
}

function applyFilters(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  show(`${form.getAttribute("action")}?${new URLSearchParams(given)}`);
}

function moveInMatrix(link, [down, right]) {
  const cell = link.closest("td, th");
  const rows = [...cell.closest("table").rows];
  let [row, column] = [cell.parentElement.rowIndex, cell.cellIndex];
  for (let next = cell; next; ) {
    next = rows[(row += down)]?.cells[(column += right)];
    if (next?.closest("tbody") && next.querySelector("a")) return next.querySelector("a").focus();
  }
}

document.addEventListener("DOMContentLoaded", () => {
  for (const canvas of document.querySelectorAll(".canvas")) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const node = canvas.querySelector(".bad, .cpu, g.unfused") ?? canvas.querySelector("g");
    if (!node) continue;
    const box = node.getBoundingClientRect();
    canvas.scrollBy(box.left + box.width / 2 - left - width / 2, box.top - top - height / 2);
  }
  document.querySelector(".top [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  keepFresh();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return event.preventDefault();
  if (form.elements.key) form.elements.key.value = localStorage[KEY] ?? "";
  if ("filters" in form.dataset) {
    event.preventDefault();
    applyFilters(form);
  }
});

document.addEventListener("input", ({ target }) => {
  if (!target.form || !("filters" in target.form.dataset)) return;
  clearTimeout(timer);
  timer = setTimeout(() => applyFilters(target.form), target.type === "search" ? TYPING_PAUSE_MS : 0);
});

document.addEventListener("click", async (event) => {
  const target = event.target.closest("[data-in-place], [data-copy], [data-zoom], .theme");
  if (!target || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  if ("inPlace" in target.dataset) {
    show(target.href.split("#")[0]);
  } else if (target.dataset.zoom) {
    const graph = document.querySelector(".graph");
    for (const side of ["width", "height"]) graph.setAttribute(side, graph.getAttribute(side) * target.dataset.zoom);
    const canvas = graph.parentElement;
    canvas.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, canvas.scrollTop * target.dataset.zoom);
  } else if (target.dataset.copy) {
    const source = document.getElementById(target.dataset.copy);
    getSelection().selectAllChildren(source);
    // Only a secure origin has a clipboard. Elsewhere the text is left selected.
    await navigator.clipboard?.writeText(source.textContent).then(() => (target.textContent = "Copied"), () => {});
  } else {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage[THEME] = root.dataset.theme = isDark ? "light" : "dark";
  }
});

document.addEventListener("keydown", (event) => {
  if (event.metaKey || event.ctrlKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  } else if (event.key in ARROWS && event.target.matches(".matrix tbody a")) {
    event.preventDefault();
    moveInMatrix(event.target, ARROWS[event.key]);
  }
});

// At a phone's width the bar of pages scrolls, and must show where one is.
addEventListener("DOMContentLoaded", () => {
  const current = document.querySelector("nav [aria-current]");
  current?.parentElement.scrollTo({ left: current.offsetLeft - (innerWidth - current.offsetWidth) / 2 });
});
