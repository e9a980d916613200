// One job: how far it has come, and then its figures or its error.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { keepFresh } from "../live.js";
import { empty, notice, progressBar } from "../parts.js";
import { bytes, counted, duration, moment, percent, secondsBetween } from "../units.js";
import { noWorkerCure } from "../workers-page.js";
import { figures } from "./figures.js";
import { actions, badge, hasEnded, hasExpired, STATUSES, summary } from "./job.js";
import { nameOf } from "./names.js";
import { workOf } from "./phases.js";
import { timeline } from "./timeline.js";

// The service answers early when the job ends.
const SOON = { Prefer: "wait=0.4" };

export function jobPage(root, signal, id) {
  document.title = "Job · gpusort";
  let job, lacksWorker;
  let isZoomed = false;

  function draw() {
    const onDelete = () => location.replace("#/jobs");
    const onToggle = (event) => {
      isZoomed = event.target.checked;
      draw();
    };
    document.title = `${STATUSES[job.status]}: ${nameOf(job)} · gpusort`;
    update(root,
      h("header.title",
        h("div",
          h("div.headline", h("h1", nameOf(job)), h("span", { role: "status" }, badge(job))),
          h("p.muted", summary(job)),
        ),
        actions(job, { onChange: refresh, onDelete }),
      ),
      lacksWorker && notice("warn", "No worker is ready", noWorkerCure()),
      state(job),
      job.metrics && [figures(job.metrics), timeline(job.metrics, isZoomed, onToggle)],
      details(job),
    );
  }

  const refresh = keepFresh(signal, async () => {
    try {
      job = await call("GET", `/jobs/${id}`, { signal, headers: job && SOON });
    } catch (error) {
      if (error.status !== 404) throw error;
      const causes = "It was deleted, it expired long ago, or it belongs to another API key. ";
      update(root, empty("There is no such job", causes, h("a", { href: "#/jobs" }, "See all jobs")));
      return 60;
    }
    lacksWorker =
      job.status === "queued" && !(await call("GET", "/workers", { signal })).workers.length;
    draw();
    return hasEnded(job) ? 30 : 0.1;
  });
}

function state(job) {
  if (job.error) return notice("bad", "The job failed", job.error.detail);
  if (job.status === "canceled") return notice("", "The job was canceled", "It has no result.");
  if (job.result?.url && hasExpired(job)) {
    return notice("warn", "The result has expired", "To get it, sort the file again.");
  }
  if (hasEnded(job)) return null;
  const { phase, fraction } = job.progress;
  const isQueued = job.status === "queued";
  return h("section.card.progress", { "data-key": "progress" },
    h("div", h("h2", workOf(phase) ?? phase), !isQueued && h("span", percent(fraction))),
    progressBar("Sort", isQueued ? null : fraction),
  );
}

function details(job) {
  const { spec, input, result } = job;
  const options = Object.entries(spec)
    .filter(([name, value]) => value !== null && value !== false && name !== "by")
    .filter(([name, value]) => !(name === "output" && value === "sorted"))
    .map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  const by = spec.by?.map(({ column, modifiers }) => [column, ...modifiers].join(":"));
  const facts = {
    Result: result && [
      `${counted(result.rows, "row")}, ${bytes(result.bytes)}`,
      result.verified && ", verified",
      !result.url && ", written to its destination",
    ],
    Keys: input.keys.map(({ column, type }) => `${column} (${type})`).join(", "),
    Options: [by && `by=${by}`, ...options].filter(Boolean).join(" "),
    Submitted: moment(job.created_at),
    "Time in the queue": job.started_at && duration(secondsBetween(job.created_at, job.started_at)),
    "Kept until": result?.url && moment(job.expires_at),
    Worker: job.worker,
    Attempts: job.attempts > 1 && job.attempts,
    Id: h("code", job.id),
  };
  const fact = ([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", value));
  return h("section.card", { "data-key": "details", "aria-label": "Details" },
    h("dl.facts", Object.entries(facts).filter(([, value]) => value).map(fact)),
  );
}
