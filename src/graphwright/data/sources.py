"""What a GRAPH argument can be: a folder of tables, an ``.npz`` file or a benchmark's name."""

import os
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from graphwright.data.arrays import read_npz
from graphwright.data.benchmarks import BENCHMARKS, load_benchmark
from graphwright.data.graph import Graph
from graphwright.data.options import TableOptions
from graphwright.data.tables import read_tables
from graphwright.data.wording import listed
from graphwright.errors import InputError


def load(source: str | os.PathLike[str], options: TableOptions, stored: Mapping[str, Any]) -> Graph:
    """Load a graph. A folder of tables beats a benchmark of the same name."""
    path = Path(source).expanduser()
    name = str(source).lower().replace("-", "_")
    if name in BENCHMARKS and not (path.is_dir() and _tables_in(path, "nodes")):
        return _noting_unused(load_benchmark(name, options.directed), options)
    if path.is_dir():
        return read_tables(_only_table(path, "nodes"), _only_table(path, "edges"), options, stored)
    if not path.exists():
        raise InputError(
            f"{source} does not exist. Give a folder with nodes.csv and edges.csv, an .npz file, "
            f"or a benchmark: {', '.join(BENCHMARKS)}."
        )
    if path.suffix.lower() != ".npz":
        raise InputError(
            f"{source} is a single file, and not .npz. Give the folder that holds nodes.* and edges.*, "
            "or pass --nodes FILE --edges FILE."
        )
    directed = stored.get("directed", False) if options.directed is None else options.directed
    return _noting_unused(read_npz(path, directed), options)


def _tables_in(folder: Path, role: str) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if path.name.lower().startswith(f"{role}."))
    except OSError as error:
        raise InputError(f"{folder} cannot be read ({error.strerror}). Check its permissions.") from error


def _only_table(folder: Path, role: str) -> Path:
    found = _tables_in(folder, role)
    if not found:
        raise InputError(
            f"{folder} has no {role}.csv or other {role}.* file. Add one, or pass --nodes FILE --edges FILE."
        )
    if len(found) > 1:
        raise InputError(
            f"{folder} holds {listed(path.name for path in found)}. Say which to read with --nodes FILE --edges FILE."
        )
    return found[0]


def _noting_unused(graph: Graph, options: TableOptions) -> Graph:
    flags = [
        option.metadata["flag"]
        for option in fields(options)
        if option.name != "directed" and getattr(options, option.name)
    ]
    if not flags:
        return graph
    return replace(graph, notes=(*graph.notes, f"Not used, since this is not a table: {', '.join(flags)}."))
