"""The memory that loading a graph's tables takes at its peak, estimated before they are read.

The factors are measured on generated graphs, with ids as integers and as text.
"""

import os
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from graphwright.base.errors import InputError
from graphwright.base.memory import check_room, is_limited
from graphwright.tables.frames import PARQUET
from graphwright.tables.limits import LIMITS
from graphwright.tables.unpacking import format_of, naming_damage, open_unpacking, text_footprint

_PER_ROW = {"nodes": 80, "edges": 16, "rows": 40}  # bytes for ids, labels and row numbers
_PER_NUMBER_BYTE = 2.2  # Arrow's columns, and the DataFrame that is made of them
_PER_OTHER_BYTE = 3.5  # text is trimmed, and so copied again
_PER_WORKBOOK_BYTE = 8
_FIRST_ROWS, _FIRST_BYTES = 1000, 2**20


def check_tables_fit(nodes: object, edges: object, labels: object, linked: Iterable[object] = ()) -> None:
    """Refuse tables that cannot be loaded together within the memory limit. A DataFrame is in memory already."""
    if not is_limited():
        return
    sources = ((nodes, "nodes"), (edges, "edges"), (labels, "nodes"), *((table, "rows") for table in linked))
    paths = [(Path(source).expanduser(), rows) for source, rows in sources if isinstance(source, str | os.PathLike)]
    if needed := sum(_footprint(path, rows) for path, rows in paths):
        check_room(needed, f"loading {' and '.join(dict.fromkeys(path.name for path, _ in paths))}")


def _footprint(path: Path, rows: str) -> float:
    """A table that is missing, damaged or past a limit counts nothing here, as its reader says what is wrong."""
    with suppress(InputError), naming_damage(path):
        files = [file for file in path.rglob("[!._]*") if file.is_file()] if path.is_dir() else [path]
        if any(format_of(each) in PARQUET for each in (path, *files[:1])):
            return _of_parquet(files, rows)
        return sum(_of_workbook(x) if format_of(x) in (".xlsx", ".xlsm") else _of_text(x) for x in files)
    return 0


def _of_parquet(files: list[Path], rows: str) -> float:
    """The first rows stand for all. The sizes in the metadata would not do, as they count a repeated value once."""
    counts = {file: pyarrow.parquet.read_metadata(file).num_rows for file in files}
    if not 0 < sum(counts.values()) <= LIMITS[rows]:
        return 0
    with pyarrow.parquet.ParquetFile(max(counts, key=counts.__getitem__), buffer_size=2**16, pre_buffer=False) as file:
        first: pa.RecordBatch = next(file.iter_batches(_FIRST_ROWS, use_threads=False))
    cells = sum(
        x.nbytes * (_PER_NUMBER_BYTE if pa.types.is_primitive(x.type) else _PER_OTHER_BYTE) for x in first.columns
    )
    return sum(counts.values()) * (cells / first.num_rows + _PER_ROW[rows])


def _of_workbook(file: Path) -> float:
    with zipfile.ZipFile(file) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
    return _PER_WORKBOOK_BYTE * size * (size <= LIMITS["bytes of text"])


def _of_text(file: Path) -> float:
    """Of a compressed file this is too little. `check_sizes` measures that while it unpacks it."""
    with open_unpacking(file) as stream:
        first = stream.read(_FIRST_BYTES)
    size = file.stat().st_size
    return text_footprint(first) * size / max(1, len(first)) * (size <= LIMITS["bytes of text"])
