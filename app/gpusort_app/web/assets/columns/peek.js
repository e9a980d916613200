// Finds a file's format and columns from a little of it, in the browser, before any upload.
// It only suggests: the service reads the file for itself.

import { arrowColumns } from "./arrow.js";
import { delimitedColumns } from "./delimited.js";
import { jsonColumns } from "./json.js";
import { npyColumns } from "./npy.js";
import { parquetColumns } from "./parquet.js";

const HEAD_BYTES = 1 << 20;
const GZIP = "\x1f\x8b\x08";
const ZSTD = ["\x28\xb5\x2f\xfd", "\x50\x2a\x4d\x18"];
const MAGIC = [
  ["\x93NUMPY", "npy"],
  ["PAR1\x15", "parquet"],
  ["ARROW1\0\0", "arrow"],
  ["\xff\xff\xff\xff", "arrow"],
];

/** The first of each format's suffixes is its result's. */
export const FORMATS = {
  csv: { label: "CSV", suffixes: ["csv"], isText: true },
  tsv: { label: "TSV", suffixes: ["tsv", "tab"], isText: true },
  json: { label: "JSON", suffixes: ["json"], isText: true },
  jsonl: { label: "JSON Lines", suffixes: ["jsonl", "ndjson"], isText: true },
  lines: { label: "Lines of text", suffixes: ["txt", "log"], isText: true },
  parquet: { label: "Parquet", suffixes: ["parquet", "pq"] },
  arrow: { label: "Arrow", suffixes: ["arrow", "arrows", "stream", "feather", "ipc"] },
  npy: { label: "NumPy", suffixes: ["npy"] },
  raw: { label: "Bare values", suffixes: [] },
  records: { label: "Fixed-size records", suffixes: [] },
};

export function splitName(name) {
  const [, stem, suffix = ""] = /^(.*?)(?:\.([^.]*))?$/s.exec(name.replace(/\.(gz|gzip|zstd?)$/i, ""));
  return { stem, suffix: suffix.toLowerCase() };
}

/**
 * Resolves to the `format`, if it can be told; the `columns`, as `{name, sample}`, or null if they
 * cannot be read; and the `implied` options, under which the service finds the same columns.
 */
export async function peek(file, options) {
  const stored = new Uint8Array(await file.slice(0, HEAD_BYTES).arrayBuffer());
  const isGzip = begins(stored, GZIP);
  const head = isGzip ? await gunzipped(file) : stored;
  const { suffix } = splitName(file.name);
  const format =
    options.format ??
    MAGIC.find(([magic]) => begins(head, magic))?.[1] ??
    Object.keys(FORMATS).find((name) => FORMATS[name].suffixes.includes(suffix));

  const unread = { format, columns: null, implied: {} };
  if (!format || ZSTD.some((magic) => begins(head, magic))) return unread;
  try {
    if (FORMATS[format].isText) return { format, ...textColumns(format, head, options) };
    if (format === "parquet") return { ...unread, columns: await parquetColumns(file) };
    if (format === "arrow") return { ...unread, columns: arrowColumns(head) };
    if (format === "npy") return { ...unread, columns: npyColumns(head) };
    return { ...unread, columns: [] };
  } catch {
    return unread; // if the file is damaged, the service says so better
  }
}

function textColumns(format, head, options) {
  const marked = begins(head, "\xff\xfe") ? "utf-16le" : begins(head, "\xfe\xff") && "utf-16be";
  const implied = marked ? { encoding: "utf-16" } : {};
  // Browsers know fewer spellings of an encoding's name than Python does.
  const encoding = options.encoding?.replace(/^latin[-_]1$/i, "latin1") ?? "utf-8";
  const whole = new TextDecoder(marked || encoding).decode(head);
  const text = whole.replace(new RegExp(`^(?:[^\r\n]*(?:\r\n?|\n)){${options.skip_rows ?? 0}}`), "");

  if (format === "lines") {
    return { implied, columns: [{ name: "0", sample: /[^\r\n]*/.exec(text)[0] }] };
  }
  if (format === "json" || format === "jsonl") {
    return { implied, columns: jsonColumns(text, format === "json" ? 1 : 0) };
  }
  const found = delimitedColumns(text, format, options);
  return { columns: found.columns, implied: { ...implied, ...found.implied } };
}

function begins(data, magic) {
  return [...magic].every((character, i) => data[i] === character.charCodeAt(0));
}

async function gunzipped(file) {
  const reader = file.stream().pipeThrough(new DecompressionStream("gzip")).getReader();
  const chunks = [];
  try {
    for (let size = 0; size < HEAD_BYTES; size += chunks.at(-1).length) {
      const { done, value } = await reader.read();
      if (done) break;
      chunks.push(value);
    }
    await reader.cancel();
  } catch {
    // Browsers refuse a second gzip member, which the service reads. What came before will do.
  }
  return new Uint8Array(await new Blob(chunks).slice(0, HEAD_BYTES).arrayBuffer());
}
