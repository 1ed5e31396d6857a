import numpy as np
from bs4 import BeautifulSoup

import cutline
from cutline.artifacts.corpus import Corpus
from cutline.artifacts.exhibits import EXAMPLES, UMAP
from cutline.artifacts.results import Result, Scores
from cutline.config.clean import WordingSettings
from cutline.config.data import LabelledSettings
from cutline.config.jobs import ReportJob, TaskScores
from cutline.config.tasks import Published
from cutline.inference.examples import caption_examples
from cutline.report.page import write_report
from cutline.report.plots import confusion_shares
from cutline.sources.ingest import ingest_labelled
from cutline.text.clean import clean_corpus
from tests.helpers import rows, write, write_pictures

TRAP = "<script>alert(1)</script> $\\oops{$ {{ 7 * 7 }}"


def test_confusion_rows_are_true_classes():
    predictions = [{"label": true, "predicted": guess} for true, guess in ("aa", "ab", "ab", "bb")]
    expected = [[1 / 3, 2 / 3, 0], [0, 1, 0], [0, 0, 0]]
    np.testing.assert_allclose(confusion_shares(predictions, "abc"), expected)


def test_the_page_is_self_contained_and_users_text_stays_text(model, tmp_path):
    source = write_pictures(tmp_path / "in", "a.jpg", 'b" onload="x.jpg')
    text = f'image\tcaption\tlabel\na.jpg\t{TRAP}\t{TRAP}\nb" onload="x.jpg\tx\ty\n<i>.jpg\tx\ty\n'
    table = write(source / "pairs.tsv", text)
    corpus, labelled = tmp_path / "corpus", tmp_path / "labelled"
    cutline.ingest(table, corpus, val_share=0, test_share=0)
    ingest_labelled(LabelledSettings(source=[str(table)], test_share=0.0), labelled, synthetic=True)
    examples = caption_examples({"m": model}, {"c": corpus}, {"l": labelled}, 5, 2)
    EXAMPLES.write(tmp_path / "examples", examples)
    point = {"labelled": "l", "model": "m", "image_id": "a.jpg", "label": TRAP, "x": 0, "y": 0}
    UMAP.write(tmp_path / "umap", [point])
    results = [Result("m", "t", name, 0.625, 0.5, 0.75, 8) for name in ("top1", "top1@3")]
    predictions = [{"image_id": "a.jpg", "label": TRAP, "predicted": "y"}]
    Scores(results, predictions, "A method.").write(tmp_path / "scores")
    clean_corpus(Corpus.read(corpus), WordingSettings(entities=[]), None, tmp_path / "cleaned")
    job = ReportJob(
        title=TRAP,
        notes=[TRAP, "bell\a escape\x1b[2J"],
        published=[Published(source="A paper", top1={"theirs": 0.589})],
        sites={},
        corpora={"c": str(corpus)},
        cleaned={"c": str(tmp_path / "cleaned")},
        captions={},
        events={},
        metrics={},
        pairs={},
        neighbours={},
        labelled={"l": str(labelled)},
        models={"m": str(model)},
        tasks={"t": TaskScores(labelled="l", scores={"m": str(tmp_path / "scores")})},
        umap=str(tmp_path / "umap"),
        examples=str(tmp_path / "examples"),
        out=str(tmp_path / "report"),
    )
    write_report(job)

    page = BeautifulSoup((tmp_path / "report/index.html").read_text("utf-8"), "html.parser")
    assert not page.select("script, link, [onload], td > i")
    assert [tag.get_text() for tag in page.select(".example strong")].count(TRAP) == 2
    assert all(image["src"].startswith("data:image/") for image in page.select("img"))
    assert len(page.select("img.plot")) == 4
    words = " ".join(page.get_text(" ").split())
    for expected in ("62.5 (50.0\u201375.0)", "<i>.jpg", "Synthetic data", "not measured", "58.9"):
        assert expected in words
    assert r"bell\x07 escape\x1b[2J" in words
    assert rows(tmp_path / "report/results.parquet") == [vars(result) for result in results]
