"""Pictures that are kept under a name."""

from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, HTTPException
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from cutline.app.downloads import as_csv, as_zip, citation, safe_name
from cutline.app.routes.common import Id, Name, Offset, Served, Services, Top, pictures_at, present
from cutline.app.routes.pictures import download
from cutline.pictures.decode import BadImageError

router = APIRouter()

_COLUMNS = ("file", "caption", "credit", "date", "title", "source", "copy")


class Change(BaseModel):
    name: Name
    add: list[Id] = []
    remove: list[Id] = []


@router.get("/selections")
def selections(services: Served) -> dict[str, Any]:
    counts = services.marks.selections().items()
    return {"selections": [{"name": name, "pictures": count} for name, count in counts]}


@router.post("/selection")
def change(services: Served, asked: Change) -> dict[str, Any]:
    """Add and remove pictures. A new name makes a selection."""
    known = services.archive.view().catalogue.ids_now(asked.add)
    services.marks.select(asked.name, list(known.values()), asked.remove)
    return selections(services)


@router.get("/selection")
def selection(services: Served, name: Name, top: Top = 100, offset: Offset = 0) -> dict[str, Any]:
    """`gone` counts its pictures that are no longer in the archive."""
    view, ids = services.archive.view(), _ids(services, name)
    rows = present(view, ids)
    hits = pictures_at(view, rows[offset : offset + top])
    return {"hits": hits, "total": len(rows), "gone": len(ids) - len(rows)}


@router.delete("/selection")
def remove(services: Served, name: Name) -> dict[str, Any]:
    services.marks.remove_selection(name)
    return selections(services)


@router.get("/selection.zip", response_class=StreamingResponse)
def selection_zip(services: Served, name: Name) -> StreamingResponse:
    """The originals, where they can be reached, and pictures.csv."""
    view = services.archive.view()
    pictures = view.catalogue.about(present(view, _ids(services, name)))

    def files() -> Iterator[tuple[str, bytes]]:
        table: list[tuple[object, ...]] = [_COLUMNS]
        for number, about in enumerate(pictures, 1):
            try:
                original = services.originals.of(view.catalogue, about)
                file = f"{number:04d}-{safe_name(original.name)}"
                copy = "shrunk" if original.is_copy else "original"
                yield file, original.data
            except BadImageError as error:
                file, copy = "", error.reason
            told = (about[column] or "" for column in _COLUMNS[1:5])
            table.append((file, *told, citation(about), copy))
        yield "pictures.csv", as_csv(table)

    return StreamingResponse(as_zip(files()), **download(f"{name}.zip"))


def _ids(services: Services, name: str) -> list[str]:
    if name not in services.marks.selections():
        raise HTTPException(404, "There is no such selection.")
    return services.marks.selection(name)
