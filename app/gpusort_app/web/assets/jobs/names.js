// The service does not tell a job's file names, so the browser keeps those of its own uploads.

const NAMES = "gpusort.names";
const MOST = 200;

const stored = () => JSON.parse(localStorage.getItem(NAMES)) ?? {};
const store = (entries) => localStorage.setItem(NAMES, JSON.stringify(Object.fromEntries(entries)));

export function nameOf(job) {
  return stored()[job.id] ?? `Job ${job.id.slice(0, 8)}`;
}

export function rememberName(job, name) {
  store([...Object.entries(stored()), [job.id, name]].slice(-MOST));
}

export function forgetName(job) {
  store(Object.entries(stored()).filter(([id]) => id !== job.id));
}

export function forgetAllNames() {
  localStorage.removeItem(NAMES);
}
