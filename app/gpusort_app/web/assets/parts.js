// Small pieces that several pages use.

import { h, update } from "./dom.js";

export function notice(tone, title, ...text) {
  return h("div.notice", { class: tone }, h("strong", title), h("p", text));
}

/** An error that can take the focus. */
export function faultNotice({ title, text }, id) {
  const attributes = { id, "data-key": "fault", role: "alert", tabindex: -1 };
  return h("div.notice.bad", attributes, h("strong", title), h("p", text));
}

export function empty(title, ...text) {
  return h("div.card.empty", h("h2", title), h("p", text));
}

export function progressBar(label, fraction) {
  return h("progress", { "aria-label": label, value: fraction });
}

/** `choices` maps values to their labels. */
export function select(attributes, choices, chosen) {
  const option = ([value, label]) => h("option", { value, selected: value === chosen }, label);
  return h("select", attributes, Object.entries(choices).map(option));
}

/** `headings` maps each column's heading to its class, which its cells get too. */
export function table(label, headings, rows) {
  const classes = Object.values(headings);
  const heading = (text, i) => h("th", { scope: "col", class: classes[i] }, text);
  const row = ({ key, cells }) =>
    h("tr", { "data-key": key }, cells.map((cell, i) => h("td", { class: classes[i] }, cell)));
  return h("table", { "aria-label": label },
    h("thead", h("tr", Object.keys(headings).map(heading))),
    h("tbody", rows.map(row)),
  );
}

/** Says why something that the user asked for did not happen. */
export function complain(message) {
  const place = document.getElementById("complaint");
  const dismiss = h("button.quiet", { onclick: () => update(place) }, "Dismiss");
  update(place, message && h("div.notice.bad", h("p", message), dismiss));
}

/** Resolves to whether the user agrees. */
export function confirmed(question, consequence, verb) {
  const answer = (value) => ({ onclick: () => dialog.close(value) });
  const dialog = h("dialog.card", { "aria-label": question },
    h("h2", question),
    h("p", consequence),
    h("div.actions", h("button", answer("no"), "Keep"), h("button.danger", answer("yes"), verb)),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}
