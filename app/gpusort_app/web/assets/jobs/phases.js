// What the phases do. The service may report others, which are shown by their names.

const WORK = new Map([
  ["queued", "Waiting for a worker"],
  ["fetch", "Copying the input from S3"],
  ["read", "Reading the input"],
  ["encode", "Turning keys into words"],
  ["runs", "Sorting each device's shard"],
  ["split", "Finding each device's share"],
  ["exchange", "Copying between devices"],
  ["merge", "Merging the runs"],
  ["verify", "Checking the result"],
  ["spill", "Writing runs to disk"],
  ["write", "Writing the result"],
  ["store", "Putting the result in its place"],
  ["baseline", "Sorting again, for the baseline"],
]);

export const workOf = (phase) => WORK.get(phase);
export const isFilePhase = (phase) => ["fetch", "read", "spill", "write", "store"].includes(phase);

export function colourOf(phase) {
  return `--colour: var(--phase-${WORK.has(phase) ? phase : "other"}, var(--phase-other))`;
}
