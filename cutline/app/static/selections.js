// The selections that have been kept.

import { address, get, send } from "./api.js";
import { count, empty, failure, fill, h, number } from "./dom.js";
import { endless, tile } from "./grid.js";
import { go, params, redraw } from "./route.js";

export function selectionsPage(main, signal) {
  get("selections", {}, { signal }).then(
    ({ selections }) => fill(main, selections.length ? draw(selections, signal) :
      empty("No selections yet", h("p", {}, "Tick pictures in any grid, and keep them under a name."))),
    (error) => signal.aborted || fill(main, failure(error)),
  );
}

function draw(selections, signal) {
  const name = params().get("name") ?? selections[0].name, gone = h("span.soft");
  const results = endless(async (offset, top, waiting) => {
    const found = await get("selection", { name, offset, top }, { signal, waiting });
    fill(gone, found.gone && `${count(found.gone, "more picture")} left out, or no longer in the archive`);
    const remove = (hit) => h("button.end", { onclick: () => send("POST", "selection", { name, remove: [hit.id] }).then(redraw) }, "Remove");
    return { items: found.hits.map((hit) => tile(hit, { footer: remove(hit) })), total: found.total, none: empty("It is empty") };
  });
  const erase = () => confirm(`Delete the selection “${name}”? Its pictures stay in the archive.`) &&
    send("DELETE", address("selection", { name })).then(() => go("/selections"));
  const entry = (each) => h("li", {}, h("a", { href: address("/selections", { name: each.name }), "aria-current": each.name === name && "true" },
    each.name, h("span.soft.end", {}, number(each.pictures))));
  return h("div.split", {},
    h("aside", {}, h("ul", {}, selections.map(entry))),
    h("section", {}, h("div.row", {}, h("h2", {}, name), gone,
      h("a.button.primary.end", { href: address("/api/selection.zip", { name }), download: true }, "Download zip"),
      h("button", { onclick: erase }, "Delete")), results));
}
