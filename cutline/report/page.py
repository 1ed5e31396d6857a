"""One self-contained page, and the table of results behind it."""

import base64
import inspect
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from cutline.core.errors import visible
from cutline.core.feature import Section
from cutline.core.folders import write_artifact
from cutline.core.plots import STYLE
from cutline.core.results import write_results
from cutline.report.settings import ReportSettings

log = logging.getLogger(__name__)


def write_report(settings: ReportSettings, sections: Sequence[Section], out: Path) -> None:
    """Render the sections into index.html in `out`, and save their results and verdicts.

    A *verdict* is a sentence that sums up a comparison, such as an adapted model with its base.
    """
    sections = sorted(sections, key=lambda section: section.place)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables show such names
        contents = [section.contents() for section in sections]
    # Several models may store one baseline's results.
    results = list(dict.fromkeys(result for each in contents for result in each.results))
    synthetic = list(dict.fromkeys(name for each in contents for name in each.synthetic))
    page = _template(ReportSettings, "page.html").render(
        settings=settings,
        results=results,
        synthetic=synthetic,
        sections=[
            _template(type(section), section.template).make_module(each.values)
            for section, each in zip(sections, contents, strict=True)
        ],
    )
    with write_artifact(out, "report") as (folder, facts):
        facts.update(
            verdicts=[line for each in contents for line in each.verdicts],
            tasks_in_verdicts=sorted({r.task for c in contents if c.verdicts for r in c.results}),
            synthetic=synthetic,
        )
        write_results(folder, results)
        (folder / "index.html").write_text(visible(page), encoding="utf-8", newline="\n")
    for line in facts["verdicts"]:
        log.info("%s", line)
    log.info("wrote %s/index.html; `cutline results` prints the headline figures", out.as_posix())


def _template(owner: type, name: str) -> jinja2.Template:
    """Load a Jinja template from beside `owner`'s module, with the shared macros and filters."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(
            [Path(inspect.getfile(owner)).parent, Path(__file__).parent]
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
    macros: Any = environment.get_template("macros.html").module
    environment.globals.update(plot=macros.plot, figure=macros.figure)
    return environment.get_template(name)
