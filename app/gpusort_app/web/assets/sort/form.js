// From chosen files to a job.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { complain, faultNotice } from "../parts.js";
import { persistently } from "../tasks.js";
import { Choices } from "./choices.js";
import { curlCommand } from "./curl.js";
import { noteJob, rememberedIds, remove, tidy } from "./datasets.js";
import { chosenFiles, command, handoverNote, invitation, submitRow, uploadState } from "./form-parts.js";
import { Upload } from "./upload.js";

export class SortForm {
  #upload = null;
  #submission = null; // from the click on Sort until there is a job: {controller, isSent, trouble}
  #fault = null; // why the last click gave no result: {title, text, option}
  #awaitedJobId = null; // the last job that was sent, until its failure has been shown

  #choices = new Choices((changedOption) => {
    // The service's advice stays in view while it is followed, until there is a newer fault.
    const isMended = this.#fault?.isMistake && (this.#fault.option === changedOption || !this.#choices.mistake());
    if (isMended || this.#choices.fault) this.#fault = null;
    this.draw();
  });
  #picker = h("input", { type: "file", multiple: true, hidden: true });
  #source = h("div.source");
  #status = h("div.slot.status");
  #footer = h("footer");
  element = h("form.card.flush.sort", this.#picker, this.#source, this.#status, this.#choices.element, this.#footer);

  constructor() {
    this.#picker.onchange = () => {
      this.take([...this.#picker.files]);
      this.#picker.value = ""; // so that the same file can be chosen again
    };
    this.element.onsubmit = (event) => {
      event.preventDefault();
      if (!this.#submission) this.#submit();
    };
    addEventListener("forget", () => {
      this.#submission?.controller.abort();
      this.#upload?.cancel();
      remove(this.#upload?.ids ?? []); // since this tab may have a key of its own
      this.#upload = this.#submission = null;
    });
    addEventListener("beforeunload", (event) => {
      if (this.#upload?.isUnderWay || this.#submission) event.preventDefault();
    });
  }

  take(files) {
    if (files.length && !this.#refuseIfBusy()) this.#turnTo(new Upload(files, this.#onProgress));
  }

  /** Brings back a failed job's upload and choices, with its error beside what would cure it. */
  async reopen(job, datasets) {
    if (this.#refuseIfBusy()) return;
    const isCurrent = this.#upload?.ids.join() === job.spec.dataset.join();
    if (!isCurrent && datasets.includes(null)) {
      return complain("The service no longer has that job's upload. Drop the file again.");
    }
    const upload = isCurrent ? this.#upload : Upload.of(datasets, this.#onProgress);
    this.#turnTo(upload, job.spec);
    await this.#choices.settled();
    if (upload !== this.#upload) return;
    this.#showFailure(job);
    this.#focusFault();
  }

  /** The user may come back to the form by any way. */
  noteJobs(jobs) {
    const job = jobs.find(({ id, error }) => id === this.#awaitedJobId && error);
    if (job) this.#showFailure(job);
  }

  #showFailure({ error, spec }) {
    this.#awaitedJobId = null;
    this.#fault = this.#choices.explain("The job failed", error.detail, spec.by ?? []);
    this.draw();
  }

  #refuseIfBusy() {
    if (this.#submission) complain("A job is waiting to be sent. Wait for it, or cancel its upload.");
    return this.#submission !== null;
  }

  #onProgress = () => {
    this.#choices.followUpload();
    this.draw();
  };

  #turnTo(upload, spec) {
    const left = this.#upload;
    if (left !== upload) left?.cancel();
    this.#upload = upload;
    this.#fault = this.#awaitedJobId = null;
    this.#choices.turnTo(upload, spec);
    // The new files may need the room that the old ones take.
    const tidying = tidy(left?.ids ?? [], upload);
    upload?.begin(tidying);
    this.#onProgress();
  }

  async #submit() {
    this.#awaitedJobId = null;
    const mistake = this.#choices.mistake();
    this.#fault = mistake && { ...mistake, isMistake: true };
    if (!mistake) await this.#sendJob();
    this.draw();
    this.#focusFault();
  }

  async #sendJob() {
    const submission = (this.#submission = { controller: new AbortController() });
    const { signal } = submission.controller;
    this.draw();
    try {
      const isUploaded = await this.#upload.finish();
      await this.#choices.settled(); // an option may just have changed
      signal.throwIfAborted();
      if (!isUploaded) throw this.#upload.fault;
      const job = await this.#post(submission);
      noteJob(job);
      this.#awaitedJobId = job.id;
      if (this.element.isConnected) location.hash = `#/jobs/${job.id}`;
    } catch (error) {
      if (signal.aborted) return;
      this.#fault = this.#choices.explain("No job was made", error.message);
      if (!this.element.isConnected) complain(`No job was made. ${this.#fault.text}`);
    }
    this.#submission = null;
  }

  /** Under one idempotency key, a request whose answer was lost finds its job again. */
  #post(submission) {
    const { signal } = submission.controller;
    const json = { dataset: this.#upload.ids, ...this.#choices.spec };
    const headers = { "Idempotency-Key": crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const onTrouble = (problem) => {
      submission.trouble = problem?.message;
      this.draw();
    };
    submission.isSent = true;
    return persistently(() => call("POST", "/sort", { json, headers, signal }), { signal, onTrouble });
  }

  #withdraw() {
    this.#submission?.controller.abort();
    this.#submission = null;
    this.draw();
  }

  #focusFault() {
    if (!this.#fault) return;
    if (this.#fault.option && this.#fault.option !== "by") this.#choices.revealOptions();
    const message = this.element.querySelector("[role=alert]:not(.status *)");
    const control = this.element.querySelector("[aria-invalid]");
    (control ?? message).focus({ preventScroll: true });
    message.scrollIntoView({ block: "center" });
    control?.scrollIntoView({ block: "nearest" });
  }

  draw() {
    const upload = this.#upload;
    const choices = this.#choices;
    const isBusy = this.#submission !== null;
    const onChoose = () => this.#picker.click();
    this.element.classList.toggle("chosen", upload !== null);
    choices.element.hidden = this.#footer.hidden = !choices.isReady;
    choices.element.disabled = isBusy;
    if (!upload) {
      update(this.#source, invitation(onChoose));
      update(this.#status);
      return;
    }

    const fault = this.#fault ?? choices.fault;
    choices.showFault(fault);
    update(this.#source, chosenFiles(upload, choices.format, { isBusy, onChoose }));
    update(this.#status,
      uploadState(upload, choices.isReady, this.#uploadActions(upload)),
      choices.handover && handoverNote(choices.handover, () => choices.clear()),
    );
    update(this.#footer,
      fault && !fault.option && faultNotice(fault),
      submitRow(this.#submission, upload, () => this.#withdraw()),
      command(curlCommand(upload.files, choices.format, choices.spec)),
    );
  }

  #uploadActions(upload) {
    const onCancel = () => {
      this.#withdraw();
      this.#turnTo(null);
    };
    const onRetry = () => {
      upload.finish();
      this.draw();
    };
    // Uploads that were left in closed tabs may be what fills the key's room.
    const others = upload.lacksRoom ? rememberedIds().filter((id) => !upload.ids.includes(id)) : [];
    return { onCancel, onRetry, onMakeRoom: others.length > 0 && (() => remove(others).then(onRetry)) };
  }
}
