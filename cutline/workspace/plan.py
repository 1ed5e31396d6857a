"""From params.yaml to the graph, and to one small plan file for each stage."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cutline.artifacts.folder import atomic_folder, write_json
from cutline.config.data import SourceSettings
from cutline.config.params import Params, load_params
from cutline.errors import CutlineError
from cutline.harvest.inputs import site_inputs
from cutline.revisions import record_revisions
from cutline.sources.inputs import source_inputs
from cutline.sources.masking import masked, with_addresses
from cutline.workspace.code_hash import code_hash
from cutline.workspace.dvc_yaml import document, write_dvc_yaml
from cutline.workspace.graph import build_graph
from cutline.workspace.links import check_dependency, link
from cutline.workspace.node import PLANS, Stage
from cutline.workspace.paths import is_generated, localise, require_paths
from cutline.workspace.stage import PARAMS
from cutline.workspace.template import Record, refresh_stages


@dataclass(frozen=True)
class Blueprint:
    params: Params  # with every path inside the workspace
    off: dict[str, str]
    stages: list[Stage]


@contextmanager
def blamed_on(key: str) -> Iterator[None]:
    try:
        yield
    except CutlineError as error:
        raise CutlineError(f"params.yaml: {key}: {error}") from None


def data_entries(params: Params) -> Iterator[tuple[str, SourceSettings]]:
    for section in ("corpora", "labelled", "questions", "sequences"):
        entries = getattr(params, section).items()
        yield from ((f"{section}.{name}", entry) for name, entry in entries if entry.source)


def blueprint() -> Blueprint:
    resolved = load_params(PARAMS)
    require_paths(resolved.params)
    params, links = localise(resolved.params)
    for path, target in links.items():
        link(path, target)
    inputs: dict[str, list[Path]] = {}
    for key, entry in data_entries(params):
        with blamed_on(key):
            if any(map(is_generated, entry.source)):  # not there yet to be looked at
                inputs[key] = [Path(path) for path in (*entry.source, *entry.images)]
            else:
                inputs[key] = source_inputs(entry)
    for name, site in params.sites.items():
        inputs[f"sites.{name}"] = site_inputs(site)
    for key, paths in inputs.items():
        with blamed_on(key):
            for path in paths:
                check_dependency(path)
    return Blueprint(params, resolved.off, build_graph(params, inputs))


def write_plans(stages: Sequence[Stage], *, online: bool = True) -> None:
    """Plans are shared through DVC's cache, so their addresses are masked."""
    commits = record_revisions((r for s in stages for r in s.job.repositories()), online=online)
    code = {module: code_hash(f"stages.{module}") for module in {s.module for s in stages}}
    with atomic_folder(Path(PLANS)) as folder:
        for stage in stages:
            plan = {
                "stage": stage.name,
                "code": code[stage.module],
                "revisions": {
                    r: commits[r] for r in sorted(stage.job.repositories() & set(commits))
                },
                "job": with_addresses(stage.job.model_dump(), masked),
            }
            write_json(folder / Path(stage.plan).name, plan)


def run_plan(shape: str) -> None:
    """The `plan` stage. `shape` is the hash of the graph that DVC has loaded."""
    stages = blueprint().stages
    contents, wanted = document(stages)
    if wanted != shape:
        refresh_stages(Record.read())  # after an upgrade, the graph may name new ones
        write_dvc_yaml(contents)
        raise CutlineError(
            "params.yaml changed which stages there are, and DVC had already read the old ones. "
            "dvc.yaml is now up to date: run the same command again."
        )
    write_plans(stages)
