// Every page reads without these scripts, which are served as one. This one keeps the theme and the session's key.
"use strict";

const root = document.documentElement;
const KEY = "hexrig-key";
const THEME = "hexrig-theme";
const TYPING_PAUSE_MS = 200;

root.classList.add("scripted");
if (localStorage[THEME]) root.dataset.theme = localStorage[THEME];

// Signing in ends at #key=SESSION.SECRET. Storage is for one origin, where a cookie is for every port of the host.
const hasJustSignedIn = Boolean(root.dataset.session) && location.hash.startsWith(`#key=${root.dataset.session}.`);
if (hasJustSignedIn) {
  localStorage[KEY] = location.hash.split(".")[1];
  history.replaceState(null, "", location.pathname + location.search);
}

// A browser may keep a whole page for Back, and that must not outlast its session.
const ownKey = localStorage[KEY];
addEventListener("pageshow", ({ persisted }) => {
  if (persisted && root.dataset.session && localStorage[KEY] !== ownKey) location.reload();
});

function centreGraphs(part) {
  for (const canvas of part.querySelectorAll(".canvas")) {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const node = canvas.querySelector(".bad") ?? canvas.querySelector(".cpu, g.unfused") ?? canvas.querySelector("g");
    if (!node) continue;
    const box = node.getBoundingClientRect();
    canvas.scrollBy(box.left + box.width / 2 - left - width / 2, box.top - top - height / 2);
  }
}

function isPlainClick(event) {
  return !(event.metaKey || event.ctrlKey || event.shiftKey);
}

document.addEventListener("DOMContentLoaded", () => {
  centreGraphs(document);
  // At a phone's width the bar of pages scrolls, and must show where one is.
  const current = document.querySelector(".top [aria-current]");
  current?.parentElement.scrollTo({ left: current.offsetLeft - (innerWidth - current.offsetWidth) / 2 });
});

document.addEventListener("click", async (event) => {
  const target = event.target.closest("[data-copy], [data-zoom], .theme");
  if (!target) return;
  if (target.dataset.zoom) {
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
  if (event.key !== "/" || !isPlainKey(event)) return;
  const search = document.querySelector("input[type=search]");
  if (search) event.preventDefault();
  search?.focus();
});

function isPlainKey(event) {
  return !(event.metaKey || event.ctrlKey || event.altKey || event.target.matches("input, textarea, select"));
}
