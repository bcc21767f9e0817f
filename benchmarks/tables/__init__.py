"""The tables of the docs, from the results files. ``<!-- module.function -->`` in a page stands before each."""

import re
from importlib import import_module
from pathlib import Path

PAGES = [Path(__file__).parents[2] / "docs" / name for name in ("benchmarks.md", "papers.md", "serving.md")]


def filled(page: str) -> str:
    def made(found: re.Match[str]) -> str:
        make = getattr(import_module(f"{__name__}.{found[1]}"), found[2])
        return f"<!-- {found[1]}.{found[2]} -->\n{make()}\n"

    return re.sub(r"<!-- (\w+)\.(\w+) -->\n(\|.*\n)*", made, page)
