// Check the corpus: duplicates, captions that do not fit, rejects, and what has been corrected.

import { address, get, pause, status } from "./api.js";
import { choice, count, empty, failure, fill, h, number } from "./dom.js";
import { endless, tile } from "./grid.js";
import { correct, undo } from "./picture.js";
import { go, here, openPicture, params } from "./route.js";

const PARTS = {
  duplicates: ["Duplicates", duplicates],
  misfits: ["Captions that fit least", misfits],
  rejects: ["Rejects", rejects],
  corrections: ["Your corrections", corrections],
};

export function checkPage(main, signal) {
  const part = Object.hasOwn(PARTS, params().get("part")) ? params().get("part") : "duplicates";
  const tabs = Object.entries(PARTS).map(([key, [text]]) =>
    h("a", { href: address("/check", { part: key }), "aria-current": key === part && "true" }, text));
  const lead = h("div.row.soft"), content = PARTS[part][1](lead, signal);
  fill(main, h("nav", { "aria-label": "Checks" }, tabs), lead, content);
  return content.refresh;
}

function checked(hit, ...more) {
  const toggle = () => correct(hit.id, { left_out: !hit.left_out });
  const leaveOut = h("button.end", { onclick: toggle }, hit.left_out ? "Put it back" : "Leave out");
  return tile(hit, { footer: [more, hit.corrected && h("span.tag", {}, "corrected"), leaveOut] });
}

function duplicates(lead, signal) {
  return endless(async (offset, top, waiting) => {
    const found = await get("duplicates", { offset, top }, { signal, waiting });
    fill(lead, found.total && `${count(found.total, "group")} of pictures that are nearly the same.`);
    const items = found.groups.map((group) => h("section", {}, h("h3", {}, count(group.size, "picture")),
      h("div.grid", {}, group.hits.map((hit) => checked(hit)))));
    const none = found.are_sought ? empty("No duplicates") :
      empty("Not looked for", h("p", {}, "Duplicates are found when a corpus is made, as by `cutline train`."));
    return { items, total: found.total, none };
  }, h("div.groups"));
}

function misfits(lead, signal) {
  let isWatching = false;
  const results = endless(async (offset, top, waiting) => {
    const found = await get("misfits", { offset, top }, { signal, waiting }), isDone = found.total === found.captioned;
    const sofar = !isDone && ` ${number(found.total)} of ${number(found.captioned)} are judged so far.`;
    fill(lead, found.captioned && ["Worst first. A caption's fit is the share of other pictures that match it worse than its own, so a good one has a fit near 1.", sofar]);
    if (!isDone && !isWatching) {
      isWatching = pause(4).then(() => (isWatching = false) || signal.aborted || results.refresh());
    }
    const items = found.hits.map((hit) => checked(hit, h("span.tag", {}, `fit ${hit.fit.toFixed(2)}`)));
    return { items, total: found.total, none: empty(isDone ? "No captions" : "One moment") };
  }, h("div.grid.wordy"));
  return results;
}

const table = (names, body) => h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, names.map((name) => h("th", {}, name)))), body));
const row = (...cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell)));

function rejects(lead, signal) {
  const reason = params().get("reason"), body = h("tbody"), whole = table(["Source", "Reason", "Detail"], body);
  const results = endless(async (offset, top, waiting) => {
    const found = await get("rejects", { reason, offset, top }, { signal, waiting });
    const reasons = found.reasons.map((each) => [each.reason, `${each.reason} (${number(each.rows)})`]);
    fill(lead, reasons.length && choice("Reason", [["", "All reasons"], ...reasons], reason, (value) => go(here({ reason: value }))));
    whole.hidden = !found.total;
    return { items: found.rows.map((each) => row(each.source, each.reason, each.detail)), total: found.total, none: empty("Nothing was rejected") };
  }, body);
  whole.firstChild.append(body);
  results.prepend(whole);
  return results;
}

function corrections(lead, signal) {
  const holder = h("div");
  const line = (each, what, back) => row(
    each.is_present ? h("button.quiet", { onclick: () => openPicture(each.id) }, each.name) : each.name,
    what, h("button", { onclick: back }, "Undo"));
  const lines = (each) => [
    each.left_out && line(each, "Left out", () => correct(each.id, { left_out: false })),
    each.captions.length && line(each, each.captions.join(" / "), () => undo({ picture: each.id, field: "captions" }, each.id)),
  ];
  const how = "Open a picture to correct its caption, or to leave it out.";
  const where = status.has_workspace ? "These are in the workspace's changes.jsonl. " : "";
  holder.refresh = () => get("corrections", {}, { signal }).then(({ corrections: all }) => {
    fill(lead, all.length && `${where}Your own files are never changed.`);
    fill(holder, all.length ? table(["Picture", "Correction", ""], h("tbody", {}, all.map(lines))) : empty("No corrections", h("p", {}, how)));
  }, (error) => fill(holder, failure(error)));
  holder.refresh();
  return holder;
}
