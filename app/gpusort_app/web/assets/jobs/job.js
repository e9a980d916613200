// What the list and a job's own page both say of a job, and offer to do with it.

import { address, call } from "../api.js";
import { h } from "../dom.js";
import { complain, confirmed } from "../parts.js";
import { bytes, counted } from "../units.js";
import { forgetName, nameOf } from "./names.js";

export const STATUSES = {
  queued: "Queued",
  running: "Running",
  succeeded: "Succeeded",
  failed: "Failed",
  canceled: "Canceled",
};

export const hasEnded = (job) => job.finished_at !== null;
export const hasExpired = (job) => hasEnded(job) && new Date(job.expires_at) <= Date.now();

export function badge({ status }) {
  return h("span.badge", { class: status }, STATUSES[status] ?? status);
}

export function summary({ input, spec }) {
  const isDescending = ({ modifiers }) =>
    modifiers.includes("desc") || (spec.descending && !modifiers.includes("asc"));
  const keys = spec.by?.map((key) => `${key.column} ${isDescending(key) ? "↓" : "↑"}`);
  return [
    input.format,
    bytes(input.bytes),
    input.rows !== null && counted(input.rows, "row"),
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

  async function remove() {
    const consequence = "Its result and its record are removed for good.";
    if (!(await confirmed(`Delete ${nameOf(job)}?`, consequence, "Delete"))) return;
    await call("DELETE", `/jobs/${job.id}`);
    forgetName(job);
    onDelete();
  }

  return h("div.actions",
    job.result?.url && !hasExpired(job) ? button("Download", "primary", () => download(job)) : null,
    !hasEnded(job) && button("Cancel", "", cancel),
    button("Delete", "", remove),
  );
}

/** The browser itself saves the file, so none of it is in the page's memory. */
async function download(job) {
  const { url } = await call("POST", `/jobs/${job.id}/ticket`);
  // Only the ticket is taken from the link: a proxy may have a prefix of which the service is not told.
  const { search } = new URL(url, location.href);
  h("a", { href: address(`/jobs/${job.id}/result${search}`), download: "" }).click();
}
