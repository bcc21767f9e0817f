"""What a GRAPH argument can be: a folder of tables, a file that holds a whole graph, or a benchmark's name."""

import os
import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path

from graphwright.base.errors import InputError
from graphwright.base.wording import quote_list
from graphwright.graph.graph import Graph
from graphwright.graph.tasks import task_to_read, with_task
from graphwright.readers.arrays import noting, read_npz
from graphwright.readers.benchmarks import BENCHMARKS, load_benchmark
from graphwright.readers.drafts import LABELS
from graphwright.readers.edge_database import EDGES, NODES, with_edge_arrays
from graphwright.readers.graph_files import read_graph_file
from graphwright.readers.label_table import with_label_table, with_unlabelled
from graphwright.readers.linked import read_linked
from graphwright.readers.ogb import raw_folder, read_ogb
from graphwright.readers.tables import read_tables
from graphwright.tables.files import GRAPH_FORMATS, UNREAD_FORMATS, TableSource, is_neo4j_export
from graphwright.tables.frames import PARQUET
from graphwright.tables.names import name_key
from graphwright.tables.options import TableOptions
from graphwright.tables.schema import Schema
from graphwright.tables.unpacking import format_of, naming_damage

_WHOLE_GRAPHS = (".npz", *GRAPH_FORMATS)
_TABLE_FORMATS = (".csv", ".tsv", ".xlsx", *PARQUET)
_DATA_FORMATS = (*_TABLE_FORMATS, ".txt", ".mtx", *_WHOLE_GRAPHS, *UNREAD_FORMATS)


def from_tables(
    nodes: TableSource | Mapping[str, TableSource] | None,
    edges: TableSource | None,
    labels: TableSource | None,
    options: TableOptions,
    stored: Schema,
) -> Graph:
    """Read a node table and an edge table, one table of events, or linked tables by their names."""
    if not isinstance(nodes, Mapping):
        if edges is not None:
            return read_tables(nodes, edges, options, stored, labels)
        if nodes is None or not _is_linked(options, stored):
            raise InputError(
                "the graph has no edges.\nGive either GRAPH, or --edges FILE and any --nodes FILE. "
                "For one table of events, name the columns that link its rows with --link."
            )
        is_file = isinstance(nodes, str | os.PathLike)
        name = _table_name(Path(nodes)) if is_file else _name_in_flags(options)
        return read_linked({name: nodes}, options, stored, labels)
    tables = {str(name): table for name, table in nodes.items()} | ({} if edges is None else {EDGES: edges})
    spare_labels = tables.pop(LABELS, None)
    if not tables:
        raise InputError("The dict holds no table but labels. Give it a DataFrame or a path for each table's name.")
    if EDGES in tables and tables.keys() <= {NODES, EDGES} and not _predicts_other_table(options, stored):
        return read_tables(tables.get(NODES), tables[EDGES], options, stored, labels, spare_labels)
    return read_linked(tables, options, stored, labels, spare_labels)


def _is_linked(options: TableOptions, stored: Schema) -> bool:
    return stored.layout == "tables" if stored else bool(options.links)


def _predicts_other_table(options: TableOptions, stored: Schema) -> bool:
    return stored.layout == "tables" if stored else name_key(options.table or NODES) != NODES


def _name_in_flags(options: TableOptions) -> str:
    """A DataFrame has no name, so it takes the one that the user calls it by."""
    named = {str(link).partition("=")[0].rpartition(".")[0] for link in options.links} - {""}
    return options.table or (named.pop() if len(named) == 1 else NODES)


