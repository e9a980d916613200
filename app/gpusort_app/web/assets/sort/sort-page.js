// The first page: the form, and the latest jobs.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { hasEnded } from "../jobs/job.js";
import { jobTable } from "../jobs/list-page.js";
import { keepFresh } from "../live.js";
import { notice } from "../parts.js";
import { capacity, noWorkerCure } from "../workers-page.js";
import { SortForm } from "./form.js";

const RECENT_JOBS = 5;

// It outlives its page: an upload goes on, and a job that failed can be corrected and sent again.
const form = new SortForm();

export const takeFiles = (files) => form.take(files);

export function sortPage(root, signal) {
  document.title = "gpusort";
  const [readiness, warning, recent] = [h("p.muted"), h("div.slot"), h("div.slot")];
  root.append(h("header.title", h("h1", "Sort a file"), readiness), warning, form.element, recent);
  form.draw();

  const refresh = keepFresh(signal, async () => {
    const [{ jobs }, { workers }] = await Promise.all([
      call("GET", `/jobs?limit=${RECENT_JOBS}`, { signal }),
      call("GET", "/workers", { signal }),
    ]);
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
