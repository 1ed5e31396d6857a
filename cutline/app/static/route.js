// Everything that a page shows follows from its address, so bookmarks and Back work.

import { address, prefixed, unprefixed } from "./api.js";

export const pagePath = () => unprefixed(location.pathname);
export const params = () => new URLSearchParams(location.search);

// This page's address with some values changed. An empty one is dropped.
export function here(changes = {}) {
  const now = params();
  const values = Object.fromEntries([...now.keys()].map((key) => [key, now.getAll(key)]));
  return address(pagePath(), { ...values, open: null, ...changes });
}

export function go(target, { replace = false, state = null } = {}) {
  const isSame = target === pagePath() + location.search;
  history[replace || isSame ? "replaceState" : "pushState"](state, "", prefixed(target));
  dispatchEvent(new CustomEvent("route", { detail: { again: isSame } }));
}

export const redraw = () => dispatchEvent(new CustomEvent("route", { detail: { again: true } }));

// Steps within the picture's dialog replace each other, so one Back closes it.
export function openPicture(id) {
  const replace = params().has("open");
  go(here({ open: id }), { replace, state: replace ? history.state : { overPage: true } });
}

export function closePicture() {
  if (history.state?.overPage) history.back();
  else go(here(), { replace: true });
}
