// The first page: the form, and the latest jobs.

import { call, find } from "../api.js";
import { h, update } from "../dom.js";
import { canBeCorrected, hasEnded } from "../jobs/job.js";
import { jobTable } from "../jobs/list-page.js";
import { checkResults } from "../jobs/results.js";
import { keepFresh } from "../live.js";
import { complain, notice } from "../parts.js";
import { capacity, noWorkerCure } from "../workers-page.js";
import { SortForm } from "./form.js";

const RECENT_JOBS = 5;

// It outlives its page: an upload goes on, and a job that failed can be corrected and sent again.
const form = new SortForm();

export const takeFiles = (files) => form.take(files);

/** With a failed job's id, the form takes that job back. */
export function sortPage(root, signal, failedId) {
  document.title = "gpusort";
  const [readiness, warning, recent] = [h("p.muted"), h("div.slot"), h("div.slot")];
  root.append(h("header.title", h("h1", "Sort a file"), readiness), warning, form.element, recent);
  form.draw();
  if (failedId) reopen(failedId, signal).catch((error) => signal.aborted || complain(error.message));

  const refresh = keepFresh(signal, async () => {
    const [{ jobs }, { workers }] = await Promise.all([
      call("GET", `/jobs?limit=${RECENT_JOBS}`, { signal }),
      call("GET", "/workers", { signal }),
    ]);
    await checkResults(jobs, signal);
    form.noteJobs(jobs);
    update(readiness, workers.length > 0 && h("a", { href: "#/workers" }, capacity(workers)));
    update(warning, !workers.length && notice("warn", "No worker is ready", noWorkerCure()));
    update(recent,
      jobs.length > 0 && h("section.card.flush",
        h("header", h("h2", "Recent jobs"), h("a", { href: "#/jobs" }, "See all")),
        jobTable(jobs, refresh),
      ),
    );
    return jobs.every(hasEnded) ? 3 : 1;
  });
}

async function reopen(jobId, signal) {
  const job = await call("GET", `/jobs/${jobId}`, { signal });
  history.replaceState(null, "", "#/"); // so that Back does not undo the corrections
  if (!canBeCorrected(job)) return;
  const datasets = await Promise.all(job.spec.dataset.map((id) => find(`/datasets/${id}`, { signal })));
  await form.reopen(job, datasets);
}
