// The same query on the adapted model and on its base.

import { get, status } from "./api.js";
import { empty, failure, fill, h } from "./dom.js";
import { tile } from "./grid.js";
import { params, redraw } from "./route.js";
import { queryBox } from "./search.js";

const TOP = 24;

export function comparePage(main, signal) {
  const q = params().get("q"), results = h("div");
  const report = status.has_report && h("a.button", { href: "/report", target: "_blank" }, "Read the report");
  if (!status.has_base) {
    const isLoading = !status.ready && status.phase !== "indexing";
    fill(main, isLoading ? empty("One moment") : empty("Nothing to compare", h("p", {},
      "This model is not adapted from a base. `cutline train` adapts one, if the captions have something to teach."), report));
    return () => status.has_base || status.ready ? redraw() : null;
  }
  fill(main, queryBox("Try a query, or a sentence such as your captions have", report), results);
  if (!q) {
    fill(results, empty("Did training help?", h("p", {},
      "Both models rank by the pictures alone. The report measures them on pictures that training never saw.")));
    return;
  }
  const search = (base) => get("search", { q, base, top: TOP, words: false, anyway: true }, { signal });
  Promise.all([search(false), search(true)]).then((both) => {
    const side = (title, own, other) => h("section", {}, h("h2", {}, title), h("div.grid", {}, own.hits.map((hit, at) => {
      const isOwn = !other.hits.some(({ id }) => id === hit.id);
      return tile(hit, { words: q, footer: [h("span.soft", {}, `${at + 1}.`), isOwn && h("span.tag.model", {}, "only here")] });
    })));
    fill(results,
      h("p.soft", {}, "The model has learned from many of these pictures, which flatters it. The report uses only unseen ones."),
      h("div.halves", {}, side("After training", ...both), side("Its base", ...both.toReversed())));
  }, (error) => signal.aborted || fill(results, failure(error)));
}
