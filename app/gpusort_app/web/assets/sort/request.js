// One request to sort, as the browser sends it and as curl would.

import { address, apiKey } from "../api.js";
import { FORMATS, splitName } from "../columns/peek.js";

export class SortRequest {
  #files;
  #query;
  #spec; // JSON for the keys that a query cannot spell
  #resultName;

  /** `keys` are `{column, modifiers}`, and `options` are the job's others. */
  constructor(files, format, keys, options) {
    const isPlain = keys.every(({ column }) => /^[^:,]+$/.test(column));
    const by = isPlain && keys.map(({ column, modifiers }) => [column, ...modifiers].join(":")).join();
    const suffix = options.output === "indices" ? "npy" : (FORMATS[format]?.suffixes[0] ?? "bin");
    this.#files = files;
    this.#query = { ...(by && { by }), ...options };
    this.#spec = isPlain ? null : JSON.stringify({ by: keys });
    this.#resultName = `${splitName(files[0].name).stem}.sorted.${suffix}`;
  }

  path(more) {
    const spelt = (value) => encodeURIComponent(value).replaceAll("%3A", ":").replaceAll("%2C", ",");
    const pairs = Object.entries({ ...this.#query, ...more });
    return `/sort?${pairs.map(([name, value]) => `${name}=${spelt(value)}`).join("&")}`;
  }

  form() {
    const form = new FormData();
    if (this.#spec) form.append("spec", this.#spec); // first, so that a bad one is refused at once
    // A slice has no media type, which differs among browsers and could decide the format.
    for (const file of this.#files) form.append("file", file.slice(), file.name);
    return form;
  }

  /** For a POSIX shell, in the files' folder. The key itself is never shown. */
  curl() {
    return [
      `curl --fail-with-body ${quoted(address(this.path({ download: true })))}`,
      apiKey.get() && '-H "Authorization: Bearer $GPUSORT_API_KEY"',
      this.#spec && `--form-string ${quoted(`spec=${this.#spec}`)}`,
      ...this.#files.map(({ name }) => `-F ${quoted(`file=@${formPath(name)}`)}`),
      `-o ${quoted(undashed(this.#resultName))}`,
    ].filter(Boolean).join(" \\\n  ");
  }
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
