// The service's routes. Addresses are relative, so that the page works under a proxy's prefix.

const KEY = "gpusort.key";
const UNREACHABLE = "The service does not answer. Check that it runs, and your connection.";

/** An answer that is an error. The status is 0 if there was no answer. */
export class Problem extends Error {
  constructor(status, body) {
    super(status ? (body?.detail ?? `The service answered with status ${status}.`) : UNREACHABLE);
    this.status = status;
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

export async function call(method, path, { signal, headers, key = apiKey.get() } = {}) {
  const options = { method, signal, headers: { ...bearing(key), ...headers }, cache: "no-store" };
  let answer, text;
  try {
    answer = await fetch(address(path), options);
    text = await answer.text();
  } catch {
    signal?.throwIfAborted();
    throw new Problem(0);
  }
  return outcome(answer.status, text);
}

/** `fetch` cannot tell an upload's progress. Either way, files stream from the disk. */
export async function upload(path, form, { signal, onProgress }) {
  const request = new XMLHttpRequest();
  request.open("POST", address(path));
  for (const header of Object.entries(bearing(apiKey.get()))) request.setRequestHeader(...header);
  request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
  signal.addEventListener("abort", () => request.abort());
  await new Promise((resolve) => {
    request.onloadend = resolve;
    request.send(form);
  });
  signal.throwIfAborted();
  return outcome(request.status, request.responseText);
}

function bearing(key) {
  return key ? { Authorization: `Bearer ${key}` } : {};
}

function outcome(status, text) {
  if (status >= 200 && status < 300) return text ? JSON.parse(text) : null;
  // A proxy's errors are not JSON.
  throw new Problem(status, text.startsWith("{") ? JSON.parse(text) : null);
}
