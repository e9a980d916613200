// Whether a job's result is still there. A job's record outlasts its file.

import { call } from "../api.js";
import { serviceTime } from "../clock.js";
import { inParallel } from "../tasks.js";
import { moment } from "../units.js";

const RECHECK_MS = 60_000;

const checks = new Map(); // for each job's id, the `time` of the last, and the `problem` that it found

const hasExpired = (job) => new Date(job.expires_at) <= serviceTime();

/** Null, or the `label` and `text` that say what became of the result. */
export function lossOfResult(job) {
  if (!job.result?.url) return null;
  if (hasExpired(job)) {
    return { label: "Result expired", text: `The result expired on ${moment(job.expires_at)}. Sort the file again.` };
  }
  const problem = checks.get(job.id)?.problem;
  return problem ? { label: "Result missing", text: problem } : null;
}

/** Asks for the result's first byte. */
export async function checkResult(job, signal) {
  let problem = null;
  try {
    await call("GET", `/jobs/${job.id}/result`, { signal, headers: { Range: "bytes=0-0" } });
  } catch (error) {
    if (error.status === 410) problem = error.message;
    else if (error.status !== 416) throw error; // an empty result has no first byte
  }
  checks.set(job.id, { time: performance.now(), problem });
}

export async function checkResults(jobs, signal) {
  const isDue = (job) => performance.now() - (checks.get(job.id)?.time ?? -Infinity) > RECHECK_MS;
  const due = jobs.filter((job) => job.result?.url && !hasExpired(job) && isDue(job));
  // One result that cannot be checked must not hide the jobs. Download checks it again, and tells.
  await inParallel(due, (job) => checkResult(job, signal).catch(() => signal.throwIfAborted()));
}
