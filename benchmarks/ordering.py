"""Which pairs teach order? DCE on frozen sentence vectors, and then ridge on a few sequences.

    python benchmarks/ordering.py DATA/events [val|test]

An adapter is trained on mined pairs of unlabelled sentences. Ridge regression then learns each
sentence's relative position from 5, 20 or all labelled sequences. The score is the share of pairs
within held-out sequences that it orders rightly.

The test is fair: a metric sees the order of the labelled sequences alone, or that of the other data
set. Every method's penalty is chosen on val sequences, which are cut from the train files.
"""

import csv
import json
import sys
from itertools import combinations, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.linear_model import Ridge

from cutline.core.intervals import mean_over_runs
from cutline.dynamics.dcs import Similarity
from cutline.dynamics.deltas import terms
from cutline.dynamics.directed import fit_direction
from cutline.dynamics.events import EventPairs
from cutline.dynamics.metric import Metric
from cutline.dynamics.settings import CausalitySettings
from cutline.dynamics.train import learn_w
from cutline.encoders.sentences import load_encoder
from cutline.encoders.settings import MINILM
from cutline.learn.dce import DceHead, DceSpec

TRAIN, VAL, TEST = 500, 150, 250  # sequences
DRAWS, STEPS, BATCH = 10, 120, 128
PENALTIES = (0.03, 0.3, 3.0, 30.0)

Sequences = list[np.ndarray]  # each (L, D), in order


def read(folder: Path, name: str, encoder) -> tuple[Sequences, Sequences, Sequences]:
    def texts(split: str) -> list[list[str]]:
        if name == "youcook2":
            videos = json.loads((folder / f"{name}.{split}.json").read_bytes())
            return [video["sentences"] for video in videos.values()]
        with (folder / f"{name}.{split}.tsv").open(encoding="utf-8") as file:
            return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

    rng = np.random.default_rng(0)
    known, unseen = (
        [sequences[at] for at in rng.permutation(len(sequences))]
        for sequences in map(texts, ("train", "val"))
    )
    chosen = known[: TRAIN + VAL] + unseen[:TEST]
    flat = encoder.encode(
        [text for sequence in chosen for text in sequence], normalize_embeddings=True
    )
    by_sequence = np.split(flat, np.cumsum(list(map(len, chosen)))[:-1])
    return by_sequence[:TRAIN], by_sequence[TRAIN : TRAIN + VAL], by_sequence[TRAIN + VAL :]


def owners_of(sequences: Sequences) -> np.ndarray:
    return np.repeat(np.arange(len(sequences)), list(map(len, sequences)))


def as_pairs(sequences: Sequences) -> tuple[np.ndarray, EventPairs]:
    owners = owners_of(sequences)
    earlier = np.array([row for row, (a, b) in enumerate(pairwise(owners)) if a == b])
    is_now = np.ones(len(earlier), bool)
    return np.concatenate(sequences), EventPairs(
        earlier, earlier + 1, owners[earlier], is_now, is_now
    )


def directed(sequences: Sequences) -> Similarity:
    return Similarity.directed(Metric(np.eye(1), 0, 0, None, fit_direction(*as_pairs(sequences))))


def dcs(sequences: Sequences) -> Similarity:
    vectors, pairs = as_pairs(sequences)
    with TemporaryDirectory() as folder:
        w = learn_w(vectors, pairs, CausalitySettings(), Path(folder, "w.safetensors"))
    return Similarity.of(
        Metric(w, *(each.weight("ratio_of_means") for each in terms(w, vectors, pairs)))
    )


def adapter(pool: Sequences, similarity: Similarity, seed: int):
    """Each sentence is paired with its nearest in another sequence."""
    vectors, owners = np.concatenate(pool), owners_of(pool)
    features = similarity.features(vectors)
    matches = np.where(owners[:, None] == owners, -9, features @ features.T).argmax(1)
    torch.manual_seed(seed)
    head, rng = (
        DceHead(vectors.shape[1], 128, DceSpec(temperature=0.2)),
        np.random.default_rng(seed),
    )
    optimiser = torch.optim.AdamW(head.parameters(), 3e-3)
    for _ in range(STEPS):
        anchors = rng.choice(len(vectors), BATCH, replace=False)
        rows = np.concatenate([anchors, matches[anchors]])
        optimiser.zero_grad()
        head.losses(head(torch.from_numpy(vectors[rows])), torch.from_numpy(rows))["dce"].backward()
        optimiser.step()
    return lambda x: head(torch.from_numpy(x)).detach().numpy()


def scores(encode, labelled: Sequences, scored: Sequences) -> np.ndarray:
    """(penalties, sequences): the share of each sequence's pairs in order. A tie counts a half."""
    places = np.concatenate([np.linspace(0, 1, len(sequence)) for sequence in labelled])
    x, new, owners = (
        encode(np.concatenate(labelled)),
        encode(np.concatenate(scored)),
        owners_of(scored),
    )
    starts = np.cumsum([0, *map(len, scored)])
    a, b = np.array([p for ends in pairwise(starts) for p in combinations(range(*ends), 2)]).T
    predictions = (Ridge(penalty).fit(x, places).predict(new) for penalty in PENALTIES)
    return np.array(
        [
            np.bincount(owners[a], (np.sign(f[b] - f[a]) + 1) / 2) / np.bincount(owners[a])
            for f in predictions
        ]
    )


def main(folder: Path, split: str) -> None:
    encoder = load_encoder(MINILM)
    data = {name: read(folder, name, encoder) for name in ("youcook2", "rocstories")}
    for (name, (train, val, test)), other in zip(
        data.items(), reversed(data.values()), strict=True
    ):
        shared = {
            "caption": Similarity(),
            "dcs, other set": dcs(other[0]),
            "directed, other set": directed(other[0]),
        }
        heads = {
            key: [adapter(train, pairs, seed) for seed in range(3)] for key, pairs in shared.items()
        }
        for count in (5, 20, TRAIN):
            runs: dict[str, list[np.ndarray]] = {}
            for draw in range(DRAWS if count < TRAIN else 3):
                labelled = [
                    train[at] for at in np.random.default_rng(draw).permutation(TRAIN)[:count]
                ]
                methods = {"no DCE": lambda x: x} | {
                    key: by_seed[draw % 3] for key, by_seed in heads.items()
                }
                methods["directed, labelled"] = adapter(train, directed(labelled), draw)
                for key, encode in methods.items():
                    runs.setdefault(key, []).append(scores(encode, labelled, val + test))
            best = {}
            for key, values in runs.items():
                on_val, on_test = np.split(np.array(values), [VAL], 2)
                best[key] = (on_test if split == "test" else on_val)[
                    :, on_val.mean((0, 2)).argmax()
                ]
            for key, values in best.items():
                gains = (
                    mean_over_runs(values - best[o], np.arange(values.shape[1]))
                    for o in ("no DCE", "caption")
                )
                spelt = ("{:+.3f} ({:+.3f} to {:+.3f})".format(*gain) for gain in gains)
                print(
                    f"{name:11}{count:4} {key:20} {values.mean():.3f}",
                    "less no DCE {}, less caption {}".format(*spelt),
                )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "val")
