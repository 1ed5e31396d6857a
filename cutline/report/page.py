"""One self-contained page, and the table of results behind it."""

import base64
import logging
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from cutline.adapt import report as adapt_report
from cutline.adapt.comparison import Comparison
from cutline.artifacts import events
from cutline.artifacts.corpus import LabelledSet
from cutline.artifacts.exhibits import EXAMPLES, UMAP
from cutline.artifacts.folder import read_manifest, write_artifact
from cutline.artifacts.history import read_history
from cutline.artifacts.results import Scores, read_results, write_results
from cutline.config.jobs import ReportJob
from cutline.errors import visible
from cutline.report import plots
from cutline.report.comparisons import Compared, compare
from cutline.report.dynamics import metric_section, pairs_section
from cutline.report.matching import SHOWN, MatchSection, filter_section, match_section
from cutline.report.sections import (
    cleaning_summary,
    data_summary,
    example_tables,
    grouped,
    leak_summary,
    task_section,
)
from cutline.report.vl import vl_section

log = logging.getLogger(__name__)


def write_report(job: ReportJob) -> None:
    scores = {
        name: {model: Scores.read(Path(path)) for model, path in task.scores.items()}
        for name, task in job.tasks.items()
    }
    compared = [compare(name, task, job.vl.models) for name, task in job.vl.tasks.items()]
    matches = [match_section(name, task) for name, task in job.matches.items()]
    adapted = [Comparison.read(Path(path)) for path in job.comparisons.values()]
    data = _data(job)
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show such names
        page = _render(job, scores, compared, matches, adapted, data)
    with write_artifact(Path(job.out), "report") as (folder, facts):
        every = [each for by_model in scores.values() for each in by_model.values()]
        results = [result for each in every for result in each.results]
        results += [result for path in job.metrics.values() for result in read_results(Path(path))]
        results += [result for each in compared for result in each.results]
        results += [result for each in matches for result in each.results]
        results += [result for each in adapted for result in each.results]
        facts.update(
            verdicts=[line for each in adapted for line in each.verdict],
            tasks_in_verdicts=sorted({result.task for each in adapted for result in each.results}),
            synthetic=_synthetic(data),
        )
        write_results(folder, list(dict.fromkeys(results)))  # metrics may share their baseline
        (folder / "index.html").write_text(visible(page), encoding="utf-8", newline="\n")
    for _, words in (verdict for each in matches for verdict in each.verdicts):
        log.info("%s", words)
    for line in facts["verdicts"]:
        log.info("%s", line)
    log.info("wrote %s/index.html; `cutline results` prints the headline figures", job.out)


def _render(
    job: ReportJob,
    scores: dict[str, dict[str, Scores]],
    compared: list[Compared],
    matches: list[MatchSection],
    adapted: list[Comparison],
    data: list[dict[str, Any]],
) -> str:
    histories = {name: read_history(Path(path)) for name, path in job.models.items()}
    trained = {name: history for name, history in histories.items() if history}
    baselines = [name for name in job.models if name not in trained]
    baselines += [each.baseline for each in adapted]
    points = grouped(UMAP.read(Path(job.umap)) if job.umap else [], "labelled")
    tasks = [
        task_section(
            name,
            LabelledSet.read(Path(job.labelled[task.labelled])),
            scores[name],
            baselines,
            points.get(task.labelled, []),
        )
        for name, task in job.tasks.items()
    ]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(
            [Path(file).parent for file in (__file__, adapt_report.__file__)]
        ),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        base64=lambda data: base64.b64encode(data).decode(),
        percent=lambda share: f"{100 * share:.1f}",
        number=lambda count: f"{count:,}",
    )
    return environment.get_template("page.html").render(
        job=job,
        tasks=tasks,
        matches=matches,
        match_metrics=SHOWN,
        filters=[filter_section(name, Path(path)) for name, path in job.filters.items()],
        models={name: read_manifest(Path(p), "model")["summary"] for name, p in job.models.items()},
        baselines=baselines,
        losses=plots.loss_curves(trained) if trained else None,
        examples=example_tables(EXAMPLES.read(Path(job.examples))) if job.examples else [],
        metrics=[metric_section(name, Path(path)) for name, path in job.metrics.items()],
        pairs=[
            pairs_section(
                name, Path(path), Path(job.neighbours[name]) if name in job.neighbours else None
            )
            for name, path in job.pairs.items()
        ],
        vl=vl_section(job.vl, compared) if job.vl.models else None,
        data=data,
        cleaning=[cleaning_summary(name, Path(path)) for name, path in job.cleaned.items()],
        leaks=[leak_summary(name, Path(path)) for name, path in job.captions.items()],
        synthetic=_synthetic(data),
        comparisons=list(map(adapt_report.comparison_section, adapted)),
    )


def _data(job: ReportJob) -> list[dict[str, Any]]:
    kinds = {
        "site": job.sites,
        "corpus": job.corpora,
        "labelled set": job.labelled,
        events.KIND: job.events,
        **job.vl.sets,
    }
    return [
        data_summary(n, kind, Path(p)) for kind, paths in kinds.items() for n, p in paths.items()
    ]


def _synthetic(data: list[dict[str, Any]]) -> list[str]:
    return list({each["name"]: 0 for each in data if each.get("synthetic")})
