"""Pages that are drawn, photographed by code, and read by the real OCR models."""

import io

import numpy as np
import pypdfium2 as pdfium
import pytest
from PIL import Image

import cutline
from cutline.harvest.pdf.boxes import Box
from cutline.harvest.scans import page as reading
from cutline.harvest.scans.ocr import Ocr
from cutline.profiles.source_kinds import sort_sources
from tests.harvest.pages import HEIGHT, Sheet, figure, issue, page
from tests.harvest.test_pdf import difference
from tests.helpers import encode, pairs, photo, rows, write

CAPTION = "Figure 1. The frigate at São Tomé after its modernisation."
PHOTO = Image.open(io.BytesIO(photo(3, (400, 300)))).point(lambda value: 0.8 * value)


def scanned(angle=0.0, number=1):
    sheet = Sheet().picture(50, 50, data=encode(PHOTO, "PNG")).prose(50, 260).prose(320, 50)
    sheet.text(
        50, 206, f"Figure {number}. The frigate at São Tomé after its mod-", "ernisation.", size=9
    )
    image = pdfium.PdfDocument(sheet.data())[0].render(2).to_pil().convert("RGB")
    turned = image.rotate(angle, Image.Resampling.BICUBIC, angle % 90 == 0, fillcolor="white")
    noise = np.random.default_rng(0).normal(0, 4, (turned.height, turned.width, 1))
    return Image.fromarray(
        (np.asarray(turned) * (0.96, 0.92, 0.8) + noise).clip(0, 255).astype("u1")
    )


@pytest.mark.parametrize(
    ("angle", "box"),
    [
        (0, (100, 100, 500, 400)),
        (3, (64, 105, 479, 427)),
        (90, (100, 700, 400, 1100)),
        (-90, (1200, 100, 1500, 500)),
        (180, (700, 1200, 1100, 1500)),
    ],
)
def test_a_page_gives_its_picture_upright_with_its_caption_however_it_lay(tmp_path, angle, box):
    cutline.scrape(write(tmp_path / "p.jpg", encode(scanned(angle), "JPEG")), tmp_path / "c")
    ((name, caption),) = pairs(tmp_path / "c")
    assert caption == CAPTION
    assert Box(*map(int, name.partition("box=")[2].split(","))) == pytest.approx(box, abs=8)
    stored = Image.open(io.BytesIO(rows(tmp_path / "c/images")[0]["image"]))
    assert difference(stored.convert("L"), PHOTO.convert("L")) < 14


def test_scans_pdfs_and_saved_pages_mix_and_a_stopped_run_reads_no_page_again(
    tmp_path, monkeypatch
):
    source, first, second = tmp_path / "in", scanned(number=2), scanned(number=3)
    write(source / "Yank 1944-06.tif", encode(first, "TIFF", save_all=True, append_images=[second]))
    write(source / "a.pdf", Sheet().picture(0, 0, 600, 800, encode(scanned(), "JPEG")).data())
    write(source / "b.pdf", issue())
    write(source / "c.html", page(figure("shown.jpg", "A tank.")))
    write(source / "shown.jpg", photo(1, (800, 600)))
    write(source / "holiday/beach.jpg", photo(2, (800, 600)))
    read, calls = reading.read_scan, []
    monkeypatch.setattr(reading, "read_scan", lambda *given: calls.append(1) or read(*given))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("cutline.harvest.scrape.write_corpus", interrupt)
        cutline.scrape(source, tmp_path / "c")
    counts = cutline.scrape(source, tmp_path / "c")
    assert len(calls) == 4 and counts["left_out"] == {"not a page": 1}
    found = {row["text"]: row for row in rows(tmp_path / "c/captions.parquet")}
    numbered = [CAPTION.replace("1", number) for number in "123"]
    assert set(found) == {*numbered, "A frigate at anchor.", "A tank."}
    assert (found[numbered[2]]["page_url"], found[numbered[2]]["date"]) == (
        "Yank 1944-06.tif#page=2",
        "1944-06",
    )
    assert found[CAPTION]["date"] is None


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_hidden_text_layer_stands_in_for_a_script_that_cannot_be_read(tmp_path, monkeypatch):
    monkeypatch.setattr(Ocr, "read_any", lambda *_: None)
    sheet = Sheet().picture(0, 0, 600, 800, encode(scanned(), "JPEG"))
    assert not list(cutline.extract(write(tmp_path / "bare.pdf", sheet.data())))
    sheet = Sheet().picture(0, 0, 600, 800, encode(scanned(), "JPEG"))
    sheet.canvas.setFont("Helvetica", 9)
    sheet.canvas.drawString(50, HEIGHT - 213, "Figure 1. As the library read it.", mode=3)
    (row,) = cutline.extract(write(tmp_path / "layer.pdf", sheet.data()))
    assert row["caption"] == "Figure 1. As the library read it."
    assert row["box"] == pytest.approx([50, 50, 250, 200], abs=3)


def test_pages_with_their_text_beside_them_are_not_taken_for_photos(tmp_path):
    for folder, image in (("pages", encode(scanned(), "JPEG")), ("photos", photo(1, (900, 700)))):
        write(tmp_path / folder / "1.jpg", image)
        write(tmp_path / folder / "1.txt", "Some words.")
    found = sort_sources([str(tmp_path / "pages"), str(tmp_path / "photos")], {})
    assert (found.site, found.corpus) == ([str(tmp_path / "pages")], [str(tmp_path / "photos")])
