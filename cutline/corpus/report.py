"""The report's account of what each source gave, and of what was not kept."""

from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from cutline.core.folders import read_manifest
from cutline.corpus.artifact import read_rejects

REJECTS_SHOWN = 3  # for each reason


def data_summary(name: str, kind: str, path: Path) -> dict[str, Any]:
    facts = read_manifest(path, "corpus" if kind == "site" else kind)
    rejects = read_rejects(path)
    dropped = [
        {
            "reason": reason,
            "count": count,
            "fault": group == "rejected",
            "examples": rejects.filter(pc.field("reason") == reason)[:REJECTS_SHOWN].to_pylist(),
        }
        for group in ("rejected", "left_out")
        for reason, count in facts[group].items()
    ]
    return facts | {"name": name, "kind": kind, "dropped": dropped}
