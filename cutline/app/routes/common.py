"""What every route is given, and how a picture is written in a reply."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import Depends, HTTPException, Query, Request
from pydantic import AfterValidator, BaseModel, Field

from cutline.app.archive import Archive, View
from cutline.app.originals import Originals
from cutline.app.thumbnails import Thumbnails
from cutline.core.cache import short_hash
from cutline.corpus.readers.files import tidy
from cutline.search.sources import Row

Made = TypeVar("Made")


class Services:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.marks = archive, archive.marks
        self.originals, self.thumbnails = Originals(), Thumbnails(archive.subject.sources)

    def of_view(self, view: View, kind: Callable[[Archive, View], Made]) -> Made:
        """One for each view, made when it is first asked for."""
        with view.making:
            if kind not in view.made:
                view.made[kind] = kind(self.archive, view)
        made: Made = view.made[kind]
        return made


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


def _filled(text: str) -> str:
    if not (text := tidy(text)):
        raise ValueError("it is empty")
    return text


Served = Annotated[Services, Depends(_services)]
Name = Annotated[str, Field(max_length=100), AfterValidator(_filled)]
Id = Annotated[str, Field(pattern="^[0-9a-z]{1,32}$")]
Top = Annotated[int, Query(ge=1, le=10_000, description="How many to give.")]
Offset = Annotated[int, Query(ge=0, le=10**9, description="How many to pass over.")]


class Picture(BaseModel):
    id: str
    path: str = Field(description="Of the original, or its address.")
    caption: str | None
    credit: str | None
    title: str | None = Field(description="Of its document.")
    date: str | None
    source: str = Field(description="The file, folder or site that it is from.")
    thumbnail: str
    left_out: bool
    corrected: bool


def as_picture(about: Row) -> dict[str, Any]:
    thumbnail = f"/api/pictures/{about['id']}/thumbnail?v={short_hash(about['stamp'])[:6]}"
    own = {name: about[name] for name in Picture.model_fields if name in about}
    return own | {"source": about["document"], "thumbnail": thumbnail}


def pictures_at(view: View, rows: Sequence[int] | np.ndarray) -> list[dict[str, Any]]:
    return list(map(as_picture, view.catalogue.about(rows)))


def present(view: View, ids: Sequence[str]) -> list[int]:
    return [row for row in view.catalogue.rows_of(ids) if row is not None]


def picture_of(view: View, picture: str) -> Row:
    if not (rows := present(view, [picture])):
        raise HTTPException(404, "There is no such picture.")
    return view.catalogue.about(rows)[0]
