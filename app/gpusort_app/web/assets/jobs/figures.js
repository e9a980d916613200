// A finished job's headline figures: the whole job's, and then the devices' own.

import { h } from "../dom.js";
import { bytes, counted, duration, large, percent } from "../units.js";

const DEVICES = { gpu: "GPU", slice: "GPU slice", cpu: "CPU thread" };
const STAGES = { read: "reading", devices: "the devices", spill: "spilling", write: "writing" };

/** A job that an earlier version stored has no `whole_job`. */
export function figures({ metrics, spec }) {
  const whole = metrics.whole_job;
  return [
    whole && group("Whole job", "leading", speed(whole), busy(metrics), wholeScaling(metrics)),
    metrics.clustering && group("Row groups that a query for one value reads", "", ...metrics.clustering.map(skipping)),
    spec.output !== "check" &&
      group("While sorting", "", sortingSpeed(metrics), bandwidth(metrics), sortingScaling(metrics)),
  ];
}

function group(title, look, ...members) {
  return h("section.card.figures", { class: look, "data-key": title, "aria-label": title },
    h("h2", title),
    h("div", members),
  );
}

function figure({ title, tag, value, unit, meter, subtitle, text }) {
  return h("section.figure", { "aria-label": title },
    h("h3", title, tag && h("span.tag", tag)),
    h("p.value", value, " ", h("span", unit)),
    meter ? bar(meter) : h("p.subtitle", subtitle),
    h("p.muted", text),
  );
}

function bar({ label, fraction }) {
  const told = `${label}: ${percent(fraction)}`;
  return h("div.meter", { role: "img", "aria-label": told, title: told },
    h("div", { style: `width: ${100 * Math.min(1, fraction)}%` }),
  );
}

function devicesOf({ device_count, device_kind }) {
  return counted(device_count, DEVICES[device_kind] ?? "device");
}

function skipping({ column, before, after }) {
  if (after === null) return figure({ title: column, value: "Not known", text: "The result has no statistics for it." });
  return figure({
    title: column,
    value: percent(after),
    unit: before !== null && `was ${percent(before)}`,
    meter: { label: "The share of row groups that are read", fraction: after },
    text: before === null ? "The input had no statistics for it." : "By the statistics of the result, and of the input.",
  });
}

function speed({ seconds, rows_per_second, bytes_per_second, bound_by }) {
  return figure({
    title: "Speed",
    tag: `bound by ${STAGES[bound_by] ?? bound_by}`,
    value: `${bytes(bytes_per_second)}/s`,
    subtitle: `${large(rows_per_second)} rows/s`,
    text: `It took ${duration(seconds)} from the first byte read to the last byte written.`,
  });
}

function busy(metrics) {
  const fraction = metrics.whole_job.device_busy_fraction;
  return figure({
    title: "Devices busy",
    value: percent(fraction),
    unit: "of the time",
    meter: { label: "The devices' busy share", fraction },
    text: `The share of the job in which its ${devicesOf(metrics)} computed, on average.`,
  });
}

function wholeScaling({ whole_job, device_count, baseline_device_count }) {
  const { scaling_efficiency: fraction, baseline_seconds } = whole_job;
  if (fraction === null) {
    return figure({
      title: "Scaling efficiency",
      value: "Not measured",
      text: ["The option ", h("code", "baseline"), " measures it, if there is room for a second run."],
    });
  }
  return figure({
    title: "Scaling efficiency",
    tag: "measured",
    value: percent(fraction),
    unit: `on ${counted(device_count, "device")}`,
    meter: { label: "The whole job's scaling efficiency", fraction },
    text: `The same job took ${duration(baseline_seconds)} on ` +
      `${counted(baseline_device_count, "device")}. 100% is a speed-up in step with the devices.`,
  });
}

function sortingSpeed(metrics) {
  const { rows_per_second, sort_seconds } = metrics;
  const seconds = metrics.whole_job?.seconds ?? metrics.total_seconds;
  return figure({
    title: "Speed",
    value: large(rows_per_second),
    unit: "rows/s",
    meter: { label: "The sort's share of the job's time", fraction: sort_seconds / seconds },
    text: `Sorting on ${devicesOf(metrics)} took ${duration(sort_seconds)} of the job's ` +
      `${duration(seconds)}.`,
  });
}

function bandwidth({ bandwidth_bytes_per_second: rate, bandwidth_fraction: fraction }) {
  return figure({
    title: "Bandwidth",
    value: `${bytes(rate)}/s`,
    unit: fraction > 0 && `of ${bytes(rate / fraction)}/s`,
    meter: { label: "Bandwidth against the limit", fraction },
    text: `${percent(fraction)} of the limit: the rate at which the same devices copy memory.`,
  });
}

function sortingScaling(metrics) {
  const { scaling_efficiency: fraction, scaling_basis: basis, device_count } = metrics;
  return figure({
    title: "Scaling efficiency",
    tag: basis.replace("-", " "),
    value: percent(fraction),
    unit: `on ${counted(device_count, "device")}`,
    meter: { label: "The sorting phases' scaling efficiency", fraction },
    text: howObtained(metrics),
  });
}

function howObtained({ scaling_basis, baseline_device_count, device_kind }) {
  switch (scaling_basis) {
    case "measured":
      return `Measured by sorting again on ${counted(baseline_device_count, "device")}, ` +
        "for the sorting phases alone.";
    case "estimated":
      return [
        "Estimated from the devices' encode and runs times",
        device_kind !== "gpu" && ", which flatters devices that share one memory",
        ".",
      ];
    case "single-device":
      return "One device did it all, so this is 100% by definition.";
  }
}
