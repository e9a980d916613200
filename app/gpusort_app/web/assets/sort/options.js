// The job's options other than its keys. Each shows only for the formats that take it.

import { FORMATS } from "../columns/peek.js";
import { h } from "../dom.js";
import { select } from "../parts.js";

const TEXT = Object.keys(FORMATS).filter((name) => FORMATS[name].isText);
const DELIMITED = ["csv", "tsv"];
const QUOTES = { "": "Automatic", double: "Doubled", backslash: "After a backslash", none: "Ordinary characters" };
const FORMAT_LABELS = Object.entries(FORMATS).map(([name, { label }]) => [name, label]);

// A field has `choices`, or a `least` number, or is a checkbox that is `on` or else text.
const FIELDS = {
  format: { label: "Format", choices: { "": "Automatic", ...Object.fromEntries(FORMAT_LABELS) } },
  dtype: { label: "Type of the values", hint: "uint64", formats: ["raw"] },
  record_size: { label: "Record size", hint: 100, least: 1, formats: ["records"] },
  key_offset: { label: "Key offset", hint: 0, least: 0, formats: ["records"] },
  key_size: { label: "Key size", hint: 10, least: 1, formats: ["records"] },
  delimiter: { label: "Delimiter", hint: "Automatic", formats: DELIMITED },
  quote: { label: "Quotes in cells", choices: QUOTES, formats: DELIMITED },
  header: { label: "First row", choices: { "": "Automatic", true: "A header", false: "Data" }, formats: DELIMITED },
  skip_rows: { label: "Lines to skip", hint: 0, least: 0, formats: [...DELIMITED, "lines", "jsonl"] },
  encoding: { label: "Encoding", hint: "utf-8", formats: TEXT },
  decimal: { label: "Decimal mark", choices: { "": "Automatic", ".": "Point", ",": "Comma" }, formats: TEXT },
  date_format: { label: "Date format", hint: "%d/%m/%Y", formats: TEXT },
  first_year: { label: "Two-digit years from", hint: 1969, least: 1000, formats: TEXT },
  limit: { label: "Rows to keep", hint: "All", least: 0 },
  device_count: { label: "Devices", hint: "As many as pay off", least: 1 },
  output: { label: "Result", choices: { "": "The sorted data", indices: "The indices, as .npy" } },
  unique: { label: "Keep only the first row of each key", on: true },
  baseline: { label: "Measure scaling, by sorting twice", on: true },
};

export class Options {
  #controls = new Map(Object.entries(FIELDS).map(([name, field]) => [name, control(field)]));

  constructor(onChange) {
    const labelled = ([name, input]) =>
      input.type === "checkbox"
        ? h("label.check", input, FIELDS[name].label)
        : h("label.field", FIELDS[name].label, input);
    const labels = [...this.#controls].map(labelled);
    this.element = h("details.options", { oninput: onChange },
      h("summary", "More options"),
      h("div.fields", labels.filter((label) => label.matches(".field"))),
      h("div.checks", labels.filter((label) => label.matches(".check"))),
    );
  }

  /** Those that are set, and that fit the format. With no format, all that are set. */
  values(format) {
    const values = {};
    for (const [name, input] of this.#controls) {
      if (format && !fits(name, format)) continue;
      if (input.type === "checkbox") {
        if (input.checked) values[name] = FIELDS[name].on;
      } else if (input.value) {
        values[name] = input.type === "number" ? input.valueAsNumber : input.value;
      }
    }
    return values;
  }

  /** Shows the format's fields, with what was found in the file as their defaults. */
  adapt({ format, implied }) {
    for (const [name, input] of this.#controls) {
      input.parentElement.hidden = input.disabled = !fits(name, format);
      if ("hint" in FIELDS[name]) {
        input.placeholder = `${implied[name] ?? FIELDS[name].hint}`.replace("\t", "tab");
      }
    }
    if (!format) this.element.open = true;
  }

  clear() {
    for (const input of this.#controls.values()) {
      if (input.type === "checkbox") input.checked = false;
      else input.value = "";
    }
  }
}

function fits(name, format) {
  return FIELDS[name].formats?.includes(format) ?? true;
}

function control(field) {
  if (field.choices) return select({}, field.choices);
  if ("on" in field) return h("input", { type: "checkbox" });
  if ("least" in field) return h("input", { type: "number", min: field.least });
  return h("input", { type: "text", spellcheck: "false", autocapitalize: "off" });
}
