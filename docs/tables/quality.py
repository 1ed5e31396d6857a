"""The tables of how well the default model searches, identifies and sorts."""

from tables.common import counted, gain, results_in, table, value

TRAINED, SEARCHED = "train_quality", "search_quality"
CORPORA = ("ww2photos", "biophotos", "ucm", "flickr8k")


def _base_and_model(run: str, task: str, metric: str) -> list[str]:
    return [f"{value(run, task, model, metric):.3f}" for model in ("base", "cutline")]


def _compared(run: str, task: str, metric: str) -> list[str]:
    difference = results_in(run)[task, "cutline", f"{metric}/vs_base"]
    return [f"{difference.n:,}", *_base_and_model(run, task, metric), gain(difference)]


def headlines() -> str:
    measures = {
        "Finding a picture by its caption (MRR)": (TRAINED, "ww2photos", "image_mrr"),
        "Finding all the uncaptioned pictures for an index term (mAP)": (SEARCHED, "terms", "map"),
        "Sorting into seven classes, given only their names (accuracy)": (
            TRAINED,
            "ww2photos",
            "classes",
        ),
    }
    rows = []
    for title, key in measures.items():
        base, model = _base_and_model(*key)
        rows.append([title, base, f"**{model}**"])
    return table(["On held-out pictures", "SigLIP 2", "cutline"], rows)


def default_model() -> str:
    measures = [
        ("`ww2photos`", "MRR", "ww2photos", "image_mrr"),
        ("", "7 classes from names", "ww2photos", "classes"),
        ("`biophotos`", "MRR", "biophotos", "image_mrr"),
        ("`ucm`", "21 classes from names", "ucm", "classes"),
        ("", "The same, with spaces in the names", "ucm", "classes_with_spaces"),
        ("`flickr8k`", "MRR", "flickr8k", "image_mrr"),
        ("`ww2photos`, its captions shuffled", "MRR", "shuffled", "image_mrr"),
        ("`ww2photos`, with only 30 captions", "MRR", "thirty", "image_mrr"),
    ]
    rows = []
    for data, measure, task, metric in measures:
        cells = _compared(TRAINED, task, metric)
        if value(TRAINED, task, "cutline", "is_base"):
            cells[-1] = "None: `train` returns the base"
        rows.append([data, measure, *cells])
    return table(["Data", "Measure", "Scored", "Base", "Model", "Difference"], rows)


def allow_none() -> str:
    columns = {
        "`search` answers": "search/answers",
        "`search` declines": "search/finds_nothing",
        "`classify` answers": "classify/answers",
        "`classify` declines": "classify/says_none",
    }
    found, rows = results_in(TRAINED), []
    for corpus in CORPORA:
        cells = [found.get((corpus, "cutline", metric)) for metric in columns.values()]
        rows.append([f"`{corpus}`", *(f"{cell.value:.0%}" if cell else "" for cell in cells)])
    return table(["Data", *columns], rows)


def short_queries() -> str:
    measures = [
        (
            "`ww2photos`, with the test captions hidden",
            "mAP of index terms, with fields for the book and page",
            "terms_with_pages",
            "map",
        ),
        ("", "The same, with no page order", "terms", "map"),
        (
            "`equipment`",
            "MRR of a designation, among the unidentified photos",
            "designations",
            "mrr",
        ),
        ("`flickr8k`, by the `ww2photos` model", "MRR of a caption", "outside_flickr8k", "mrr"),
        (
            "`equipment`, by the `ww2photos` model",
            "MRR of a designation",
            "outside_equipment",
            "mrr",
        ),
    ]
    rows = []
    for data, measure, task, metric in measures:
        alone = results_in(SEARCHED).get((task, "no_borrowing", metric))
        cells = _compared(SEARCHED, task, metric)
        rows.append([data, measure, *cells, f"{alone.value:.3f}" if alone else ""])
    header = ["Data", "Measure", "Queries", "Base", "cutline", "Difference", "Without borrowing"]
    return table(header, rows)


def identify() -> str:
    answers = {
        "The designation, by `identify`": ("Designation", "cutline"),
        "What its probabilities predict": ("Designation", "predicted"),
        "The designation of the nearest known pictures": ("Designation", "nearest"),
        "The type, by `identify`": ("Type", "cutline"),
    }
    rows = [
        [title, *(counted(results_in(SEARCHED)[*key, metric]) for metric in ("first", "in_five"))]
        for title, key in answers.items()
    ]
    return table(["Answer", "Right first", "Right among five"], rows)


def weak_notice() -> str:
    rows = []
    for name in ("equipment", "ww2photos", "flickr8k"):
        kinds = {r.model: r for r in results_in(SEARCHED).values() if r.task == f"notice_{name}"}
        absent = kinds.pop("absent")
        rows.append([f"`{name}`", counted(absent), counted(*kinds.values())])
    return table(["Pictures", "Rightly, for absent subjects", "Wrongly, for present ones"], rows)


def sorting() -> str:
    metrics = [f"macro_f1@{marks}" for marks in (0, 5, 10, 30)] + ["worst_fall"]
    sets = {"`ww2photos`, by its own model": "sort_ww2photos", "`ucm`, by the base": "sort_ucm"}
    rows = [
        [title, *(f"{value(SEARCHED, task, 'cutline', metric):.3f}" for metric in metrics)]
        for title, task in sets.items()
    ]
    return table(["Data", "No marks", "5", "10", "30", "The worst fall in any run"], rows)
