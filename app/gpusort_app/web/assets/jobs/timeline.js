// When the host and each device, or else each worker, did what, and the time that each phase took in all.

import { h } from "../dom.js";
import { table } from "../parts.js";
import { bytes, counted, duration, percent } from "../units.js";
import { colourOf, workOf } from "./phases.js";

const MOST_TICKS = 5;
// Joining near spans makes slight overlaps. Below this share of the chart, they get no row.
const SLIGHT_OVERLAP = 0.03;

const lengthOf = ({ start, end }) => end - start;
const isShared = ({ timeline: spans }) => spans.some((span) => span.worker);

export function timeline(metrics, isZoomed, onToggle) {
  const toggle = h("input", { type: "checkbox", checked: isZoomed, onchange: onToggle });
  return h("section.card.timeline", { "data-key": "timeline", "aria-label": "Timeline" },
    h("header",
      h("h2", "Timeline"),
      metrics.timeline && !isShared(metrics) && h("label.check", toggle, "Zoom in on the devices"),
    ),
    metrics.timeline
      ? chart(metrics, shownTime(metrics, isZoomed))
      : h("p.muted", "An earlier version ran this job, and recorded only how long each phase took."),
    legend(metrics),
  );
}

function shownTime({ timeline: spans, total_seconds }, isZoomed) {
  const computing = spans.filter((span) => span.device !== null && lengthOf(span) > 0);
  if (!isZoomed || !computing.length) return { start: 0, end: total_seconds };
  return {
    start: Math.min(...computing.map((span) => span.start)),
    end: Math.max(...computing.map((span) => span.end)),
  };
}

function chart(metrics, shown) {
  return h("div.chart", (isShared(metrics) ? workerLanes : deviceLanes)(metrics, shown), axis(shown));
}

function workerLanes({ timeline: spans, workers }, shown) {
  return workers.map(({ name, rows }) => [
    h("div.lane-name", name, h("span.muted", counted(rows, "row"))),
    lane(name, "", spans.filter((span) => span.worker === name), shown),
  ]);
}

function deviceLanes({ timeline: spans, devices }, shown) {
  const visible = spans.filter((span) => span.end >= shown.start && span.start <= shown.end);
  const spansOf = (device) => visible.filter((span) => span.device === device);
  return [
    h("div.lane-name", "Host"),
    lane("Host", "host", spansOf(null), shown),
    devices.map(({ name, rows }) => [
      h("div.lane-name", name, h("span.muted", counted(rows, "row"))),
      lane(name, "", spansOf(name), shown),
    ]),
  ];
}

function lane(name, look, spans, shown) {
  const phases = [...new Set(spans.map((span) => span.phase))];
  // The longest come first, so that the short ones lie on top of them.
  const row = (members) => h("div",
    members.toSorted((a, b) => lengthOf(b) - lengthOf(a)).map((span) => bar(span, shown)),
  );
  const label = `${name}: ${phases.join(", ") || "idle"}`;
  return h("div.lane", { class: look, role: "img", "aria-label": label },
    inRows(phases, spans, SLIGHT_OVERLAP * lengthOf(shown)).map(row),
  );
}

/** Each phase goes to the first row that has room for it, so phases that ran at once all show. */
function inRows(phases, spans, tolerance) {
  const rows = [];
  for (const phase of phases) {
    const members = spans.filter((span) => span.phase === phase);
    const free = rows.find((row) => overlap(row, members) <= tolerance);
    if (free) free.push(...members);
    else rows.push(members);
  }
  return rows;
}

function overlap(some, others) {
  let seconds = 0;
  for (const a of some) {
    for (const b of others) {
      seconds += Math.max(0, Math.min(a.end, b.end) - Math.max(a.start, b.start));
    }
  }
  return seconds;
}

function bar(span, shown) {
  const left = Math.max(span.start, shown.start) - shown.start;
  const right = Math.min(span.end, shown.end) - shown.start;
  const style =
    `left: ${share(left, shown)}; width: ${share(right - left, shown)}; ${colourOf(span.phase)}`;
  const title = `${span.phase}: ${duration(lengthOf(span))}, from ${duration(span.start)}`;
  return h("div.span", { style, title }, h("span", span.phase));
}

function share(seconds, shown) {
  return `${(100 * seconds) / lengthOf(shown)}%`;
}

/** Zoomed in, the ticks count on from the first, since their own times could all read alike. */
function axis(shown) {
  function tick(offset) {
    const isRelative = shown.start > 0 && offset > 0;
    const label = isRelative ? `+${duration(offset)}` : duration(shown.start + offset);
    return h("span", { style: `left: ${share(offset, shown)}` }, label);
  }
  return h("div.axis", { "aria-hidden": "true" }, ticks(lengthOf(shown)).map(tick));
}

/** Round times from 0, short of the right edge, where a label would not fit. */
function ticks(total) {
  const power = 10 ** Math.floor(Math.log10(total / MOST_TICKS));
  const step = [1, 2, 5, 10].map((n) => n * power).find((own) => total / own <= MOST_TICKS);
  return Array.from({ length: Math.ceil((0.85 * total) / step) }, (_, i) => i * step);
}

function legend({ phases, whole_job, total_seconds }) {
  const total = whole_job?.seconds ?? total_seconds;
  const row = ({ name, seconds, bytes: moved }) => ({
    key: name,
    cells: [
      h("span.swatch", { style: colourOf(name) }, name),
      workOf(name),
      duration(seconds),
      percent(seconds / total),
      moved > 0 && bytes(moved),
    ],
  });
  const headings = {
    Phase: "",
    Work: "wide muted",
    Time: "number",
    "Of the job": "number wide",
    Moved: "number",
  };
  return table("Phases", headings, phases.map(row));
}
