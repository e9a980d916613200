// The pieces of the form above and below its choices.

import { h } from "../dom.js";
import { progressBar } from "../parts.js";
import { bytes, counted, percent } from "../units.js";
import { FORMATS } from "./formats.js";

const button = (label, look, onclick, disabled) =>
  h("button", { type: "button", class: look, onclick, disabled }, label);

export function invitation(onChoose) {
  return [
    h("div",
      h("h2", "Drop a file here"),
      h("p.muted", "CSV, TSV, JSON, Parquet, Arrow, NumPy or lines of text. Several sort as one."),
    ),
    button("Choose files", "primary", onChoose),
  ];
}

export function chosenFiles({ files, size, isDone }, format, { isBusy, onChoose }) {
  const [{ name }, ...others] = files;
  const facts = [FORMATS[format]?.label, bytes(size), isDone && "uploaded"];
  return [
    h("div",
      h("h2", others.length ? `${name} and ${counted(others.length, "more file")}` : name),
      h("p.muted", facts.filter(Boolean).join(" · ")),
    ),
    button("Change", false, onChoose, isBusy),
  ];
}

export function uploadState(upload, hasPreview, { onCancel, onRetry, onMakeRoom }) {
  if (upload.fault) {
    return h("div.notice.bad.with-action", { "data-key": "fault", role: "alert" },
      h("div", h("strong", "The upload has stopped"), h("p", upload.fault.message)),
      h("div.actions", onMakeRoom && button("Delete earlier uploads", false, onMakeRoom), button("Try again", false, onRetry)),
    );
  }
  if (upload.isDone) return !hasPreview && h("p.muted", { role: "status" }, "Reading the columns…");

  const fraction = upload.size ? upload.sent / upload.size : 0;
  const sent = `${bytes(upload.sent)} of ${bytes(upload.size)} · ${percent(fraction)}`;
  const note = upload.trouble
    ? `${upload.trouble} The upload goes on as soon as it can.`
    : !hasPreview && "The columns show once the file's start and end have arrived.";
  return h("div.uploading", { "data-key": "progress" },
    h("div.progress",
      h("div", h("b", upload.trouble ? "Waiting to resume" : "Uploading"), h("span", sent)),
      progressBar("Upload", fraction),
    ),
    button("Cancel upload", false, onCancel),
    h("p.muted", { role: "status" }, note),
  );
}

export function handoverNote({ text, areKept }, onClear) {
  return h("div.notice.with-action", { "data-key": "handover", role: "status" },
    h("p", text),
    areKept && button("Clear them", false, onClear),
  );
}

/** Sort keeps its place and its meaning, so that a second click does nothing. */
export function submitRow(submission, upload, onWithdraw) {
  const isWaiting = submission && !submission.isSent && !upload.isDone;
  let state = submission && "Sending the job…";
  if (isWaiting) state = "The job is sent when the upload is done.";
  if (submission?.trouble) state = `${submission.trouble} The page keeps asking, and makes only one job.`;
  return h("div.submission", { "data-key": "submission" },
    h("button.primary", { "aria-disabled": submission && "true" }, "Sort"),
    h("p.muted", { role: "status" }, state),
    isWaiting && button("Change my choices", false, onWithdraw),
  );
}

export function command(text) {
  function onclick({ target }) {
    getSelection().selectAllChildren(target.closest("section").querySelector("code"));
    // Over plain HTTP to another host, a page has no `navigator.clipboard`.
    if (document.execCommand("copy")) target.textContent = "Copied";
  }
  return h("section.command", { "aria-label": "The same with curl" },
    h("header", h("h3", "The same with curl"), button("Copy", "quiet", onclick)),
    h("pre", h("code", text)),
  );
}
