// What the phases do. The service may report others, which are shown by their names.

const WORK = new Map([
  ["queued", "Waiting for a worker"],
  ["fetch", "Fetching small inputs from S3"],
  ["read", "Reading the input"],
  ["parse", "Finding records and keys"],
  ["encode", "Turning keys into words"],
  ["runs", "Sorting each device's shard"],
  ["split", "Finding each device's share"],
  ["exchange", "Fetching pieces of the runs"],
  ["merge", "Merging the runs"],
  ["verify", "Checking the result"],
  ["spill", "Moving runs to the host or to disk, and back"],
  ["format", "Encoding the result"],
  ["write", "Writing the result"],
  ["store", "Putting the result in its place"],
  ["baseline", "Running the job again, for the baseline"],
]);

export const workOf = (phase) => WORK.get(phase);

export function colourOf(phase) {
  return `--colour: var(--phase-${WORK.has(phase) ? phase : "other"}, var(--phase-other))`;
}
