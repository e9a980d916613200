// "More options": a control for each field.

import { h, update } from "../dom.js";
import { faultNotice, select } from "../parts.js";
import { FIELDS, GROUPS, isReading, typedKeys, valueLabel } from "./fields.js";

const FAULT_ID = "option-fault";

export class Options {
  #controls = new Map(Object.entries(FIELDS).map(([name, field]) => [name, control(name, field)]));
  #summary = h("summary");
  #format = null; // the file's, if it is known
  #fault = null; // the `identity` and the `element` of the message that is shown

  /** `onChange` gets the option's name. */
  constructor(onChange) {
    const labelled = (name) => {
      const { label, isSwitch } = FIELDS[name];
      const input = this.#controls.get(name);
      return isSwitch ? h("label.check", input, label) : h("label.field", label, input);
    };
    const group = ([title, fields]) =>
      h("div.group", { role: "group", "aria-label": title },
        h("h3", title),
        h("div.fields", Object.keys(fields).map(labelled)),
      );
    const oninput = ({ target }) => {
      this.#draw();
      onChange(target.dataset.option);
    };
    this.element = h("details.options", { oninput }, this.#summary, Object.entries(GROUPS).map(group));
  }

  /** Those that are set, and that fit the format. */
  get values() {
    const values = {};
    for (const [name, input] of this.#controls) {
      if (!this.#fits(name)) continue;
      // A space may be a delimiter, but means nothing round a number.
      const text = "least" in FIELDS[name] ? input.value.trim() : input.value;
      const value = FIELDS[name].isSwitch ? input.checked : text;
      if (value) values[name] = value;
    }
    return values;
  }

  get readingValues() {
    return Object.fromEntries(Object.entries(this.values).filter(([name]) => isReading(name)));
  }

  /** Takes a job's `spec`, or `{}` to clear all. */
  set(spec) {
    for (const [name, input] of this.#controls) {
      const { isSwitch, choices } = FIELDS[name];
      const value = spec[name] ?? "";
      if (isSwitch) input.checked = Boolean(value);
      else if (choices) input.value = value in choices ? value : ""; // which stands for the default
      else if (Array.isArray(value)) input.value = typedKeys(value);
      else input.value = value === "\t" ? "tab" : value;
    }
    this.#draw();
  }

  /** Shows the fields of the format that the service has found. */
  adapt(format) {
    this.#format = format;
    this.#draw();
  }

  /** The first number that is none. A browser's own number field would take 1.000 for 1. */
  mistake() {
    for (const [option, value] of Object.entries(this.values)) {
      const { label, least } = FIELDS[option];
      if (least === undefined || (/^\d+$/.test(value) && Number(value) >= least)) continue;
      const bound = least > 0 ? ` of at least ${least}` : "";
      return { option, text: `“${label}” takes a whole number${bound}, in digits alone, and not “${value}”.` };
    }
    return null;
  }

  isShown(name) {
    return this.#controls.has(name) && this.#fits(name);
  }

  /** Puts a `{title, text, option}` beside its option. Null takes it away. */
  showFault(fault) {
    const identity = JSON.stringify(fault);
    if (identity === this.#fault?.identity) return;
    this.#fault?.element?.remove();
    for (const [name, input] of this.#controls) {
      input.ariaInvalid = name === fault?.option ? "true" : null;
      if (name === fault?.option) input.setAttribute("aria-describedby", FAULT_ID);
      else input.removeAttribute("aria-describedby");
    }
    this.#fault = { identity, element: fault && faultNotice(fault, FAULT_ID) };
    if (!fault) return;
    this.#controls.get(fault.option).parentElement.after(this.#fault.element);
    this.element.open = true;
  }

  /** While the format is not known, all that may tell how to read text is offered. */
  #fits(name) {
    const format = this.#controls.get("format").value || this.#format || "csv";
    const { formats, results } = FIELDS[name];
    if (results) return results.includes((this.#fits("output_format") && this.#controls.get("output_format").value) || format);
    return formats?.includes(format) ?? true;
  }

  #draw() {
    for (const [name, input] of this.#controls) input.parentElement.hidden = !this.#fits(name);
    // What is set shows even while the options are closed.
    const tag = ([name, value]) =>
      h("span.tag", FIELDS[name].label, value !== true && `: ${valueLabel(name, value)}`);
    update(this.#summary, "More options", Object.entries(this.values).map(tag));
  }
}

function control(name, field) {
  const attributes = { "data-option": name, "aria-label": field.label };
  if (field.choices) return select(attributes, field.choices, "");
  if (field.isSwitch) return h("input", { ...attributes, type: "checkbox" });
  const inputmode = "least" in field && "numeric";
  return h("input", { ...attributes, type: "text", inputmode, placeholder: field.hint, spellcheck: "false", autocapitalize: "off" });
}
