// Stands in for any page while the service wants an API key.

import { apiKey, call } from "./api.js";
import { h, update } from "./dom.js";

const UNKNOWN = "That API key is not known. Check it with whoever runs this service.";

export function keyPage(root, signal, proceed) {
  document.title = "API key · gpusort";
  const input = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const keep = h("input", { type: "checkbox" });
  const fault = h("p.fault", { role: "alert" }, apiKey.get() && UNKNOWN);

  async function onsubmit(event) {
    event.preventDefault();
    const key = input.value.trim();
    // No key has other characters, and a header could not carry them.
    if (!/^[!-~]+$/.test(key)) return update(fault, UNKNOWN);
    try {
      await call("GET", "/jobs?limit=1", { signal, key });
    } catch (error) {
      return update(fault, error.status === 401 ? UNKNOWN : error.message);
    }
    apiKey.forget();
    apiKey.set(key, keep.checked);
    proceed();
  }

  root.append(
    h("form.card.key-form", { onsubmit },
      h("h1", "This service needs a key"),
      h("p.muted", "Each key sees only its own jobs."),
      h("label.field", "API key", input),
      h("label.check", keep, "Remember it in this browser"),
      fault,
      h("button.primary", "Continue"),
    ),
  );
  input.focus();
}
