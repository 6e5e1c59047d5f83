// Quoted rows have a body of their own, so sorting never mixes them with the rows scored here.
const collator = new Intl.Collator("en", { numeric: true });
for (const heading of document.querySelectorAll("th[scope=col]")) {
  heading.addEventListener("click", () => {
    const table = heading.closest("table");
    const isText = heading.classList.contains("text");
    const before = heading.getAttribute("aria-sort");
    const ascending = before ? before === "descending" : isText;
    for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

    const sign = ascending ? 1 : -1;
    const compare = (first, second) => {
      const [a, b] = [first, second].map((row) => row.cells[heading.cellIndex]);
      if (isText) return sign * collator.compare(a.textContent, b.textContent);
      const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
      return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : sign * (x - y);  // blanks go last either way
    };
    for (const body of table.tBodies) body.append(...[...body.rows].sort(compare));
  });
}
