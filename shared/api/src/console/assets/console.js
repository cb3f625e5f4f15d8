// Every page works without this. It keeps parts of a page fresh, and saves a few clicks.
"use strict";

const CONTROLS = "a, button, summary";
const LONGEST_PAUSE = 15_000;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function load(address) {
  const response = await fetch(address);
  if (new URL(response.url).pathname.endsWith("/sign-in")) location.reload();
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// `data-live` is the seconds between two refreshes. A page that is slow to render is refreshed less often.
async function keepFresh(region) {
  let took = 0;
  while (region.dataset.live) {
    await sleep(Math.max(region.dataset.live * 1000, Math.min(took * 10, LONGEST_PAUSE)));
    if (document.hidden) continue;
    const began = performance.now();
    const page = await load(region.dataset.from ?? location.href).catch(() => null);
    took = performance.now() - began;
    const fresh = page?.getElementById(region.id);
    if (!fresh || region.querySelector("details[open]") || fresh.isEqualNode(region)) continue;
    if ("reloads" in region.dataset && !fresh.dataset.live && !document.querySelector("[name=entry]:checked")) {
      return location.reload();
    }
    const focused = all(CONTROLS, region).indexOf(document.activeElement);
    const { id } = document.activeElement;
    region.replaceWith(fresh);
    region = fresh;
    if (focused >= 0) (document.getElementById(id) ?? all(CONTROLS, region)[focused])?.focus({ preventScroll: true });
  }
}

// Replaces each `data-more` link with the `data-part` of the page that it leads to.
async function loadMore() {
  for (let more; (more = document.querySelector("[data-more]")); ) {
    more.setAttribute("aria-busy", "true");
    const page = await load(more.querySelector("a").href).catch(() => null);
    const part = page?.querySelector("[data-part]");
    if (part) {
      more.replaceWith(...part.children);
      countSelected();
    } else {
      more.removeAttribute("aria-busy");
      more.removeAttribute("data-more");
      more.after(page?.querySelector("[role=alert]") ?? "");
    }
  }
}

function countSelected() {
  for (const form of all("[data-selects]")) {
    const count = all("[name=entry]:checked", form).length;
    form.querySelector(".toolbar").hidden = !form.querySelector("[name=entry]");
    form.querySelector("[data-selected]").textContent = count ? `${count} selected` : "Select entries first";
    for (const button of all("[name=do]", form)) button.disabled = !count;
  }
  for (const whole of all("[data-all]")) {
    const boxes = all("[name=entry]", whole.closest(".group"));
    whole.checked = boxes.every((box) => box.checked);
    whole.indeterminate = !whole.checked && boxes.some((box) => box.checked);
  }
}

function numberLines(text, gutter) {
  const marked = new Set(gutter.dataset.marked.split(" ").map(Number));
  const draw = () => {
    const lines = text.value.split("\n").length;
    while (gutter.children.length > lines) gutter.lastChild.remove();
    while (gutter.children.length < lines) {
      const line = gutter.appendChild(document.createElement("div"));
      line.textContent = gutter.children.length;
      line.classList.toggle("marked", marked.has(gutter.children.length));
    }
    gutter.scrollTop = text.scrollTop;
  };
  text.addEventListener("input", draw);
  text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
  draw();
}

function goToLine(line, column) {
  const text = document.getElementById("text");
  const before = text.value.split("\n").slice(0, line - 1);
  const at = before.reduce((sum, earlier) => sum + earlier.length + 1, column - 1);
  text.focus();
  text.setSelectionRange(at, at);
  text.scrollTop = (line - 5) * parseFloat(getComputedStyle(text).lineHeight);
}

async function copy(button, field) {
  field.select();
  // The clipboard is only offered over https and on loopback.
  const copied = await navigator.clipboard?.writeText(field.value).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Press Ctrl+C";
}

document.addEventListener("click", (event) => {
  const { dataset } = event.target;
  for (const menu of all(".menu[open]")) menu.open = menu.contains(event.target);
  if (dataset.line) goToLine(Number(dataset.line), Number(dataset.column));
  else if (dataset.copies) copy(event.target, document.getElementById(dataset.copies));
  else if ("back" in dataset && history.length > 1) history.back();
  else return;
  event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const menu = document.querySelector(".menu[open]");
  if (event.key !== "Escape" || !menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

document.addEventListener("change", ({ target }) => {
  if ("all" in target.dataset) {
    for (const box of all("[name=entry]", target.closest(".group"))) box.checked = target.checked;
  }
  countSelected();
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

all("[data-live]").forEach(keepFresh);
all(".editor").forEach((editor) => numberLines(editor.querySelector("textarea"), editor.querySelector(".gutter")));
countSelected();
loadMore();
