"""The filter on UCM: its 15 known wrong captions, and half of all captions shuffled.

python benchmarks/noise.py DATA WORKSPACE
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from recipe import profile, run, ucm_rows, write_csv

KNOWN = (148, 189, 606, 607, 651, 1085, 1180, 1277, 1450, 1451, 1452, 1882, 1883, 1884, 1885)
WRONG = {f"{number}.jpg" for number in KNOWN}


def write_captions(rows, folder):
    """Each picture has its first caption alone, as a magazine's would have one."""
    rng, header = np.random.default_rng(0), ("image", "caption", "split")
    others = [row for row in rows if row[0] not in WRONG]
    sample = [row for row in rows if row[0] in WRONG]
    sample += [others[place] for place in rng.permutation(len(others))[: 256 - len(sample)]]
    write_csv(folder / "sample.csv", [header, *((row[0], row[3][0], "train") for row in sample)])
    train = [row for row in rows if row[2] == "train"]
    donors, moved = np.arange(len(train)), rng.permutation(len(train))[: len(train) // 2]
    donors[moved] = np.roll(moved, 1)
    for name, order in (("clean", range(len(train))), ("shuffled", donors)):
        pairs = [(row[0], train[d][3][0], "train") for row, d in zip(train, order, strict=True)]
        write_csv(folder / f"{name}.csv", [header, *pairs])
    return {row[0] for row, d in zip(train, donors, strict=True) if train[d][1] != row[1]}


def show_catch(workspace, corpus, wrong):
    rows = pq.read_table(workspace / f"data/pair_scores/{corpus}/scores.parquet").to_pylist()
    fits = np.array([row["fit"] for row in rows])
    is_wrong = np.array([row["id"].partition("#")[0] in wrong for row in rows])
    for threshold in (0.5, 0.7, 0.9):
        caught, lost = ((fits[which] < threshold).sum() for which in (is_wrong, ~is_wrong))
        print(
            f"{corpus}, under {threshold}: {caught} of {is_wrong.sum()} wrong pairs, "
            f"and {lost} of {(~is_wrong).sum()} others"
        )


def main():
    data, workspace, small = Path(sys.argv[1]), Path(sys.argv[2]), profile("small")
    rows, images, base = ucm_rows(data), "input/ucm/images.zip", small["backbones"]["dinov2"]
    adapted = small["backbones"]["ucm_dinov2"] | {"adapter": {"views": 2}}
    names = ("clean", "shuffled", "filtered")
    params = {
        "corpora": {
            "sample": {"source": "own/sample.csv", "images": images, "filter": True},
            "clean": {"source": "own/clean.csv", "images": images},
            "shuffled": {"source": "own/shuffled.csv", "images": images},
            "filtered": {"extends": "shuffled", "filter": True},
        },
        "labelled": {"ucm": small["labelled"]["ucm"]},
        "backbones": {"dinov2": base} | {name: adapted | {"corpus": name} for name in names},
        "pairs": {"sample": {"corpus": "sample", "similarity": "random"}},  # so that it is used
        "tasks": {"probe_ucm": {"labelled": "ucm", "models": list(names)}},
        "report": {"umap_points": 0},
    }
    run(workspace, data, params, lambda folder: write_captions(rows, folder))
    show_catch(workspace, "sample", WRONG)
    show_catch(workspace, "filtered", write_captions(rows, workspace / "own"))


if __name__ == "__main__":
    main()
