// Sends the forms that change something: once, with the session's key, and without losing what was typed.
const DRAFT = "hexrig-draft";
const DOUBLE_CLICK_MS = 3000;
const SIGN_OUT = "/ui/sign-out";

let sent = null;
let once = "";
let previewTimer;
let latestPreview = 0;

addEventListener("pageshow", () => {
  sent = null;
  once = crypto.getRandomValues(new Uint32Array(4)).join("-");
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.elements.key) return;
  const action = form.getAttribute("action");
  const isSecondClick = sent?.action === action && event.timeStamp - sent.at < DOUBLE_CLICK_MS;
  if (isSecondClick || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  sent = { action, at: event.timeStamp };
  if (action === SIGN_OUT) return localStorage.removeItem(KEY);
  form.elements.key.value = form.elements.once.value = "";
  const draft = JSON.stringify({ action, fields: [...new FormData(form)] });
  form.elements.key.value = localStorage[KEY] ?? "";
  form.elements.once.value = once;
  // If the session has ended, the form leads to signing in, and from there back to its page.
  sessionStorage[DRAFT] = draft;
});

function restoreDraft() {
  if (location.pathname === "/ui/sign-in") return;
  const draft = JSON.parse((hasJustSignedIn && sessionStorage[DRAFT]) || "null");
  sessionStorage.removeItem(DRAFT);
  const form = draft && [...document.forms].find((each) => each.getAttribute("action") === draft.action);
  if (form?.querySelector(".field")) fillIn(form, new URLSearchParams(draft.fields), [...form.elements]);
}

function fillIn(form, values, controls) {
  for (const control of controls.filter((each) => each.name)) {
    const isTicked = control.type === "checkbox" || control.type === "radio";
    if (isTicked) control.checked = values.getAll(control.name).includes(control.value);
    else control.value = values.get(control.name) ?? "";
    if (isTicked ? control.checked : control.value !== control.defaultValue && control.type === "textarea") {
      control.closest("details")?.setAttribute("open", "");
    }
  }
  preview(form);
}

function post(address, body) {
  body.set("key", localStorage[KEY] ?? "");
  return fetch(address, { method: "POST", body });
}

async function preview(form) {
  if (!form?.dataset.preview) return;
  const request = ++latestPreview;
  const words = await post(form.dataset.preview, new URLSearchParams(new FormData(form))).then(
    (response) => (response.ok ? response.text() : ""),
    () => "",
  );
  if (request === latestPreview) form.querySelector("output").value = words;
}

async function readFile(chooser) {
  const body = new FormData();
  body.set("file", chooser.files[0]);
  const answer = await post(chooser.dataset.reads, body).then((response) => response.json(), () => ({}));
  chooser.setCustomValidity(answer.fields ? "" : (answer.error ?? answer.detail ?? "The service does not answer."));
  if (!chooser.reportValidity()) return;
  const controls = Object.keys(answer.fields).map((name) => chooser.form.elements[name]);
  fillIn(chooser.form, new URLSearchParams(answer.fields), controls);
}

document.addEventListener("DOMContentLoaded", () => {
  restoreDraft();
  const form = document.querySelector("form[data-preview]");
  if ([...(form?.querySelectorAll("textarea") ?? [])].some((each) => each.value)) preview(form);
});

document.addEventListener("input", ({ target }) => {
  // What was wrong with a chosen file no longer holds the form back, once anything else is typed.
  target.form?.querySelector("[data-reads]")?.setCustomValidity("");
  if (target.dataset.reads) return target.files.length && readFile(target);
  clearTimeout(previewTimer);
  previewTimer = setTimeout(() => preview(target.form), TYPING_PAUSE_MS);
});
