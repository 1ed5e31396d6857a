"""Events and captions, through real DVC, to pairs and the report."""

import pytest

import cutline
from tests.helpers import edit_params, repro, rows, write_params


def test_w_is_learned_pairs_are_mined_and_a_control_reuses_the_vectors(tmp_path):
    cutline.init(workspace := tmp_path / "w")
    params = {
        "demo": {"captioned": 60, "labelled": 24, "stories": 300},
        "corpora": {"scenes": {"source": "data/demo/captioned/pairs.csv", "val_share": 0.2}},
        "events": {"stories": {"source": "data/demo/stories.csv"}},
        "metrics": {"w": {"events": "stories", "epochs": 15, "shares": [0.5]}},
        "pairs": {"dcs": {"corpus": "scenes", "metric": "w"}},
    }
    write_params(workspace, params)
    cutline.check(workspace)
    repro(workspace)

    results = {(r.model, r.metric): r for r in cutline.results(workspace) if r.task == "stories"}
    assert (
        results["w", "order_accuracy"].value > 0.95
        and results["identity", "order_accuracy"].value == 0.5
    )
    assert (
        results["w", "recall@10"].is_headline
        and not results["w", "recall@10/share=0.5"].is_headline
    )
    agreement = [results["w", f"context_agreement/{name}"].value for name in ("dcs", "caption")]
    assert results["w", "context_gain"].value == pytest.approx(agreement[0] - agreement[1])
    captions = {row["id"]: row for row in rows(workspace / "data/captions/scenes/captions.parquet")}
    pairs = [
        (captions[row["id"]], captions[row["match_id"]])
        for row in rows(workspace / "data/pairs/dcs/pairs.parquet")
    ]
    assert len(pairs) == len(captions)
    assert all(a["split"] == b["split"] and a["image_id"] != b["image_id"] for a, b in pairs)
    page = (workspace / "data/report/index.html").read_text("utf-8")
    assert page.count('class="neighbours"') == 5 and "DCS less caption similarity" in page

    edit_params(workspace, {"pairs": {"plain": {"extends": "dcs", "similarity": "caption"}}})
    cutline.check(workspace)
    assert repro(workspace) == {"mine-plain", "report"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {
                "encoders": {"big": {"model": "intfloat/e5-small-v2"}},
                "pairs": {"scenes": {"encoder": "big"}},
            },
            "learned on all-MiniLM-L6-v2",
        ),
        ({"metrics": {"identity": {"events": "stories"}}}, "rename it"),
        ({"pairs": {"scenes": {"metric": None}}}, "metric is required"),
        ({"metrics": {"causality": {"events": "story"}}}, "did you mean 'stories'"),
        (
            {"encoders": {"own": {"model": "./models/mine"}}},
            r"encoders\.own\.model: \./models/mine does not exist",
        ),
    ],
)
def test_check_names_a_mistake(tmp_path, changes, message):
    cutline.init(tmp_path / "w")
    edit_params(tmp_path / "w", changes)
    with pytest.raises(cutline.CutlineError, match=message):
        cutline.check(tmp_path / "w")
