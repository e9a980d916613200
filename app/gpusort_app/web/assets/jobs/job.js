// What the list and a job's own page both say of a job, and offer to do with it.

import { address, call } from "../api.js";
import { h } from "../dom.js";
import { complain, confirmed } from "../parts.js";
import { bytes, counted } from "../units.js";
import { checkResult, lossOfResult } from "./results.js";

export const STATUSES = {
  queued: "Queued",
  running: "Running",
  succeeded: "Succeeded",
  failed: "Failed",
  canceled: "Canceled",
};

export const hasEnded = (job) => job.finished_at !== null;
export const nameOf = (job) => job.name ?? `Job ${job.id.slice(0, 8)}`;

/** Whether the form can take it back, without a new upload. */
export const canBeCorrected = ({ error, spec }) => Boolean(error && spec.dataset && !spec.destination);

export function statusOf(job) {
  return lossOfResult(job)?.label ?? STATUSES[job.status] ?? job.status;
}

export function badge(job) {
  return h("span.badge", { class: !lossOfResult(job) && job.status }, statusOf(job));
}

export function placeInQueue({ queue_position: ahead }) {
  if (ahead === null) return null;
  return ahead === 0 ? "next" : `${counted(ahead, "job")} ahead`;
}

export function summary({ input, spec }) {
  const isDescending = ({ modifiers }) =>
    modifiers.includes("desc") || (spec.descending && !modifiers.includes("asc"));
  const keys = spec.by?.map((key) => `${key.column}\u00a0${isDescending(key) ? "↓" : "↑"}`);
  const names = (columns) => columns.map(({ column }) => column).join(", ");
  return [
    input.format,
    bytes(input.bytes),
    input.rows !== null && counted(input.rows, "row"),
    spec.priority && spec.priority !== "normal" && `${spec.priority} priority`,
    spec.per && `per ${names(spec.per)}`,
    spec.cluster && `clustered on ${names(spec.cluster)}`,
    Number.isInteger(spec.shuffle) && "shuffled",
    keys ? `by ${keys.join(", ")}` : spec.descending && "descending",
  ].filter(Boolean).join(" · ");
}

/** The buttons that fit the job's state. In a list, they are `quiet` and name their job. */
export function actions(job, { isListed, onChange, onDelete = onChange }) {
  function button(label, look, act) {
    const attributes = {
      "data-key": label,
      class: isListed ? "quiet" : look,
      "aria-label": isListed && `${label} ${nameOf(job)}`,
      onclick: () => act().then(() => complain(null), (error) => complain(error.message)),
    };
    return h("button", attributes, label);
  }

  const cancel = () => call("POST", `/jobs/${job.id}/cancel`).finally(onChange);
  const correct = async () => location.assign(`#/jobs/${job.id}/correct`);

  async function remove() {
    const consequence = "Its result and its record are removed for good.";
    if (!(await confirmed(`Delete ${nameOf(job)}?`, consequence, "Delete"))) return;
    await call("DELETE", `/jobs/${job.id}`);
    onDelete();
  }

  const hasResult = Boolean(job.result?.url) && !lossOfResult(job);
  return h("div.actions",
    hasResult && button("Download", "primary", () => download(job).finally(onChange)),
    canBeCorrected(job) && button(isListed ? "Edit" : "Edit and sort again", "primary", correct),
    !hasEnded(job) && button("Cancel", "", cancel),
    button("Delete", "", remove),
  );
}

/** The browser itself saves the file, so none of it is in the page's memory. */
async function download(job) {
  // A browser would hide why a download failed.
  await checkResult(job);
  if (lossOfResult(job)) throw new Error(lossOfResult(job).text);
  const { url } = await call("POST", `/jobs/${job.id}/ticket`);
  // Only the ticket is taken from the link: a proxy may have a prefix of which the service is not told.
  const { search } = new URL(url, location.href);
  h("a", { href: address(`/jobs/${job.id}/result${search}`), download: "" }).click();
}
