import numpy as np
from bs4 import BeautifulSoup

import cutline
from cutline.backbones.example_captions import EXAMPLES
from cutline.backbones.examples import caption_examples
from cutline.backbones.stages import BackbonesSection
from cutline.cleaning.clean import clean_corpus
from cutline.cleaning.settings import WordingSettings
from cutline.cleaning.stages import CleaningSection
from cutline.core.results import Result, Scores
from cutline.corpus.artifact import Corpus
from cutline.corpus.ingest import ingest_labelled
from cutline.corpus.settings import LabelledSettings
from cutline.corpus.stages import DataSection
from cutline.evaluation.features import UMAP
from cutline.evaluation.plots import confusion_shares
from cutline.evaluation.stages import EvaluationSection, ProbeScores
from cutline.report.page import write_report
from cutline.report.settings import Published, ReportSettings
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
    corpus, labelled = tmp_path / "corpus", tmp_path / "l"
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
    published = [Published(source="A paper", top1={"theirs": 0.589})]
    notes = [TRAP, "bell\a escape\x1b[2J"]
    probe = ProbeScores(labelled=labelled, scores={"m": tmp_path / "scores"})
    sections = [
        DataSection(sets={"corpus": {"c": corpus}, "labelled set": {"l": labelled}}),
        CleaningSection(cleaned={"c": tmp_path / "cleaned"}, unleaked={}, filtered={}),
        BackbonesSection(models={"m": model}, examples=tmp_path / "examples"),
        EvaluationSection(probes={"t": probe}, matches={}, baselines=[], umap=tmp_path / "umap"),
    ]
    settings = ReportSettings(title=TRAP, notes=notes, published=published)
    write_report(settings, sections, tmp_path / "report")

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
