"""Opening a table, whatever holds it."""

import gzip
import os
import warnings
import zipfile
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from graphwright.data.cells import cell_text
from graphwright.data.delimited import read_delimited
from graphwright.data.grid import HEAD_ROWS, UNNAMED, Grid, Table, check_unique, count_known, find_start
from graphwright.data.limits import check_limit
from graphwright.data.names import Names
from graphwright.data.options import TableOptions
from graphwright.data.wording import counted, listed, quoted
from graphwright.errors import InputError

TableSource: TypeAlias = pd.DataFrame | str | os.PathLike[str]

_UNSUPPORTED = (".xls", ".ods", ".json", ".jsonl", ".zip", ".npz", ".npy", ".pkl", ".pt", ".xml", ".feather")
_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException, KeyError, SyntaxError)


def open_table(source: TableSource, role: str, known: Collection[str], options: TableOptions) -> Table | Grid:
    """Open the table of ``nodes`` or ``edges``. A format that may lack a header gives a ``Grid``."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, f"the {role[:-1]} table", role)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The {role} must be a DataFrame or a path, not {type(source).__name__}.")
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path given to --{role}.")
    if suffix in _UNSUPPORTED:
        raise InputError(f"{path.name}: {suffix} tables are not read. Save it as CSV, Parquet or xlsx.")
    header = options.node_header if role == "nodes" else options.edge_header
    try:
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, role)
        if suffix in (".xlsx", ".xlsm"):
            return _read_workbook(path, role, known, header, options.sheet)
        return read_delimited(_read_bytes(path), path.name, role, known, header, options)
    except _DAMAGED as error:
        raise InputError(f"{path} cannot be read ({error}). Check the file, or export it again.") from error


def _read_bytes(path: Path) -> bytes:
    check_limit("bytes of text", path.stat().st_size, path.name)
    if path.suffix.lower() != ".gz":
        return path.read_bytes()
    chunks: list[bytes] = []
    with gzip.open(path) as stream:
        while chunk := stream.read(2**24):
            chunks.append(chunk)
            check_limit("bytes of text", stream.tell(), path.name)
    return b"".join(chunks)


def _from_frame(frame: pd.DataFrame, name: str, role: str) -> Table:
    check_limit(role, len(frame), name)
    check_limit("columns", frame.shape[1], name)
    names = [str(column).strip() for column in frame.columns]
    frame = frame.set_axis(names, axis="columns")
    if all(level is not None and str(level) not in names for level in frame.index.names):
        frame = frame.reset_index()
    elif role == "nodes" and frame.index.nlevels == 1 and frame.index.inferred_type == "string":
        frame = frame.rename_axis(UNNAMED.format(0)).reset_index(allow_duplicates=True)
    frame = frame.reset_index(drop=True).rename(columns=str)
    check_unique(list(frame.columns), name)
    table = Table(name, frame, np.arange(len(frame)) + 1, "row")
    filled = frame.notna().any(axis="columns").to_numpy(bool)
    if filled.all():
        return table
    note = f"{name}: skipped {counted((~filled).sum(), 'empty row')}."
    return Table(name, frame, table.lines, "row", notes=(note,)).keep(filled)


def _read_parquet(path: Path, role: str) -> Table:
    dataset = pyarrow.parquet.ParquetDataset(path)
    check_limit(role, sum(fragment.count_rows() for fragment in dataset.fragments), path.name)
    # With a gap in it, a column of 19-digit ids would otherwise be rounded to floats.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    return _from_frame(dataset.read().to_pandas(types_mapper=exact.get), path.name, role)


def _read_workbook(path: Path, role: str, known: Collection[str], header: int | None, sheet: str | None) -> Grid:
    import openpyxl

    with warnings.catch_warnings(), path.open("rb") as stream:
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        sheets = {}
        for page in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            page.reset_dimensions()  # some writers declare a wrong size
            sheets[page.title] = [[cell_text(cell).strip() for cell in row] for row in page.values]
    names = Names(sheets, path.name)
    title = names.find(role, sheet)
    if title is None and sheet is not None and len(sheets) > 1:
        raise InputError(f"{path.name} has no sheet {quoted(sheet)}. Pass --sheet one of: {listed(sheets)}.")

    def promise(title: str) -> tuple[bool, int]:
        rows = sheets[title]
        return any(count_known(row, known) for row in rows[:HEAD_ROWS]), sum(map(len, rows))

    title = title or max(sheets, key=promise)
    rows, notes = sheets[title], []
    if len(sheets) > 1:
        notes.append(f"{path.name}: read the sheet {quoted(title)}. Pass --sheet to read another.")
    start = max(header - 1, 0) if header else find_start(rows[:HEAD_ROWS], known)
    if start:
        notes.append(f"{path.name}: skipped {counted(start, 'row')} above the table.")
    rows = rows[start:]
    columns = [
        pa.array([row[position] if position < len(row) else "" for row in rows], pa.large_string())
        for position in range(max(map(len, rows), default=1))
    ]
    return Grid(path.name, columns, np.arange(len(rows)) + start + 1, "row", None, tuple(notes))
