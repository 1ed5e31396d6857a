"""Examples of each task with their pictures (Ma et al., Figs. 8 to 11).

They are drawn at random, and not from those on which one model does well.
"""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from PIL import ImageDraw

from cutline.corpus.shards import read_images
from cutline.pictures.decode import decode
from cutline.vl.report.comparisons import TaskComparison
from cutline.vl.task_sets import NEAREST, read_vcr_boxes

# Each kind's rows are those that have these metrics.
_SHOWN_BY = {"retrieval": ("image_recall@1", "text_recall@1"), "image_order": ("edit_distance",)}
_LONGEST_SEQUENCE = 8
_THUMBNAIL = (256, 160)


def task_examples(compared: TaskComparison, count: int) -> dict[str, Any]:
    """Draw examples. `rows` has each one's row by model, and `pictures` a JPEG for each id."""
    task = compared.task
    if task.kind == "dce":
        nearest = {
            m: NEAREST.read(Path(paths[0], NEAREST.kind)) for m, paths in task.scores.items()
        }
        rows = [
            dict(zip(nearest, each, strict=True)) for each in zip(*nearest.values(), strict=True)
        ]
        ids = {name for by_model in rows for row in by_model.values() for name in row.values()}
    else:
        tables = {model: runs[0] for model, runs in compared.runs.items()}
        first = next(iter(tables.values()))
        metrics = _SHOWN_BY.get(task.kind, ("accuracy",)) if len(first) else ()
        places = [place for metric in metrics for place in _drawn(first, metric)[:count]]
        rows = [{m: table[p : p + 1].to_pylist()[0] for m, table in tables.items()} for p in places]
        ids = {name for by_model in rows for row in by_model.values() for name in row["image_ids"]}
    boxes = read_vcr_boxes(Path(task.pictures))
    pictures = {
        stored.image_id: _thumbnail(stored.image, boxes.get(stored.image_id, ()))
        for stored in read_images(Path(task.pictures), ids)
    }
    return {"rows": rows, "pictures": pictures}


def _drawn(table: pa.Table, metric: str) -> list[int]:
    """Return the rows that have the metric, in random order, with very long sequences last."""
    places = np.random.default_rng(0).permutation(np.flatnonzero(table[metric].is_valid()))
    is_long = pc.list_value_length(table["image_ids"]).to_numpy()[places] > _LONGEST_SEQUENCE
    return list(places[np.argsort(is_long, kind="stable")].tolist())


def _thumbnail(data: bytes, boxes: Iterable[np.ndarray]) -> bytes:
    image, buffer = decode(data), io.BytesIO()
    image.thumbnail(_THUMBNAIL)
    pen = ImageDraw.Draw(image)
    for number, box in enumerate(boxes, 1):
        corners = np.reshape(box, (2, 2)) * image.size
        pen.rectangle([*corners.min(0), *corners.max(0)], outline="white")
        pen.text(corners.min(0) + 2, str(number), "white", stroke_width=1, stroke_fill="black")
    image.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
