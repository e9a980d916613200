// The datasets that this browser has made. It remembers them, to resume and to delete them.

import { call, find } from "../api.js";
import { inParallel } from "../tasks.js";

// Maps each id to the `fingerprint` of its file, and the `job` that last used it.
const DATASETS = "gpusort.datasets";
const MOST_REMEMBERED = 1000;
const SAMPLE_BYTES = 1 << 16;

const remembered = () => Object.entries(JSON.parse(localStorage.getItem(DATASETS)) ?? {});
export const rememberedIds = () => remembered().map(([id]) => id);

function store(entries) {
  localStorage.setItem(DATASETS, JSON.stringify(Object.fromEntries(entries.slice(-MOST_REMEMBERED))));
}

/** The dataset that an earlier upload of this very file has left, or else a new one. */
export async function datasetFor(file, signal) {
  const fingerprint = await fingerprintOf(file);
  const [id] = remembered().findLast(([, entry]) => entry.fingerprint === fingerprint) ?? [];
  const earlier = id && (await find(`/datasets/${id}`, { signal }));
  if (earlier) return earlier;
  const json = { name: file.name, bytes: file.size };
  const dataset = await call("POST", "/datasets", { json, signal });
  store([...remembered(), [dataset.id, { fingerprint }]]);
  return dataset;
}

export function noteJob({ id: job, spec }) {
  store(remembered().map(([id, entry]) => [id, spec.dataset.includes(id) ? { ...entry, job } : entry]));
}

/**
 * Frees the key's room on the service, when the form has `left` some datasets for the `next` upload.
 * A dataset goes if it was left unused, or once its job can no longer need a correction.
 */
export async function tidy(left, next) {
  // A file that cannot be read has no fingerprint. Its upload says why.
  const fingerprints = await Promise.all((next?.files ?? []).map((file) => fingerprintOf(file).catch(() => null)));
  await inParallel(remembered(), async ([id, { fingerprint, job }]) => {
    if (next?.ids.includes(id) || fingerprints.includes(fingerprint)) return;
    const hasServed = job ? await isSettled(job) : left.includes(id);
    if (hasServed) await remove([id]);
  }).catch(() => {}); // what stays is tried again next time, or expires
}

async function isSettled(jobId) {
  const job = await find(`/jobs/${jobId}`);
  return !job || ["succeeded", "canceled"].includes(job.status);
}

/** The requests are under way when this returns, so the key may then be forgotten. */
export function remove(ids) {
  const others = remembered().filter(([id]) => !ids.includes(id));
  if (others.length) store(others);
  else localStorage.removeItem(DATASETS);
  // One that cannot be deleted now expires by itself.
  return Promise.allSettled(ids.map((id) => call("DELETE", `/datasets/${id}`, { keepalive: true })));
}

/** The size and the time tell a file that has changed. The checksum tells its namesakes apart. */
async function fingerprintOf(file) {
  const sample = new Blob([file.name, file.slice(0, SAMPLE_BYTES), file.slice(-SAMPLE_BYTES)]);
  // This is FNV-1a. Over plain HTTP to another host, a page has no `crypto.subtle`.
  let checksum = 0x811c9dc5;
  for (const byte of new Uint8Array(await sample.arrayBuffer())) {
    checksum = Math.imul(checksum ^ byte, 0x01000193);
  }
  return `${file.size}-${file.lastModified}-${checksum >>> 0}`;
}
