"""The files that a crawl reads, known without reading them: the dependencies of its stage."""

from collections.abc import Iterator
from pathlib import Path

from cutline.corpus.readers.files import outermost
from cutline.harvest.settings import SiteSettings

PAGE_SUFFIXES = (".html", ".htm", ".xhtml", ".html.gz", ".htm.gz")


def is_document(name: str) -> bool:
    return name.lower().endswith((*PAGE_SUFFIXES, ".pdf"))


def captions_beside(name: str) -> str | None:
    """Return the name of the caption file for SBU's NAME_urls.txt: NAME_captions.txt."""
    return name.replace("urls.txt", "captions.txt") if name.endswith("urls.txt") else None


def site_inputs(site: SiteSettings) -> list[Path]:
    return outermost(set(_inputs(site)))


def _inputs(site: SiteSettings) -> Iterator[Path]:
    if site.serve:
        yield Path(site.serve)
    for path in map(Path, site.files):
        # A saved page's pictures lie somewhere in its folder.
        yield path.parent if path.name.lower().endswith(PAGE_SUFFIXES) else path
        if path.is_file():
            yield from (each for each in path.parent.glob("[dD]ocuments.*") if each.is_file())
        if (name := captions_beside(path.name)) and path.with_name(name).exists():
            yield path.with_name(name)
