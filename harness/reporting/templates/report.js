// The rows are stored as JSON and only the visible ones are in the DOM, so that sorting and
// filtering stay fast with 10,000 rows.
const INITIAL_ROW_COUNT = 25;
const ROW_COUNT_INCREMENT = 200;
// A shorter prefix of a run id, such as one digit, would match most rows.
const MIN_RUN_ID_PREFIX = 6;
const compareText = new Intl.Collator("en", { numeric: true }).compare;

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function initLeaderboard(container) {
  const { rows, highlightedRows, details, settings } = JSON.parse(container.querySelector("script").textContent);
  const headers = [...container.querySelectorAll("th")];
  const filterInput = container.querySelector("input");
  const moreButton = container.querySelector(".more");
  const rowIndices = new Map(rows.map((row, index) => [row, index]));
  const searchTexts = rows.map((row) =>
    row.filter((_, column) => headers[column].matches(".text:not(.secondary)")).join(" ").toLowerCase());
  let sortedRows = rows;
  let rowLimit = INITIAL_ROW_COUNT;

  function matchesTerm(row, term) {
    const matchesRunId = term.length >= MIN_RUN_ID_PREFIX && row.at(-1).startsWith(term);
    return matchesRunId || searchTexts[rowIndices.get(row)].includes(term);
  }

  function renderRows() {
    const terms = filterInput.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matchingRows = sortedRows.filter((row) => terms.every((term) => matchesTerm(row, term)));
    const visibleRows = matchingRows.slice(0, rowLimit);
    container.querySelector("tbody").replaceChildren(...visibleRows.map(createRow));
    container.querySelector("[role=status]").textContent =
      `Showing ${visibleRows.length.toLocaleString("en")} of ${matchingRows.length.toLocaleString("en")}`;
    moreButton.hidden = visibleRows.length === matchingRows.length;
  }

  function createRow(row) {
    const element = createElement("tr", {});
    element.classList.toggle("highlighted", highlightedRows.includes(rowIndices.get(row)));
    row.forEach((textContent, column) => {
      Object.assign(element.insertCell(), { textContent, className: headers[column].className });
    });
    if (details.length) {
      const toggle = createElement("button", { textContent: row[1], className: "toggle", ariaExpanded: "false" });
      element.cells[1].replaceChildren(toggle);
      element.addEventListener("click", () => {
        const wasExpanded = toggle.ariaExpanded === "true";
        toggle.ariaExpanded = String(!wasExpanded);
        if (wasExpanded) element.nextElementSibling.remove();
        else element.after(createDetailRow(row));
      });
    }
    return element;
  }

  function createDetailRow(row) {
    const [settingIndices, command, href, images] = details[rowIndices.get(row)];
    const hiddenCells = headers.flatMap((header, column) =>
      header.offsetParent || !row[column] ? [] : `${header.textContent}: ${row[column]}`);
    const texts = [...hiddenCells, ...settingIndices.map((index) => settings[index])];
    const link = createElement("a", { href, textContent: "Open its run in the MLflow UI", target: "_blank", rel: "noreferrer" });
    const content = createElement("div", {},
      createElement("p", {}, ...texts.map((textContent) => createElement("code", { textContent }))),
      createElement("p", { className: "external" }, href ? link : ""),
      createElement("pre", { textContent: command }),
      ...images.map(([alt, src]) => createElement("img", { alt, src })));
    const colSpan = headers.filter((header) => header.offsetParent).length;
    return createElement("tr", { className: "detail" }, createElement("td", { colSpan }, content));
  }

  function sortRows(header, column) {
    const sign = header.ariaSort === "ascending" ? -1 : 1;
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.ariaSort = sign > 0 ? "ascending" : "descending";
    const isText = header.matches(".text");
    const keyedRows = rows.map((row) => {
      const key = isText ? row[column] : parseFloat(row[column].replace(/[,~]/g, ""));
      return { row, key, isEmpty: key === "" || Number.isNaN(key) };
    });
    const compareKeys = isText ? compareText : (a, b) => a - b;
    keyedRows.sort((a, b) => (a.isEmpty || b.isEmpty ? a.isEmpty - b.isEmpty : sign * compareKeys(a.key, b.key)));
    sortedRows = keyedRows.map(({ row }) => row);
    renderRows();
  }

  headers.forEach((header, column) => {
    header.replaceChildren(createElement("button", { textContent: header.textContent }));
    header.addEventListener("click", () => sortRows(header, column));
  });
  filterInput.addEventListener("input", () => {
    rowLimit = INITIAL_ROW_COUNT;
    renderRows();
  });
  moreButton.addEventListener("click", () => {
    rowLimit += ROW_COUNT_INCREMENT;
    renderRows();
  });
  renderRows();
}

document.querySelectorAll(".leaderboard").forEach(initLeaderboard);

document.addEventListener("click", ({ target }) => {
  if (target.matches(":not(picture) > img")) target.classList.toggle("enlarged");
});

// MLflow displays the page in a sandboxed iframe, which blocks navigation.
document.body.classList.toggle("framed", window.top !== window);
document.querySelectorAll("nav a[href^='#']").forEach((link) => {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
  });
});

addEventListener("beforeprint", () => {
  const collapsed = document.querySelectorAll("#details > div > details:not([open])");
  collapsed.forEach((details) => (details.open = true));
  addEventListener("afterprint", () => collapsed.forEach((details) => (details.open = false)), { once: true });
});
