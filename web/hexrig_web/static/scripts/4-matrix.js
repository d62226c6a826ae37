// Moves through the matrix by keys, and shows why a cell is not good beside it.
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const POINTING_PAUSE_MS = 120;
const GAP_PX = 8;

const reasons = new Map();
let explained = null;

function moveInMatrix(link, [down, right]) {
  const cell = link.closest("td, th");
  const rows = [...cell.closest("table").rows];
  let [row, column] = [cell.parentElement.rowIndex, cell.cellIndex];
  for (let next = cell; next; ) {
    next = rows[(row += down)]?.cells[(column += right)];
    if (next?.closest("tbody") && next.querySelector("a")) return next.querySelector("a").focus();
  }
}

// A browser takes a cell under the sticky column or head to be in sight.
function bringIntoSight(link) {
  const frame = link.closest(".matrix-frame");
  const [box, name, head] = [link, link.closest("tr").cells[0], frame.querySelector("thead")].map((each) => each.getBoundingClientRect());
  const left = link.closest("td") ? Math.min(box.left - name.right - GAP_PX, 0) : 0;
  const right = Math.max(box.right + GAP_PX - frame.getBoundingClientRect().right, 0);
  frame.scrollBy(left || right, Math.min(box.top - head.bottom - GAP_PX, 0));
}

function reasonOf(id) {
  if (!reasons.has(id)) {
    const asked = fetch(`/ui/results/${id}/reason`).then((response) => (response.ok ? response.text() : Promise.reject()));
    reasons.set(id, asked.catch(() => reasons.delete(id) && ""));
  }
  return reasons.get(id);
}

async function explain(link, afterMs = 0) {
  if (link === explained) return;
  const tip = document.getElementById("why");
  explained?.removeAttribute("aria-describedby");
  [explained, tip.hidden] = [link, true];
  if (link) await new Promise((resolve) => setTimeout(resolve, afterMs));
  const reason = link && link === explained && (await reasonOf(link.dataset.why));
  if (!reason || link !== explained || !link.isConnected) return;
  [tip.textContent, tip.hidden] = [[reason, link.dataset.counts].filter(Boolean).join("\nIn all: "), false];
  link.setAttribute("aria-describedby", tip.id);
  placeTip();
}

function placeTip() {
  if (!explained) return;
  const tip = document.getElementById("why");
  const box = explained.getBoundingClientRect();
  const fitsBelow = box.bottom + GAP_PX + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(GAP_PX, Math.min(box.left, root.clientWidth - tip.offsetWidth - GAP_PX))}px`;
  tip.style.top = `${fitsBelow ? box.bottom + GAP_PX : box.top - GAP_PX - tip.offsetHeight}px`;
}

document.addEventListener("mousemove", ({ target }) => explain(target.closest?.("[data-why]") ?? null, POINTING_PAUSE_MS));
document.addEventListener("scroll", placeTip, true);
document.addEventListener("focusout", () => explain(null));

document.addEventListener("focusin", ({ target }) => {
  // Scrolling under a pointer that is down would send its click elsewhere.
  if (target.matches(".matrix tbody a:focus-visible")) bringIntoSight(target);
  explain(target.closest("[data-why]"));
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") explain(null);
  if (event.key in ARROWS && isPlainKey(event) && event.target.matches(".matrix tbody a")) {
    event.preventDefault();
    moveInMatrix(event.target, ARROWS[event.key]);
  }
});
