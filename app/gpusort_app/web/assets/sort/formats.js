// The formats that the service reads, each with the suffix of its result.

export const FORMATS = {
  csv: { label: "CSV", suffix: "csv", isText: true },
  tsv: { label: "TSV", suffix: "tsv", isText: true },
  json: { label: "JSON", suffix: "json", isText: true },
  jsonl: { label: "JSON Lines", suffix: "jsonl", isText: true },
  lines: { label: "Lines of text", suffix: "txt", isText: true },
  parquet: { label: "Parquet", suffix: "parquet" },
  arrow: { label: "Arrow", suffix: "arrow" },
  npy: { label: "NumPy", suffix: "npy" },
  raw: { label: "Bare values", suffix: "bin" },
  records: { label: "Fixed-size records", suffix: "bin" },
};

/** Leaves out the suffix of any compression. */
export function splitName(name) {
  const [, stem, suffix = ""] = /^(.*?)(?:\.([^.]*))?$/s.exec(name.replace(/\.(gz|gzip|zstd?)$/i, ""));
  return { stem, suffix: suffix.toLowerCase() };
}
