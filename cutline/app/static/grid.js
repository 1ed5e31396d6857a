// A grid of thumbnails that loads more as it is scrolled, and is walked by the arrow keys.

import { address } from "./api.js";
import { empty, failure, fill, h, isPlain } from "./dom.js";
import { go, here, openPicture } from "./route.js";
import { isTicked, tick } from "./tray.js";

export const PAGE = 60;
export const moreLike = (id) => address("/", { like: id });

export function tile(hit, { footer, words } = {}) {
  const open = (event) => {
    if (!isPlain(event) || event.shiftKey) return;
    event.preventDefault();
    openPicture(hit.id);
  };
  const image = h("img", { src: hit.thumbnail, alt: hit.caption?.slice(0, 120) ?? hit.path, loading: "lazy" });
  const box = h("input.over", {
    type: "checkbox", "aria-label": "Tick", tabindex: -1, checked: isTicked(hit.id),
    onchange: () => tick([hit.id], box.checked),
  });
  const element = h("div.tile", { "data-id": hit.id },
    h("a", { href: here({ open: hit.id }), onclick: open, draggable: "false" }, image),
    box,
    h("a.button.over", { href: moreLike(hit.id), tabindex: -1 }, "More like this"),
    hit.caption ? h("p", { dir: "auto" }, marked(hit.caption, words)) : h("p.soft", {}, "No caption"),
    h("footer", {}, footer),
  );
  element.classList.toggle("ticked", isTicked(hit.id));
  element.classList.toggle("left-out", hit.left_out);
  return element;
}

// The caption from near the first of the query's words, with those marked.
function marked(caption, words) {
  const stems = words?.match(/[\p{L}\p{N}]{3,}/gu)?.filter((word) => !/^(the|and|for|with|from)$/i.test(word));
  if (!stems?.length) return caption;
  const stem = (word) => word.replace(/(?<=...)s$/i, "");
  const pattern = new RegExp(`((?<![\\p{L}\\p{N}])(?:${stems.map(stem).join("|")})\\p{L}{0,3}(?!\\p{L}))`, "iu");
  const first = caption.search(pattern);
  const start = first > 40 ? caption.lastIndexOf(" ", first - 12) + 1 : 0;
  const parts = `${start ? "… " : ""}${caption.slice(start)}`.split(pattern);
  return parts.map((part, at) => (at % 2 ? h("mark", {}, part) : part));
}

// `load(offset, top, waiting)` gives {items, total, none}: elements, and what to show if there are none.
export function endless(load, list = h("div.grid")) {
  const end = h("div", {}, h("p.empty", {}, "Loading…"));
  let offset = 0, total = Infinity, turn = 0, isBusy = false;
  const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && more(), { rootMargin: "1200px" });

  async function more(afresh = false) {
    if (!afresh && (isBusy || offset >= total)) return;
    const own = ++turn, from = afresh ? 0 : offset, top = afresh ? Math.min(Math.max(offset, PAGE), 10 * PAGE) : PAGE;
    isBusy = true;
    try {
      const page = await load(from, top, (why) => fill(end, empty("One moment", h("p", {}, why))));
      if (own !== turn) return;
      if (afresh) replace(list, page.items);
      else list.append(...page.items);
      [offset, total] = [from + top, page.items.length ? page.total : 0];
      fill(end, !list.children.length && page.none);
      watcher.unobserve(end); // so that it reports again if the end is still in view
      watcher.observe(end);
    } catch (error) {
      if (own === turn && error.name !== "AbortError") fill(end, failure(error, () => more(afresh)));
    } finally {
      if (own === turn) isBusy = false;
    }
  }

  more();
  return Object.assign(h("div", {}, list, end), { refresh: () => more(true) });
}

// The focus stays on its picture or, if that has gone, in its place.
function replace(list, items) {
  const focused = list.contains(document.activeElement) && document.activeElement.closest(".tile");
  const place = [...list.children].indexOf(focused);
  list.replaceChildren(...items);
  const same = focused && items.find((item) => item.dataset.id === focused.dataset.id);
  if (focused) (same ?? items[Math.min(place, items.length - 1)])?.querySelector("a")?.focus({ preventScroll: true });
}

export function onGridKey(event) {
  const own = event.target.closest?.(".tile");
  if (!own) return;
  const tiles = [...own.parentElement.querySelectorAll(".tile")], at = tiles.indexOf(own);
  const inLine = (other) => other.offsetLeft === own.offsetLeft;
  const next = {
    ArrowLeft: () => tiles[at - 1],
    ArrowRight: () => tiles[at + 1],
    ArrowUp: () => tiles.slice(0, at).findLast(inLine),
    ArrowDown: () => tiles.slice(at + 1).find(inLine),
  }[event.key];
  if (next) next()?.querySelector("a").focus();
  else if (event.key === " " && event.target.matches("a")) tick([own.dataset.id], !isTicked(own.dataset.id));
  else if (event.key === "m") go(moreLike(own.dataset.id));
  else return;
  event.preventDefault();
}
