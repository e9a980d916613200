// What the user chooses for a file, its keys and options, and the preview that goes with them.

import { h } from "../dom.js";
import { pause } from "../tasks.js";
import { inFormWords } from "./advice.js";
import { isReading } from "./fields.js";
import { splitName } from "./formats.js";
import { Keys } from "./keys.js";
import { Options } from "./options.js";

const TYPING_SECONDS = 0.3;

export class Choices {
  /** False until the service has looked at the file. */
  isReady = false;
  /** What became of the choices that were made for the file before: `{text, areKept}`. */
  handover = null;

  #onChange;
  #upload = null;
  #preview = null; // the last that could be had
  #previewFault = null; // why the present options give none
  #previous = null; // the file that the choices were made for, until the new one's preview is there
  #looking = { controller: new AbortController(), done: null }; // the latest request for a preview

  #keys = new Keys(() => this.#onChange());
  #options = new Options((name) => {
    if (isReading(name)) this.look(TYPING_SECONDS);
    this.#onChange(name);
  });
  element = h("fieldset", this.#keys.element, this.#options.element);

  constructor(onChange) {
    this.#onChange = onChange;
  }

  get format() {
    return this.#options.values.format ?? this.#preview?.format;
  }

  get by() {
    return this.#keys.by;
  }

  /** The job's options. The picked columns are its `by`, or else its `cluster`. */
  get spec() {
    const { cluster, ...options } = this.#options.values;
    const keys = this.by.length > 0 && { [cluster ? "cluster" : "by"]: this.by };
    return { ...keys, ...this.#keys.options, ...options };
  }

  get fault() {
    return this.#previewFault;
  }

  /** A message of the service, with the `option` beside which it belongs, if the form shows one. */
  explain(title, message, keys = this.by) {
    const { text, options } = inFormWords(message, keys);
    const shown = options.filter((name) => name === "by" || this.#options.isShown(name));
    // A format that is set is named as the cause, and what it needs as the cure.
    const cure = shown.find((name) => name !== "format" || !this.#options.values.format);
    return { title, text, option: cure ?? shown[0] };
  }

  mistake() {
    const mistake = this.#options.mistake() ?? this.#clashWithKeys();
    return mistake && { title: "Check this option", ...mistake };
  }

  #clashWithKeys() {
    const { cluster, shuffle } = this.#options.values;
    const picked = this.by.length;
    if (shuffle && picked) return { option: "shuffle", text: "A shuffle has no keys. Remove those under “Sort by”, or the seed." };
    if (cluster && (picked < 2 || picked > 8)) return { option: "cluster", text: "Pick two to eight columns under “Sort by”." };
    return null;
  }

  showFault(fault) {
    this.#keys.showFault(fault);
    this.#options.showFault(fault?.option && fault.option !== "by" ? fault : null);
  }

  revealOptions() {
    this.#options.element.open = true;
  }

  /** Turns to another upload, or to none. With a job's `spec`, its choices replace the present ones. */
  turnTo(upload, spec) {
    const hasChoices = Object.keys(this.spec).length > 0;
    if (this.isReady && hasChoices) this.#previous = { name: this.#upload.files[0].name, preview: this.#preview };
    this.#looking.controller.abort();
    this.#looking = { controller: new AbortController(), done: null };
    this.#upload = upload;
    this.#preview = this.#previewFault = this.handover = null;
    this.isReady = false;
    this.#keys.show(null);
    if (spec) this.#set(spec);
  }

  clear() {
    this.#set({});
    this.look();
    this.#onChange();
  }

  #set(spec) {
    this.#previous = this.handover = null;
    this.#keys.set({ ...spec, by: spec.by ?? spec.cluster });
    this.#options.set(spec);
  }

  /** Gets the first preview as soon as the upload allows, and another if that lacked parts. */
  followUpload() {
    if (!this.#upload?.hasEnds) return;
    const canBeCompleted = this.#preview?.is_partial && this.#looking.lackedParts && this.#upload.isDone;
    if (!this.#looking.done || canBeCompleted) this.look();
  }

  /** Resolves once the preview is that of the present options. */
  async settled() {
    const looking = this.#looking;
    await looking.done;
    if (looking !== this.#looking) await this.settled();
  }

  look(delaySeconds = 0) {
    this.#looking.controller.abort();
    const controller = new AbortController();
    const done = this.#look(delaySeconds, controller.signal).catch((error) => {
      if (!controller.signal.aborted) throw error;
    });
    this.#looking = { controller, done, lackedParts: !this.#upload.isDone };
    this.#keys.element.ariaBusy = "true";
  }

  async #look(delaySeconds, signal) {
    await pause(delaySeconds, signal);
    await this.#fetchPreview(signal);
    if (this.#previous) await this.#handOver(signal);
    this.isReady = true;
    this.#keys.element.ariaBusy = null;
    this.#keys.show(this.#preview);
    this.#onChange();
  }

  async #fetchPreview(signal) {
    const mistake = this.mistake();
    if (mistake && isReading(mistake.option)) {
      this.#previewFault = mistake;
      return;
    }
    const query = new URLSearchParams(this.#options.readingValues);
    try {
      this.#preview = await this.#upload.preview(query, signal);
      this.#previewFault = null;
      this.#options.adapt(this.#preview.format);
    } catch (error) {
      signal.throwIfAborted();
      if (!this.#preview) this.#options.adapt(null);
      this.#previewFault = this.explain("No preview", error.message);
    }
  }

  /** Choices stay for a file of the same kind and columns, and otherwise go. Either way it is said. */
  async #handOver(signal) {
    const { name, preview } = this.#previous;
    const outline = (fileName, own) =>
      JSON.stringify([splitName(fileName).suffix, own?.format, own?.columns.map((column) => column.name)]);
    const areKept = outline(name, preview) === outline(this.#upload.files[0].name, this.#preview);
    if (!areKept) {
      const wasReadOtherwise = Object.keys(this.#options.readingValues).length > 0;
      this.#set({});
      if (wasReadOtherwise) {
        this.#preview = null;
        await this.#fetchPreview(signal);
      }
    }
    const fate = areKept ? "stay, as this file has the same columns" : "were cleared, as this file differs from it";
    this.#previous = null;
    this.handover = { text: `The keys and options of ${name} ${fate}.`, areKept };
  }
}
