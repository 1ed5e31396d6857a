"""Entries name other entries. Each name must exist, and what needs an entry goes off with it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cutline.config.dynamics import DEFAULT_ENCODER
from cutline.errors import CutlineError, suggest

if TYPE_CHECKING:
    from cutline.config.params import Params

PICTURE_SETS = ("corpora", "questions", "sequences")  # what regions are made for
_OPTIONAL = ("models", "files", "sets")  # fields whose entry can do without what they name

Reference = tuple[str, str, str, str]  # an entry, its field, the section named, the entry named


def switched_off(params: "Params", off: dict[str, str]) -> dict[str, str]:
    """`off`, with every entry that needs one of those."""
    off = dict(off)
    for entry, field, section, target in (*_data(params), *_models(params), *_tasks(params)):
        known = getattr(params, section)
        if target not in known:
            raise CutlineError(
                f"{entry}.{field}: '{target}' is not in {section}; {suggest(target, known)}"
            )
        if f"{section}.{target}" in off and field not in _OPTIONAL:
            off.setdefault(entry, f"needs {section}.{target}")
    return off


def section_of(params: "Params", name: str) -> str:
    """The section that holds a set of pictures."""
    sections = [section for section in PICTURE_SETS if name in getattr(params, section)]
    if len(sections) > 1:
        raise CutlineError(f"{sections[1]}.{name}: {sections[0]} has that name too; rename one")
    return sections[0] if sections else "corpora"


# Each yields users after what they use.


def _data(params: "Params") -> Iterator[Reference]:
    for name, corpus in params.corpora.items():
        if corpus.site:
            yield f"corpora.{name}", "site", "sites", corpus.site
    for name in (*params.questions, *params.sequences):
        section_of(params, name)
    for name, metric in params.metrics.items():
        yield f"metrics.{name}", "events", "events", metric.events
        yield f"metrics.{name}", "encoder", "encoders", metric.encoder
    for name, pairs in params.pairs.items():
        yield f"pairs.{name}", "corpus", "corpora", pairs.corpus
        if pairs.metric:
            yield f"pairs.{name}", "metric", "metrics", pairs.metric
        if pairs.encoder or not pairs.metric:
            yield f"pairs.{name}", "encoder", "encoders", pairs.encoder or DEFAULT_ENCODER


def _models(params: "Params") -> Iterator[Reference]:
    for name, adapted in params.adapted.items():
        yield f"adapted.{name}", "corpus", "corpora", adapted.corpus
    for name, backbone in params.backbones.items():
        if backbone.corpus:
            yield f"backbones.{name}", "corpus", "corpora", backbone.corpus
            if backbone.dce:
                yield f"backbones.{name}", "dce", "pairs", backbone.dce
            if "contrastive" in backbone.losses:
                encoder = backbone.contrastive.encoder
                yield f"backbones.{name}", "contrastive.encoder", "encoders", encoder
    for name, regions in params.regions.items():
        key = f"regions.{name}"
        if regions.backbone:
            yield key, "backbone", "backbones", regions.backbone
        if regions.fit_on:
            yield key, "fit_on", section_of(params, regions.fit_on), regions.fit_on
        for field in ("files", "sets"):
            yield from ((key, field, section_of(params, s), s) for s in getattr(regions, field))
    for name, model in params.vl.items():
        key = f"vl.{name}"
        yield key, "regions", "regions", model.regions
        yield from ((key, "corpora", "corpora", corpus) for corpus in model.used_corpora)
        yield from ((key, "dce", "pairs", pairs) for pairs in model.dce)
        if model.text:
            yield key, "text", "texts", model.text


def _tasks(params: "Params") -> Iterator[Reference]:
    def section(model: str) -> str:
        return "adapted" if model in params.adapted else "backbones"

    for name, probe in params.probes.items():
        yield f"tasks.{name}", "labelled", "labelled", probe.labelled
        yield from ((f"tasks.{name}", "models", section(m), m) for m in probe.models or ())
    for name, match in params.matches.items():
        yield f"tasks.{name}", "corpus", "corpora", match.corpus
        yield from ((f"tasks.{name}", "models", section(m), m) for m in match.models or ())
        if match.baseline:
            yield f"tasks.{name}", "baseline", section(match.baseline), match.baseline
    for name, task in params.vl_tasks.items():
        key = f"tasks.{name}"
        yield key, *task.data
        yield from ((key, "extra", "questions", each) for each in getattr(task, "extra", ()))
        yield from ((key, "models", "vl", model) for model in task.models or ())
