import re
from collections import Counter

import numpy as np

import cutline
from cutline.core.parquet import write_rows
from cutline.corpus.artifact import CAPTIONS
from cutline.evaluation.topics import TOPICS, write_topics
from tests.helpers import TINY, photo, rows, write, write_params
from tests.towers import tiny_base
from tests.vl_helpers import run_stages

TEXTS = (
    "Two German tanks stand in a field in France, beside another tank.",
    "A bomber built by Boeing flies over France.",
    "Snow falls.",
)


def test_the_report_counts_what_captions_name_and_scores_each_model_on_it(tmp_path):
    cutline.init(w := tmp_path / "w")
    captions, labels = ["image,caption,split"], ["image,label,split"]
    for n in range(48):
        split = "train" if n < 24 else "test"
        write(w / f"mine/{n}.jpg", photo(n))
        write(w / f"copies/{99 - n}.jpg", photo(n))
        captions.append(f'{n}.jpg,"{TEXTS[n % 3]}",{split}')
        labels.append(f"{99 - n}.jpg,{'ab'[n % 2]},{split}")
    write(w / "mine/captions.csv", "\n".join(captions))
    write(w / "copies/labels.csv", "\n".join(labels))
    tiny_base(w / "towers")
    params = {
        "corpora": {"c": {"source": "mine/captions.csv", "bias": True}},
        "labelled": {"l": {"source": "copies/labels.csv"}},
        "adapted": {"a": {"corpus": "c", "base": "./towers"}},
        "backbones": {"b": {key: TINY[key] for key in ("architecture", "image_size")}},
        "tasks": {
            "p": {"labelled": "l", "models": ["b"], "draws": 2},
            "m": {"kind": "match", "corpus": "c"},
        },
        "report": {"umap_points": 0},
    }
    write_params(w, params)
    run_stages(w)
    page = (w / "data/report/index.html").read_text("utf-8").partition('id="bias"')[2]
    table = {
        name: [cell.split()[0] for cell in re.findall(r'(?s)class="figure">(.*?)</td>', cells)]
        for name, cells in re.findall(
            r"(?s)<th>([^<]+)</th>\s*(<td.*?)</tr>", page.partition("</table>")[0]
        )
    }
    counts = {
        "All pictures": 48,
        "France": 32,
        "German": 16,
        "Boeing": 16,
        "tank": 16,
        "bomber": 16,
    }
    assert {name: int(cells[0]) for name, cells in table.items()} == counts

    def is_tank(name):
        return int(name.removesuffix(".jpg")) % 3 == 0  # 99 is a multiple of 3

    probed = rows(w / "data/scores/p/b/predictions.parquet")
    right = np.mean([r["label"] == r["predicted"] for r in probed if is_tank(r["image_id"])])
    matched = rows(w / "data/scores/m/a/predictions.parquet")
    mrr = np.mean([r["image_mrr"] for r in matched if r["image_mrr"] and is_tank(r["group"])])
    adapted, _, by_task, probe = map(float, table["tank"][1:])
    np.testing.assert_allclose(
        [adapted, by_task, probe], 100 * np.array([mrr, mrr, right]), atol=0.06
    )


def test_spellings_of_one_name_count_together(tmp_path):
    texts = ["A base in the U.S. is shut.", "They sail to the United States.", "Snow in the U.S."]
    texts += ["The Germans left.", "A German officer waits.", "A German sailor waits."]
    captions = [
        {"id": str(n), "image_id": str(n), "text": t, "split": "train"} for n, t in enumerate(texts)
    ]
    write_rows(tmp_path / "captions.parquet", CAPTIONS, captions)
    write_topics(tmp_path, [], "en_core_web_sm", tmp_path / "topics")
    assert Counter(r["name"] for r in TOPICS.read(tmp_path / "topics")) == {"U.S.": 3, "German": 3}
