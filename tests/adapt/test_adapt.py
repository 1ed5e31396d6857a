"""The stages adapt and compare, on synthetic landscapes and tiny bases with random weights."""

import csv
import json
import re
import shutil
import sys

import numpy as np
import pytest
from safetensors.numpy import load_file

import cutline
from cutline.adapt import evaluate
from cutline.adapt.measures import true_pair_ranks
from cutline.adapt.pairs import CaptionedSplit
from cutline.core.array_cache import ArrayCache
from cutline.corpus.shards import read_images
from cutline.encoders.features import FeatureCache
from cutline.encoders.towers import Tower
from cutline.inference.loading import open_embedder
from cutline.learn import encoding_pool
from tests.helpers import REPOSITORY, edit_params, rows, run, write
from tests.towers import HUES, landscape, tiny_base, write_landscapes
from tests.vl_helpers import run_stages

MODEL = "data/backbones/model"


def workspace(folder, data, base, changes=(), **settings):
    cutline.init(folder, profile="custom", data=data)
    edit_params(folder, {"adapted": {"model": {"base": str(base), **settings}}, **dict(changes)})
    return folder


def scores_of(folder):
    return {(r.model, r.metric): r for r in cutline.results(folder)}


def held_out(data):
    with (data / "captions.csv").open() as file:
        table = [row for row in csv.DictReader(file) if row["split"] == "test"]
    return [data / row["image"] for row in table], [row["caption"] for row in table]


def mrr(model, data):
    files, captions = held_out(data)
    scores = model.embed_texts(captions) @ model.embed(files).vectors.T
    return np.mean(1 / (scores >= scores.diagonal()[:, None]).sum(1))


@pytest.fixture(scope="module")
def adapted(tmp_path_factory, landscapes, base):
    folder = tmp_path_factory.mktemp("adapted")
    for seed, sky in enumerate(["crimson", "blue"] * 12):
        write(folder / f"labels/{sky}/l{seed}.jpg", landscape(sky, "black", 1000 + seed))
    changes = {
        "labelled": {"skies": {"source": str(folder / "labels"), "test_share": 0.4}},
        "tasks": {
            "probe": {"labelled": "skies", "draws": 2},
            "again": {"kind": "match", "corpus": "photos"},
        },
        "report": {"umap_points": 0},
    }
    run_stages(workspace(folder / "w", landscapes, base, changes))
    return folder / "w"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, landscapes):
    folder = tmp_path_factory.mktemp("tuned")
    lora = {"epochs": 20, "lr": 0.004, "batch_size": 24}
    run_stages(
        workspace(folder / "w", landscapes, tiny_base(folder / "b", "clip"), blocks=2, lora=lora)
    )
    return folder / "w"


def test_the_reported_scores_are_those_of_the_models_that_users_load(adapted, landscapes, base):
    found = {(r.task, r.model, r.metric): r for r in cutline.results(adapted)}
    own, start = (mrr(cutline.load(path), landscapes) for path in (adapted / MODEL, base))
    assert own > 0.5 and start < 0.15  # the ground, in the second window, is needed to pass 0.4
    assert found["test_photos", "model", "image_mrr"].value == pytest.approx(own, abs=1e-6)
    assert found["again", "model", "image_mrr"].value == pytest.approx(own, abs=1e-6)
    assert found["test_photos", "model_base", "image_mrr"].value == pytest.approx(start, abs=1e-6)
    gain = found["test_photos", "model", "image_mrr/vs_model_base"]
    assert 0 < gain.low < gain.value == pytest.approx(own - start, abs=1e-6)
    assert found["probe", "model", "zero_shot"].value == 1
    assert found["probe", "model_base", "top1"].value == 1
    page = (adapted / "data/report/index.html").read_text("utf-8")
    assert "The model beats its base" in page and "Where it gained most" in page
    assert page.count('<img class="right"') >= 6


def test_the_scores_of_a_quickly_encoded_model_are_those_of_a_search(
    tmp_path, landscapes, monkeypatch
):
    wide, reported = tiny_base(tmp_path / "b", width=256), []
    monkeypatch.setattr(
        evaluate, "true_pair_ranks", lambda s, o: reported.append(s) or true_pair_ranks(s, o)
    )
    run_stages(workspace(tmp_path / "w", landscapes, wide))
    test = CaptionedSplit.read(tmp_path / "w/data/corpora/photos", "test")
    stored = {each.image_id: each.image for each in read_images(tmp_path / "w/data/corpora/photos")}
    embedder = open_embedder(tmp_path / "w" / MODEL)
    searched = embedder.texts(test.texts) @ embedder.files([stored[name] for name in test.ids]).T
    np.testing.assert_allclose(reported[0], searched, atol=2e-5)


