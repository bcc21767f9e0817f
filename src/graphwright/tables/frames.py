"""Tables whose cells have types: DataFrames and Parquet."""

from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from graphwright.base.wording import counted
from graphwright.tables.grid import INDEX, UNNAMED, Table, check_unique
from graphwright.tables.limits import check_limit
from graphwright.tables.unpacking import COMPRESSIONS, read_bytes

PARQUET = (".parquet", ".pq", ".parq")


def from_frame(frame: pd.DataFrame, name: str, rows: str, verbatim: bool) -> Table:
    """Return a DataFrame as a table of nodes, edges or rows. An index that may hold ids becomes a column."""
    check_limit(rows, len(frame), name)
    check_limit("columns", frame.shape[1], name)
    names = [str(column).strip() for column in frame.columns]
    frame = frame.set_axis(names, axis="columns")
    index = frame.index if rows != "edges" and frame.index.nlevels == 1 else None
    if all(level is not None and str(level) not in names for level in frame.index.names):
        frame, index = frame.reset_index(), None
    elif index is not None and index.inferred_type == "string":
        frame = frame.rename_axis(UNNAMED.format(0)).reset_index(allow_duplicates=True)
    frame = frame.reset_index(drop=True).rename(columns=str)
    check_unique(list(frame.columns), name)
    for column, dtype in frame.dtypes.items():
        first = _first_value(frame[column]) if dtype.kind == "O" else None
        if hasattr(first, "detach"):
            frame[column] = pd.Series([_from_tensor(cell) for cell in frame[column]], dtype=object)
        elif isinstance(first, Decimal) and not verbatim and pd.api.types.infer_dtype(frame[column]) == "decimal":
            frame[column] = _numbers(frame[column])
    filled = _filled_rows(frame)
    if index is not None and index.inferred_type == "integer":
        frame = pd.concat([frame, pd.Series(index, name=INDEX)], axis="columns")
    table = Table(name=name, frame=frame, lines=np.arange(len(frame)) + 1, unit="row")
    if filled.all():
        return table
    table.notes.add(f"{name}: skipped {counted((~filled).sum(), 'empty row')}.")
    return table.keep(filled)


def read_parquet(path: Path, rows: str, verbatim: bool) -> Table:
    """Read a Parquet file, or a folder of them with any Hive partitions."""
    # In nanoseconds, the timestamps that Spark and Impala write would wrap round after the year 2262.
    parquet = pyarrow.dataset.ParquetFileFormat(coerce_int96_timestamp_unit="ns" if verbatim else "us")
    if path.is_file() and path.suffix.lower() in COMPRESSIONS and not _starts_as_parquet(path):
        dataset = parquet.make_fragment(pa.py_buffer(read_bytes(path)))
    else:
        dataset = pyarrow.dataset.dataset(path, format=parquet, partitioning="hive")
    check_limit(rows, dataset.count_rows(), path.name)
    # With a gap in it, a column of 19-digit ids would otherwise be rounded to floats.
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    cells = dataset.to_table()
    if rows != "nodes" and not any(column.null_count for column in cells.columns):
        exact = {}  # plain integers are converted sooner
    frame = cells.to_pandas(types_mapper=exact.get, self_destruct=True)
    del cells
    pa.default_memory_pool().release_unused()
    table = from_frame(frame, path.name, rows, verbatim)
    if frame.index.equals(pd.RangeIndex(len(frame))):  # a file's row numbers are no ids
        table = replace(table, frame=table.frame.drop(columns=INDEX, errors="ignore"))
    if (path / "_delta_log").exists():
        table.notes.warn(
            f"{path.name} is a Delta table, and all its files were read, with any deleted or replaced rows. "
            "Export its current version as Parquet."
        )
    return table


def _filled_rows(frame: pd.DataFrame) -> np.ndarray:
    filled = np.full(len(frame), frame.shape[1] == 0)
    for _, column in frame.items():
        filled |= column.notna().to_numpy(bool)
        if filled.all():
            break
    return filled


def _numbers(decimals: pd.Series) -> pd.Series:
    """Return SQL decimals as whole numbers or floats, whatever their declared scale."""
    values = [None if pd.isna(value) else value for value in decimals]
    if all(value is None or (value.is_finite() and value == int(value)) for value in values):
        return pd.Series([None if value is None else int(value) for value in values], dtype=object)
    return pd.Series(values, dtype=np.float64)


def _starts_as_parquet(path: Path) -> bool:
    """Tell pandas' ``.parquet.gzip``, whose pages are compressed, from a Parquet file that was compressed whole."""
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _first_value(column: pd.Series) -> Any:
    return next((cell for cell in column.array if cell is not None and not isinstance(cell, float | type(pd.NA))), None)


def _from_tensor(cell: Any) -> Any:
    return cell.detach().tolist() if hasattr(cell, "detach") else cell
