import re
import runpy

from tests.helpers import REPOSITORY

DOCS = REPOSITORY / "docs"


def test_the_params_reference_is_current():
    written = runpy.run_path(str(DOCS / "make_params.py"))["page"]()
    assert (DOCS / "params.md").read_text("utf-8") == written, "run docs/make_params.py"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in (*DOCS.glob("*.md"), *REPOSITORY.glob("*.md")):
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else [""]
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, (page.name, name, anchor)


def test_the_tables_of_results_are_those_of_the_stored_runs(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    for page, text in runpy.run_path(str(DOCS / "make_results.py"))["pages"]().items():
        assert page.read_text("utf-8") == text, "run docs/make_results.py"
