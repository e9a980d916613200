// The form's job as a command for a POSIX shell, in the files' folder.

import { address, apiKey } from "../api.js";
import { FORMATS, splitName } from "./formats.js";

const HTTP_ERROR = 22; // curl's exit status

/** `keys` are `{column, modifiers}`, and `options` the job's others. The API key is never shown. */
export function curlCommand(files, format, keys, options) {
  // A query cannot spell a name that holds a colon or a comma.
  const isPlain = keys.every(({ column }) => /^[^:,]+$/.test(column));
  const by = isPlain && keys.map(({ column, modifiers }) => [column, ...modifiers].join(":")).join();
  const words = [
    `curl --fail-with-body ${quoted(sortAddress({ ...(by && { by }), ...options, download: true }))}`,
    apiKey.get() && '-H "Authorization: Bearer $GPUSORT_API_KEY"',
    !isPlain && `--form-string ${quoted(`spec=${JSON.stringify({ by: keys })}`)}`,
    ...files.map(({ name }) => `-F ${quoted(`file=@${formPath(name)}`)}`),
  ];
  const ending = options.output === "indices" ? "indices.npy" : `sorted.${FORMATS[format]?.suffix ?? "bin"}`;
  // curl writes an error where it would write the result, so that gets its name only at the end.
  return [
    `out=${quoted(undashed(`${splitName(files[0].name).stem}-${ending}`))}`,
    `if ${words.filter(Boolean).join(" \\\n  ")} -o "$out.part"`,
    'then mv "$out.part" "$out"',
    `else [ $? = ${HTTP_ERROR} ] && cat "$out.part" >&2; rm -f "$out.part"; false; fi`,
  ].join("\n");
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
