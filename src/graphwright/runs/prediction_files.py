"""The file that `predict` writes: CSV, Parquet or a workbook, by its name."""

import io
import re
from pathlib import Path
from zipfile import BadZipFile

import pandas as pd
import pyarrow.parquet

from graphwright.base.errors import InputError
from graphwright.base.files import already_exists
from graphwright.base.wording import quoted
from graphwright.runs.folder import MANIFEST
from graphwright.runs.prediction_tables import PREDICTIONS

_HEADER = re.compile(rb'id(,time)?,prediction(,lower,upper|(,(probability_[^,]*|"probability_([^"]|"")*"))+)\n')
_SHEET_ROWS, _CELL_LENGTH = 2**20 - 1, 32_767  # Excel's limits, less the header
_INSTEAD = "Name a .csv or a .parquet file."


def is_csv(path: Path) -> bool:
    return path.suffix.lower() not in (".parquet", ".xlsx")


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Let new predictions replace earlier ones, and nothing else unless the user asks."""
    if path.is_dir():
        raise InputError(f"{path} is a folder.\nName the file to write, such as {path / PREDICTIONS}.")
    if path.suffix.lower() in (".gz", ".json", ".tsv", ".xls"):
        raise InputError(f"predictions are not written as {path.suffix}.\nName a .csv, .parquet or .xlsx file.")
    if path.is_file() and not overwrite and path.stat().st_size:
        in_a_run = path.name == PREDICTIONS and (path.parent / MANIFEST).exists()
        if in_a_run or not _HEADER.fullmatch(_header_of(path)):
            raise already_exists(path)


def _header_of(path: Path) -> bytes:
    """Return a file's header as a line of CSV. A workbook to which sheets were added has none."""
    if is_csv(path):
        with path.open("rb") as file:
            return file.readline(2**20)
    try:
        if path.suffix.lower() == ".parquet":
            names = pyarrow.parquet.read_schema(path).names
        else:
            (sheet,) = pd.read_excel(path, None, nrows=0, engine="openpyxl").values()
            names = list(sheet.columns)
    except (ValueError, KeyError, OSError, BadZipFile):
        return b""
    return file_content(pd.DataFrame(columns=names), Path(PREDICTIONS))


def file_content(table: pd.DataFrame, path: Path) -> bytes:
    if is_csv(path):
        return table.to_csv(index=False, lineterminator="\n").encode()
    return table.to_parquet(index=False) if path.suffix.lower() == ".parquet" else _workbook(table)


def _workbook(table: pd.DataFrame) -> bytes:
    """Text goes into text cells, so that 007 keeps its zeros and =1+1 is no formula."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(table) > _SHEET_ROWS:
        raise InputError(f"a sheet holds {_SHEET_ROWS:,} rows, and there are {len(table):,} predictions.\n{_INSTEAD}")
    for text in (*table.columns, *table.select_dtypes(exclude="number").to_numpy().ravel()):
        if len(text) > _CELL_LENGTH or ILLEGAL_CHARACTERS_RE.search(text):
            raise InputError(f"a workbook's cell cannot hold {quoted(text)}.\n{_INSTEAD}")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return value
        text = WriteOnlyCell(sheet, value)
        text.data_type, text.number_format = "s", "@"
        return text

    sheet.append([cell(name) for name in table.columns])
    for row in table.itertuples(index=False):
        sheet.append([cell(value) for value in row])
    content = io.BytesIO()
    book.save(content)
    return content.getvalue()
