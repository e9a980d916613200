// The preview as a table, whose headings pick the columns.

import { h } from "../dom.js";

export const MOST_COLUMNS = 60;
const MOST_ROWS = 5;
const LONGEST_CELL = 200;

/** Gives each of the preview's columns a `label`, and the `column` by which a job finds it. */
export function addressed(columns) {
  const uses = new Map();
  for (const { name } of columns) uses.set(name, (uses.get(name) ?? 0) + 1);
  const trimmed = new Set(columns.map(({ name }) => name.trim()));
  return columns.map((own, position) => {
    const { name } = own;
    const isSound = name.trim() && name.isWellFormed() && !name.includes("\ufffd");
    if (isSound && uses.get(name) === 1) return { ...own, column: name, label: name };
    let column = `${position}`;
    while (trimmed.has(column)) column = `0${column}`; // a name would win over the position
    return { ...own, column, label: `${name} (column ${position})`.trim() };
  });
}

export function previewTable(columns, rows, { isPicked, onPick }) {
  const shown = columns.slice(0, MOST_COLUMNS);

  function heading(own) {
    const attributes = {
      type: "button",
      "aria-label": own.label,
      "aria-description": own.type,
      "aria-pressed": `${isPicked(own)}`,
      title: own.sortable ? `${own.label}: ${own.type}` : `A column of ${own.type} cannot be a key`,
      disabled: !own.sortable && !isPicked(own),
      onclick: () => onPick(own),
    };
    return h("th", { scope: "col" }, h("button.chip", attributes, h("b", own.label), h("span", own.type)));
  }

  const cell = (value, own) =>
    h("td", { class: isPicked(own) && "picked" }, h("div", `${value ?? ""}`.slice(0, LONGEST_CELL)));
  const row = (values) => h("tr", shown.map((own, i) => cell(values[i], own)));

  return h("div.preview", { "data-key": "preview" },
    h("table", { "aria-label": "Preview" },
      h("thead", h("tr", shown.map(heading))),
      h("tbody", rows.slice(0, MOST_ROWS).map(row)),
    ),
  );
}
