"""Excel workbooks."""

import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list, quoted
from graphwright.tables.cells import cell_text
from graphwright.tables.grid import HEAD_ROWS, Grid, count_known, find_start
from graphwright.tables.limits import check_limit
from graphwright.tables.names import Names
from graphwright.tables.notes import Notes

# Excel writes a control character as, say, _x000D_. Any other such text is more likely a part of an id.
_ESCAPED_CONTROL = re.compile(r"_x00[01][0-9A-Fa-f]_")


def read_workbook(
    path: Path, role: str, known: Collection[str], header: int | None, sheet: str | None, verbatim: bool
) -> Grid:
    """Read the sheet that is named after ``role``, or else ``sheet``, or else the likeliest visible one."""
    with zipfile.ZipFile(path) as archive:
        check_limit("bytes of text", sum(entry.file_size for entry in archive.infolist()), f"{path.name}, unpacked,")
    notes = Notes()
    with _opened(path, values=True) as pages:
        title, cells = _chosen_sheet(pages, path.name, role, known, sheet, notes)
    rows = _texts(cells, verbatim)
    start = max(header - 1, 0) if header else find_start(rows[:HEAD_ROWS], known)
    if start:
        notes.add(f"{path.name}: skipped {counted(start, 'row')} above the table.")
    if unsaved := _unsaved_formulas(path, title, cells):
        names = dict(enumerate(rows[start])) if start < len(rows) else {}
        found = [f"{quoted(names.get(k) or k + 1)} ({counted(count, 'cell')})" for k, count in sorted(unsaved.items())]
        notes.warn(
            f"{path.name} holds formulas with no saved values, which count as blank, in {', '.join(found[:10])}. "
            "Open the workbook in a spreadsheet program, recalculate it and save it."
        )
    rows = rows[start:]
    columns = [
        pa.array([row[position] if position < len(row) else "" for row in rows], pa.large_string())
        for position in range(max(map(len, rows), default=1))
    ]
    return Grid(name=path.name, columns=columns, lines=np.arange(len(rows)) + start + 1, unit="row", notes=notes)


@contextmanager
def _opened(path: Path, *, values: bool) -> Iterator[dict[str, Any]]:
    """Yield the sheets by title. A formula's cell holds its saved value or, without ``values``, the formula."""
    import openpyxl

    with warnings.catch_warnings(), path.open("rb") as stream:
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        pages = openpyxl.load_workbook(stream, read_only=True, data_only=values).worksheets
        for page in pages:
            page.reset_dimensions()  # some writers declare a wrong size
        yield {page.title: page for page in pages}


def _chosen_sheet(
    pages: dict[str, Any], name: str, role: str, known: Collection[str], sheet: str | None, notes: Notes
) -> tuple[str, list[Any]]:
    """Return a sheet's title and its rows of cells."""
    hidden = [title for title, page in pages.items() if page.sheet_state != "visible"]
    visible = [title for title in pages if title not in hidden] or hidden
    title = Names(visible, name).find(role) or Names(pages, name).find(sheet)
    if title is None and sheet is not None and len(pages) > 1:
        raise InputError(f"{name} has no sheet {quoted(sheet)}. Pass --sheet one of: {quote_list(pages)}.")
    candidates = {title: list(pages[title].rows) for title in ([title] if title else visible)}

    def promise(title: str) -> tuple[bool, int]:
        rows = candidates[title]
        return any(count_known(row, known) for row in _texts(rows[:HEAD_ROWS])), sum(map(len, rows))

    title = max(candidates, key=promise)
    if len(pages) > 1:
        passed_over = [other for other in hidden if other != title]
        not_read = f", and not the hidden {quote_list(passed_over)}" if passed_over else ""
        notes.add(f"{name}: read the sheet {quoted(title)}{not_read}. Pass --sheet to read another.")
    return title, candidates[title]


def _texts(cells: list[Any], verbatim: bool = False) -> list[list[str]]:
    def text(value: object) -> str:
        written = cell_text(value)
        return (written if verbatim else _ESCAPED_CONTROL.sub(lambda code: chr(int(code[0][2:6], 16)), written)).strip()

    return [[text(cell.value) for cell in row] for row in cells]


def _unsaved_formulas(path: Path, title: str, cells: list[Any]) -> Counter[int]:
    """Count, in each column, the formulas that no spreadsheet program has calculated.

    One whose result is an empty text has a type. A cell that the file leaves out has no position.
    """
    valueless = {
        (cell.row, cell.column)
        for row in cells
        for cell in row
        if cell.value is None and cell.data_type == "n" and hasattr(cell, "column")
    }
    if not valueless:
        return Counter()
    with _opened(path, values=False) as pages:
        formulas = (cell for row in pages[title].rows for cell in row if cell.data_type == "f")
        return Counter(cell.column - 1 for cell in formulas if (cell.row, cell.column) in valueless)
