// One job: how far it has come, and then its figures or its error.

import { call, find } from "../api.js";
import { h, update } from "../dom.js";
import { keepFresh } from "../live.js";
import { empty, notice, progressBar } from "../parts.js";
import { inFormWords } from "../sort/advice.js";
import { typedKeys } from "../sort/fields.js";
import { bytes, counted, duration, moment, percent } from "../units.js";
import { noWorkerCure } from "../workers-page.js";
import { figures } from "./figures.js";
import { attempts, interruption, secondsInQueue } from "./history.js";
import { actions, badge, canBeCorrected, hasEnded, nameOf, placeInQueue, statusOf, summary } from "./job.js";
import { lastListAddress } from "./list-page.js";
import { workOf } from "./phases.js";
import { checkResults, lossOfResult } from "./results.js";
import { timeline } from "./timeline.js";

// The service answers early when the job ends.
const SOON = { Prefer: "wait=0.4" };
const DEFAULTS = { output: "sorted", priority: "normal" };

export function jobPage(root, signal, id) {
  document.title = "Job · gpusort";
  let job, lacksWorker;
  let isZoomed = false;

  function draw() {
    const onDelete = () => location.replace(lastListAddress());
    const onToggle = (event) => {
      isZoomed = event.target.checked;
      draw();
    };
    document.title = `${statusOf(job)}: ${nameOf(job)} · gpusort`;
    update(root,
      h("header.title",
        h("div",
          h("div.headline", h("h1", nameOf(job)), h("span", { role: "status" }, badge(job))),
          h("p.muted", summary(job)),
        ),
        actions(job, { onChange: refresh, onDelete }),
      ),
      lacksWorker && notice("warn", "No worker is ready", noWorkerCure()),
      interruption(job),
      state(job),
      job.metrics && [figures(job), timeline(job.metrics, isZoomed, onToggle)],
      attempts(job),
      details(job),
    );
  }

  const refresh = keepFresh(signal, async () => {
    job = await find(`/jobs/${id}`, { signal, headers: job && SOON });
    if (!job) {
      const causes = "It was deleted, it expired long ago, or it belongs to another API key. ";
      update(root, empty("There is no such job", causes, h("a", { href: "#/jobs" }, "See all jobs")));
      return 60;
    }
    lacksWorker =
      job.status === "queued" && !(await call("GET", "/workers", { signal })).workers.length;
    await checkResults([job], signal);
    draw();
    return hasEnded(job) ? 10 : 0.1;
  });
}

function state(job) {
  if (job.error) {
    const { detail } = job.error;
    return notice("bad", "The job failed", canBeCorrected(job) ? inFormWords(detail, job.spec.by ?? []).text : detail);
  }
  if (job.status === "canceled") return notice("", "The job was canceled", "It has no result.");
  if (lossOfResult(job)) return notice("warn", "There is nothing to download", lossOfResult(job).text);
  if (hasEnded(job)) return null;
  const { phase, fraction } = job.progress;
  const isQueued = job.status === "queued";
  return h("section.card.progress", { "data-key": "progress" },
    h("div", h("h2", workOf(phase) ?? phase), h("span", isQueued ? placeInQueue(job) : percent(fraction))),
    progressBar("Sort", isQueued ? null : fraction),
  );
}

function details(job) {
  const { spec, input, result } = job;
  const options = Object.entries(spec)
    .filter(([name]) => !["name", "dataset"].includes(name))
    .filter(([name, value]) => value !== null && value !== false && value !== DEFAULTS[name])
    .map(([name, value]) => `${name}=${value[0]?.modifiers ? typedKeys(value) : JSON.stringify(value)}`);
  const facts = {
    File: input.name !== job.name && input.name,
    Result: result && [
      spec.output === "check"
        ? `A verdict on the order of ${counted(result.rows, "row")}`
        : `${counted(result.rows, "row")}, ${bytes(result.bytes)}${result.verified ? ", verified" : ""}`,
      !result.url && ", written to its destination",
    ],
    Keys: input.keys.map(({ column, type }) => `${column} (${type})`).join(", "),
    Options: options.join(" "),
    Submitted: moment(job.created_at),
    "Time in the queue": job.history.length > 0 && duration(secondsInQueue(job)),
    "Kept until": result?.url && !lossOfResult(job) && moment(job.expires_at),
    Id: h("code", job.id),
  };
  const fact = ([name, value]) => h("div", { "data-key": name }, h("dt", name), h("dd", value));
  return h("section.card", { "data-key": "details", "aria-label": "Details" },
    h("dl.facts", Object.entries(facts).filter(([, value]) => value).map(fact)),
  );
}
