"""Check the corpus, and correct it."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from fastapi import APIRouter

from cutline.app.misfits import Misfits
from cutline.app.routes.common import Id, Offset, Served, Services, Top, picture_of, pictures_at
from cutline.core.errors import CutlineError
from cutline.corpus.artifact import REJECTS, read_rejects
from cutline.corpus.corrections import Correction, change_corrections, read_corrections
from cutline.corpus.listing import is_corpus
from cutline.corpus.readers.files import tidy

router = APIRouter()

_SHOWN_OF_GROUP = 50


@router.get("/duplicates")
def duplicates(services: Served, top: Top = 20, offset: Offset = 0) -> dict[str, Any]:
    """A corpus's groups of near-duplicates, the largest first."""
    view = services.archive.view()
    groups = view.catalogue.duplicate_groups()
    return {
        "groups": [
            {"size": len(rows), "hits": pictures_at(view, rows[:_SHOWN_OF_GROUP])}
            for rows in groups[offset : offset + top]
        ],
        "total": len(groups),
        "are_sought": any(map(is_corpus, services.archive.subject.sources)),
    }


@router.get("/misfits")
def misfits(services: Served, top: Top = 20, offset: Offset = 0) -> dict[str, Any]:
    """The pictures whose captions `fit` least, of the `total` that are judged so far."""
    view, page = services.archive.view(), slice(offset, offset + top)
    judge = services.of_view(view, Misfits)
    rows, fits = judge.worst_first()
    pictures = zip(pictures_at(view, rows[page]), fits[page].tolist(), strict=True)
    hits = [about | {"fit": fit} for about, fit in pictures]
    return {"hits": hits, "total": len(rows), "captioned": judge.total}


@router.get("/rejects")
def rejects(
    services: Served, reason: str | None = None, top: Top = 100, offset: Offset = 0
) -> dict[str, Any]:
    """What was left out on the way to the corpus, and from there to training."""
    subject = services.archive.subject
    folders = list(filter(is_corpus, subject.sources))
    if root := subject.workspace:
        folders += [root / "data/captions" / corpus.name for corpus in folders]
        folders += sorted(root.glob("data/sites/[!.]*"))
    table = pa.concat_tables([REJECTS.empty_table(), *map(read_rejects, folders)])
    reasons = Counter(
        {each["values"]: each["counts"] for each in pc.value_counts(table["reason"]).to_pylist()}
    )
    table = table if reason is None else table.filter(pc.field("reason") == reason)
    return {
        "reasons": [{"reason": name, "rows": count} for name, count in reasons.most_common()],
        "rows": table[offset : offset + top].to_pylist(),
        "total": len(table),
    }


@router.get("/corrections")
def corrections(services: Served) -> dict[str, Any]:
    """All in the workspace's corrections.json, for pictures that are gone too."""
    found = _corrections(services).items()
    known = services.archive.view().catalogue.ids_now(list(_corrections(services)))
    return {
        "corrections": [
            {"id": picture, "name": name, "is_present": picture in known} | own.model_dump()
            for picture, (_, name, own) in found
        ]
    }


@router.put("/corrections/{picture}")
def correct(services: Served, picture: Id, asked: Correction) -> Correction:
    """Leave a picture out, or replace its captions. With neither, take the correction back."""
    view, known = services.archive.view(), _corrections(services)
    if not (root := services.archive.subject.workspace):
        raise CutlineError("Corrections are kept in a workspace, and these pictures are in none.")
    if picture in known:
        corpus, name, _ = known[picture]
    else:
        about = picture_of(view, picture)
        corpus, name = view.catalogue.sources[about["source"]].path.resolve().name, about["name"]
    asked = asked.model_copy(update={"captions": list(filter(None, map(tidy, asked.captions)))})
    now = view.catalogue.ids_now(list(known))
    earlier = {known[old][1]: Correction() for old, new in now.items() if new == picture}
    change_corrections(root, corpus, earlier | {name: asked})
    view.catalogue.read_corrections()
    return asked


def _corrections(services: Services) -> dict[str, tuple[str, str, Correction]]:
    """By the picture's id: its corpus, its name there, and the correction."""
    catalogue, found = services.archive.view().catalogue, {}
    for number, root in catalogue.workspaces.items():
        corpus = catalogue.sources[number].path.resolve().name
        for name, own in read_corrections(root, corpus).items():
            found[catalogue.id_of(number, name)] = corpus, name, own
    return found
