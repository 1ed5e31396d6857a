"""Score the captions that cutline finds on web pages, beside `figcaption` and a learned ranker.

    python benchmarks/web_captions.py DATA/harvest

Each folder there that has a pages.jsonl is a set. The rules were adjusted on all of them but
news-held-out/, so only that one tests them.

The ranker is fitted to news/ and news-more/, and never to the publisher that it is scored on. A
pair is right when its address has the host and path of a true version, and its caption is at least
80% like the true one. Each true caption matches once.
"""

import gzip
import json
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from bs4 import BeautifulSoup
from extract import same_words
from record import record, record_share
from web_ranker import Candidate, Ranker, candidates_of

from cutline.harvest.documents import decode_page
from cutline.harvest.figures import WebPicture
from cutline.harvest.settings import Selectors
from cutline.harvest.web.page import WebPage
from cutline.harvest.web.pictures import web_pictures

Row = dict[str, Any]
FOLDS = 10
MAX_PUBLISHER_WEIGHT = 6  # captions, so that a few long galleries do not decide the fit


@dataclass(eq=False)
class Example:
    """A saved page with its true pictures."""

    text: str
    url: str
    publisher: str
    truth: list[Row]

    @cached_property
    def page(self) -> WebPage:
        return WebPage(self.text, self.url)

    @cached_property
    def by_rules(self) -> list[WebPicture]:
        return web_pictures(self.page, Selectors())

    @cached_property
    def candidates(self) -> list[Candidate]:
        return candidates_of(self.page, self.by_rules)

    @cached_property
    def labels(self) -> list[bool]:
        """Whether each candidate is right, at any of its picture's addresses."""
        return [
            any(_has_caption(row, c.picture) for row in self.rows_at(c.picture.versions))
            for c in self.candidates
        ]

    def rows_at(self, addresses: Iterable[str]) -> list[Row]:
        """Return the true pictures that have any of these addresses."""
        places = {urlsplit(self.page.resolve(address))[1:3] for address in addresses}
        return [r for r in self.truth if any(urlsplit(u)[1:3] in places for u in r["image_urls"])]


def read_examples(folder: Path) -> list[Example]:
    truth = _lines(folder / "truth.jsonl")
    return [
        Example(
            decode_page(gzip.decompress((folder / row["page"]).read_bytes())),
            row["page_url"],
            row.get("publisher", folder.name),
            [each for each in truth if each["page"] == row["page"]],
        )
        for row in _lines(folder / "pages.jsonl")
    ]


def figcaptions(example: Example) -> Iterator[WebPicture]:
    """The baseline: each img with the figcaption of its figure."""
    pairs = {}
    for image in BeautifulSoup(example.text, "lxml").select("figure img"):
        address = str(image.get("src", ""))
        if not address or address.startswith("data:"):
            address = str(image.get("data-src", ""))
        caption = image.find_parent("figure").find("figcaption")
        if address and caption and (text := caption.get_text(" ", strip=True)):
            pairs[example.page.resolve(address), text] = None
    return (WebPicture((address,), text) for address, text in pairs)


def fit(examples: Sequence[Example]) -> Ranker:
    sizes = Counter[str]()
    for example in examples:
        sizes[example.publisher] += sum(example.labels)
    weight = {
        publisher: MAX_PUBLISHER_WEIGHT / max(n, MAX_PUBLISHER_WEIGHT)
        for publisher, n in sizes.items()
    }
    return Ranker(
        [candidate for example in examples for candidate in example.candidates],
        [label for example in examples for label in example.labels],
        [weight[example.publisher] for example in examples for _ in example.candidates],
    )


def cross_validated(examples: Sequence[Example]) -> Callable[[Example], list[WebPicture]]:
    """Return a ranker that leaves a page's publisher out of the fit, with a tenth of the others."""
    folds = {each.publisher: zlib.crc32(each.publisher.encode()) % FOLDS for each in examples}
    without = cache(lambda fold: fit([each for each in examples if folds[each.publisher] != fold]))
    return lambda example: without(folds.get(example.publisher)).choose(example.candidates)


def outcomes(example: Example, pictures: Iterable[WebPicture]) -> Counter[str]:
    """Count a page's true, found and right pairs, and how the other pairs differ from the truth."""
    unmatched = [row for row in example.truth if row["caption"]]
    counts = Counter(true=len(unmatched))
    for picture in (each for each in pictures if each.caption):
        exact, similar = example.rows_at(picture.versions[:1]), example.rows_at(picture.versions)
        if match := next((r for r in exact if r in unmatched and _has_caption(r, picture)), None):
            unmatched.remove(match)
            outcome = "right"
        elif any(_has_caption(row, picture) for row in similar):
            outcome = "another size or a repeat"
        elif any(row["caption"] for row in similar):
            outcome = "another text"
        else:
            outcome = "listed with no caption" if similar else "not listed"
        counts.update(("found", outcome))
    return counts


def report(name: str, method: str, by_publisher: Sequence[Counter[str]]) -> None:
    """Record a method's scores, with a 95% interval for F1 from resampling the publishers."""
    counts = np.array([[each[key] for key in ("right", "found", "true")] for each in by_publisher])
    draws = np.random.default_rng(0).choice(counts, (2000, len(counts))).sum(axis=1)
    low, high = np.quantile(2 * draws[:, 0] / draws[:, 1:].sum(axis=1), (0.025, 0.975))
    total = sum(by_publisher, Counter[str]())
    right, found, true = (total.pop(key, 0) for key in ("right", "found", "true"))
    record_share(name, method, "precision", right, found)
    record_share(name, method, "recall", right, true)
    record(name, method, "f1", 2 * right / (found + true), low, high, len(by_publisher))
    if total:
        print("  wrong: " + ", ".join(f"{n} {kind}" for kind, n in total.most_common()))


def _has_caption(row: Row, picture: WebPicture) -> bool:
    return bool(row["caption"]) and same_words(picture.caption, row["caption"])


def _lines(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def main(root: Path) -> None:
    sets = {p.parent.name: read_examples(p.parent) for p in sorted(root.glob("*/pages.jsonl"))}
    methods: dict[str, Callable[[Example], Iterable[WebPicture]]] = {
        "cutline": lambda example: example.by_rules,
        "ranker": cross_validated(sets["news"] + sets.get("news-more", [])),
        "figcaption": figcaptions,
    }
    for name, examples in sets.items():
        for method, find in methods.items():
            by_publisher: dict[str, Counter[str]] = defaultdict(Counter)
            for example in examples:
                by_publisher[example.publisher] += outcomes(example, find(example))
            report(name, method, list(by_publisher.values()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
