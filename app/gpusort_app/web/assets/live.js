// Keeps a page in step with the service.

import { Problem } from "./api.js";
import { h, update } from "./dom.js";

const RETRY_SECONDS = 2;
const SLOW_SECONDS = 4;
const SLOW = "The service has not answered for a while, so what you see may be out of date.";

/**
 * Calls `refresh` until `signal` is aborted. It returns the seconds until its next call.
 * The function that is returned brings that call forward.
 */
export function keepFresh(signal, refresh) {
  let wake;
  let isDue = false;
  const refreshNow = () => {
    isDue = true;
    wake?.();
  };
  document.addEventListener("visibilitychange", refreshNow, { signal });

  (async () => {
    while (!signal.aborted) {
      isDue = false;
      const seconds = await attempt(signal, refresh);
      if (isDue) continue;
      await new Promise((resolve) => {
        wake = resolve;
        if (!document.hidden) setTimeout(resolve, seconds * 1000);
      });
    }
  })();
  return refreshNow;
}

async function attempt(signal, refresh) {
  // A service that hangs gives no error.
  const warn = () => signal.aborted || showOutage(`${SLOW} This page keeps trying.`);
  const watchdog = setTimeout(warn, SLOW_SECONDS * 1000);
  try {
    const seconds = await refresh();
    showOutage(null);
    return seconds;
  } catch (error) {
    if (signal.aborted) return 0;
    if (!(error instanceof Problem)) throw error;
    if (error.status === 401) dispatchEvent(new Event("keyneeded"));
    else showOutage(`${error.message} This page keeps trying.`);
    return RETRY_SECONDS;
  } finally {
    clearTimeout(watchdog);
  }
}

export function showOutage(message) {
  update(document.getElementById("outage"), message && h("p.notice.warn", message));
}
