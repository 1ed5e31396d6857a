// Search by words and pictures, and narrow the hits.

import { get, status, upload } from "./api.js";
import { choice, count, empty, fill, h, number, onSubmit } from "./dom.js";
import { endless, tile } from "./grid.js";
import { go, here, pagePath, params } from "./route.js";
import { tick } from "./tray.js";

const FILTERS = ["source", "since", "until", "captioned", "where", "region"];
const WHY = { words: "words", model: "looks like it" };

export function queryBox(placeholder, ...more) {
  const box = h("input", {
    type: "search", name: "q", value: params().get("q"), placeholder, "aria-label": "Search",
    maxlength: 2000, autocomplete: "off",
  });
  box.addEventListener("keydown", (event) => event.key === "ArrowDown" && document.querySelector(".tile a")?.focus());
  const search = (form) => go(here({ q: form.get("q").trim(), anyway: null }));
  return h("form.row.query", { role: "search", onsubmit: onSubmit(search) }, box, h("button.primary", {}, "Search"), more);
}

export async function searchByFile(file) {
  const like = await upload(file), isHere = pagePath() === "/";
  const q = isHere ? document.querySelector("[name=q]").value.trim() : null;
  go(isHere ? here({ q, like: [...params().getAll("like"), like], anyway: null }) : `/?like=${like}`);
}

export function searchPage(main, signal) {
  const now = params(), q = now.get("q") ?? "", like = now.getAll("like");
  const picker = h("input", { type: "file", accept: "image/*,.heic,.tif,.tiff", hidden: true, onchange: () => searchByFile(picker.files[0]) });
  const byPicture = h("button", { type: "button", title: "Or paste or drop one", onclick: () => picker.click() }, "By a picture…");
  const filters = h("div.row.filters"), summary = h("span.end", { id: "summary" });
  let isWeak = false, isComplete = true;

  const results = endless(async (offset, top, waiting) => {
    const asked = new URLSearchParams([...now, ["offset", offset], ["top", top]]);
    const found = await get("search", asked, { signal, waiting });
    const isRanked = q || like.length;
    [isWeak, isComplete] = [offset > 0 && isWeak, found.complete];
    const words = found.by_words && `${count(found.by_words, "picture")} with these words`;
    const tickAll = () => tick([...results.querySelectorAll(".tile")].map((each) => each.dataset.id), true);
    fill(summary, isRanked ? words : count(found.total, "picture"), found.hits.length &&
      h("button.quiet", { onclick: tickAll }, "Tick those shown"));
    const items = found.hits.flatMap((hit) => {
      const turns = isRanked && !isWeak && !hit.matched.length;
      isWeak ||= turns;
      const footer = [hit.matched.map((by) => h(`span.tag.${by}`, {}, WHY[by])), h("span.soft.end", {}, hit.date)];
      const own = tile(hit, { footer, words: hit.matched.includes("words") ? q : null });
      return turns ? [h("p.divider", {}, "Weaker hits, which may not show it"), own] : own;
    });
    return { items, total: found.total, none: nothing(now, found) };
  });

  const chip = (changes, ...content) => h("span.chip", {}, content,
    h("a.button.quiet", { href: here(changes), "aria-label": "Remove" }, "✕"));
  const chips = [
    ...like.map((id) => chip({ like: like.filter((other) => other !== id) },
      "Like", h("img", { src: `/api/pictures/${encodeURIComponent(id)}/thumbnail`, alt: "an example" }))),
    ...now.getAll("where").map((each, _, all) => chip({ where: all.filter((other) => other !== each) }, each.replace("=", ": "))),
    ...now.getAll("region").map(() => chip({ region: null }, "A part of the map")),
  ];
  const hint = like.length ? "Add words to the picture" : 'What it shows, a name, or a "quoted phrase"';
  fill(main, queryBox(hint, byPicture, picker), chips.length && h("div.row", {}, chips), fill(filters, summary), results);
  get("sources", {}, { signal }).then((known) => filters.prepend(...narrowing(now, known)), () => {});
  get("fields", {}, { signal }).then(({ fields }) => fields.length && summary.before(byField(now, fields, signal)), () => {});
  return (hasChanged) => (hasChanged || (!isComplete && scrollY < 600)) && results.refresh();
}

function narrowing(now, { sources, dated }) {
  const set = (key) => (value) => go(here({ [key]: value }));
  const date = (key, label) => h("label", {}, `${label} `, h("input", {
    type: "text", name: key, value: now.get(key), placeholder: "YYYY-MM-DD", title: "A year, a month or a day",
    onchange: (event) => set(key)(event.target.value.trim()),
  }));
  const from = sources.map(({ name, pictures }) => [name, `${name} (${number(pictures)})`]);
  const captions = [["", "With or without a caption"], ["true", "With a caption"], ["false", "Without a caption"]];
  return [
    sources.length > 1 && choice("Source", [["", "All sources"], ...from], now.get("source"), set("source")),
    choice("Caption", captions, now.get("captioned"), set("captioned")),
    ...(dated ? [date("since", "From"), date("until", "to")] : []),
  ].filter(Boolean);
}

// Choose a field, and then type one of its values, or a range of numbers or dates.
function byField(now, fields, signal) {
  const known = h("datalist", { id: "field-values" }), holder = h("form.row");
  const choose = async (name) => {
    const type = fields.find((each) => each.name === name)?.type;
    const placeholder = { text: "A value", number: "12, or 10..20", date: "1944, or 1944-06..1945" }[type];
    const value = h("input", { name: "value", list: known.id, required: true, placeholder, "aria-label": "Value", autocomplete: "off" });
    holder.onsubmit = onSubmit(() => go(here({ where: [...new Set([...now.getAll("where"), `${name}=${value.value.trim()}`])] })));
    fill(holder, menu, type && [value, fill(known), h("button", {}, "Narrow")]);
    if (!type) return;
    value.focus();
    const { values } = await get("fields/values", { name }, { signal });
    fill(known, values.filter((each) => each.value.length <= 80).map((each) => h("option", { value: each.value }, number(each.pictures))));
  };
  const menu = choice("Field", [["", "Narrow by a field"], ...fields.map(({ name }) => [name, name])], "", choose);
  return fill(holder, menu);
}

function nothing(now, found) {
  const isNarrowed = FILTERS.some((key) => now.has(key));
  const widen = isNarrowed && h("a.button", { href: here(Object.fromEntries(FILTERS.map((key) => [key, null]))) }, "Clear the filters");
  if (!found.complete && status.indexed < status.pictures) {
    return empty("Nothing yet", h("p", {}, "Hits fill in as the pictures are indexed."));
  }
  if (!found.total) {
    const why = isNarrowed ? "No picture passes these filters." : "No caption or field has these words.";
    const hint = !status.reads_text && now.has("q") && " This model reads no text, so try an example picture.";
    return empty("Nothing fits", h("p", {}, why, hint), widen);
  }
  return empty("Nothing fits", h("p", {}, "No caption or field has these words, and no picture seems to show this."),
    h("a.button", { href: here({ anyway: true }) }, "Show the nearest anyway"), " ", widen);
}