def test_search_ranks_as_the_inner_product_and_finds_what_a_word_names(adapted, landscapes):
    shutil.copytree(adapted / MODEL, "moved")
    model, (files, captions) = cutline.load("moved"), held_out(landscapes)
    paths, vectors = model.embed(files)
    for text in ("green", captions[0]):
        scores = (model.embed_texts(text) @ vectors.T)[0]
        hits = model.search(files, text=text, top=5)
        assert [hit.path for hit in hits] == [paths[row] for row in np.argsort(-scores)[:5]]
        assert [hit.score for hit in hits] == pytest.approx(np.sort(scores)[::-1][:5], abs=1e-5)
    for hue in HUES:
        assert hue in captions[paths.index(model.search(files, text=hue, top=1)[0].path)]
    stored = (file for file in (adapted / MODEL).rglob("*") if file.is_file())
    assert not any(str(adapted.parent.parent).encode() in file.read_bytes() for file in stored)


def test_on_request_it_answers_none(adapted):
    model = cutline.load(adapted / MODEL)
    for seed in range(10):
        write(adapted.parent / f"new/{seed}.jpg", landscape("blue", "green", 2000 + seed))
    new = adapted.parent / "new"
    assert {g.label for g in model.classify(new, ["crimson", "orange"])} <= {"crimson", "orange"}
    assert {g[1:] for g in model.classify(new, ["crimson", "orange"], allow_none=True)} == {
        (None, 0)
    }
    assert {g.label for g in model.classify(new, ["crimson", "blue"], allow_none=True)} == {"blue"}
    assert model.search(new, text="orange", allow_none=True, sheet="empty.png") == []
    assert scores_of(adapted)["model", "classify/says_none"].value > 0.7


def test_no_choice_reads_the_test_split(adapted, landscapes, base, tmp_path):
    data = shutil.copytree(landscapes, tmp_path / "data")
    table = (data / "captions.csv").read_text()
    write(
        data / "captions.csv", re.sub(r'".*",test', "a pizza over <b>purple</b> ground,test", table)
    )
    for file in held_out(data)[0]:
        write(file, landscape("white", "white", int(file.stem)))
    scored = {"skies": {"source": str(adapted.parent / "labels"), "test_share": 0.4}}
    changes = {"labelled": scored, "tasks": {"probe": {"labelled": "skies", "models": []}}}
    run_stages(workspace(tmp_path / "w", data, base, changes), "adapt")
    own, expected = (load_file(w / MODEL / "model.safetensors") for w in (tmp_path / "w", adapted))
    for name, values in expected.items():
        np.testing.assert_allclose(np.abs(own[name]), np.abs(values), atol=0.02, err_msg=name)


@pytest.mark.parametrize(
    ("sizes", "why"),
    [
        ({"shuffled": True}, "any better than chance"),
        ({"train": 30}, "it takes 50 captioned pictures to learn from, and there are 30"),
        ({"val": 5}, "it takes 20 validation pictures to check a gain, and there are 5"),
    ],
)
def test_with_nothing_to_learn_the_model_is_its_base(tmp_path, base, sizes, why):
    data = write_landscapes(tmp_path / "data", **sizes)
    run_stages(workspace(tmp_path / "w", data, base))
    assert why in (tmp_path / "w/data/report/index.html").read_text("utf-8")
    (files, captions), models = held_out(data), list(map(cutline.load, (f"w/{MODEL}", base)))
    np.testing.assert_array_equal(*(model.embed(files).vectors for model in models))
    np.testing.assert_array_equal(*(model.embed_texts(captions) for model in models))


@pytest.mark.parametrize("caption", ["the sky", "{}"], ids=["all the same", "unknown words"])
def test_captions_that_do_not_differ_teach_nothing(tmp_path, landscapes, base, caption):
    data = shutil.copytree(landscapes, tmp_path / "data")
    table = (data / "captions.csv").read_text()
    write(data / "captions.csv", re.sub(r'".*"', lambda m: caption.format(m.start()), table))
    run_stages(workspace(tmp_path / "w", data, base))
    assert "any better than chance" in (tmp_path / "w/data/report/index.html").read_text("utf-8")


