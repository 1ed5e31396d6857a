"""The stages that params imply."""

from cutline.core.errors import CutlineError
from cutline.core.stage import Stage
from cutline.features import Params
from cutline.report.stage import REPORT, Report


def build_graph(params: Params) -> list[Stage]:
    """Return the stages of every feature, followed by the report."""
    features = params.features()
    stages = _wanted([stage for feature in features for stage in feature.stages()])
    sections = filter(None, (feature.section(stages) for feature in features))
    stages.append(Report(settings=params.report, sections=list(sections), out=REPORT))
    seen: set[str] = set()
    for stage in stages:
        if stage.name.lower() in seen:  # on macOS and Windows they would share their files
            raise CutlineError(f"params.yaml: two stages would be named {stage.name}; rename one")
        seen.add(stage.name.lower())
    return stages


def _wanted(stages: list[Stage]) -> list[Stage]:
    """Drop the on-demand stages whose output no other stage reads."""
    read = {path for stage in stages for path in stage.inputs}
    kept = [stage for stage in stages if not stage.on_demand or stage.out in read]
    return stages if len(kept) == len(stages) else _wanted(kept)
