// Links each row of Flower's task list to its job. Flower draws the rows, and has no setting for this.

$("#tasks-table").on("draw.dt", () => {
  const column = document.querySelector("#tasks-table [data-column=args]").cellIndex;
  for (const cell of document.querySelectorAll(`#tasks-table td:nth-child(${column + 1}):not(:has(a))`)) {
    const link = document.createElement("a");
    link.href = new URL(`../job/${encodeURIComponent(cell.textContent.split(/[ -]/)[0])}`, import.meta.url);
    link.append(...cell.childNodes);
    cell.append(link);
  }
});
