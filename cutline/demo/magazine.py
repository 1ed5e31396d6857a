"""A small synthetic magazine: a site of articles, and one issue as a PDF."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from html import escape
from pathlib import Path

import numpy as np
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Paragraph

from cutline.demo.scenes import Scene, pick

# Made-up names for each kind of vehicle, which the cleaner turns back into the kind.
NAMES = {
    "ship": ("HMS Samphire", "USS Bladderwrack", "HMS Glasswort"),
    "jet": ("FX-91 Pipit", "FX-93B Wheatear", "QF-70"),
    "tank": ("TK-95 Dormouse", "TK-88A", "TZ-61 Shrew"),
    "helicopter": ("HX-21 Lacewing", "HX-44D", "HZ-9 Mayfly"),
    "truck": ("LT-700 Packhorse", "LT-820", "LW-33 Dray"),
    "rocket": ("RK-12 Sparkler", "RK-15C", "RZ-4 Taper"),
    "balloon": ("BL-5 Thistledown", "BL-8A", "BZ-2 Puffball"),
    "mast": ("MT-30 Beanpole", "MT-45B", "MZ-7 Steeple"),
}
_PLACES = ("Norway", "Portugal", "Canada", "Japan", "Australia", "Kenya")
_STORIES = (
    "The {name}, painted {colour}, by the {ground} in {place} on {day}.",
    "A {colour} {name} is seen {side} at {sky} (file picture).",
    "On {day}, the {colour} {name} was photographed {side} in {place}.",
)
_CREDIT = "Photo: cutline demo"
_PROSE = (
    "This magazine is synthetic. Its pictures were drawn by code, and its names are made up. " * 4
)
_PER_ARTICLE = 10
# Different ways in which sites mark up a caption.
_LAYOUTS = (
    '<figure><img src="{src}"><figcaption>{text} <span class="credit">{credit}</span>'
    "</figcaption></figure>",
    '<div class="photo"><img src="/blank.gif" data-src="{src}"><p '
    'class="photo-caption">{text} ({credit})</p></div>',
    '<p><img srcset="{src} 96w, /thumb.jpg 24w"></p><p><em>{text} {credit}</em></p>',
)


@dataclass(frozen=True)
class Photo:
    """A picture with its magazine caption."""

    jpeg: bytes
    caption: str

    @classmethod
    def of(cls, scene: Scene, jpeg: bytes, rng: np.random.Generator) -> "Photo":
        day = date(2020, 1, 1) + timedelta(int(rng.integers(365)))
        facts = {
            "name": pick(NAMES[scene.kind], rng),
            "place": pick(_PLACES, rng),
            "day": f"{day.day} {day:%B}",
        }
        return cls(jpeg, pick(_STORIES, rng).format(**vars(scene), **facts))


def write_magazine(folder: Path, photos: Sequence[Photo]) -> None:
    """Write the site, and a PDF that holds a tenth of the photos.

    The site's pages also have a logo, a teaser and a dead link.
    """
    printed, shown = photos[: len(photos) // 10], photos[len(photos) // 10 :]
    (folder / "photos").mkdir(parents=True)
    (folder / "robots.txt").write_bytes(b"User-agent: *\nDisallow: /staff/\n")
    (folder / "issue-1.pdf").write_bytes(_issue(printed))
    links = ["issue-1.pdf", "staff/rota.html"]
    for start in range(0, len(shown), _PER_ARTICLE):
        figures = []
        for number, photo in enumerate(shown[start : start + _PER_ARTICLE], start):
            (folder / f"photos/{number:05d}.jpg").write_bytes(photo.jpeg)
            figures.append(_figure(f"/photos/{number:05d}.jpg", photo.caption, number))
        if not start:
            figures.append(
                _figure("/photos/withdrawn.jpg", "A picture that has been taken down.", 0)
            )
        links.append(f"article-{start // _PER_ARTICLE + 1}.html")
        _write_page(folder / links[-1], f"Sightings, part {len(links) - 2}", figures)
    _write_page(
        folder / "index.html", "Contents", [f'<p><a href="{to}">{to}</a></p>' for to in links]
    )


def names_table() -> str:
    return "name,class\n" + "".join(f"{n},{kind}\n" for kind, names in NAMES.items() for n in names)


def _figure(src: str, caption: str, number: int) -> str:
    return _LAYOUTS[number % len(_LAYOUTS)].format(src=src, text=escape(caption), credit=_CREDIT)


def _write_page(path: Path, title: str, parts: Sequence[str]) -> None:
    teaser = (
        '<a href="/article-1.html"><img src="/photos/00000.jpg"></a><p class="caption">'
        "Read next</p>"
    )
    path.write_text(
        f'<!doctype html><meta charset="utf-8"><title>{title}</title>\n'
        '<header><a href="/"><img src="/logo.png" alt="The Synthetic Review"></a></header>\n'
        f'<article><h1>{title}</h1><time datetime="2021-01-15"></time><p>{_PROSE}</p>\n'
        + "\n".join(parts)
        + f"\n</article><aside>{teaser}</aside>\n",
        encoding="utf-8",
        newline="\n",
    )


def _issue(photos: Sequence[Photo]) -> bytes:
    """Lay out the PDF in two columns, each with two captioned photos and running text."""
    buffer = io.BytesIO()
    canvas = Canvas(buffer, pagesize=(420, 720), invariant=True)
    caption = ParagraphStyle("caption", fontName="Helvetica-Oblique", fontSize=7, leading=8)
    body = ParagraphStyle("body", fontName="Times-Roman", fontSize=10, leading=12)
    for number, photo in enumerate(photos):
        left, top = 30 + 190 * (number % 2), 690 - 335 * (number // 2 % 2)
        canvas.drawImage(ImageReader(io.BytesIO(photo.jpeg)), left, top - 150, 150, 150)
        top -= 150
        for text, style, gap in ((f"{photo.caption} ({_CREDIT})", caption, 4), (_PROSE, body, 12)):
            paragraph = Paragraph(escape(text), style)
            top -= gap + paragraph.wrap(170, 720)[1]
            paragraph.drawOn(canvas, left, top)
        if number % 4 == 3:
            canvas.showPage()
    canvas.save()
    return buffer.getvalue()
