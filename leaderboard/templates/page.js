function showMetric() {
  const chosen = document.querySelector("input[name=metric]:checked").value;
  for (const span of document.querySelectorAll("[data-metric]")) span.hidden = span.dataset.metric !== chosen;
  for (const heading of document.querySelectorAll("th.attack[aria-sort]")) heading.removeAttribute("aria-sort");
}

function valueOf(cell) {
  if (cell.classList.contains("name")) return cell.textContent;
  const holder = cell.querySelector("[data-metric]:not([hidden])") ?? cell;
  return holder.dataset.value ? Number(holder.dataset.value) : null;
}

function sortBy(heading) {
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : heading.cellIndex < 2;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => valueOf(row.cells[heading.cellIndex]));
    if (a === null || b === null) return (a === null) - (b === null);
    return ((a > b) - (a < b)) * (ascending ? 1 : -1);
  });
  body.append(...rows);
}

for (const input of document.querySelectorAll("input[name=metric]")) input.addEventListener("change", showMetric);
for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
showMetric();
