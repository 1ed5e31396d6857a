"""Classes, the marks that teach them, and the pictures as they are then sorted."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from cutline.app.downloads import as_csv, as_zip, safe_name
from cutline.app.marks import NONE
from cutline.app.routes.common import Id, Name, Offset, Served, Top, picture_of, pictures_at
from cutline.app.routes.pictures import download
from cutline.app.sorting import Sorter
from cutline.core.chunks import in_chunks
from cutline.core.errors import CutlineError
from cutline.corpus.readers.files import is_hidden
from cutline.pictures.decode import BadImageError
from cutline.search.ranking import Filters

router = APIRouter()

MOST_CLASSES = 50


class Classes(BaseModel):
    names: list[Name]


class Mark(BaseModel):
    picture: Id
    label: Name
    fits: bool | None = Field(description="Whether it is of that class. Null takes the mark back.")


@router.post("/classes")
def add_classes(services: Served, asked: Classes) -> dict[str, Any]:
    if len({*services.marks.classes(), *asked.names}) > MOST_CLASSES:
        raise CutlineError(f"There can be up to {MOST_CLASSES} classes.")
    for name in asked.names:
        services.marks.add_class(name)
    return {"classes": services.marks.classes()}


@router.delete("/classes")
def remove_class(services: Served, name: Name) -> dict[str, Any]:
    """Its marks count again if it is added again."""
    services.marks.remove_class(name)
    return {"classes": services.marks.classes()}


@router.post("/marks")
def mark(services: Served, asked: Mark) -> Mark:
    if asked.label not in (*services.marks.classes(), NONE):
        raise CutlineError(f"There is no class '{asked.label}'.")
    about = picture_of(services.archive.view(), asked.picture)
    services.marks.mark(about["id"], asked.label, asked.fits)
    return asked


@router.get("/sorting")
def sorting(
    services: Served,
    label: str | None = None,
    show: Literal["unsure", "sure", "marked"] = "unsure",
    top: Top = 20,
    offset: Offset = 0,
) -> dict[str, Any]:
    """Each class's counts, and pictures with their `label` and `share`, of one class or of all."""
    view = services.archive.view()
    found = services.of_view(view, Sorter).sorted()
    counted = (found.guesses >= 0) & Filters().allowed(view.catalogue)
    sizes, marked = (
        np.bincount(found.guesses[own], minlength=len(found.labels)).tolist()
        for own in (counted, counted & found.confirmed)
    )
    shown = counted & (found.confirmed == (show == "marked"))
    if label is not None:
        shown &= found.guesses == (found.labels.index(label) if label in found.labels else -2)
    rows = np.flatnonzero(shown)
    order = np.argsort(found.margins[rows] * (-1 if show == "sure" else 1), kind="stable")
    page = rows[order[offset : offset + top]]
    return {
        "classes": [
            {"name": name, "pictures": size, "marked": count}
            for name, size, count in zip(found.labels, sizes, marked, strict=True)
        ],
        "hits": [
            about | {"label": found.labels[found.guesses[row]], "share": float(found.shares[row])}
            for row, about in zip(page, pictures_at(view, page), strict=True)
        ],
        "total": len(rows),
    }


@router.get("/labels.zip", response_class=StreamingResponse)
def labels(services: Served) -> StreamingResponse:
    """The pictures that are marked right, in a folder for each class, as `labelled:` reads them."""
    catalogue = services.archive.view().catalogue
    right = {picture: label for picture, label, fits in services.marks.marks() if fits}
    rows = zip(catalogue.rows_of(list(right)), right.values(), strict=True)
    known = {row: label for row, label in rows if row is not None}
    if not known:
        raise CutlineError("No picture is marked yet.")
    folders: dict[str, str] = {}
    for label in dict.fromkeys(known.values()):
        name = safe_name(label)
        while is_hidden(name) or name.casefold() in map(str.casefold, folders.values()):
            name += "_"
        folders[label] = name

    def files() -> Iterator[tuple[str, bytes]]:
        for about in catalogue.about(list(known)):
            with suppress(BadImageError):
                original = services.originals.of(catalogue, about)
                name = f"{about['id']}-{safe_name(original.name)}"
                yield f"{folders[known[about['row']]]}/{name}", original.data

    return StreamingResponse(as_zip(files()), **download("labels.zip"))


@router.get("/sorting.csv", response_class=Response)
def sorting_table(services: Served) -> Response:
    """Every picture's class, whether it was marked or guessed."""
    view = services.archive.view()
    found = services.of_view(view, Sorter).sorted()

    def rows() -> Iterator[tuple[object, ...]]:
        yield "image", "label", "share", "by"
        counted = np.flatnonzero((found.guesses >= 0) & Filters().allowed(view.catalogue))
        for about in (
            a for own in in_chunks(counted.tolist(), 4096) for a in view.catalogue.about(own)
        ):
            row = about["row"]
            by = "mark" if found.confirmed[row] else "model"
            yield (
                about["within"],
                found.labels[found.guesses[row]],
                round(float(found.shares[row]), 3),
                by,
            )

    return Response(as_csv(rows()), **download("sorting.csv"))
