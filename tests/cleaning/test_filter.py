import numpy as np
import pytest

from cutline.backbones.inputs import Inputs
from cutline.corpus.artifact import Corpus
from cutline.encoders.hub import HubEmbedder
from tests.colours import custom_workspace
from tests.helpers import edit_params, rows, write
from tests.vl_helpers import run_stages

WRONG = {"red/0.jpg": "a <b>blue</b> wall", "blue/1.jpg": "a green sheet"}


def test_siglip_finds_wrong_captions_and_the_report_shows_them(tmp_path):
    workspace = custom_workspace(tmp_path, 5)
    table = ["image,caption,split"]
    for file in sorted((tmp_path / "photos").glob("*/*.jpg")):
        name = file.relative_to(tmp_path / "photos").as_posix()
        caption = WRONG.get(name, file.with_suffix(".txt").read_text())
        table.append(f"{name},{caption},{'test' if file.stem == '4' else 'train'}")
    write(tmp_path / "photos/pairs.csv", "\n".join(table))
    corpus = {"source": "input/pairs.csv", "keep_splits": True, "filter": {"threshold": 0.66}}
    changes = {"corpora": {"photos": corpus}, "tasks": {"retrieval": {"reference": True}}}
    edit_params(workspace, changes)
    run_stages(workspace)
    data = workspace / "data"

    dropped = {row["source"] for row in rows(data / "captions/photos/rejects.parquet")}
    assert dropped == {f"{name}#0" for name in WRONG}
    page = (data / "report/index.html").read_text("utf-8")
    assert "2 of 12 captions" in page and "a &lt;b&gt;blue" in page and "<b>blue" not in page
    results = {(r["model"], r["metric"]): r["value"] for r in rows(data / "report/results.parquet")}
    assert results["reference", "image_recall@1"] == 1

    scorer = HubEmbedder("google/siglip-base-patch16-224")
    pictures = {row["image_id"]: row["image"] for row in rows(data / "corpora/photos/images")}
    train = [r for r in rows(data / "corpora/photos/captions.parquet") if r["split"] == "train"]
    cosines = scorer.texts([row["text"] for row in train]) @ (
        scorer.files([pictures[row["image_id"]] for row in train]).T
    )
    beaten = (cosines < cosines.diagonal()[:, None]).sum(1) / (len(train) - 1)
    fits = {row["id"]: row["fit"] for row in rows(data / "pair_scores/photos/scores.parquet")}
    assert [fits[row["id"]] for row in train] == pytest.approx(beaten)

    edit_params(workspace, {"corpora": {"photos": {"filter": {"weight": 0.25}}}})
    (data / "captions/photos").rename(data / "dropped")
    run_stages(workspace, "filter")
    weighed = Inputs(Corpus.read(data / "corpora/photos", data / "captions/photos"))
    captions = weighed.train_captions()
    expected = [0.25 if name in WRONG else 1 for name in captions.ids.to_pylist()]
    assert len(captions) == 12 and np.array_equal(captions.weights, expected)
