"""How well short queries, `identify` and Sort work, through the calls that a user makes.

    python benchmarks/search_quality.py DATA FOLDER [PART...]

The parts are index_terms, equipment, outside, notice and sort. Each trains the workspaces that it
needs in FOLDER, with the default settings. The index terms and the answers for the field photos are
read here alone, and never lie among the pictures.
"""

import csv
import json
import shutil
import sys
import zipfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from record import record, record_share
from sklearn.metrics import f1_score
from train_quality import record_pair, spaced, table

import cutline
from cutline import Collection, Query
from cutline.adapt.measures import average_precisions
from cutline.adapt.settings import SIGLIP2
from cutline.adapt.thresholds import EVERYDAY
from cutline.app.sorting import Sorter

USERS, MARKS = 20, (5, 10, 30)


def write_table(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def unpacked(archive, folder, names=None):
    """A folder with the zip's pictures, or only those of these names."""
    if not folder.exists():
        with zipfile.ZipFile(archive) as zipped:
            for member in zipped.namelist():
                if member.endswith(".jpg") and (names is None or Path(member).name in names):
                    path = folder / (member if "field/" in member else Path(member).name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(zipped.read(member))
    return folder


def ww2_workspace(data, folder):
    if not (workspace := folder / "ww2").exists():
        photos = unpacked(data / "ww2photos/images.zip", folder / "ww2-photos")
        shutil.copyfile(data / "ww2photos/captions.csv", photos / "captions.csv")
        print(*cutline.train(photos, workspace).summary, sep="\n")
    return workspace


def equipment_workspace(data, folder):
    if not (workspace := folder / "equipment").exists():
        photos = unpacked(data / "equipment/images.zip", folder / "equipment-photos")
        shutil.copyfile(data / "equipment/register.csv", photos / "register.csv")
        cutline.train(photos, workspace, caption="{Designation}, a {Type}. {Notes}")
    return workspace


def ranked(collection, text, **options):
    return [Path(hit.path).name for hit in collection.search(Query(text, **options), limit=5000)]


def reciprocal_ranks(collection, pairs, **options):
    return np.array([1 / (1 + ranked(collection, text, **options).index(n)) for text, n in pairs])


def index_terms(data, folder):
    """Test captions are hidden, and each term ranks the test pictures that have any term."""
    workspace, captions = ww2_workspace(data, folder), table(data / "ww2photos/captions.csv")
    sources = {row["image"]: row for row in table(data / "ww2photos/sources.csv")}
    terms = {
        row["image"]: {term.split(",")[0].strip().lower() for term in index.split(";")}
        for row in captions
        if row["split"] == "test" and (index := sources[row["image"]]["index"])
    }
    counts = Counter(term for each in terms.values() for term in each)
    queries = sorted(term for term, count in counts.items() if count > 1)
    relevant = np.array([[term in each for each in terms.values()] for term in queries])
    for task, has_pages in (("terms_with_pages", True), ("terms", False)):
        rows = [row | {"caption": row["caption"] * (row["split"] != "test")} for row in captions]
        for row in rows if has_pages else ():
            row.update(book=sources[row["image"]]["repo"], page=sources[row["image"]]["page"])
        write_table(folder / "ww2-photos/captions.csv", rows)
        shutil.rmtree(index := folder / "ww2-index", ignore_errors=True)
        with Collection.open(workspace, index=index) as collection:

            def precisions(collection=collection, **options):
                orders = (ranked(collection, q, captioned=False, **options) for q in queries)
                scores = [[-order.index(name) for name in terms] for order in orders]
                return average_precisions(np.array(scores), relevant)

            print(task, collection.store.fact("borrowing"))
            base = precisions(by_base=True, words=False)
            record_pair(task, "map", precisions(), base)
            record_pair(task, "map", precisions(borrow=False), base, "no_borrowing")
    shutil.copyfile(data / "ww2photos/captions.csv", folder / "ww2-photos/captions.csv")


def equipment(data, folder):
    truth = table(data / "equipment/field-truth.csv")
    with Collection.open(equipment_workspace(data, folder)) as collection:
        print(collection.store.fact("borrowing"))
        pairs = [(row["Designation"], Path(row["File"]).name) for row in truth]
        base = reciprocal_ranks(collection, pairs, captioned=False, by_base=True)
        for model, borrow in (("cutline", True), ("no_borrowing", False)):
            ranks = reciprocal_ranks(collection, pairs, captioned=False, borrow=borrow)
            record_pair("designations", "mrr", ranks, base, model)
        for field in ("Designation", "Type"):
            suggested = {Path(hit.path).name: each for hit, each in collection.identify_all(field)}
            answers = [(suggested[Path(row["File"]).name], row[field]) for row in truth]
            is_first = np.array([each[0].value == right for each, right in answers])
            in_five = sum(right in [s.value for s in each] for each, right in answers)
            first = np.array([each[0].probability for each, _ in answers])
            five = sum(s.probability for each, _ in answers for s in each)
            record_share(field, "cutline", "first", is_first.sum(), len(truth))
            record_share(field, "cutline", "in_five", in_five, len(truth))
            record(field, "predicted", "first", first.mean(), n=len(truth))
            record(field, "predicted", "in_five", five / len(truth), n=len(truth))
            for part in np.array_split(np.argsort(first), 3):
                print(f"  probability {first[part].mean():.2f}, right {is_first[part].mean():.2f}")
            print(" ", collection.identifier(field).calibration)
        by_nearest = []
        for hit in collection.search(Query(captioned=False), limit=100):
            nearest = collection.search(Query(like=hit.id, captioned=True), limit=20)
            values = list(dict.fromkeys(each.fields["Designation"] for each in nearest))[:5]
            right = next(row["Designation"] for row in truth if hit.path.endswith(row["File"]))
            by_nearest.append((values[0] == right, right in values))
        for metric, hits in zip(("first", "in_five"), np.sum(by_nearest, 0), strict=True):
            record_share("Designation", "nearest", metric, hits, len(by_nearest))


def flickr_test(data, folder):
    """A folder of Flickr8k's test photos, with no captions in it, and each photo's captions."""
    names = (data / "flickr8k/Flickr_8k.testImages.txt").read_text().split()
    lines = (data / "flickr8k/Flickr8k.token.txt").read_text(encoding="utf-8").splitlines()
    texts = dict(line.split("\t") for line in lines)
    captions = {name: [texts[f"{name}#{n}"] for n in range(5)] for name in names}
    return unpacked(data / "flickr8k/images.zip", folder / "flickr-photos", captions), captions


def field_photos(data, folder):
    equipment_workspace(data, folder)
    truth = table(data / "equipment/field-truth.csv")
    pairs = [(row["Designation"], Path(row["File"]).name) for row in truth]
    return folder / "equipment-photos/field", pairs


def outside(data, folder):
    """The ww2photos model on pictures of other kinds."""
    model = ww2_workspace(data, folder) / "data/backbones/model"
    photos, captions = flickr_test(data, folder)
    flickr = photos, [(texts[0], name) for name, texts in captions.items()]
    for title, (photos, pairs) in {
        "flickr8k": flickr,
        "equipment": field_photos(data, folder),
    }.items():
        with Collection.open(model, photos) as collection:
            both = [
                [
                    reciprocal_ranks(collection, [pair], words=False, by_base=b)[0]
                    for b in (False, True)
                ]
                for pair in pairs
            ]
        record_pair(f"outside_{title}", "mrr", *np.transpose(both))


def notice(data, folder):
    """How often a search is called weak, by the pictures alone, for things there or not."""
    import spacy

    model = ww2_workspace(data, folder) / "data/backbones/model"
    photos, captions = flickr_test(data, folder)
    english = spacy.load("en_core_web_sm", disable=["parser", "ner"])
    in_view = Counter()  # the nouns that three of a photo's five captions have
    for texts in captions.values():
        nouns = (
            {t.lemma_.lower() for t in text if t.pos_ == "NOUN"} for text in english.pipe(texts)
        )
        in_view.update(
            noun for noun, n in Counter(w for each in nouns for w in each).items() if n > 2
        )
    field, pairs = field_photos(data, folder)
    named = " ".join(text for texts in captions.values() for text in texts).lower()
    absent = EVERYDAY[1::2]  # The other half chose the threshold.
    test = {
        row["image"] for row in table(data / "ww2photos/captions.csv") if row["split"] == "test"
    }
    labels = {row["label"] for row in table(data / "ww2photos/labels.csv")}
    wartime = unpacked(data / "ww2photos/images.zip", folder / "ww2-bare")
    sources = (row for row in table(data / "ww2photos/sources.csv") if row["image"] in test)
    terms = {
        term.split(",")[0].strip().lower() for row in sources for term in row["index"].split(";")
    }
    # Each kind of text is one whose subject is there, except for `absent`.
    cases = {
        ("flickr8k", photos): {
            "rare": [noun for noun, count in in_view.items() if count < 3],
            "common": [noun for noun, count in in_view.items() if count > 2],
            "absent": [thing for thing in absent if thing.split()[-1] not in named],
        },
        ("equipment", field): {"rare": [text for text, _ in pairs], "absent": absent},
        ("ww2photos", wartime): {
            "subjects": [*labels, "a baby", "a church steeple", "a man smoking a cigarette"],
            "index_terms": sorted(terms - {""}),
            "absent": absent,
        },
    }
    for (name, pictures), kinds in cases.items():
        with Collection.open(model, pictures) as collection:
            for kind, texts in kinds.items():
                weak = [text for text in texts if collection.search(text).is_weak]
                record_share(f"notice_{name}", kind, "weak", len(weak), len(texts))
                print("  such as", json.dumps(weak[:6]))


@contextmanager
def undone(collection):
    """Collects the ids of changes, and undoes them afterwards."""
    changes = []
    try:
        yield changes
    finally:
        for change in filter(None, reversed(changes)):
            collection.work.undo(change)


def simulated_user(collection, sorter, truth, seed):
    """Mark pictures rightly, and return the macro F1 at first and after each number of marks.

    Odd users take one of the 20 least certain, and even ones any. Half of the time, they correct a
    wrong guess, and otherwise they only say that it is wrong.
    """
    rng, rows = (
        np.random.default_rng(seed),
        np.array(list(collection.rows_of(list(truth)).values())),
    )
    ids, labels = list(truth), list(truth.values())
    unmarked, scores = np.ones(len(rows), bool), []
    with undone(collection) as changes:
        for count in range(max(MARKS) + 1):
            result = sorter.sorted()
            guesses = [result.labels[guess] for guess in result.guesses[rows]]
            if count in (0, *MARKS):
                scores.append(
                    f1_score(labels, guesses, labels=sorted(set(labels)), average="macro")
                )
            by_margin = [at for at in np.argsort(result.margins[rows]) if unmarked[at]]
            at = rng.choice(by_margin[:20] if seed % 2 else by_margin)
            unmarked[at], is_corrected = False, guesses[at] == labels[at] or rng.random() < 0.5
            mark = (labels[at], True) if is_corrected else (guesses[at], False)
            changes.append(collection.work.mark(ids[at], *mark))
    return scores


def sort(data, folder):
    """Sort the val and test pictures: ww2photos by its own model, and ucm by the base."""
    adapted = ww2_workspace(data, folder) / "data/backbones/model"
    for name, model, spelt in (("ww2photos", adapted, str), ("ucm", SIGLIP2, spaced)):
        rows = [row for row in table(data / name / "labels.csv") if row["split"] != "train"]
        labels = {row["image"]: spelt(row["label"]) for row in rows}
        photos = unpacked(data / name / "images.zip", folder / f"{name}-labelled", labels)
        with Collection.open(model, photos) as collection, undone(collection) as changes:
            truth = {hit.id: labels[Path(hit.path).name] for hit in collection.search(limit=5000)}
            changes.append(collection.work.add_classes(sorted(set(labels.values()))))
            view = SimpleNamespace(collection=collection, model=lambda c=collection: c.embedder)
            sorter = Sorter(None, view)
            runs = np.array(
                [simulated_user(collection, sorter, truth, seed) for seed in range(USERS)]
            )
        for marks, f1 in zip((0, *MARKS), runs.mean(0), strict=True):
            record(f"sort_{name}", "cutline", f"macro_f1@{marks}", f1, n=USERS)
        record(f"sort_{name}", "cutline", "worst_fall", (runs[:, :1] - runs).max(), n=USERS)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (index_terms, equipment, outside, notice, sort)}
    (scratch := Path(sys.argv[2]).resolve()).mkdir(exist_ok=True)
    for chosen in sys.argv[3:] or parts:
        print(f"\n{chosen}", flush=True)
        parts[chosen](Path(sys.argv[1]), scratch)
