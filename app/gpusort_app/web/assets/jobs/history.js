// A job's attempts: who ran each, and how it ended.

import { h } from "../dom.js";
import { notice, table } from "../parts.js";
import { counted, duration, moment, secondsBetween } from "../units.js";

const OUTCOMES = {
  succeeded: "Succeeded",
  failed: "Failed",
  canceled: "Canceled",
  lost: "Lost",
  stopped: "Handed back",
};

const interrupted = ({ history }) => history.filter(({ outcome }) => outcome === "lost" || outcome === "stopped");

/** For a list, such as "1 attempt lost". */
export function lostAttempts(job) {
  const { length } = interrupted(job);
  return length > 0 && `${counted(length, "attempt")} lost`;
}

export function interruption(job) {
  const last = interrupted(job).at(-1);
  if (!last || job.error) return null;
  const sequel = job.status === "canceled" ? "" : " The job went back to the queue, to start afresh.";
  return notice("warn", `An attempt on ${last.worker} was lost`,
    `The cause: ${last.cause ?? "its worker was stopped"}.${sequel}`,
  );
}

/** The waits before the attempts. The time of an attempt that was lost is not among them. */
export function secondsInQueue({ created_at, history }) {
  const waits = history.map(({ started_at }, i) => secondsBetween(history[i - 1]?.finished_at ?? created_at, started_at));
  return waits.reduce((sum, seconds) => sum + seconds, 0);
}

export function attempts({ history }) {
  const row = ({ worker, started_at, finished_at, outcome, cause }, i) => ({
    key: i,
    cells: [
      worker,
      moment(started_at),
      [outcome ? (OUTCOMES[outcome] ?? outcome) : "Running", cause && `: ${cause}`],
      finished_at && duration(secondsBetween(started_at, finished_at)),
    ],
  });
  return history.length > 0 && h("section.card.flush.history", { "data-key": "history" },
    h("header", h("h2", "History")),
    table("History", { Worker: "", Started: "wide", Outcome: "", Took: "number" }, history.map(row)),
  );
}
