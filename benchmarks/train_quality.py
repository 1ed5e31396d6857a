"""The default recipe beside its base, on public data.

    python benchmarks/train_quality.py DATA FOLDER [RUN...]

Each run is `cutline.train`, unedited, into a workspace in FOLDER. Labels are read
here alone, after training. Pictures' vectors come from the user's cache.
"""

import csv
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
from record import record

import cutline
from cutline.adapt.comparison import ABSTAINING, MRR, Comparison
from cutline.adapt.model import AdaptedFolder
from cutline.adapt.pairs import CachedFeatures, CaptionedSplit, encode_pictures
from cutline.adapt.split_scores import SplitScores
from cutline.core.intervals import mean_over_runs
from cutline.encoders.features import FeatureCache

RUN_ON = "diamond residential home park course lot tanks court".split()  # in UCM's labels


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def record_pair(task, metric, values, base, model="cutline"):
    """Record the means of a model's and the base's (N,) values, and their paired difference."""
    record(task, model, metric, values.mean(), n=len(values))
    record(task, "base", metric, base.mean(), n=len(base))
    gain = mean_over_runs((values.astype(float) - base)[None], np.arange(len(values)))
    record(task, model, f"{metric}/vs_base", *gain)


def record_comparison(task, workspace):
    """Record what `train` itself measured on the test pictures."""
    compared = Comparison.read(workspace / "data/comparisons/model")
    record(task, "cutline", "is_base", bool(compared.fallback_reason))
    wanted = {("base", MRR): compared.result(compared.baseline, MRR)}
    wanted["cutline", f"{MRR}/vs_base"] = compared.gain(MRR)
    for metric in (MRR, *ABSTAINING["search"], *ABSTAINING["classify"]):
        wanted["cutline", metric] = compared.result(compared.model, metric)
    for (model, metric), result in wanted.items():
        if result:
            record(task, model, metric, result.value, result.low, result.high, result.n)


def both(workspace, pairs):
    """A workspace's model and its base, each with its vectors of the pictures."""
    folder = AdaptedFolder.read(workspace / "data/backbones/model")
    base = folder.load_base()
    fitted = folder.load_fitted(base)
    corpus = workspace / "data/corpora/photos"
    with closing(FeatureCache(base)) as cache:
        encoded = CachedFeatures(cache, encode_pictures(cache, corpus, pairs.ids, ()), exact=True)
        encoded.add_texts(pairs.texts, ())
        split_scores = [
            SplitScores(mix, encoded, pairs, []) for mix in (fitted and fitted.mix, None)
        ]
    return zip((folder.load(), base), (each.pictures for each in split_scores), strict=True)


def bare(workspace, rows):
    """The pictures that these rows name."""
    stored = CaptionedSplit.read(workspace / "data/corpora/photos", "val").ids
    stored += CaptionedSplit.read(workspace / "data/corpora/photos", "test").ids
    ids = {Path(name).stem: name for name in stored}
    return CaptionedSplit([ids[Path(row["image"]).stem] for row in rows], [[] for _ in rows])


def classes(workspace, labels, metric, spelt=str):
    rows = [row for row in table(labels) if row["split"] != "train"]
    names, truth = np.unique([row["label"] for row in rows], return_inverse=True)
    models = both(workspace, bare(workspace, rows))
    names = list(map(spelt, names))
    record_pair(
        workspace.name,
        metric,
        *((vectors @ model.classes(names).T).argmax(1) == truth for model, vectors in models),
    )


def spaced(label):
    for word in RUN_ON:
        label = label.replace(word, f" {word}")
    return label.strip()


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
    photos = data / "ww2photos"
    folder.mkdir(exist_ok=True)
    runs = ("ww2photos", "shuffled", "thirty", "biophotos", "ucm", "flickr8k")
    for name in sys.argv[3:] or runs:
        workspace, source, settings = folder / name, data / name, {}
        if name in ("shuffled", "thirty"):
            source, settings = spoilt(photos, folder, name), {"images": photos / "images.zip"}
        elif name == "flickr8k":
            settings = {"max_captions": 1}
        print(f"\n{name}", *cutline.train(source, workspace, **settings).summary, sep="\n")
        record_comparison(name, workspace)
        if name in ("ww2photos", "ucm"):
            classes(workspace, source / "labels.csv", "classes")
        if name == "ucm":
            classes(workspace, source / "labels.csv", "classes_with_spaces", spaced)


if __name__ == "__main__":
    main()
