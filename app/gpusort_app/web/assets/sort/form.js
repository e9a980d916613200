// From chosen files to a job.

import { upload } from "../api.js";
import { FORMATS, peek } from "../columns/peek.js";
import { h, update } from "../dom.js";
import { rememberName } from "../jobs/names.js";
import { complain, notice, progressBar } from "../parts.js";
import { bytes, counted, percent } from "../units.js";
import { Keys } from "./keys.js";
import { Options } from "./options.js";
import { SortRequest } from "./request.js";

export class SortForm {
  #files = [];
  #found = null; // what `peek` makes of the first file
  #looking = null; // the latest peek
  #upload = null; // while one is under way: {controller, fraction}
  #fault = null;

  #keys = new Keys(() => this.draw());
  #options = new Options(() => this.#look());
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #source = h("div.source");
  #choices = h("fieldset", this.#keys.element, this.#options.element);
  #footer = h("footer");
  element = h("form.card.flush.sort", this.#picker, this.#source, this.#choices, this.#footer);

  constructor() {
    this.#picker.onchange = () => {
      this.take([...this.#picker.files]);
      this.#picker.value = ""; // so that the same file can be chosen again
    };
    this.element.onsubmit = (event) => {
      event.preventDefault();
      if (!this.#upload) this.#submit();
    };
    addEventListener("forget", () => this.#upload?.controller.abort());
    addEventListener("beforeunload", (event) => {
      if (this.#upload && !this.#upload.controller.signal.aborted) event.preventDefault();
    });
  }

  take(files) {
    if (this.#upload) return complain("An upload is under way. Wait for it, or cancel it.");
    if (!files.length) return;
    this.#files = files;
    this.#options.clear();
    this.#look();
  }

  async #look() {
    const looking = (this.#looking = peek(this.#files[0], this.#options.values()));
    const found = await looking.catch(() => null);
    if (looking !== this.#looking) return;
    this.#found = found;
    this.#fault = null;
    if (found) {
      this.#keys.adapt(found);
      this.#options.adapt(found);
    } else {
      complain(unreadable(this.#files[0]));
    }
    this.draw();
  }

  #request() {
    const { format, implied } = this.#found;
    const options = { ...implied, ...this.#keys.options, ...this.#options.values(format ?? "unknown") };
    return new SortRequest(this.#files, format, this.#keys.by, options);
  }

  async #submit() {
    const own = (this.#upload = { controller: new AbortController(), fraction: 0 });
    const { signal } = own.controller;
    const onProgress = (fraction) => {
      own.fraction = fraction;
      this.draw();
    };
    this.#fault = null;
    this.draw();
    try {
      await this.#looking.catch(() => {}); // the options may just have changed
      await Promise.all(this.#files.map(checkReadable));
      signal.throwIfAborted();
      const request = this.#request();
      const job = await upload(request.path(), request.form(), { signal, onProgress });
      rememberName(job, this.#name);
      if (this.element.isConnected) location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      if (!signal.aborted) this.#fault = error.message;
      if (this.#fault && !this.element.isConnected) complain(this.#fault);
    }
    this.#upload = null;
    this.draw();
  }

  get #name() {
    const [first, ...others] = this.#files;
    return others.length ? `${first.name} and ${counted(others.length, "more file")}` : first.name;
  }

  get #size() {
    return this.#files.reduce((sum, file) => sum + file.size, 0);
  }

  draw() {
    const isChosen = this.#found !== null;
    this.element.classList.toggle("chosen", isChosen);
    this.#choices.hidden = this.#footer.hidden = !isChosen;
    this.#choices.disabled = this.#upload !== null;
    const choose = {
      type: "button",
      class: !isChosen && "primary",
      disabled: this.#upload !== null,
      onclick: () => this.#picker.click(),
    };
    update(this.#source,
      isChosen ? this.#chosenFiles() : invitation(),
      h("button", choose, isChosen ? "Change" : "Choose files"),
    );
    if (!isChosen) return;
    update(this.#footer,
      h("div.slot", { role: "alert" }, this.#fault && notice("bad", "No job was made", this.#fault)),
      this.#submission(),
      command(this.#request().curl()),
    );
  }

  #chosenFiles() {
    const format = FORMATS[this.#found.format]?.label ?? "Unknown format: choose it below";
    return h("div", h("h2", this.#name), h("p.muted", `${format} · ${bytes(this.#size)}`));
  }

  #submission() {
    if (!this.#upload) return h("div.submission", h("button.primary", "Upload and sort"));
    const { controller, fraction } = this.#upload;
    const sent = `${bytes(fraction * this.#size)} of ${bytes(this.#size)} · ${percent(fraction)}`;
    const onclick = (event) => {
      event.preventDefault(); // by the time that the click ends, this is the submit button again
      controller.abort();
    };
    return h("div.submission",
      h("button", { type: "button", onclick }, "Cancel upload"),
      h("div.progress", h("div", h("b", "Uploading"), h("span", sent)), progressBar("Upload", fraction)),
    );
  }
}

function invitation() {
  return h("div",
    h("h2", "Drop a file here"),
    h("p.muted", "CSV, TSV, JSON, Parquet, Arrow, NumPy or lines of text. Several sort as one."),
  );
}

function command(text) {
  function onclick({ target }) {
    getSelection().selectAllChildren(target.closest("section").querySelector("code"));
    // Over plain HTTP to another host, a page has no `navigator.clipboard`.
    if (document.execCommand("copy")) target.textContent = "Copied";
  }
  return h("section.command", { "aria-label": "The same with curl" },
    h("header", h("h3", "The same with curl"), h("button.quiet", { type: "button", onclick }, "Copy")),
    h("pre", h("code", text)),
  );
}

/** Otherwise its upload would fail just as if the service were away. */
async function checkReadable(file) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error(unreadable(file));
  });
}

function unreadable({ name }) {
  return `Cannot read ${name}: it is a folder, or it has changed or moved. Choose the file again.`;
}
