"""The default recipe beside its base, on public data.

    python benchmarks/train_quality.py DATA FOLDER [RUN...]

Each run is `cutline.train`, unedited, into a workspace in FOLDER. Labels and index terms are read
here alone, after training. Pictures' vectors come from the user's cache.
"""

import csv
import sys
from contextlib import closing
from pathlib import Path

import numpy as np

import cutline
from cutline.adapt.measures import average_precisions, true_pair_ranks
from cutline.adapt.model import AdaptedFolder
from cutline.adapt.pairs import CachedFeatures, CaptionedSplit, encode_pictures
from cutline.adapt.split_scores import SplitScores
from cutline.core.intervals import mean_over_runs
from cutline.encoders.features import FeatureCache

RUN_ON = "diamond residential home park course lot tanks court".split()  # in UCM's labels


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def show(title, values, base):
    gain = mean_over_runs((values.astype(float) - base)[None], np.arange(len(values)))
    print(
        f"{title}: {values.mean():.3f}, base {base.mean():.3f}, difference {gain.value:+.3f} "
        f"({gain.low:+.3f} to {gain.high:+.3f}), n = {len(values)}"
    )


def both(trained, workspace, pairs):
    """The model of one workspace and its base, each on pictures of another or of the same."""
    folder = AdaptedFolder.read(trained / "data/backbones/model")
    base = folder.load_base()
    fitted = folder.load_fitted(base)
    corpus = workspace / "data/corpora/photos"
    with closing(FeatureCache(base)) as cache:
        encoded = CachedFeatures(cache, encode_pictures(cache, corpus, pairs.ids, ()), exact=True)
        encoded.add_texts(pairs.texts, ())
        split_scores = [
            SplitScores(mix, encoded, pairs, []) for mix in (fitted and fitted.mix, None)
        ]
        scores = [each.captions for each in split_scores]
    return zip((folder.load(), base), (each.pictures for each in split_scores), scores, strict=True)


def bare(workspace, rows):
    """The pictures that these rows name."""
    stored = CaptionedSplit.read(workspace / "data/corpora/photos", "val").ids
    stored += CaptionedSplit.read(workspace / "data/corpora/photos", "test").ids
    ids = {Path(name).stem: name for name in stored}
    return CaptionedSplit([ids[Path(row["image"]).stem] for row in rows], [[] for _ in rows])


def classes(workspace, labels, title, spelt=str):
    rows = [row for row in table(labels) if row["split"] != "train"]
    names, truth = np.unique([row["label"] for row in rows], return_inverse=True)
    models = both(workspace, workspace, bare(workspace, rows))
    names = list(map(spelt, names))
    show(
        title,
        *((vectors @ model.classes(names).T).argmax(1) == truth for model, vectors, _ in models),
    )


def spaced(label):
    for word in RUN_ON:
        label = label.replace(word, f" {word}")
    return label.strip()


def index_terms(workspace, data):
    """Each term up to its first comma, of two or more test pictures, among those with any."""
    test = {row["image"] for row in table(data / "captions.csv") if row["split"] == "test"}
    rows = [row for row in table(data / "sources.csv") if row["image"] in test and row["index"]]
    picture_terms = [
        {term.split(",")[0].strip().lower() for term in row["index"].split(";")} for row in rows
    ]
    terms = sorted(
        term
        for term in set().union(*picture_terms)
        if sum(term in each for each in picture_terms) > 1
    )
    relevant = np.array([[term in each for each in picture_terms] for term in terms])
    models = both(workspace, workspace, bare(workspace, rows))
    show(
        "index terms, mAP",
        *(average_precisions(m.texts(terms) @ v.T, relevant) for m, v, _ in models),
    )


def spoilt(data, folder, name):
    """The photos' table, with the train captions shuffled, or with only 30 of them."""
    rows = table(data / "captions.csv")
    train, held = (
        [r for r in rows if (r["split"] == "train") == wanted] for wanted in (True, False)
    )
    texts = np.random.default_rng(0).permutation([row["caption"] for row in train])
    shuffled = [row | {"caption": text} for row, text in zip(train, texts, strict=True)]
    with (path := folder / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows((shuffled if name == "shuffled" else train[:30]) + held)
    return path


def main():
    data, folder = Path(sys.argv[1]), Path(sys.argv[2])
    photos, adapted = data / "ww2photos", folder / "ww2photos"
    folder.mkdir(exist_ok=True)
    runs = ("ww2photos", "shuffled", "thirty", "biophotos", "ucm", "flickr8k")
    for name in sys.argv[3:] or runs:
        workspace, source, settings = folder / name, data / name, {}
        if name in ("shuffled", "thirty"):
            source, settings = spoilt(photos, folder, name), {"images": photos / "images.zip"}
        elif name == "flickr8k":
            settings = {"max_captions": 1}
        print(f"\n{name}", *cutline.train(source, workspace, **settings).summary, sep="\n")
        if name == "ww2photos":
            index_terms(workspace, photos)
            classes(workspace, photos / "labels.csv", "7 classes")
        elif name == "ucm":
            classes(workspace, source / "labels.csv", "21 classes, named as in labels.csv")
            classes(workspace, source / "labels.csv", "21 classes, with spaces", spaced)
        elif name == "flickr8k" and adapted.exists():
            test = CaptionedSplit.read(workspace / "data/corpora/photos", "test")
            models = both(adapted, workspace, test)
            show(
                "by the ww2photos model, MRR",
                *(1 / true_pair_ranks(s, test.owners) for *_, s in models),
            )


if __name__ == "__main__":
    main()
