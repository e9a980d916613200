// The live workers, and their devices.

import { call } from "./api.js";
import { serviceTime } from "./clock.js";
import { h, update } from "./dom.js";
import { keepFresh } from "./live.js";
import { empty, notice, table } from "./parts.js";
import { ago, counted, memory, moment } from "./units.js";

const KINDS = { gpu: "GPU", slice: "Slice of a GPU", cpu: "CPU" };

export function workersPage(root, signal) {
  document.title = "Workers · gpusort";
  const seen = new Map(); // by name, so that a worker that goes leaves a trace
  keepFresh(signal, async () => {
    const { workers } = await call("GET", "/workers", { signal });
    for (const worker of workers) seen.set(worker.name, { ...worker, seenAt: serviceTime() });
    const gone = [...seen.values()].filter(({ name }) => !workers.some((live) => live.name === name));
    update(root,
      h("header.title",
        h("div", h("h1", "Workers"), workers.length > 0 && h("p.muted", capacity(workers))),
      ),
      gone.map(loss),
      workers.length ? workers.map(card) : empty("No worker is ready", noWorkerCure()),
    );
    return 2;
  });
}

export function capacity(workers) {
  const devices = workers.flatMap((worker) => worker.devices);
  return `${counted(workers.length, "worker")} with ${counted(devices.length, "device")}`;
}

export function noWorkerCure() {
  return ["Jobs wait until one has warmed up. To start one, run ", h("code", "gpusort worker"), "."];
}

function loss({ name, job, seenAt }) {
  return notice("warn", `The worker ${name} has gone`,
    `It was last seen at ${moment(seenAt)}. `,
    job && h("a", { href: `#/jobs/${job}` }, "See the job that it was running."),
  );
}

function card({ name, host, pid, ready_at, devices, job }) {
  const row = (device) => ({
    key: device.name,
    cells: [
      h("code", { title: device.uuid }, device.name),
      device.model,
      KINDS[device.kind] ?? device.kind,
      memory(device.memory_bytes),
    ],
  });
  return h("section.card.flush", { "data-key": name, "aria-label": name },
    h("header",
      h("div", h("h2", name), h("p.muted", `Process ${pid} on ${host}, started ${ago(ready_at)}`)),
      // The service tells only of the asker's own jobs, so a worker without one may not be idle.
      job
        ? h("a.badge.running", { href: `#/jobs/${job}` }, `Running ${job.slice(0, 8)}`)
        : h("span.badge.succeeded", "Live"),
    ),
    table("Devices", { Device: "", Model: "", Kind: "wide", Memory: "number" }, devices.map(row)),
  );
}