def test_a_stopped_run_keeps_every_whole_chunk(tmp_path, landscapes, base, monkeypatch):
    folder, encoded, whole = workspace(tmp_path / "w", landscapes, base), [], Tower.run
    # One worker takes the pictures in order, in chunks of 8.
    monkeypatch.setattr(encoding_pool, "MAX_WORKERS", 1)

    def counted(tower, inputs, *others):
        if inputs.dim() == 4:
            # The batches that were queued ahead stop too, however late the caller cancels them.
            if len(encoded) == stop_at:
                raise KeyboardInterrupt
            encoded.append(len(inputs))
        return whole(tower, inputs, *others)

    monkeypatch.setattr(Tower, "run", counted)
    stop_at = 300
    with pytest.raises(SystemExit):
        run_stages(folder, "adapt")
    stop_at = None
    run_stages(folder, "compare")
    assert len(rows(folder / "data/captions/photos/captions.parquet")) == 360
    assert sum(encoded) == 300 + 360 - 37 * 8


def test_tuned_blocks_learn_and_are_what_users_load(tuned, landscapes):
    model = cutline.load(tuned / MODEL)
    expected = scores_of(tuned)["model", "image_mrr"].value
    assert mrr(model, landscapes) == pytest.approx(expected, abs=0.02)  # states are kept in float16
    files, captions = held_out(landscapes)
    texts, pictures = model.embed_texts(captions), model.embed(files).vectors
    part = slice(-3 - 24, -3)
    assert np.abs(texts[:, part]).max() > 0  # validation has found them of use
    scores = texts[:, part] @ pictures[:, part].T
    assert np.mean(1 / (scores >= scores.diagonal()[:, None]).sum(1)) > 0.2  # the base has 0.08


def test_states_are_kept_only_within_their_bound(tmp_path, landscapes, base, monkeypatch):
    sizes, put = [], ArrayCache.put

    def counted(memo, entries):
        sizes.extend(arrays["states"].nbytes for _, arrays in entries if "states" in arrays)
        put(memo, entries)

    monkeypatch.setattr(ArrayCache, "put", counted)
    lora = {"cache_gb": 0.0005, "epochs": 1}
    run_stages(workspace(tmp_path / "w", landscapes, base, blocks=1, lora=lora), "adapt")
    assert 170 < sizes.count(16 * 32 * 2) < 200 and sum(sizes) < 500_000


def test_other_weights_share_nothing_in_the_cache(tmp_path, base):
    from cutline.encoders.hub import HubEmbedder

    models = [HubEmbedder(str(base)) for _ in range(3)]
    models[2].network.picture_tower.blocks[0].mlp.fc1.bias.add_(1)
    caches = [FeatureCache(model) for model in models]
    keys = [cache.key(np.ones(3)) for cache in caches]
    assert keys[0] == keys[1] != keys[2]


def test_two_ranks_give_as_good_a_model(tuned, landscapes, tmp_path):
    folder = shutil.copytree(tuned, tmp_path / "w", symlinks=True)
    for made in (".state", MODEL):
        shutil.rmtree(folder / made)
    command = (sys.executable, "-m", "stages.run", "data/plan/adapt-model.json")
    run(*command, cwd=folder, CUTLINE_RANKS="2")
    own, alone = (cutline.load(each / MODEL) for each in (folder, tuned))
    assert mrr(own, landscapes) == pytest.approx(mrr(alone, landscapes), abs=0.05)


@pytest.mark.parametrize("kind", ["adapted", "tuned", "base"])
def test_the_manuals_example_gives_our_vectors_from_the_export(request, landscapes, tmp_path, kind):
    folder = request.getfixturevalue(kind)
    model = cutline.load(folder if kind == "base" else folder / MODEL)
    model.export("exported")
    manual = (REPOSITORY / "docs/export.md").read_text("utf-8")
    example = next(
        code for code in re.findall(r"(?s)```python\n(.*?)```", manual) if "text.onnx" in code
    )
    files, captions = held_out(landscapes)
    texts = ["Blue sky", captions[0], captions[1] * 3]
    script = (
        f"import sys; sys.modules['cutline'] = None\n{example}\n"
        f"print(json.dumps([picture_vector({str(files[0])!r})[0].tolist(),"
        f" *(text_vector(text)[0].tolist() for text in {texts!r})]))"
    )
    found = json.loads(run(sys.executable, "-c", script).stdout)
    expected = [*model.embed(files[0]).vectors, *model.embed_texts(texts)]
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_check_estimates_it(tmp_path, landscapes, base):
    folder = workspace(tmp_path / "w", landscapes, base)
    found = {each.stage: each for each in cutline.estimate(folder)}
    assert list(found) == ["ingest-photos", "adapt-model"]
    assert found["adapt-model"].disk > 2 * (base / "model.safetensors").stat().st_size
