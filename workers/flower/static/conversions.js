// Keeps the page fresh. The server renders and escapes everything; this only swaps parts for newer ones.

const EVERY_MS = 2000;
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

// One request looks at a bounded number of jobs, so a search goes on until it has a page of them.
async function finishSearch(listing) {
  const rows = document.getElementById("rows");
  let older;
  while ((older = listing.querySelector("[data-part]")) && rows.children.length < listing.dataset.page) {
    older.textContent = "Searching older jobs…";
    const page = await read(older.dataset.part);
    rows.append(...page.getElementById("rows").children);
    document.getElementById("more").replaceWith(page.getElementById("more"));
  }
}

// Refreshes what a search found, without searching again.
async function refreshFound(listing) {
  const rows = new Map([...listing.querySelectorAll("[data-job]")].map((row) => [row.dataset.job, row]));
  if (!rows.size) return;
  const page = await read(`/conversions/jobs?${new URLSearchParams([...rows.keys()].map((id) => ["id", id]))}`);
  for (const fresh of page.querySelectorAll("[data-job]")) update(rows.get(fresh.dataset.job), fresh);
}

async function refresh() {
  for (const part of document.querySelectorAll("[data-live]")) {
    update(part, (await read(part.dataset.live)).getElementById(part.id));
  }
  for (const listing of document.querySelectorAll("[data-found]")) {
    await finishSearch(listing);
    await refreshFound(listing);
  }
}

for (;;) {
  try {
    if (!document.hidden) await refresh();
    stale.hidden = true;
  } catch (error) {
    stale.textContent = `This page is out of date, and keeps trying. ${error.message}`;
    stale.hidden = false;
  }
  await new Promise((resolve) => setTimeout(resolve, EVERY_MS));
}
