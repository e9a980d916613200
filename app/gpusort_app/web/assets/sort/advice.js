// The service's messages name options as its API does. This names them as the form does.

import { COMPARISONS } from "./comparisons.js";
import { FIELDS, valueLabel } from "./fields.js";

const TYPE = "text|number|size|date";
const PICKED = "(?:by|cluster)"; // the options that the picked columns become
const OPTION = Object.keys(FIELDS).join("|");
const PIECES = new RegExp(
  [
    `Bad option '(?<refused>${OPTION})'`,
    // What is in quotes is the user's own: a file's name, a column's or a cell.
    `(?<![\\w'"])(?:'(?:[^'\\\\]|\\\\.)*'|"(?:[^"\\\\]|\\\\.)*")`,
    `\\b${PICKED}=(?<by>.*?:(?:${TYPE})\\b.*?)(?=\\.$|\\. [A-Z]| or ${PICKED}=| if |, )`,
    `the modifier (?<modifier>${TYPE})(?: on that key in ${PICKED})?`,
    "(?<bySays>unless by says)",
    "(?<byAlone>`by`)",
    `(?<= ):(?<bareModifier>${TYPE})\\b`,
    `\\b(?<set>${OPTION})=(?<value>'[^']*'|\\S+?(?=[.,:;]?(?: |$)))`,
    // Alone, a name such as header or limit may be a plain word.
    `\\b(?<named>${Object.keys(FIELDS).filter((name) => /_|dtype/.test(name)).join("|")})\\b`,
  ].join("|"),
  "g",
);

/**
 * Gives the message's new `text`, and the `options` that it speaks of, in their order. Among those,
 * "by" stands for the keys. `keys` are those of the job that the message is about.
 */
export function inFormWords(message, keys = []) {
  const options = [];
  const text = message.replace(PIECES, (whole, ...rest) => {
    const { refused, by, modifier, bySays, byAlone, bareModifier, set, value, named } = rest.at(-1);
    const option = refused ?? set ?? named;
    if (option) options.push(option);
    if (by ?? modifier ?? byAlone) options.push("by");

    if (by) return advisedComparison(by, keys) ?? whole;
    if (modifier) return `the comparison “${COMPARISONS[modifier]}”`;
    if (bySays) return "unless their comparison is";
    if (byAlone) return "“Sort by”";
    if (bareModifier) return `“${COMPARISONS[bareModifier]}”`;
    if (set) return `“${FIELDS[set].label}: ${valueLabel(set, value.replace(/^'(.*)'$/, "$1"))}”`;
    return option ? `“${FIELDS[option].label}”` : whole;
  });
  if (/ has (no column|several columns called) /.test(message)) options.push("by");
  return { text, options };
}

/** The advice repeats all the keys, of which one has a type that it did not have. */
function advisedComparison(by, keys) {
  for (const [index, key] of by.split(",").entries()) {
    const [column, type] = key.split(":");
    const isNew = new RegExp(`^(${TYPE})$`).test(type) && !keys[index]?.modifiers.includes(type);
    if (isNew) return `the comparison “${COMPARISONS[type]}” for ${column}`;
  }
  return null;
}
