// Forget key. It leaves nothing of a user for the next one, in any tab.
//
// Each use changes a mark that all tabs share. Unlike a message, that also reaches a tab that is
// asleep, or is closed and then restored with its key.

import { apiKey } from "./api.js";
import { rememberedIds, remove } from "./sort/datasets.js";
import { THEME } from "./theme.js";

const MARK = "gpusort.forgotten";

const markIn = (storage) => storage.getItem(MARK) ?? "";
const markAtLoad = markIn(localStorage);

export function forgetEverywhere() {
  remove(rememberedIds());
  apiKey.forget();
  for (const name of Object.keys(localStorage)) {
    if (name.startsWith("gpusort.") && name !== THEME && name !== MARK) localStorage.removeItem(name);
  }
  localStorage.setItem(MARK, `${Date.now()}`);
  reloadIfForgotten();
}

/** A new document has none of the chosen files, and nothing that was read from them. */
function reloadIfForgotten() {
  if (markIn(localStorage) === markAtLoad) return;
  dispatchEvent(new Event("forget"));
  document.body.replaceChildren(); // at once, however long the service takes to answer
  history.replaceState(null, "", "#/"); // the address may hold a search
  location.reload();
}

if (markIn(sessionStorage) !== markAtLoad) {
  apiKey.forgetInTab();
  sessionStorage.setItem(MARK, markAtLoad);
}
addEventListener("storage", reloadIfForgotten);
addEventListener("pageshow", reloadIfForgotten);
