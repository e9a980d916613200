// The list of jobs.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { keepFresh } from "../live.js";
import { empty, table } from "../parts.js";
import { ago, duration, moment, percent, secondsBetween } from "../units.js";
import { actions, badge, hasEnded, STATUSES, summary } from "./job.js";
import { nameOf } from "./names.js";

const PAGE_SIZE = 25;

export function listPage(root, signal) {
  document.title = "Jobs · gpusort";
  let query = { status: "", cursors: [] }; // a cursor for each page that was turned

  function ask(changes) {
    query = { ...query, ...changes };
    refresh();
  }

  function filter([status, label]) {
    const onclick = () => ask({ status, cursors: [] });
    return h("button", { "aria-pressed": `${status === query.status}`, onclick }, label);
  }

  function pager({ cursors }, next) {
    const turn = (label, to) =>
      h("button", { disabled: !to, onclick: () => ask({ cursors: to }) }, label);
    return h("div.actions",
      turn("Newer", cursors.length > 0 && cursors.slice(0, -1)),
      turn("Older", next && [...cursors, next]),
    );
  }

  const refresh = keepFresh(signal, async () => {
    const asked = query;
    const given = { limit: PAGE_SIZE, status: asked.status, cursor: asked.cursors.at(-1) };
    const search = new URLSearchParams(Object.entries(given).filter(([, value]) => value));
    const { jobs, next } = await call("GET", `/jobs?${search}`, { signal });
    update(root,
      h("header.title",
        h("h1", "Jobs"),
        h("div.segments", { role: "group", "aria-label": "Status" },
          Object.entries({ "": "All", ...STATUSES }).map(filter),
        ),
      ),
      jobs.length
        ? h("div.card.flush", jobTable(jobs, refresh))
        : empty(`No ${asked.status} jobs`, h("a", { href: "#/" }, "Sort a file")),
      (next || asked.cursors.length > 0) && pager(asked, next),
    );
    return jobs.every(hasEnded) ? 3 : 1;
  });
}

export function jobTable(jobs, onChange) {
  const headings = {
    Job: "job",
    Status: "state",
    Took: "number wide",
    Submitted: "number wide",
    Actions: "unlabelled",
  };
  const row = (job) => ({
    key: job.id,
    cells: [
      [h("a", { href: `#/jobs/${job.id}` }, nameOf(job)), h("p.muted", summary(job))],
      [badge(job), job.status === "running" && h("span.muted", percent(job.progress.fraction))],
      job.started_at && job.finished_at && duration(secondsBetween(job.started_at, job.finished_at)),
      h("time", { datetime: job.created_at, title: moment(job.created_at) }, ago(job.created_at)),
      actions(job, { isListed: true, onChange }),
    ],
  });
  return h("div.jobs", table("Jobs", headings, jobs.map(row)));
}
