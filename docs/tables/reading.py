"""The tables of how well captions are found and cleaned, and duplicates are recognised."""

from tables.common import counted, results_in, rounded, score, table, value


def _counts(run: str, task: str, model: str = "cutline") -> list[str]:
    return [counted(results_in(run)[task, model, metric]) for metric in ("precision", "recall")]


def web_captions() -> str:
    sets = {
        "news-held-out": "**{n} news publishers that the rules never saw**",
        "news": "{n} news publishers, used for tuning",
        "news-more": "Further pages from {n} news publishers, used for tuning",
        "defence-site": "Pages of the US Air Force, used for tuning",
    }
    rows = []
    for task, title in sets.items():
        f1 = results_in("web_captions")[task, "cutline", "f1"]
        rivals = [f"{value('web_captions', task, m, 'f1'):.3f}" for m in ("figcaption", "ranker")]
        ours = score(f1) if f1.n > 1 else f"{f1.value:.3f}"
        rows.append([title.format(n=f1.n), *_counts("web_captions", task), ours, *rivals])
    header = ["Pages", "Precision", "Recall", "F1", "F1 of `figcaption`", "F1 of a learned ranker"]
    return table(header, rows)


def pdf_captions() -> str:
    methods = {
        "cutline": "cutline",
        "text_below": "The baseline: the text below each picture",
        "simulated_scan": "cutline, on simulated scans of them: skewed, yellowed, noisy JPEGs",
    }
    rows = [
        [title, *_counts("extract", "pdf", model), f"{value('extract', 'pdf', model, 'f1'):.3f}"]
        for model, title in methods.items()
    ]
    return table(["Method", "Precision", "Recall", "F1"], rows)


def scan_captions() -> str:
    sets = {
        "scans-unseen": "**{n} pages of publications that it never saw**",
        "scans": "{n} files, mostly of books, used for tuning",
        "scans-more": "{n} harder pages, mostly of newspapers and magazines, used for tuning",
    }
    rows = []
    for task, title in sets.items():
        time = results_in("extract")[task, "cutline", "seconds"]
        f1, each = value("extract", task, "cutline", "f1"), rounded(time.value / time.n)
        rows.append([title.format(n=time.n), *_counts("extract", task), f"{f1:.2f}", f"{each} s"])
    header = ["Scans", "Right, of those given", "Right, of those printed", "F1", "Time for a file"]
    return table(header, rows)


def names() -> str:
    methods = {"cutline": "cutline", "whole_labels": "The baseline: whole labels of Wikidata"}
    rows = [[title, *_counts("clean", "mentions", model)] for model, title in methods.items()]
    return table(["Method", "Precision", "Recall"], rows)


def duplicates() -> str:
    found, sets = results_in("duplicates"), ("flickr8k", "ww2photos")
    rows = [
        [
            "Originals taken for a duplicate",
            *(counted(found[s, "originals", "joined"]) for s in sets),
        ]
    ]
    changes = [model for task, model, metric in found if (task, metric) == (sets[0], "found")]
    for change in changes:
        shares = (f"{found[name, change, 'found'].value:.1%}" for name in sets)
        rows.append([f"Reprints found: {change}", *shares])
    for count in (10_000, 100_000):
        seconds = rounded(found[f"flickr8k_{count}", "cutline", "seconds"].value)
        rows.append([f"Time for {count:,} synthetic blends of them", f"{seconds} s", ""])
    return table(["", *(f"`{name}`" for name in sets)], rows)
