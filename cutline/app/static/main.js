// Draw the page that the address names, and keep the server's status in view.

import { get, pause, prefixed, status, unprefixed } from "./api.js";
import { checkPage } from "./check.js";
import { comparePage } from "./compare.js";
import { count, fill, h, isPlain, isTyping, number, toast } from "./dom.js";
import { onGridKey } from "./grid.js";
import { mapPage } from "./map.js";
import { showPicture } from "./picture.js";
import { go, here, pagePath, params, redraw } from "./route.js";
import { searchByFile, searchPage } from "./search.js";
import { selectionsPage } from "./selections.js";
import { sortPage } from "./sort.js";

// Each draws into `main`, and may return a function that brings it up to date.
const PAGES = {
  "/": searchPage, "/map": mapPage, "/sort": sortPage,
  "/check": checkPage, "/selections": selectionsPage, "/compare": comparePage,
};
const main = document.querySelector("main"), byId = (id) => document.getElementById(id);
let drawn, update, leaving = new AbortController();

function route({ detail } = {}) {
  if (here() !== drawn || detail?.again) {
    const wasTyping = document.activeElement?.name === "q";
    leaving.abort();
    leaving = new AbortController();
    if (here() !== drawn) scrollTo(0, 0);
    drawn = here();
    update = PAGES[pagePath()](main, leaving.signal);
    if (wasTyping || !location.search) main.querySelector("[name=q]")?.focus();
    main.querySelector("[name=q]")?.setSelectionRange(1e6, 1e6);
    for (const link of document.querySelectorAll("header nav a")) {
      link.ariaCurrent = link.pathname === location.pathname ? "page" : null;
    }
    const page = params().get("q") || document.querySelector("header [aria-current]").textContent;
    document.title = `${page} · ${status.name ?? "cutline"}`;
  }
  showPicture(params().get("open"));
}

function timeLeft(seconds) {
  if (seconds == null) return "";
  const left = seconds < 90 ? `${Math.ceil(seconds)} s` : seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
  return `, ${left} left`;
}

function progress() {
  const { ready, phase, indexed, pictures, unreadable, trouble } = status;
  if (trouble) return h("span.wrong", {}, trouble);
  if (ready) return [count(pictures - unreadable, "picture"), unreadable && [", ", h("a", { href: "/check?part=rejects" }, `${number(unreadable)} unreadable`)]];
  if (phase !== "indexing") return [h("progress"), `${phase[0].toUpperCase()}${phase.slice(1)}…`];
  return [h("progress", { value: indexed, max: pictures }), `Indexed ${number(indexed)} of ${number(pictures)}${timeLeft(status.seconds_left)}`];
}

async function readStatus() {
  const before = { ...status };
  try {
    Object.assign(status, await get("status"));
  } catch (error) {
    return fill(byId("progress"), h("span.wrong", {}, error.status ? error.message : "Not connected"));
  }
  fill(byId("progress"), progress());
  byId("name").textContent = status.name;
  if (["version", "phase", "indexed"].some((key) => status[key] !== before[key])) update?.(status.version !== before.version);
}

function setTheme(theme) {
  if (theme) localStorage.theme = document.documentElement.dataset.theme = theme;
}

function takeFile(event, { files }) {
  if (!files.length) return;
  event.preventDefault();
  searchByFile(files[0]);
}

addEventListener("route", route);
addEventListener("popstate", () => route());
addEventListener("corrected", () => update?.(true));
addEventListener("unhandledrejection", (event) => {
  const { name, message, status: refused } = event.reason ?? {};
  if (refused || name === "AbortError") event.preventDefault(); // which is no fault of the page
  if (name !== "AbortError") toast(h("span.wrong", {}, message));
});
addEventListener("paste", (event) => takeFile(event, event.clipboardData));
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop") takeFile(event, event.dataTransfer);
  });
}
addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (link?.origin !== location.origin || event.defaultPrevented || !isPlain(event) || event.shiftKey) return;
  if (!Object.keys(PAGES).map(prefixed).includes(link.pathname)) return;
  event.preventDefault();
  go(unprefixed(link.pathname) + link.search);
});
addEventListener("keydown", (event) => {
  if (isTyping(event) || !isPlain(event)) return;
  if (event.key === "?") byId("keys").showModal();
  else if (event.key !== "/") onGridKey(event);
  else {
    event.preventDefault();
    if (!main.querySelector("[name=q]")) go("/");
    main.querySelector("[name=q]").select();
  }
});
byId("help").onclick = () => byId("keys").showModal();
byId("theme").onclick = () => {
  const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  setTheme(isDark ? "light" : "dark");
  if (pagePath() === "/map") redraw();
};

setTheme(localStorage.theme);
await readStatus();
route();
for (;;) {
  await pause(status.ready ? 5 : 2);
  await readStatus();
}
