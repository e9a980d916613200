// Picks the columns to sort by, and how each compares.

import { FORMATS } from "../columns/peek.js";
import { h, update } from "../dom.js";
import { select } from "../parts.js";
import { counted } from "../units.js";

const MOST_SHOWN = 60;
const DIRECTIONS = { "": "↑ Ascending", desc: "↓ Descending" };
const NULLS = { "": "Nulls last", "nulls-first": "Nulls first" };
const TEXT_TYPES = { text: "As text", number: "As numbers", date: "As dates" };
const COLLATIONS = {
  nocase: "Ignoring case",
  natural: "Natural: 2 before 10",
  "natural:nocase": "Natural, ignoring case",
  size: "As sizes: 900K before 10M",
};

export class Keys {
  element = h("section.keys", { "aria-label": "Sort by" });
  #onChange;
  #columns = []; // null if they could not be read
  #isText = false;
  #picked = [];
  #direction = ""; // of all columns, while none is picked

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get by() {
    return this.#picked.map(({ column, direction, comparison, nulls }) => ({
      column,
      modifiers: [direction, ...comparison.split(":"), nulls].filter(Boolean),
    }));
  }

  get options() {
    return this.#direction && !this.#picked.length ? { descending: true } : {};
  }

  /** What was picked stays, as long as the file has the same columns. */
  adapt({ format, columns }) {
    const outline = (own, isText) => JSON.stringify([own?.map(({ name }) => name), isText]);
    const isText = FORMATS[format]?.isText ?? false;
    if (outline(columns, isText) !== outline(this.#columns, this.#isText)) this.#picked = [];
    this.#columns = columns && addressed(columns);
    this.#isText = isText;
    this.#draw();
  }

  #change(act) {
    return (event) => {
      act(event.target.value);
      this.#draw();
      this.#onChange();
    };
  }

  #toggle({ column, label }) {
    const others = this.#picked.filter((key) => key.column !== column);
    const added = { column, label, direction: this.#direction, comparison: "", nulls: "" };
    this.#picked = others.length < this.#picked.length ? others : [...others, added];
  }

  #draw() {
    const columns = this.#columns;
    const isTable = columns?.length !== 0;
    const unshown = (columns?.length ?? 0) - MOST_SHOWN;
    const hint = columns
      ? "Pick columns, the most important first."
      : "The columns cannot be read in the browser. Give each by its name, or its position from 0.";
    update(this.element,
      h("header", h("h2", isTable ? "Sort by" : "Order"), isTable && h("p.muted", hint)),
      isTable && h("div.chips", { "data-key": "chips", role: "group", "aria-label": "Columns" },
        columns?.slice(0, MOST_SHOWN).map((column) => this.#chip(column)),
        this.#otherColumn(unshown > 0 ? `${counted(unshown, "more column")}…` : "Other column…"),
      ),
      h("ol",
        this.#picked.length ? this.#picked.map((key, i) => this.#row(key, i)) : this.#defaultRow(isTable),
      ),
    );
  }

  #chip(own) {
    const isPicked = this.#picked.some((key) => key.column === own.column);
    const attributes = {
      type: "button",
      "aria-label": own.label,
      "aria-pressed": `${isPicked}`,
      onclick: this.#change(() => this.#toggle(own)),
    };
    const sample = own.sample?.slice(0, 60);
    return h("button.chip", attributes, h("b", own.label), sample ? h("span", sample) : null);
  }

  #otherColumn(placeholder) {
    const add = (event) => {
      const column = event.target.value;
      if (!column) return;
      event.target.value = "";
      if (this.#picked.some((key) => key.column === column)) return;
      this.#change(() => this.#toggle({ column, label: column }))(event);
    };
    const onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or it would submit the form
      add(event);
    };
    return h("input", { type: "text", "aria-label": "Other column", placeholder, onkeydown, onchange: add });
  }

  #defaultRow(isTable) {
    const onchange = this.#change((value) => (this.#direction = value));
    return h("li",
      h("span.column.muted", isTable ? "Every column, from left to right" : "All values"),
      select({ "aria-label": "Direction", onchange }, DIRECTIONS, this.#direction),
    );
  }

  #row(key, index) {
    const choice = (label, field, choices) => {
      const onchange = this.#change((value) => (key[field] = value));
      return select({ "aria-label": `${label} of ${key.label}`, onchange }, choices, key[field]);
    };
    const tool = (symbol, label, disabled, act) => {
      const onclick = (event) => {
        this.#change(act)(event);
        // The button may be gone, or disabled.
        this.element.querySelectorAll("li select:first-of-type")[Math.max(0, index - 1)].focus();
      };
      return h("button.quiet.icon", { type: "button", "aria-label": label, title: label, disabled, onclick }, symbol);
    };
    const raise = () => this.#picked.splice(index - 1, 2, key, this.#picked[index - 1]);
    return h("li", { "data-key": key.column },
      h("span.column", h("span.rank", index + 1), key.label),
      choice("Direction", "direction", DIRECTIONS),
      choice("Comparison", "comparison", { "": "By its type", ...(this.#isText && TEXT_TYPES), ...COLLATIONS }),
      choice("Nulls", "nulls", NULLS),
      h("span.actions",
        tool("↑", `Move ${key.label} up`, index === 0, raise),
        tool("×", `Remove ${key.label}`, false, () => this.#toggle(key)),
      ),
    );
  }
}

/** Gives each column the `column` by which the service finds it: its name, if that will do. */
function addressed(columns) {
  const uses = new Map();
  for (const { name } of columns) uses.set(name, (uses.get(name) ?? 0) + 1);
  const trimmed = new Set(columns.map(({ name }) => name.trim()));
  return columns.map(({ name, sample }, position) => {
    const isSound = name.trim() && name.isWellFormed() && !name.includes("\ufffd");
    if (isSound && uses.get(name) === 1) return { name, column: name, label: name, sample };
    let column = `${position}`;
    while (trimmed.has(column)) column = `0${column}`; // a name would win over the position
    return { name, column, label: `${name} (column ${position})`.trim(), sample };
  });
}
