// Keeps the page fresh. The server renders and escapes everything; this only swaps parts for newer ones.

const EVERY_MS = 2000;
const REST_FACTOR = 4;
const PATIENCE_MS = 15000;
const stale = document.getElementById("stale");

async function read(path) {
  // A relative address would inherit a password typed into the page's own, which fetch refuses.
  const response = await fetch(location.origin + path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(page.getElementById("problem")?.textContent ?? `HTTP ${response.status}`);
  return page;
}

// Changes only the nodes that differ, so that focus, a selection or a click under way survives a refresh.
function update(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const alike = shown.cloneNode().isEqualNode(fresh.cloneNode()) && shown.childNodes.length === fresh.childNodes.length;
  if (!alike) return shown.replaceWith(fresh);
  const children = [...fresh.childNodes];
  [...shown.childNodes].forEach((child, index) => update(child, children[index]));
}

// The element that has the focus may have been replaced, with the part around it. Its twin gets the focus then.
function updateKeepingFocus(shown, fresh) {
  const focused = document.activeElement;
  const twins = () =>
    [...document.querySelectorAll(focused.tagName)].filter((each) => each.id === focused.id && each.href === focused.href);
  const place = twins().indexOf(focused);
  update(shown, fresh);
  if (!focused.isConnected) (twins()[place] ?? twins().at(-1))?.focus({ preventScroll: true });
}

// One request looks at a bounded number of jobs, so a search goes on until it has a page of them.
async function finishSearch(listing) {
  const rows = listing.querySelector("#rows");
  let older;
  while ((older = listing.querySelector("[data-part]")) && rows.children.length < listing.dataset.page) {
    older.textContent = "Searching older jobs…";
    const page = await read(older.dataset.part);
    rows.append(...page.getElementById("rows").children);
    listing.querySelector("#more").replaceWith(page.getElementById("more"));
  }
  return listing;
}

async function refresh() {
  const here = location.pathname + location.search;
  if (document.querySelector("[data-passing]")) return read(here).then(() => location.reload(), () => {});
  for (const part of document.querySelectorAll("[data-live]")) {
    await finishSearch(part);
    const fresh = (await read(part.dataset.live || here)).getElementById(part.id);
    updateKeepingFocus(part, await finishSearch(fresh));
  }
}

// Back can restore a question from memory, although it has been answered since.
addEventListener("pageshow", (event) => event.persisted && location.reload());

for (;;) {
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
    stale.hidden = true;
  } catch (error) {
    stale.textContent = `This page is out of date, and keeps trying. ${error.message}`;
    stale.hidden = false;
  }
  // A search through many jobs rests in proportion, so that it never keeps Redis busy.
  const rest = stale.hidden ? REST_FACTOR * (performance.now() - began) : 0;
  await new Promise((resolve) => setTimeout(resolve, Math.max(EVERY_MS, rest)));
}