def load(source: str | os.PathLike[str], options: TableOptions, stored: Schema) -> Graph:
    """Load a graph. A folder of tables beats a benchmark of the same name."""
    path = Path(source).expanduser()
    name = str(source).lower().replace("-", "_")
    if name in BENCHMARKS and not (path.is_dir() and _tables_in(path, "nodes")):
        return _with_options(load_benchmark(name, options.directed), options, stored)
    if path.is_dir():
        return _read_folder(path, options, stored)
    if not path.exists():
        raise InputError(
            f"{source} does not exist. Give a folder with nodes.csv and edges.csv, a graph file "
            f"({', '.join(_WHOLE_GRAPHS)}), or a benchmark: {', '.join(BENCHMARKS)}."
        )
    if path.suffix.lower() == ".npz":
        directed = bool(stored.directed) if options.directed is None else options.directed
        with naming_damage(path):
            return _with_options(read_npz(path, directed, _task_of_arrays(options, stored)), options, stored)
    if format_of(path) in GRAPH_FORMATS:
        return read_graph_file(path, options, stored)
    if is_neo4j_export(path):
        return read_tables(path, path, options, stored)
    if _is_linked(options, stored):
        return read_linked({_table_name(path): path}, options, stored)
    of_sheets = " If its sheets are linked tables, save each as a file, in one folder."
    raise InputError(
        f"{source} is a single file, and not a whole graph ({', '.join(_WHOLE_GRAPHS)}). Give the folder that holds "
        "nodes.* and edges.*, or pass it as --edges FILE, with --nodes FILE or --labels FILE. For one table of "
        "events, name the columns that link its rows with --link." + (of_sheets if format_of(path) == ".xlsx" else "")
    )


def _read_folder(folder: Path, options: TableOptions, stored: Schema) -> Graph:
    nodes, edges = _only_table(folder, "nodes"), _only_table(folder, "edges")
    if edges is None and (raw := raw_folder(folder)):
        directed = stored.directed if options.directed is None else options.directed
        return _with_options(read_ogb(raw, directed, _task_of_arrays(options, stored)), options, stored)
    readable = [path for path in _tables_in(folder, "labels") if format_of(path) not in UNREAD_FORMATS]
    # A model's graph needs no labels, so there a file that nobody named is not worth an error, unless they are input.
    reads_labels = not stored or (stored.label_table and (stored.label_time or stored.layout == "tables"))
    spare_labels = readable[0] if len(readable) == 1 and reads_labels else None
    tables = _linked_tables_in(folder, options)
    names_others = not stored and options.table and len(tables) > 2
    has_keys = edges is None and (_is_linked(options, stored) or (not stored and len(tables) > 1))
    if tables and (has_keys or names_others or _predicts_other_table(options, stored)):
        return _read_linked_folder(folder, tables, options, stored, spare_labels)
    if edges is None:
        lacking = "edges.csv or other edges.* file" if nodes else "nodes.csv and no edges.csv, in any format"
        held = [path.name for path in _data_in(folder) if path != nodes]
        raise InputError(
            f"{folder} has no {lacking}. Name a graph file, or pass --nodes FILE --edges FILE."
            + (f" It holds {quote_list(held, 10)}." if held else "")
            + " For one table of events, name the columns that link its rows with --link." * (len(tables) == 1)
        )
    graph = read_tables(nodes, edges, options, stored, spare_labels=spare_labels)
    labels = Path(options.labels) if options.labels else spare_labels if Schema.of(graph.reading).label_table else None
    read = {path.resolve() for path in (nodes, edges, labels) if path}
    if unread := [path.name for path in _data_in(folder) if path.resolve() not in read]:
        advice = "Features must be columns of the node table." if nodes else "Name a node table with --nodes FILE."
        if not stored and any(path.resolve() not in read for path in tables):
            advice += " To read the folder as linked tables, pass --table NAME."
        advice += "" if graph.labelled.any() or stored else " Name labels with --labels FILE."
        return noting(graph, f"{folder}: not read: {quote_list(unread, 10)}. {advice}")
    return graph


