"""Write the manual's tables from the results.parquet files under results/.

    python docs/make_results.py

Whatever stands between `<!-- table: MODULE.NAME -->` and `<!-- end -->`, in the README or a page of
the manual, is replaced by what that function in tables/ returns.
"""

import re
from pathlib import Path
from pkgutil import resolve_name

DOCS = Path(__file__).resolve().parent
MARKED = re.compile(r"(?s)(<!-- table: (\w+\.\w+) -->).*?(<!-- end -->)")


def pages() -> dict[Path, str]:
    """Return the text that each page should have."""

    def filled(found: re.Match[str]) -> str:
        return f"{found[1]}\n\n{resolve_name(f'tables.{found[2]}')()}\n\n{found[3]}"

    paths = (DOCS.with_name("README.md"), *sorted(DOCS.glob("*.md")))
    return {path: MARKED.sub(filled, path.read_text("utf-8")) for path in paths}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
