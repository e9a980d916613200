// The service's routes. Addresses are relative, so that the page works under a proxy's prefix.

import { setServiceTime } from "./clock.js";

const KEY = "gpusort.key";
const UNREACHABLE = "The service does not answer. Check that it runs, and your connection.";
const PATIENCE_MS = 60_000; // for an answer, or for the next bytes of an upload to leave

/** An answer that is an error. The status is 0 if there was no answer. */
export class Problem extends Error {
  constructor(status, body) {
    super(status ? (body?.detail ?? `The service answered with status ${status}.`) : UNREACHABLE);
    this.status = status;
  }

  /** Whether the same request may work a little later. */
  get isTransient() {
    return [0, 408, 502, 503, 504].includes(this.status);
  }
}

export const apiKey = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  set: (key, isKept) => (isKept ? localStorage : sessionStorage).setItem(KEY, key),
  forget: () => [sessionStorage, localStorage].forEach((storage) => storage.removeItem(KEY)),
  forgetInTab: () => sessionStorage.removeItem(KEY),
};

export function address(path) {
  return new URL(`.${path}`, location.href).href;
}

/** Resolves to the answer's JSON, if it has any. With `keepalive`, a request outlives the page. */
export async function call(method, path, { signal, headers, json, keepalive, key = apiKey.get() } = {}) {
  const options = {
    method,
    headers: { ...bearing(key), ...(json && { "Content-Type": "application/json" }), ...headers },
    body: JSON.stringify(json),
    signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)].filter(Boolean)),
    cache: "no-store",
    keepalive,
  };
  let answer, text;
  try {
    answer = await fetch(address(path), options);
    text = await answer.text();
  } catch {
    signal?.throwIfAborted();
    throw new Problem(0);
  }
  setServiceTime(answer.headers.get("Date"));
  return outcome(answer.status, answer.headers.get("Content-Type"), text);
}

/** For a route that answers 404 where a thing is no longer there. Then this resolves to null. */
export function find(path, options) {
  return call("GET", path, options).catch((error) => {
    if (error.status === 404) return null;
    throw error;
  });
}

/** `fetch` cannot tell an upload's progress. Either way, a blob streams from the disk. */
export async function put(path, blob, { signal, onProgress }) {
  signal.throwIfAborted();
  const request = new XMLHttpRequest();
  const abort = () => request.abort();
  let watchdog = setTimeout(abort, PATIENCE_MS);
  request.open("PUT", address(path));
  for (const header of Object.entries(bearing(apiKey.get()))) request.setRequestHeader(...header);
  request.upload.onprogress = ({ loaded }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(abort, PATIENCE_MS);
    onProgress(loaded);
  };
  signal.addEventListener("abort", abort);
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(blob);
  });
  clearTimeout(watchdog);
  signal.removeEventListener("abort", abort);
  signal.throwIfAborted();
  return outcome(request.status, request.getResponseHeader("Content-Type"), request.responseText);
}

function bearing(key) {
  return key ? { Authorization: `Bearer ${key}` } : {};
}

function outcome(status, contentType, text) {
  // Neither a result nor a proxy's error is JSON.
  const body = text && contentType?.includes("json") ? JSON.parse(text) : null;
  if (status >= 200 && status < 300) return body;
  throw new Problem(status, body);
}
