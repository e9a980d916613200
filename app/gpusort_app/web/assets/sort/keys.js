// Picks the columns to sort by, and how each compares.

import { h, update } from "../dom.js";
import { faultNotice, select } from "../parts.js";
import { counted } from "../units.js";
import { inFormWords } from "./advice.js";
import { addressed, MOST_COLUMNS, previewTable } from "./columns.js";
import { COMPARISONS, comparisonChoices, usualOrder } from "./comparisons.js";
import { FORMATS } from "./formats.js";

const DIRECTIONS = { "": "↑ Ascending", desc: "↓ Descending" };
const NULLS = { "": "Nulls last", "nulls-first": "Nulls first" };

export class Keys {
  element = h("section.keys", { "aria-label": "Sort by" });
  #onChange;
  #columns = [];
  #rows = [];
  #isText = true;
  #picked = [];
  #direction = ""; // of all columns, while none is picked
  #fault = null;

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

  /** Takes a job's `spec`, or `{}` to clear all. */
  set({ by, descending }) {
    this.#direction = descending ? "desc" : "";
    this.#picked = (by ?? []).map(({ column, modifiers }) => {
      const collation = ["natural", "nocase"].filter((word) => modifiers.includes(word)).join(":");
      const isDescending = modifiers.includes("desc") || (descending && !modifiers.includes("asc"));
      return {
        column,
        direction: isDescending ? "desc" : "",
        comparison: collation || (modifiers.find((word) => word in COMPARISONS) ?? ""),
        nulls: modifiers.includes("nulls-first") ? "nulls-first" : "",
      };
    });
    this.#draw();
  }

  /** Shows a preview, or none. What is picked stays. */
  show(preview) {
    const columns = addressed(preview?.columns ?? []);
    if (columns.length === this.#columns.length) this.#followRenaming(columns);
    this.#columns = columns;
    this.#rows = preview?.rows ?? [];
    this.#isText = !preview || Boolean(FORMATS[preview.format].isText);
    this.#draw();
  }

  /** Takes the form's fault, wherever that shows, so as not to warn of the same again. */
  showFault(fault) {
    if (JSON.stringify(fault) === JSON.stringify(this.#fault)) return;
    this.#fault = fault;
    this.#draw();
  }

  /** Another encoding, or another first row, gives the same columns other names. */
  #followRenaming(columns) {
    for (const key of this.#picked) {
      const position = this.#columns.findIndex(({ column }) => column === key.column);
      const isGone = !columns.some(({ column }) => column === key.column);
      const isFree = position >= 0 && !this.#isPicked(columns[position]);
      if (isGone && isFree) key.column = columns[position].column;
    }
  }

  #isPicked({ column }) {
    return this.#picked.some((key) => key.column === column);
  }

  #change(act) {
    act();
    this.#draw();
    this.#onChange();
  }

  #toggle({ column }) {
    this.#change(() => {
      if (this.#isPicked({ column })) this.#picked = this.#picked.filter((key) => key.column !== column);
      else this.#picked.push({ column, direction: this.#direction, comparison: "", nulls: "" });
    });
  }

  #draw() {
    const hasColumns = this.#columns.length > 0;
    const picking = { isPicked: (own) => this.#isPicked(own), onPick: (own) => this.#toggle(own) };
    let hint = "Pick columns, the most important first.";
    if (!hasColumns) hint = this.#fault ? "There is no preview. The message below says why." : "The file has no columns.";
    update(this.element,
      h("header", h("div", h("h2", "Sort by"), h("p.muted", hint)), this.#otherColumn()),
      hasColumns && previewTable(this.#columns, this.#rows, picking),
      h("ol", this.#picked.length ? this.#picked.map((key, i) => this.#row(key, i)) : this.#defaultRow()),
      this.#fault?.option === "by" && faultNotice(this.#fault),
    );
  }

  #otherColumn() {
    const add = ({ target }) => {
      const column = target.value;
      target.value = "";
      if (column && !this.#isPicked({ column })) this.#toggle({ column });
    };
    const onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault(); // or it would submit the form
      add(event);
    };
    const unshown = this.#columns.slice(MOST_COLUMNS);
    const placeholder = unshown.length ? `${counted(unshown.length, "more column")}…` : "Other column…";
    return [
      h("input", { type: "text", list: "more-columns", "aria-label": "Other column", placeholder, onkeydown, onchange: add }),
      h("datalist", { id: "more-columns" }, unshown.map(({ column }) => h("option", { value: column }))),
    ];
  }

  #defaultRow() {
    const onchange = ({ target }) => this.#change(() => (this.#direction = target.value));
    const order = this.#columns.length === 1
      ? `All values, ${usualOrder(this.#columns[0].type)}`
      : "Every column, from left to right";
    return h("li",
      h("span.column.muted", order),
      select({ "aria-label": "Direction", onchange }, DIRECTIONS, this.#direction),
      this.#warning(this.#columns.find(({ problem }) => problem)?.problem),
    );
  }

  #row(key, index) {
    const known = this.#columns.find(({ column }) => column === key.column);
    const label = known?.label ?? key.column;
    const choice = (name, field, choices) => {
      const onchange = ({ target }) => this.#change(() => (key[field] = target.value));
      return select({ "aria-label": `${name} of ${label}`, onchange }, choices, key[field]);
    };
    const tool = (symbol, name, disabled, act) => {
      const onclick = () => {
        act();
        // The button may be gone, or disabled.
        this.element.querySelectorAll("li select:first-of-type")[Math.max(0, index - 1)].focus();
      };
      return h("button.quiet.icon", { type: "button", "aria-label": name, title: name, disabled, onclick }, symbol);
    };
    const raise = () => this.#change(() => this.#picked.splice(index - 1, 2, key, this.#picked[index - 1]));
    // A comparison that was chosen under another format stays in view, for the user to change.
    const comparisons = comparisonChoices(known?.type, this.#isText);
    comparisons[key.comparison] ??= COMPARISONS[key.comparison];
    return h("li", { "data-key": key.column },
      h("span.column",
        h("span.rank", index + 1),
        label,
        !known && this.#columns.length > 0 && h("span.tag", "not in the preview"),
      ),
      choice("Direction", "direction", DIRECTIONS),
      choice("Comparison", "comparison", comparisons),
      choice("Nulls", "nulls", NULLS),
      h("span.actions",
        tool("↑", `Move ${label} up`, index === 0, raise),
        tool("×", `Remove ${label}`, false, () => this.#toggle(key)),
      ),
      !key.comparison && this.#warning(known?.problem),
    );
  }

  /** Why a job would fail, as far as the top rows tell. */
  #warning(problem) {
    const text = problem && inFormWords(problem).text;
    return Boolean(text) && text !== this.#fault?.text && h("p.warning", text);
  }
}
