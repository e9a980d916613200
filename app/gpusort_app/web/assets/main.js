// Shows the page that the address names. Each fills its element until its signal is aborted.

import { apiKey } from "./api.js";
import { h } from "./dom.js";
import { forgetEverywhere } from "./forget.js";
import { jobPage } from "./jobs/job-page.js";
import { listPage } from "./jobs/list-page.js";
import { keyPage } from "./key-page.js";
import { showOutage } from "./live.js";
import { complain, empty } from "./parts.js";
import { sortPage, takeFiles } from "./sort/sort-page.js";
import "./theme.js";
import { workersPage } from "./workers-page.js";

const ROUTES = [
  { pattern: /^(?:#\/?)?$/, tab: "#/", page: sortPage },
  { pattern: /^#\/jobs\/?(?:\?(.*))?$/, tab: "#/jobs", page: listPage },
  { pattern: /^#\/jobs\/([\w-]+)\/correct$/, tab: "#/", page: sortPage },
  { pattern: /^#\/jobs\/([\w-]+)$/, tab: "#/jobs", page: jobPage },
  { pattern: /^#\/workers$/, tab: "#/workers", page: workersPage },
  { pattern: /^/, page: missingPage },
];

const main = document.querySelector("main");
const forgetKey = document.getElementById("forget-key");
let visit = new AbortController();

function show(page, argument) {
  visit.abort();
  visit = new AbortController();
  showOutage(null);
  complain(null);
  forgetKey.hidden = !apiKey.get();
  main.replaceChildren(h("div.page"));
  page(main.firstChild, visit.signal, argument);
}

function route() {
  const { pattern, tab, page } = ROUTES.find(({ pattern }) => pattern.test(location.hash));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === tab ? "page" : null;
  }
  show(page, pattern.exec(location.hash)[1]);
}

function arrive() {
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

function missingPage(root) {
  document.title = "gpusort";
  root.append(empty("There is no such page", h("a", { href: "#/" }, "Sort a file")));
}

addEventListener("hashchange", arrive);
addEventListener("keyneeded", () => show(keyPage, arrive));
addEventListener("forget", () => visit.abort());
forgetKey.onclick = forgetEverywhere;

// A file may be dropped anywhere. Otherwise the browser would leave the page to show it.
addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  if (main.querySelector(".key-form")) return complain("Give your key first, and then drop the file.");
  location.hash = "#/";
  takeFiles([...event.dataTransfer.files]);
});

route();
