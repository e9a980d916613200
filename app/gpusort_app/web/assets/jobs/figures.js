// A finished job's three headline figures.

import { h } from "../dom.js";
import { bytes, counted, duration, large, percent } from "../units.js";

const DEVICES = { gpu: "GPU", slice: "GPU slice", cpu: "CPU thread" };

export function figures(metrics) {
  return h("div.figures", speed(metrics), bandwidth(metrics), scaling(metrics));
}

function figure({ title, tag, value, unit, meter, text }) {
  const told = `${meter.label}: ${percent(meter.fraction)}`;
  return h("section.card.figure", { "aria-label": title },
    h("h2", title, tag && h("span.tag", tag)),
    h("p.value", value, " ", h("span", unit)),
    h("div.meter", { role: "img", "aria-label": told, title: told },
      h("div", { style: `width: ${100 * Math.min(1, meter.fraction)}%` }),
    ),
    h("p.muted", text),
  );
}

function speed({ rows_per_second, sort_seconds, total_seconds, device_count, device_kind }) {
  const devices = counted(device_count, DEVICES[device_kind] ?? "device");
  return figure({
    title: "Speed",
    value: large(rows_per_second),
    unit: "rows/s",
    meter: { label: "The sort's share of the job's time", fraction: sort_seconds / total_seconds },
    text: `Sorting on ${devices} took ${duration(sort_seconds)} of the job's ` +
      `${duration(total_seconds)}.`,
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

function scaling(metrics) {
  const { scaling_efficiency: fraction, scaling_basis: basis, device_count } = metrics;
  return figure({
    title: "Scaling efficiency",
    tag: basis.replace("-", " "),
    value: percent(fraction),
    unit: `on ${counted(device_count, "device")}`,
    meter: { label: "Scaling efficiency against the ideal", fraction },
    text: howObtained(metrics),
  });
}

function howObtained({ scaling_basis, baseline_device_count, device_kind }) {
  switch (scaling_basis) {
    case "measured":
      return `Measured by sorting again on ${counted(baseline_device_count, "device")}. ` +
        "100% is a speed-up in step with the devices.";
    case "estimated":
      return [
        "Estimated from the devices' encode and runs times",
        device_kind !== "gpu" && ", which flatters devices that share one memory",
        ". The option ", h("code", "baseline"), " measures it.",
      ];
    case "single-device":
      return "One device did it all, so this is 100% by definition.";
  }
}
