// What the phases do. The service may report others, which are shown by their names.

const WORK = new Map([
  ["queued", "Waiting for a worker"],
  ["read", "Reading the input"],
  ["encode", "Turning keys into words"],
  ["runs", "Sorting each device's shard"],
  ["split", "Finding each device's share"],
  ["exchange", "Copying between devices"],
  ["merge", "Merging the runs"],
  ["verify", "Checking the result"],
  ["write", "Writing the result"],
  ["baseline", "Sorting again, for the baseline"],
]);

export const workOf = (phase) => WORK.get(phase);
export const isFilePhase = (phase) => phase === "read" || phase === "write";

export function colourOf(phase) {
  return `--colour: var(--phase-${WORK.has(phase) ? phase : "other"}, var(--phase-other))`;
}
