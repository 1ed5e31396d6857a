// Sort the pictures into classes, and teach the sorting by marking some.

import { address, get, send } from "./api.js";
import { choice, empty, fill, h, isPlain, isTyping, number, onSubmit, toast } from "./dom.js";
import { endless, tile } from "./grid.js";
import { go, here, params } from "./route.js";

const SHOW = { unsure: "Least certain", sure: "Most certain", marked: "Marked" };

export function sortPage(main, signal) {
  const label = params().get("label"), show = params().get("show") ?? "unsure";
  const list = h("ul", { id: "classes" }), downloads = h("div.row");

  const results = endless(async (offset, top, waiting) => {
    const found = await get("sorting", { label, show, offset, top }, { signal, waiting });
    const names = found.classes.map(({ name }) => name), hasClasses = names.length > 1;
    fill(list, hasClasses && [entry({ name: "All" }, null), found.classes.map((each) => entry(each, each.name, each.name !== names.at(-1)))]);
    fill(downloads,
      found.classes.some((each) => each.marked) && h("a.button", { href: "/api/labels.zip", download: true, title: "The marked pictures, for `labelled:`" }, "Export labels"),
      hasClasses && h("a.button", { href: "/api/sorting.csv", download: true, title: "Every picture's class" }, "Table of all"));
    const none = hasClasses ? empty("No pictures here") : empty("Name some classes",
      h("p", {}, "The pictures are sorted by the names at once. Then mark a few right or wrong, and the rest follow."));
    return { items: hasClasses ? found.hits.map((hit) => card(hit, names)) : [], total: found.total, none };
  });

  async function change(method, path, body) {
    const reply = await send(method, path, body);
    await results.refresh();
    return reply.change;
  }

  function entry({ name, pictures, marked }, value, isRemovable) {
    const counts = pictures != null && `${marked ? `${number(marked)} ✓ · ` : ""}${number(pictures)}`;
    const remove = () => change("DELETE", address("classes", { name })).then(() => value === label && go(here({ label: null })));
    return h("li", {},
      h("a", { href: here({ label: value }), "aria-current": value === label && "true" }, name, h("span.soft.end", {}, counts)),
      isRemovable && h("button.quiet", { onclick: remove, "aria-label": `Remove ${name}` }, "✕"));
  }

  function card(hit, names) {
    const mark = async (name, fits) => {
      const made = await change("POST", "marks", { picture: hit.id, label: name, fits });
      const undo = () => change("POST", "undo", { change: made }).then(() => toast("Undone."));
      const what = fits === null ? "Unmarked. " : `Marked as ${fits ? "" : "not "}${name}. `;
      if (made) toast(what, h("button", { onclick: undo }, "Undo"));
    };
    const own = tile(hit, {
      footer: [
        choice("Class", names.map((name) => [name, name]), hit.label, (name) => mark(name, true)),
        show === "marked" ? h("button", { onclick: () => mark(hit.label, null) }, "Unmark") : [
          h("span.soft", {}, `${Math.round(100 * hit.share)}% sure`),
          h("button.right.end", { onclick: () => mark(hit.label, true), "aria-label": "Right", title: "Right (Y)" }, "✓"),
          h("button.wrong", { onclick: () => mark(hit.label, false), "aria-label": "Wrong", title: "Wrong (N)" }, "✕"),
        ],
      ],
    });
    own.addEventListener("keydown", (event) => {
      if (isPlain(event) && !isTyping(event) && !event.repeat && "yn".includes(event.key)) mark(hit.label, event.key === "y");
    });
    return own;
  }

  const add = async (form, element) => {
    await change("POST", "classes", { names: form.get("names").split(",").filter((name) => name.trim()) });
    element.reset();
  };
  const names = h("input", { name: "names", placeholder: "tank, ship, aircraft", "aria-label": "Class names", required: true, autocomplete: "off" });
  const tabs = Object.entries(SHOW).map(([key, text]) => h("a", { href: here({ show: key }), "aria-current": key === show && "true" }, text));
  fill(main, h("div.split", {},
    h("aside", {}, h("form", { onsubmit: onSubmit(add) }, names, h("button.primary", {}, "Add")), list, downloads),
    h("section", {}, h("nav", { "aria-label": "Order" }, tabs), results)));
  return results.refresh;
}
