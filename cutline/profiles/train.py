"""`cutline train`: from captioned pictures to an adapted model, in one call."""

import json
import logging
import os
import re
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cutline.adapt.comparison import Comparison
from cutline.adapt.graph import cache_path
from cutline.core.errors import CutlineError, explaining_full_disk, listing
from cutline.core.machine import Machine
from cutline.core.results import Result
from cutline.core.stage import artifact
from cutline.corpus.ingest import Paths, path_strings
from cutline.profiles.init import create, is_workspace, only_maker, params_editor
from cutline.profiles.train_params import CORPUS, MODEL, Request
from cutline.report.headlines import results
from cutline.report.stage import REPORT
from cutline.workspace.params import PARAMS, load_params
from cutline.workspace.schedule import Slot
from cutline.workspace.session import only_run, session
from cutline.workspace.template import Record, link_input, relative_to_workspace

log = logging.getLogger(__name__)

_FROM_DVC = re.compile(
    r"Running stage '|> python -m |(Updating|Generating) lock file|Stage '|Use `dvc"
)


@dataclass(frozen=True)
class Trained:
    model: Path  # for `cutline.load`
    corpus: Path
    report: Path
    summary: list[str]  # how the model compares with its base, in plain words
    results: list[Result]


def train(
    source: Paths,
    out: str | os.PathLike[str],
    *,
    labels: str | os.PathLike[str] | None = None,
    fit: bool = True,
    **settings: Any,
) -> Trained:
    """Make a workspace at `out` and run it. If it is there already, go on where it stopped.

    If nothing is left to do there, its sites are crawled again for what is new.

    Args:
        source: Whatever `ingest` or `scrape` takes, or several of them.
        labels: A labelled set, which adds a linear probe against ImageNet supervision.
        fit: If false, only bring the corpus up to date, for the present model to search.
        **settings: Any key of an entry of `adapted`, `corpora` or `sites`, such as `base`.
    """
    if "images" in settings:
        settings["images"] = path_strings(settings["images"])
    settings = json.loads(json.dumps(settings, default=os.fspath))
    machine, root = Machine.from_environment(), Path(out)
    request = Request.of(
        path_strings(source), None if labels is None else os.fspath(labels), settings
    )
    model, corpus = root / artifact("backbones", MODEL), root / artifact("corpora", CORPUS)
    if not fit and not (root / artifact("comparisons", MODEL)).exists():
        raise CutlineError(f"{root}: has no model yet; leave out --no-fit")
    with explaining_full_disk(), only_maker(root):
        if is_new := not is_workspace(root):
            _create(request, root)
        with chdir(root), only_run():
            if not is_new:
                _renew(request, root)
            ran = _run([] if fit else [f"ingest-{CORPUS}"], machine.cores)
    if "adapt" in ran:
        from cutline.search.preindex import preindex  # it loads torch

        preindex(model, corpus, root / cache_path(MODEL))
    summary = Comparison.read(root / artifact("comparisons", MODEL)).verdict
    if not fit:
        summary = ["The corpus is up to date. The model and its report are as they were."]
    return Trained(model, corpus, root / REPORT / "index.html", summary, results(root))


def _run(targets: list[str], cores: int, refresh: bool = False) -> set[str]:
    """The kinds of stage that had to run."""
    with session(targets, refresh=refresh) as run:
        stale = [node for node in run.nodes if node.stale]
        ran = {n.kind for n in stale if run.run(n, Slot(cores), _Shown(quiet=n.kind == "report"))}
        if run.trouble:
            log.warning("%s", run.trouble)
    is_finished = all(node.kind == "plan" for node in stale)
    if is_finished and not refresh and any(node.kind == "scrape" for node in run.nodes):
        return _run(targets, cores, refresh=True)
    return ran


def _create(request: Request, root: Path) -> None:
    try:
        create(root, "custom", request.data, request.apply)
    except CutlineError as error:
        if "the workspace's own files" not in str(error):
            raise
        raise CutlineError(
            f"{root}: lies among the pictures, where its own files would pass for new ones; "
            f"choose a folder outside {request.data}"
        ) from None


def _renew(request: Request, root: Path) -> None:
    """The user's edits to params.yaml stay."""
    resolved = load_params(PARAMS).params
    if MODEL not in resolved.adapted or resolved.adapted[MODEL].corpus != CORPUS:
        raise CutlineError(f"{root}: is another kind of workspace; choose a new folder")
    yaml = params_editor()
    params = yaml.load(PARAMS)
    if artifact("backbones", MODEL).exists() and (gone := request.left_out(params)):
        raise CutlineError(
            f"{root}: has a model of {listing(gone, 3)}, which it would lose; "
            "name that too, or choose a new folder"
        )
    request.apply(params)
    yaml.dump(params, partial := PARAMS.with_name(f".{PARAMS.name}.partial"))
    try:
        load_params(partial)
        partial.replace(PARAMS)
    finally:
        partial.unlink(missing_ok=True)
    record = Record.read()
    record.input = relative_to_workspace(request.data) if request.data else None
    link_input(record, request.data)
    record.write()


class _Shown:
    """Logs a stage's own lines. Its error is raised, and so is not logged as well."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet

    def __call__(self, line: str) -> None:
        self._quiet |= line.startswith("error: ")
        if line.startswith("warning: "):
            log.warning("%s", line.removeprefix("warning: "))
        elif not self._quiet and not _FROM_DVC.match(line):
            log.info("%s", line)