def _read_linked_folder(
    folder: Path, tables: list[Path], options: TableOptions, stored: Schema, spare_labels: Path | None
) -> Graph:
    sources: dict[str, Path] = {}
    for path in tables:
        if (twin := sources.setdefault(_table_name(path), path)) != path:
            raise InputError(
                f"{folder} holds {quote_list([twin.name, path.name])}, which would be one table. Take one of them out."
            )
    graph = read_linked(sources, options, stored, spare_labels=spare_labels)
    labels = Path(options.labels) if options.labels else spare_labels if Schema.of(graph.reading).label_table else None
    read = {path.resolve() for path in (*tables, labels) if path}
    if unread := [path.name for path in _data_in(folder) if path.resolve() not in read]:
        advice = "A linked table is CSV, TSV, Parquet or xlsx, and other labels need --labels FILE."
        return noting(graph, f"{folder}: not read: {quote_list(unread, 10)}. {advice}")
    return graph


def _linked_tables_in(folder: Path, options: TableOptions) -> list[Path]:
    """Return the files and the folders of parts that hold a table, other than one of labels."""
    files = [path for path in _data_in(folder) if format_of(path) in _TABLE_FORMATS]
    folders = (path for path in folder.iterdir() if not format_of(path) and path.name[0] not in "._")
    parts = [path for path in folders if any(path.glob("part-*")) or any(path.glob("*=*/*.parquet"))]
    labels = Path(options.labels).expanduser().resolve() if options.labels else None
    return sorted(x for x in (*files, *parts) if name_key(_table_name(x)) != LABELS and x.resolve() != labels)


def _table_name(path: Path) -> str:
    """Return ``orders`` for ``orders.csv.gz``."""
    extension = format_of(path)
    return path.name[: path.name.lower().rindex(extension)] if extension else path.name


def _tables_in(folder: Path, role: str) -> list[Path]:
    """Return, say, ``nodes.csv`` and ``nodes.parquet`` or, without any such, a folder of parts called ``nodes``."""
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        raise InputError(f"{folder} cannot be read ({error.strerror}). Check its permissions.") from error
    named = [path for path in paths if path.name.lower().startswith(f"{role}.")]
    return named or [path for path in paths if path.name.lower() == role]


def _only_table(folder: Path, role: str) -> Path | None:
    found = _tables_in(folder, role)
    if len(found) > 1:
        raise InputError(
            f"{folder} holds {quote_list(path.name for path in found)}. "
            "Say which to read with --nodes FILE --edges FILE."
        )
    return found[0] if found else None


def _data_in(folder: Path) -> list[Path]:
    paths = (path for path in sorted(folder.iterdir()) if format_of(path) in _DATA_FORMATS)
    is_about = re.compile(r"^[.~]|readme|licen[cs]e(?!.*\.(csv|tsv|parquet))", re.IGNORECASE).search
    return [path for path in paths if not is_about(path.name)]


def _task_of_arrays(options: TableOptions, stored: Schema) -> str | None:
    """A table of labels replaces the arrays' own, to which the task then does not apply."""
    return None if options.labels else task_to_read(options.task, stored)


def _with_options(graph: Graph, options: TableOptions, stored: Schema) -> Graph:
    """Apply the options that mean something for a graph from arrays, and note the others."""
    used = {"directed", "unlabelled", "task"}
    if options.labels:
        graph = with_label_table(graph, options.labels, options, stored, options.unknown_nodes)
        used |= {"labels", "label", "unknown_nodes", "duplicate_ids", "separator", "encoding", "sheet"}
        if graph.timed_labels is not None:
            graph = with_edge_arrays(graph, None, options, stored)
            used |= {"time", "label_delay", "date_order"}
    else:
        graph = with_task(graph, options.task) if options.task else graph
        graph = with_unlabelled(graph, options) if options.unlabelled else graph
    flags = [x.metadata["flag"] for x in fields(options) if x.name not in used and getattr(options, x.name)]
    return noting(graph, f"Not used, since this is not a table: {', '.join(flags)}.") if flags else graph
