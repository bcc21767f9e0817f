"""Opening a table, whatever holds it."""

import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphwright.base.errors import InputError
from graphwright.base.wording import counted, quote_list
from graphwright.tables.cells import as_mask
from graphwright.tables.decoding import as_utf8
from graphwright.tables.delimited import RaggedRowsError, read_delimited
from graphwright.tables.edge_formats import EDGE_FORMATS, read_attributed_edges
from graphwright.tables.frames import PARQUET, from_frame, read_parquet
from graphwright.tables.grid import Grid, Table, count_known
from graphwright.tables.notes import Notes
from graphwright.tables.options import TableOptions
from graphwright.tables.unpacking import check_sizes, format_of, naming_damage, open_unpacking, read_bytes, unpacked
from graphwright.tables.workbooks import read_workbook

TableSource: TypeAlias = pd.DataFrame | str | os.PathLike[str]
Role = Literal["nodes", "edges", "labels", "tables", "rows"]

GRAPH_FORMATS = (".gml", ".graphml", ".gexf")
UNREAD_FORMATS = (".xls", ".ods", ".json", ".jsonl", ".zip", ".npy", ".pkl", ".pt", ".xml", ".feather", ".orc", ".avro")
ADJACENCY_ADVICE = (
    "If it is an adjacency list, with a node and its neighbours on each line, give it the extension .adjlist."
)
_NEO4J_COLUMNS = {"_id", "_labels", "_start", "_end", "_type"}


def open_table(
    source: TableSource,
    role: Role,
    known: Collection[str],
    options: TableOptions,
    verbatim: bool = False,
    name: str | None = None,
) -> Table | Grid:
    """Open a table. A format that may lack a header gives a ``Grid``.

    Args:
        known: keys of the column names that would mark a row as the header.
        verbatim: leaves SQL decimals as 7.000, Excel's escapes as _x000D_, and Spark's far dates wrapped round.
        name: what to call a DataFrame, if not after its role.
    """
    rows = {"edges": "edges", "tables": "rows"}.get(role, "nodes")
    if isinstance(source, pd.DataFrame):
        return from_frame(source, f"the {name or role[:-1]} table", rows, verbatim)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"The {role} must be a DataFrame or a path, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path given to --{role}.")
    header = {"nodes": options.node_header, "edges": options.edge_header}.get(role)
    with naming_damage(path):
        files = _part_files(path) if path.is_dir() else [path]
        extension = format_of(path) or format_of(files[0])
        if extension in (*GRAPH_FORMATS, ".npz"):
            raise InputError(f"{path.name} holds a whole graph. Give it as GRAPH, and not as --{role}.")
        if extension in UNREAD_FORMATS:
            raise InputError(f"{path.name}: {extension} tables are not read. Save it as CSV, Parquet or xlsx.")
        if extension in PARQUET:
            return read_parquet(path, rows, verbatim)
        if extension in (".xlsx", ".xlsm"):
            return read_workbook(path, role, known, header, options.sheet, verbatim)
        if path.is_dir():
            check_sizes(files, rows)
            return _joined(path, [_read_text(unpacked(x), x, role, known, header, options) for x in files], known)
        return _read_text(read_bytes(path, rows), path, role, known, header, options)


def is_neo4j_export(path: Path) -> bool:
    """Say whether this is the one file in which Neo4j's APOC exports both nodes and edges."""
    with naming_damage(path), open_unpacking(path) as stream:
        header = stream.read(2**20).partition(b"\n")[0]
    return all(name.encode() in header for name in _NEO4J_COLUMNS)


def _read_text(
    raw: bytes, path: Path, role: Role, known: Collection[str], header: int | None, options: TableOptions
) -> Table | Grid:
    notes = Notes()
    data = as_utf8(raw, path.name, options.encoding, notes)
    del raw
    extension = ".mtx" if data.startswith(b"%%MatrixMarket") else format_of(path)
    if role == "edges" and (table := EDGE_FORMATS.get(extension, read_attributed_edges)(data, path.name)):
        return replace(table, notes=notes)
    try:
        grid = read_delimited(data, path.name, known, header, options.separator, notes)
    except RaggedRowsError as error:
        raise InputError(f"{error} {ADJACENCY_ADVICE}" if role == "edges" else str(error)) from None
    return _neo4j_part(grid, role) if _NEO4J_COLUMNS.issubset(grid.first_row()) else grid


def _neo4j_part(grid: Grid, role: Role) -> Grid:
    """Return the nodes, which fill the columns before ``_start``, or the edges, which fill the rest."""
    start = grid.first_row().index("_start")
    columns = grid.columns[start:] if role == "edges" else grid.columns[:start]
    rows = as_mask(pc.not_equal(columns[0], ""))
    defaults = {"id": "_id", "source": "_start", "target": "_end", "relation": "_type"}
    return replace(grid, columns=[x.filter(rows) for x in columns], lines=grid.lines[rows], defaults=defaults)


def _part_files(folder: Path) -> list[Path]:
    """Return the files of a table that Spark, Dask or Hive wrote, without their markers and checksums."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    parts = [path for path in paths if not any(name[0] in "._" for name in path.relative_to(folder).parts)]
    if not parts:
        raise InputError(f"{folder} is a folder with no part files. Name a table, or a folder of its parts.")
    formats = {format_of(path) for path in parts}
    if format_of(folder) not in PARQUET and len(formats) > 1:
        raise InputError(
            f"{folder} holds {quote_list(sorted(formats))} files. Name one table, or a folder of its parts."
        )
    if formats.isdisjoint(PARQUET) and format_of(folder) not in PARQUET and any(x.parent != folder for x in parts):
        raise InputError(f"{folder} is partitioned into subfolders, which only Parquet may be. Save it as Parquet.")
    return parts


def _joined(folder: Path, parts: list[Table | Grid], known: Collection[str]) -> Grid:
    grids = [part for part in parts if isinstance(part, Grid)]
    if len(grids) < len(parts):
        raise InputError(f"{folder} holds edge files that are not tables. Join them into one file.")
    first, *others = [grid for grid in grids if any(grid.first_row())] or grids[:1]
    notes = Notes()
    starts = []
    lines = []
    before = 0
    for grid in (first, *others):
        names = grid.first_row()
        if len(names) != len(first.first_row()) or (count_known(names, known) and names != first.first_row()):
            raise InputError(
                f"{folder}: {grid.name} and {first.name} have different columns. Give each the same, in one order."
            )
        notes.extend(grid.notes)
        starts.append((grid.name, before))
        lines.append(grid.lines + before)
        before = int(lines[-1].max(initial=before))
    notes.add(f"{folder.name}: read {counted(len(starts), 'part file')}.")
    columns = [pa.concat_arrays(list(x)) for x in zip(*(grid.columns for grid in (first, *others)), strict=True)]
    return replace(
        first, name=folder.name, columns=columns, lines=np.concatenate(lines), notes=notes, parts=tuple(starts)
    )
