// The form's job as a command for a POSIX shell, in the files' folder.

import { address, apiKey } from "../api.js";
import { typedKeys } from "./fields.js";
import { FORMATS, splitName } from "./formats.js";

const HTTP_ERROR = 22; // curl's exit status

/** The API key is never shown. */
export function curlCommand(files, format, spec) {
  const { by, cluster, ...options } = spec;
  const [keysName, keys] = cluster ? ["cluster", cluster] : ["by", by ?? []];
  // A query cannot spell a name that holds a colon or a comma.
  const isPlain = keys.every(({ column }) => /^[^:,]+$/.test(column));
  const typed = isPlain && keys.length > 0 && { [keysName]: typedKeys(keys) };
  const words = [
    `curl --fail-with-body ${quoted(sortAddress({ ...typed, ...options, download: true }))}`,
    apiKey.get() && '-H "Authorization: Bearer $GPUSORT_API_KEY"',
    !isPlain && `--form-string ${quoted(`spec=${JSON.stringify({ [keysName]: keys })}`)}`,
    ...files.map(({ name }) => `-F ${quoted(`file=@${formPath(name)}`)}`),
  ];
  // curl writes an error where it would write the result, so that gets its name only at the end.
  return [
    `out=${quoted(undashed(`${splitName(files[0].name).stem}-${resultEnding(format, options)}`))}`,
    `if ${words.filter(Boolean).join(" \\\n  ")} -o "$out.part"`,
    'then mv "$out.part" "$out"',
    `else [ $? = ${HTTP_ERROR} ] && cat "$out.part" >&2; rm -f "$out.part"; false; fi`,
  ].join("\n");
}

function resultEnding(format, { output = "sorted", output_format: written = format, compression }) {
  const suffix = { indices: "npy", check: "json" }[output] ?? FORMATS[written]?.suffix ?? "bin";
  const hasOwnCodecs = ["parquet", "arrow"].includes(suffix);
  const outer = (!hasOwnCodecs && { gzip: ".gz", zstd: ".zst" }[compression]) || "";
  return `${output}.${suffix}${outer}`;
}

function sortAddress(query) {
  const spelt = (value) => encodeURIComponent(value).replaceAll("%3A", ":").replaceAll("%2C", ",");
  const pairs = Object.entries(query).map(([name, value]) => `${name}=${spelt(value)}`);
  return address(`/sort?${pairs.join("&")}`);
}

function quoted(word) {
  return /^[\w@=./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Within -F, curl has a syntax of its own, in which ; and , end a name that is not in quotes. */
function formPath(name) {
  const path = undashed(name);
  return /[;,"\\]|^\s|\s$/.test(path) ? `"${path.replace(/["\\]/g, "\\$&")}"` : path;
}

function undashed(name) {
  return name.startsWith("-") ? `./${name}` : name;
}
