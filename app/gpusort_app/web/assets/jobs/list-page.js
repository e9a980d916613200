// The list of jobs. Its filters and its page are in the address, so that Back returns to them.

import { call } from "../api.js";
import { h, update } from "../dom.js";
import { keepFresh } from "../live.js";
import { empty, table } from "../parts.js";
import { ago, duration, moment, percent, secondsBetween } from "../units.js";
import { lostAttempts } from "./history.js";
import { actions, badge, hasEnded, nameOf, placeInQueue, STATUSES, summary } from "./job.js";
import { checkResults } from "./results.js";

const PAGE_SIZE = 25;

let lastAddress = "#/jobs";
export const lastListAddress = () => lastAddress;

export function listPage(root, signal, search) {
  document.title = "Jobs · gpusort";
  lastAddress = location.hash;
  let query = parsed(search);
  let scrollToRestore = history.state?.scrollY;

  function ask(changes) {
    query = { ...query, cursors: [], ...changes };
    lastAddress = addressOf(query);
    history.replaceState(null, "", lastAddress);
    drawFilters();
    refresh();
  }

  const oninput = ({ target }) => ask({ name: target.value });
  const searchBox = h("input", { type: "search", "aria-label": "Search", placeholder: "Search by name", value: query.name, oninput });
  const filters = h("div.segments", { role: "group", "aria-label": "Status" });
  const listing = h("div.page");

  function drawFilters() {
    const filter = ([status, label]) =>
      h("button", { "aria-pressed": `${status === query.status}`, onclick: () => ask({ status }) }, label);
    update(filters, Object.entries({ "": "All", ...STATUSES }).map(filter));
  }

  function pager({ cursors }, next) {
    const turn = (label, to) =>
      h("button", { disabled: !to, onclick: () => ask({ cursors: to }) }, label);
    return h("div.actions",
      turn("Newer", cursors.length > 0 && cursors.slice(0, -1)),
      turn("Older", next && [...cursors, next]),
    );
  }

  drawFilters();
  root.append(h("header.title", h("h1", "Jobs"), h("div.filters", searchBox, filters)), listing);
  // The browser cannot restore this itself, since the list comes later than the page.
  listing.onclick = () => history.replaceState({ scrollY }, "");

  const refresh = keepFresh(signal, async () => {
    const asked = query;
    const given = { limit: PAGE_SIZE, status: asked.status, name: asked.name.trim(), cursor: asked.cursors.at(-1) };
    const { jobs, next } = await call("GET", `/jobs?${queryOf(Object.entries(given))}`, { signal });
    await checkResults(jobs, signal);
    update(listing,
      jobs.length ? h("div.card.flush", jobTable(jobs, refresh)) : nothingFound(asked),
      (next || asked.cursors.length > 0) && pager(asked, next),
    );
    if (scrollToRestore) scrollTo(0, scrollToRestore);
    scrollToRestore = null;
    return jobs.every(hasEnded) ? 3 : 1;
  });
}

/** There is a cursor for each page that was turned. */
function parsed(search) {
  const given = new URLSearchParams(search);
  const status = Object.hasOwn(STATUSES, given.get("status")) ? given.get("status") : "";
  return { status, name: given.get("name") ?? "", cursors: given.getAll("cursor") };
}

function addressOf({ status, name, cursors }) {
  const query = queryOf([["status", status], ["name", name], ...cursors.map((cursor) => ["cursor", cursor])]);
  return query ? `#/jobs?${query}` : "#/jobs";
}

function queryOf(pairs) {
  return new URLSearchParams(pairs.filter(([, value]) => value)).toString();
}

function nothingFound({ status, name }) {
  if (name.trim()) return empty(`No ${status} job has “${name.trim()}” in its name`, "Try a part of the file's name.");
  return empty(`No ${status} jobs`, h("a", { href: "#/" }, "Sort a file"));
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
      [h("a", { href: `#/jobs/${job.id}` }, nameOf(job)), h("p.muted", summary(job), lossNote(job))],
      [badge(job), h("span.muted", job.status === "running" ? percent(job.progress.fraction) : placeInQueue(job))],
      job.started_at && job.finished_at && duration(secondsBetween(job.started_at, job.finished_at)),
      h("time", { datetime: job.created_at, title: moment(job.created_at) }, ago(job.created_at)),
      actions(job, { isListed: true, onChange }),
    ],
  });
  return h("div.jobs", table("Jobs", headings, jobs.map(row)));
}

function lossNote(job) {
  return lostAttempts(job) && [" · ", h("span.warning", lostAttempts(job))];
}
