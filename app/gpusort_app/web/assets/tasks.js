// Work that waits for the service: a few requests at once, and one that is tried until it works.

// A browser opens six connections to a host, and the page needs some to stay up to date.
const MOST_AT_ONCE = 3;
const RETRY_SECONDS = [0.5, 1, 2, 5];

/** Calls `work` for each item, in their order, and fails as soon as one call does. */
export async function inParallel(items, work) {
  const waiting = items.values(); // which the lanes share
  const lane = async () => {
    for (const item of waiting) await work(item);
  };
  await Promise.all(Array.from({ length: MOST_AT_ONCE }, lane));
}

/** Repeats a request that is safe to repeat. `onTrouble` gets each failure, and at last null. */
export async function persistently(request, { signal, onTrouble }) {
  for (let failures = 0; ; failures++) {
    try {
      const answer = await request();
      onTrouble(null);
      return answer;
    } catch (error) {
      if (!error.isTransient) throw error;
      onTrouble(error);
    }
    await pause(RETRY_SECONDS[failures] ?? RETRY_SECONDS.at(-1), signal);
  }
}

export async function pause(seconds, signal) {
  await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
  signal.throwIfAborted();
}
