// One picture, large, with what is known of it.

import { address, get, send, status } from "./api.js";
import { failure, fill, h, isPlain, isTyping, onSubmit, toast } from "./dom.js";
import { moreLike, tile } from "./grid.js";
import { closePicture, go, openPicture } from "./route.js";
import { isTicked, tick } from "./tray.js";

const dialog = document.getElementById("picture");
let shown = null;

const tileOf = (id) => document.querySelector(`main .tile[data-id="${CSS.escape(id)}"]`);

function step(by) {
  const ids = [...document.querySelectorAll("main .tile[data-id]")].map((each) => each.dataset.id);
  const next = ids.includes(shown) && ids[ids.indexOf(shown) + by];
  if (!next) return;
  tileOf(next).scrollIntoView({ block: "nearest" }); // which loads further ones
  openPicture(next);
}

dialog.tabIndex = -1;
dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  closePicture();
});
dialog.addEventListener("mousedown", (event) => event.target === dialog && closePicture());
dialog.addEventListener("keydown", (event) => {
  if (isTyping(event) || !isPlain(event) || event.target.closest(".tile")) return;
  if (event.key === "ArrowLeft" || event.key === "ArrowRight") step(event.key === "ArrowLeft" ? -1 : 1);
  else if (event.key === "m") go(moreLike(shown));
});

export async function showPicture(id) {
  const last = shown;
  shown = id;
  if (!id) {
    dialog.close();
    return last && tileOf(last)?.querySelector("a").focus();
  }
  const base = `/api/pictures/${encodeURIComponent(id)}`;
  const image = h("img", { src: tileOf(id)?.querySelector("img").src ?? `${base}/thumbnail`, alt: "" });
  const stage = h("div.stage", {}, h("div.view", {}, image)), facts = h("div");
  const bar = h("div.row", {},
    h("button.quiet", { onclick: () => step(-1), "aria-label": "Previous" }, "←"),
    h("button.quiet", { onclick: () => step(1), "aria-label": "Next" }, "→"),
    h("button.quiet.end", { onclick: closePicture, "aria-label": "Close" }, "✕"));
  fill(dialog, stage, h("div.facts", {}, bar, facts));
  if (!dialog.open) dialog.showModal();
  dialog.focus();
  try {
    const about = await get(`pictures/${encodeURIComponent(id)}`);
    if (shown !== id) return;
    const large = h("img", { src: `${base}/large`, onload: () => (image.src = large.src) });
    if (about.printed) stage.append(pageSwitch(stage.firstChild, image, about.printed, base));
    const similar = h("div.grid.small", { id: "similar" });
    fill(facts, caption(about), actions(about, base), origin(about, base), h("h3", {}, "Similar"), similar);
    const { hits } = await get("search", { like: id, top: 9 });
    fill(similar, hits.map((hit) => tile(hit)));
  } catch (error) {
    facts.append(failure(error));
  }
}

function pageSwitch(view, image, { page, box: [left, top, right, bottom] }, base) {
  const mark = h("div.box"), share = (value) => `${100 * value}%`;
  mark.style.inset = [top, 1 - right, 1 - bottom, left].map(share).join(" ");
  const sheet = h("div.sheet", {}, h("img", { src: `${base}/page`, alt: `Page ${page}` }), mark);
  const buttons = [["Picture", image], [`On page ${page}`, sheet]].map(([label, content]) => h("button", {
    "aria-pressed": String(content === image),
    onclick: (event) => {
      fill(view, content);
      for (const each of buttons) each.setAttribute("aria-pressed", each === event.target);
    },
  }, label));
  return h("div.row", {}, buttons);
}

// Only what `correction` names is changed, so that nothing else is overwritten.
export async function correct(id, correction) {
  const { change } = await send("PUT", `corrections/${id}`, correction);
  const when = status.has_workspace ? " Training follows with the next cutline train or dvc repro." : "";
  toast(`Saved.${when} `, change && h("button", { onclick: () => undo({ change }, id) }, "Take it back"));
  await changed(id);
}

export async function undo(which, id) {
  await send("POST", "undo", which);
  toast("Undone.");
  await changed(id);
}

async function changed(id) {
  dispatchEvent(new Event("corrected"));
  if (shown === id) await showPicture(id);
}

function caption(about) {
  const save = (form) => correct(about.id, { captions: form.get("caption").split("\n").filter((line) => line.trim()) });
  const edit = () => {
    const text = h("textarea", { name: "caption", rows: 8, required: true, "aria-label": "Caption" }, about.caption);
    fill(holder, h("form", { onsubmit: onSubmit(save) }, text, h("div.row", {},
      h("button.primary", {}, "Save"),
      h("button", { type: "button", onclick: () => holder.replaceWith(caption(about)) }, "Cancel"),
      h("span.soft", {}, "One caption a line"))));
    text.focus();
  };
  const holder = h("div", {},
    about.caption ? h("p.caption", { dir: "auto" }, about.caption) : h("p.soft", {}, "No caption"),
    h("div.row", {}, about.left_out ? [
      h("span.tag", {}, "left out"),
      h("button", { onclick: () => correct(about.id, { left_out: false }) }, "Put it back"),
    ] : [
      h("button", { onclick: edit }, about.caption ? "Correct the caption" : "Write a caption"),
      h("button", { onclick: () => correct(about.id, { left_out: true }) }, "Leave out"),
      about.corrected && h("button", { onclick: () => undo({ picture: about.id, field: "captions" }, about.id) }, "Undo"),
    ]));
  return holder;
}

function actions(about, base) {
  const hasRights = about.credit || about.licence;
  const label = () => (isTicked(about.id) ? "Untick" : "Tick");
  const toggle = (event) => {
    tick([about.id], !isTicked(about.id));
    event.target.textContent = label();
  };
  return h("div.row", {},
    h("a.button.primary", { href: moreLike(about.id) }, "More like this"),
    h("button", { onclick: toggle }, label()),
    h("a.button", { href: `${base}/${hasRights ? "credited.zip" : "original"}`, download: true }, about.has_original ? "Download" : "Download the shrunk copy"),
    hasRights && h("a.soft", { href: `${base}/original`, download: true, title: "Without the table of its credit and licence" }, "The file alone"));
}

function origin(about, base) {
  const outside = (url) => url && h("a", { href: url, target: "_blank", rel: "noreferrer" }, url);
  const file = about.printed && [h("a", { href: `${base}/document`, download: true }, about.printed.file), `, page ${about.printed.page}`];
  const narrow = (name, value) => (value.length > 80 ? value : h("a", { href: address("/", { where: `${name}=${value}` }) }, value));
  const fields = Object.entries(about.fields).map(([name, values]) => [name, [values].flat().map((value, at) => [at > 0 && "; ", narrow(name, value)])]);
  const unlessField = (value) => !Object.values(about.fields).some((values) => [values].flat().join("; ") === value) && value;
  const rows = [
    ...fields,
    ["Credit", unlessField(about.credit)],
    ["Title", about.title],
    ["Date", unlessField(about.date)],
    ["Source", h("a", { href: address("/", { source: about.source }) }, about.source)],
    ["Page", outside(about.url)],
    about.image_url ? ["Original", outside(about.image_url)] : ["File", file || about.path],
    ["Cite as", about.citation],
  ];
  return h("dl", {}, rows.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", { dir: "auto" }, value)]));
}
