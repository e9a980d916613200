// The job's options other than its keys, in the order of the form. A line here adds one.
//
// A field has `choices`, or is a whole number from `least`, or `isSwitch`, or else is text.
// It shows only for its `formats` of input, and its formats of result (`results`), if it names any.
// The preview takes the options for reading.

import { FORMATS } from "./formats.js";

const TEXT = Object.keys(FORMATS).filter((name) => FORMATS[name].isText);
const DELIMITED = ["csv", "tsv"];
const FORMAT_LABELS = Object.fromEntries(Object.entries(FORMATS).map(([name, { label }]) => [name, label]));
const TABLES = ["parquet", "arrow", "csv", "tsv", "jsonl", "json"];
const TABLE_LABELS = Object.fromEntries(TABLES.map((name) => [name, FORMATS[name].label]));
const COMPRESSIONS = { none: "None", gzip: "gzip", zstd: "zstd", snappy: "Snappy (Parquet)", lz4: "LZ4 (Parquet, Arrow)" };
const OUTPUTS = { "": "The sorted data", indices: "The indices, as .npy", check: "Only whether it is in order" };
const QUOTES = { double: "Doubled", backslash: "After a backslash", none: "Ordinary characters" };

const automaticOr = (choices) => ({ "": "Automatic", ...choices });

const READING = {
  format: { label: "Format", choices: automaticOr(FORMAT_LABELS) },
  dtype: { label: "Type of the values", hint: "Such as uint64", formats: ["raw"] },
  record_size: { label: "Record size", hint: 100, least: 1, formats: ["records"] },
  key_offset: { label: "Key offset", hint: 0, least: 0, formats: ["records"] },
  key_size: { label: "Key size", hint: 10, least: 1, formats: ["records"] },
  delimiter: { label: "Delimiter", hint: "Automatic", formats: DELIMITED },
  quote: { label: "Quotes in cells", choices: automaticOr(QUOTES), formats: DELIMITED },
  header: { label: "First row", choices: automaticOr({ true: "A header", false: "Data" }), formats: [...DELIMITED, "lines"] },
  skip_rows: { label: "Lines to skip", hint: 0, least: 0, formats: [...DELIMITED, "lines", "jsonl"] },
  encoding: { label: "Encoding", hint: "utf-8", formats: TEXT },
  decimal: { label: "Decimal mark", choices: automaticOr({ ".": "Point", ",": "Comma" }), formats: TEXT },
  date_format: { label: "Date format", hint: "Automatic", formats: TEXT },
  first_year: { label: "Two-digit years from", hint: 1969, least: 1000, formats: TEXT },
};

const ORDER = {
  per: { label: "Group by", hint: "Columns, such as id" },
  shuffle: { label: "Shuffle, with the seed", hint: "No shuffle", least: 0 },
  cluster: { label: "Cluster on the picked columns", isSwitch: true },
};

const RESULT = {
  limit: { label: "Rows to keep", hint: "All", least: 0 },
  output: { label: "Result", choices: OUTPUTS },
  output_format: { label: "Convert to", choices: { "": "The same format", ...TABLE_LABELS }, formats: TABLES },
  columns: { label: "Columns to keep", hint: "All", formats: TABLES },
  compression: { label: "Compression", choices: automaticOr(COMPRESSIONS) },
  row_group_rows: { label: "Rows in a row group", hint: "Automatic", least: 1, results: ["parquet", "arrow"] },
  unique: { label: "Keep only the first row of each key", isSwitch: true },
};

const JOB = {
  name: { label: "Job name", hint: "The file's name" },
  priority: { label: "Priority among your jobs", choices: { low: "Low", "": "Normal", high: "High" } },
  device_count: { label: "Devices", hint: "As many as pay off", least: 1 },
  baseline: { label: "Measure scaling, by sorting twice", isSwitch: true },
};

export const GROUPS = { "Reading the file": READING, "The order": ORDER, "The result": RESULT, "The job": JOB };
export const FIELDS = { ...READING, ...ORDER, ...RESULT, ...JOB };

export const isReading = (name) => name in READING;

/** Keys, `{column, modifiers}`, as they are typed. */
export const typedKeys = (keys) => keys.map(({ column, modifiers }) => [column, ...modifiers].join(":")).join();

/** A value as the form shows it. */
export function valueLabel(name, value) {
  return FIELDS[name].choices?.[value] ?? value;
}
