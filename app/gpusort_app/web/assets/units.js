// Figures as people read them.

import { serviceTime } from "./clock.js";

const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const RELATIVE = new Intl.RelativeTimeFormat("en");

/** The number and its unit, for units that lie a thousand apart. */
function scaled(value, units) {
  let step = 0;
  for (; value >= 999.5 && step < units.length - 1; step++) value /= 1000;
  return `${THREE_DIGITS.format(value)} ${units[step]}`.trim();
}

export const count = (value) => value.toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const large = (value) => scaled(value, ["", "thousand", "million", "billion", "trillion"]);
export const bytes = (value) => scaled(value, ["B", "kB", "MB", "GB", "TB", "PB"]);
export const memory = (value) => `${THREE_DIGITS.format(value / 2 ** 30)} GiB`;
export const moment = (time) => MOMENT.format(new Date(time));

export function percent(fraction) {
  return fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(fraction * 100)}%`;
}

export function duration(seconds) {
  if (seconds <= 0) return "0 s";
  if (seconds < 100) return scaled(seconds * 1e6, ["µs", "ms", "s"]);
  const whole = Math.round(seconds);
  const minutes = Math.floor(whole / 60);
  if (minutes < 60) return `${minutes} min ${whole % 60} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function secondsBetween(start, stop) {
  return (new Date(stop) - new Date(start)) / 1000;
}

export function ago(time) {
  const seconds = secondsBetween(time, serviceTime());
  for (const [unit, length] of Object.entries({ day: 86400, hour: 3600, minute: 60 })) {
    if (seconds >= length) return RELATIVE.format(-Math.floor(seconds / length), unit);
  }
  return "just now";
}
