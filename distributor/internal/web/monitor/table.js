import { element, setText } from "./dom.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string} [text]
 * @property {(row: Row) => string} [link]
 * @property {(row: Row) => string} [tone] more classes for its text
 * @property {(cell: HTMLTableCellElement, row: Row) => void} [draw] in place of text
 * @property {string} [className]
 */

// More rows than this would make the page slow, and nobody reads them.
const mostRows = 500;

/**
 * A table whose rows are changed in place, so that focus and selection survive.
 * @template Row
 * @param {(row: Row) => string} keyOf
 * @param {string} whenEmpty
 * @param {Column<Row>[]} columns
 */
export function table(keyOf, whenEmpty, columns) {
  const body = element("tbody");
  const headings = columns.map((c) => element("th", { scope: "col", className: c.className?.startsWith("num") ? c.className : "" }, c.title));
  const scroll = element("div", { className: "scroll", hidden: true }, element("table", {}, element("thead", {}, element("tr", {}, ...headings)), body));
  const note = element("p", { className: "empty" }, "Loading…");
  /** @type {Map<string, HTMLTableRowElement>} */
  let shown = new Map();

  const newRow = () =>
    element("tr", {}, ...columns.map((c) => element("td", { className: c.className ?? "" }, ...(c.draw ? [] : [element(c.link ? "a" : "span")]))));

  /** @param {HTMLTableRowElement} line @param {Row} row */
  const fill = (line, row) =>
    columns.forEach((column, i) => {
      const cell = line.cells[i];
      if (column.draw) {
        column.draw(cell, row);
        return;
      }
      const content = /** @type {HTMLElement} */ (cell.firstElementChild);
      const text = column.text?.(row) ?? "";
      setText(content, text, column.tone?.(row) ?? "");
      cell.title = text.length > 24 ? text : "";
      if (column.link) content.setAttribute("href", column.link(row));
    });

  /** @param {Row[]} rows @param {string} [empty] */
  const show = (rows, empty = whenEmpty) => {
    const focused = document.activeElement;
    const lines = new Map(rows.slice(0, mostRows).map((row) => {
      const line = shown.get(keyOf(row)) ?? newRow();
      fill(line, row);
      return [keyOf(row), line];
    }));
    for (const [key, line] of shown) if (lines.get(key) !== line) line.remove();
    for (const [i, line] of [...lines.values()].entries()) if (body.rows[i] !== line) body.insertBefore(line, body.rows[i] ?? null);
    if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
    shown = lines;
    scroll.hidden = rows.length === 0;
    setText(note, rows.length === 0 ? empty : rows.length > mostRows ? `These are the first ${mostRows} of ${rows.length}.` : "");
  };
  return { nodes: [scroll, note], show };
}

/**
 * A column of buttons, each a label and what it does.
 * @template Row
 * @param {(row: Row) => [string, () => void][]} actionsOf
 * @returns {Column<Row>}
 */
export function actions(actionsOf) {
  return {
    title: "Actions",
    draw: (cell, row) =>
      actionsOf(row).forEach(([label, action], i) => {
        const control = /** @type {HTMLElement} */ (cell.children[i] ?? cell.appendChild(element("button", { type: "button" })));
        setText(control, label);
        control.onclick = action;
      }),
  };
}
