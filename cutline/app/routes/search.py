"""Status, search, and the map."""

import hashlib
import threading
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from cutline.app.archive import NotReadyError
from cutline.app.atlas import Atlas
from cutline.app.guard import MAX_UPLOAD_MB
from cutline.app.queries import Queries
from cutline.app.routes.common import Id, Offset, Picture, Served, Top, pictures_at, present
from cutline.corpus.readers.files import tidy
from cutline.pictures.decode import (
    OVERSIZED,
    BadImageError,
    decodes_reduced,
    open_image,
    to_stored_jpeg,
)
from cutline.search.loading import is_on_hub
from cutline.search.ranking import Filters, rank

router = APIRouter()

MOST_SOURCES = 2000
MAX_UPLOAD_PIXELS = 64_000_000
_DECODING = threading.Lock()


class Status(BaseModel):
    ready: bool = Field(False, description="Every picture that can be read is indexed.")
    phase: str = "listing the pictures"
    pictures: int = 0
    indexed: int = 0
    seconds_left: float | None = None
    version: int = Field(0, description="It changes when a new model or corpus has been loaded.")
    name: str
    model: str
    reads_text: bool = True
    has_base: bool = False
    has_report: bool
    can_correct: bool
    max_upload_mb: int = MAX_UPLOAD_MB
    trouble: str | None


class Hit(Picture):
    score: float | None = Field(description="The model's cosine, once it has seen the picture.")
    matched: list[str] = Field(description="Of `words` and `model`; neither for a weak hit.")


class Hits(BaseModel):
    hits: list[Hit]
    total: int = Field(description="Of all pages, weak hits too.")
    by_words: int = Field(description="How many captions or credits have the words.")
    nothing_fits: bool
    complete: bool = Field(description="False while pictures are still to be indexed.")


@router.get("/status")
async def status(services: Served) -> Status:
    """How far indexing has come, and what this model and these pictures allow."""
    archive, subject = services.archive, services.archive.subject
    found = Status(
        name=subject.name,
        model=subject.model if is_on_hub(subject.model) else Path(subject.model).name,
        has_report=bool(subject.report),
        can_correct=bool(subject.workspace),
        trouble=archive.trouble,
    )
    if view := archive.current:
        found.ready, found.phase, found.version = view.is_ready, view.phase, view.version
        found.pictures, found.indexed = len(view.catalogue), int(np.count_nonzero(view.vectors.has))
        found.seconds_left = view.seconds_left
        if view.embedder:
            found.reads_text, found.has_base = view.embedder.reads_text, view.embedder.has_base
    return found


@router.get("/search")
def search(
    services: Served,
    q: Annotated[str, Query(max_length=10_000, description="Words, or phrases in quotes.")] = "",
    like: Annotated[
        list[Id] | None, Query(max_length=50, description="Pictures' or uploads' ids.")
    ] = None,
    top: Top = 20,
    offset: Offset = 0,
    words: Annotated[bool, Query(description="Search captions and credits too.")] = True,
    source: Annotated[list[str] | None, Query(description="As /api/sources names them.")] = None,
    since: Annotated[str | None, Query(description="YYYY, YYYY-MM or YYYY-MM-DD.")] = None,
    until: str | None = None,
    captioned: bool | None = None,
    region: Annotated[str, Query(description="A map's key, then x,y of each corner.")] = "",
    anyway: Annotated[bool, Query(description="Give the nearest even if nothing fits.")] = False,
    base: Annotated[bool, Query(description="Rank the text by the model's base.")] = False,
) -> Hits:
    """With neither `q` nor `like`, the pictures in their own order."""
    view, text, query, least = services.archive.view(), tidy(q), None, None
    is_complete, queries = view.is_ready, services.of_view(view, Queries)
    allowed = Filters(source or (), since or None, until or None, captioned).allowed(view.catalogue)
    allowed[present(view, like or [])] = False
    if region:
        allowed &= services.of_view(view, Atlas).inside(region)
    try:
        seen = text if text and view.model().reads_text else ""
        query = queries.vector(seen, like or (), base) if seen or like else None
        least = queries.text(seen, base)[1] if seen and not like else None
    except NotReadyError:
        if like or not words:
            raise
    page = slice(offset, offset + top)
    found = rank(view.catalogue, view.vectors, allowed, page, query, text * words, least)
    ranked = [] if found.nothing_fits and not anyway else found.hits
    pictures = zip(ranked, pictures_at(view, [each.row for each in ranked]), strict=True)
    return Hits(
        hits=[Hit(**about, score=each.score, matched=each.matched) for each, about in pictures],
        total=found.total,
        by_words=found.by_words,
        nothing_fits=found.nothing_fits,
        complete=is_complete,
    )


@router.get("/sources")
def sources(services: Served) -> dict[str, Any]:
    """The files, folders and sites with the most pictures, and how many pictures have dates."""
    catalogue = services.archive.view().catalogue
    counts = np.bincount(catalogue.documents)
    largest = np.argsort(-counts, kind="stable")[:MOST_SOURCES]
    found = sorted((catalogue.document_names[at], int(counts[at])) for at in largest)
    return {
        "sources": [{"name": name, "pictures": count} for name, count in found],
        "dated": int(np.count_nonzero(catalogue.first_days)),
        "captioned": int(np.count_nonzero(catalogue.captioned)),
    }


@router.post("/uploads")
async def upload(request: Request, services: Served) -> dict[str, str]:
    """The body is a picture's file. Its `id` can be given as `like`."""
    data = await request.body()
    try:
        jpeg = await run_in_threadpool(_shrink_upload, data)
    except BadImageError as error:
        if error.reason == OVERSIZED:
            raise HTTPException(413, f"That picture is too large: {error.detail}.") from None
        raise HTTPException(400, f"That is no picture that can be read ({error}).") from None
    name = "u" + hashlib.sha256(jpeg).hexdigest()[:16]
    await run_in_threadpool(services.marks.add_upload, name, jpeg)
    return {"id": name}


def _shrink_upload(data: bytes) -> bytes:
    """One upload at a time, and with a limit of its own, so that the server's memory is bounded."""
    with _DECODING:
        with open_image(data) as image:
            if not decodes_reduced(image) and image.width * image.height > MAX_UPLOAD_PIXELS:
                size, limit = f"{image.width} x {image.height}", MAX_UPLOAD_PIXELS // 10**6
                raise BadImageError(OVERSIZED, f"{size} is over the limit of {limit} megapixels")
        return to_stored_jpeg(data, 512, 1024, 95)[0]


@router.get("/map")
def atlas(services: Served) -> dict[str, Any]:
    """Each drawn picture's `ids`, `x`, `y` and `region`, and the `regions`. 503 at first."""
    return services.of_view(services.archive.view(), Atlas).drawn()
