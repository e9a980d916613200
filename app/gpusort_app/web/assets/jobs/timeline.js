// Where a job's time went. The service reports durations and no start times, so the phases are
// laid end to end.

import { h } from "../dom.js";
import { table } from "../parts.js";
import { bytes, counted, duration, percent } from "../units.js";
import { colourOf, isFilePhase, workOf } from "./phases.js";

const MOST_TICKS = 5;

export function timeline({ phases, devices }, showsFiles, onToggle) {
  const lanes = devices
    .filter((device) => device.phases)
    .map(({ name, rows, phases }) => ({
      name,
      note: counted(rows, "row"),
      phases: phases.filter((phase) => showsFiles || !isFilePhase(phase.name)),
    }));
  const order = phases.map((phase) => phase.name);
  const toggle = h("input", { type: "checkbox", checked: showsFiles, onchange: onToggle });
  return h("section.card.timeline", { "data-key": "timeline", "aria-label": "Timeline" },
    h("header", h("h2", "Timeline")),
    chart([{ name: "Whole job", phases }], order),
    lanes.length > 0 && [
      h("header", h("h3", "On each device"), h("label.check", toggle, "With read and write")),
      chart(lanes, order),
    ],
    h("p.muted",
      "Drawn from durations, not from start times: each phase begins where the slowest device " +
      "ended the one before. Phases that overlapped or ran in rounds appear once, in a row.",
    ),
    legend(phases),
  );
}

function chart(lanes, order) {
  const starts = new Map();
  let total = 0;
  const all = lanes.flatMap((lane) => lane.phases);
  for (const name of new Set([...order, ...all.map((phase) => phase.name)])) {
    starts.set(name, total);
    total += Math.max(0, ...all.filter((own) => own.name === name).map((own) => own.seconds));
  }
  const place = (seconds) => `${total && (100 * seconds) / total}%`;

  const told = ({ name, seconds }) => `${name} ${duration(seconds)}`;
  function span(phase) {
    const { name, seconds } = phase;
    const style = `left: ${place(starts.get(name))}; width: ${place(seconds)}; ${colourOf(name)}`;
    return h("div.span", { style, title: told(phase) }, h("span", name));
  }
  const lane = ({ name, note, phases }) => [
    h("div.lane-name", name, note && h("span.muted", note)),
    h("div.lane", { role: "img", "aria-label": `${name}: ${phases.map(told).join(", ")}` },
      phases.map(span),
    ),
  ];
  const tick = (seconds) => h("span", { style: `left: ${place(seconds)}` }, duration(seconds));
  return h("div.chart", lanes.map(lane), h("div.axis", { "aria-hidden": "true" }, ticks(total).map(tick)));
}

/** Round times from 0, short of the right edge, where a label would not fit. */
function ticks(total) {
  if (!total) return [];
  const power = 10 ** Math.floor(Math.log10(total / MOST_TICKS));
  const step = [1, 2, 5, 10].map((n) => n * power).find((own) => total / own <= MOST_TICKS);
  return Array.from({ length: Math.ceil((0.88 * total) / step) }, (_, i) => i * step);
}

function legend(phases) {
  const total = phases.reduce((sum, phase) => sum + phase.seconds, 0);
  const row = ({ name, seconds, bytes: moved }) => ({
    key: name,
    cells: [
      h("span.swatch", { style: colourOf(name) }, name),
      workOf(name),
      duration(seconds),
      percent(total && seconds / total),
      moved > 0 && bytes(moved),
    ],
  });
  const headings = { Phase: "", Work: "wide muted", Time: "number", Share: "number", Moved: "number" };
  return table("Phases", headings, phases.map(row));
}
