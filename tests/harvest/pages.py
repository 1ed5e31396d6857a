"""Small pages and PDFs."""

import io
from pathlib import Path

import pytest
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics, ttfonts
from reportlab.pdfgen.canvas import Canvas

from tests.helpers import photo

PROSE = (
    "The trials went on for most of the week, and the crew had little time to rest between them."
)
HEIGHT = 800


def font_file(name):
    paths = Path("/usr/share/fonts").rglob(f"{name}.ttf")
    return next(paths, None) or pytest.skip(f"the font {name} is absent; run `make test-tools`")


def font(name):
    """The name of an installed font, once it can be drawn with on a `Sheet`."""
    pdfmetrics.registerFont(ttfonts.TTFont(name, font_file(name)))
    return name


def figure(src, caption):
    return f'<figure><img src="{src}"><figcaption>{caption}</figcaption></figure>'


def page(*parts, links=(), head=""):
    anchors = "".join(f'<a href="{link}">more</a> ' for link in links)
    prose = f"<p>{PROSE * 6}</p>"
    body = f"<article><h1>Sea trials</h1>{prose}{''.join(parts)}{prose}</article>{anchors}"
    return f"<html><head><title>Sea trials</title>{head}</head><body>{body}</body></html>"


class Sheet:
    """A PDF of 600 x 800 points, drawn on from the top left."""

    def __init__(self, **options):
        self._buffer = io.BytesIO()
        self.canvas = Canvas(self._buffer, pagesize=(600, HEIGHT), invariant=True, **options)

    def picture(self, left, top, width=200, height=150, data=None):
        image = ImageReader(io.BytesIO(data or photo(left + top)))
        self.canvas.drawImage(image, left, HEIGHT - top - height, width, height)
        return self

    def text(self, left, top, *lines, font="Helvetica-Oblique", size=8):
        self.canvas.setFont(font, size)
        for number, line in enumerate(lines):
            self.canvas.drawString(left, HEIGHT - top - size * (0.8 + 1.2 * number), line)
        return self

    def prose(self, left, top, lines=14):
        return self.text(left, top, *[PROSE[:52]] * lines, font="Times-Roman", size=10)

    def data(self):
        self.canvas.save()
        return self._buffer.getvalue()


def issue(caption="A frigate at anchor."):
    return Sheet().picture(50, 50).text(50, 204, caption).prose(50, 240).data()
